//! A team, as a TOML file describes it.

mod accept;
mod agent_table;
mod assemble;
mod budget;
mod cognition;
mod extensions;
mod foreign;
mod included;
mod members;
mod models;
mod resolve;
mod rivals;
mod speakers;
mod tables;
mod texts;
mod toolbox;
mod typed;
mod variants;

use std::path::{Path, PathBuf};

use folkmoot_patterns::{Pattern, Prompt};

pub(super) use self::agent_table::AgentTable;
pub(super) use self::assemble::Assembly;
pub(super) use self::budget::BudgetTable;
pub(super) use self::extensions::{HookTable, McpTable, ToolTable};
pub(super) use self::included::Reader;
pub(super) use self::models::Models;
pub(super) use self::resolve::Vars;
pub(super) use self::tables::TeamTable;
pub(super) use self::texts::{Texts, check_list};
pub(super) use self::toolbox::{Connectivity, McpListing, Toolbox, built_in_names};
pub(super) use self::variants::Change;
use super::AppError;
use super::document::{Document, Fault};
use super::words::Word;

/// A parsed team file. What depends on the machine, such as keys and programs, is checked when it
/// is launched. `docs/team-file.md` describes the format.
#[derive(Debug, Clone)]
pub struct TeamFile {
    pub(super) table: TeamTable,
    /// What its paths are relative to.
    pub(super) dir: PathBuf,
    document: Option<Document>,
}

impl TeamFile {
    /// Reads the file at `path`, of up to 4 MiB, in UTF-8 or UTF-16, and the prompts, schemas and
    /// teams that it names.
    ///
    /// # Errors
    /// With the file, the line and the nearest valid spelling.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, AppError> {
        Reader::default().load(path.as_ref())
    }

    pub(super) fn named_after(mut self, path: &Path) -> Self {
        let stem = path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        self.table.name = self.table.name.or(stem);
        self
    }

    /// Reads a team from `text`, with paths relative to `dir`.
    pub fn parse(text: &str, dir: impl AsRef<Path>) -> Result<Self, AppError> {
        let document = Document::new("the team".to_owned(), text.to_owned());
        Self::from_document(document, dir.as_ref(), &mut Reader::default())
    }

    /// A team of one, as `folkmoot ask` uses. With a profile, the agent is named after it.
    #[doc(hidden)]
    pub fn solo(system: Option<String>, profile: Option<String>) -> Self {
        let agent =
            AgentTable::solo(profile.as_deref().unwrap_or("assistant").to_owned(), system, profile);
        Self::without_file("ask", TeamTable::new(Word(Pattern::Sequential), vec![agent]))
    }

    /// A roundtable of `agents`, each of which is a profile or a `provider/model`. With none, three
    /// agents of the default model sit at it.
    ///
    /// # Errors
    /// When `rounds` is out of range.
    pub fn roundtable(agents: &[impl AsRef<str>], rounds: u32) -> Result<Self, AppError> {
        let unnamed =
            ["advocate", "critic", "neutral"].map(|name| AgentTable::solo(name.into(), None, None));
        let mut seats = if agents.is_empty() { unnamed.to_vec() } else { Vec::new() };
        for (position, name) in agents.iter().map(|name| name.as_ref().trim()).enumerate() {
            let seat = seats.push_mut(AgentTable::known_as(name));
            let twins =
                agents[..position].iter().filter(|other| other.as_ref().trim() == name).count();
            if twins > 0 {
                seat.name = format!("{name} {}", twins + 1);
            }
        }
        let mut table = TeamTable::new(Word(Pattern::Roundtable), seats);
        table.rounds = Some(rounds);
        table.validate()?;
        Ok(Self::without_file("roundtable", table))
    }

    fn without_file(name: &str, table: TeamTable) -> Self {
        Self::recorded(TeamTable { name: Some(name.to_owned()), ..table }, absolute(Path::new("")))
    }

    /// The JSON Schema of the format, for editors.
    pub fn json_schema() -> serde_json::Value {
        super::schema::of::<TeamTable>("folkmoot team")
    }

    /// The built-in wording of `pattern`, as a `[prompts]` table to copy and change.
    pub fn default_prompts(pattern: Pattern) -> String {
        Prompt::of(pattern).fold("[prompts]\n".to_owned(), |table, prompt| {
            let (about, text) = (prompt.about(), toml::Value::from(prompt.text()));
            format!("{table}\n# {about}\n{} = {text}\n", prompt.name())
        })
    }

    pub(super) fn recorded(table: TeamTable, dir: PathBuf) -> Self {
        Self { table, dir, document: None }
    }

    fn from_document(
        document: Document,
        dir: &Path,
        reader: &mut Reader,
    ) -> Result<Self, AppError> {
        document.refuse_blank()?;
        let table = document.parse().map_err(|error| match document.is_plan() {
            true => {
                document.refuse("this is a plan, not a team file; start it with `folkmoot factory`")
            }
            false => error,
        })?;
        Self::from_table(table, document, dir, reader)
    }

    pub(super) fn from_table(
        mut table: TeamTable,
        document: Document,
        dir: &Path,
        reader: &mut Reader,
    ) -> Result<Self, AppError> {
        let included = table.validate().and_then(|()| reader.include(&table, dir));
        table.included = included.map_err(|fault| document.locate(fault))?;
        Ok(Self { table, dir: absolute(dir), document: Some(document) })
    }

    /// Its name, which defaults to that of its file.
    pub fn name(&self) -> &str {
        self.table.name.as_deref().unwrap_or("team")
    }

    /// What it is for, if it says.
    pub fn description(&self) -> Option<&str> {
        self.table.description.as_deref()
    }

    /// Whether it is a draft, which can be checked but not run.
    pub fn is_draft(&self) -> bool {
        self.table.draft
    }

    /// The caps of its runs, where nothing replaces them.
    #[doc(hidden)]
    pub fn budget(&self) -> Result<folkmoot_core::Budget, AppError> {
        Ok(self.table.budget.caps()?)
    }

    /// Whether a member of it, or of a team within it, answers in JSON.
    #[doc(hidden)]
    pub fn has_typed_answers(&self) -> bool {
        self.table
            .tree()
            .iter()
            .flat_map(|table| &table.agents)
            .any(|entry| entry.output_schema.is_some())
    }

    pub(super) fn refuse_draft(&self) -> Result<(), AppError> {
        let problem =
            "this team is a draft; activate it in the dashboard, or remove `draft = true`";
        let check =
            |table: &TeamTable| if table.draft { Err(Fault::at("draft", problem)) } else { Ok(()) };
        self.table.check_tree(&check).map_err(|fault| self.locate(fault))
    }

    pub(super) fn locate(&self, fault: Fault) -> AppError {
        match &self.document {
            Some(document) => document.locate(fault),
            None => fault.into(),
        }
    }
}

fn absolute(dir: &Path) -> PathBuf {
    std::path::absolute(Path::new(".").join(dir)).unwrap_or_else(|_| dir.to_owned())
}
