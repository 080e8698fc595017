//! A team, as a TOML file describes it.

mod agent_table;
mod assemble;
mod extensions;
mod models;
mod tables;
mod texts;
mod toolbox;

use std::path::{Path, PathBuf};

use folkmoot_patterns::Pattern;

pub(super) use self::agent_table::AgentTable;
pub(super) use self::assemble::Assembly;
pub(super) use self::extensions::{HookTable, McpTable, ToolTable};
pub(super) use self::models::Models;
pub(super) use self::tables::{BudgetTable, TeamTable};
pub(super) use self::texts::{Texts, check_list};
pub(super) use self::toolbox::{Connectivity, McpListing, Toolbox, built_in_names};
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
    /// Reads the file at `path`, of up to 4 MiB, in UTF-8 or UTF-16.
    ///
    /// # Errors
    /// With the file, the line and the nearest valid spelling.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, AppError> {
        let path = path.as_ref();
        let dir = path.parent().unwrap_or(Path::new(""));
        Ok(Self::from_document(Document::read(path)?, dir)?.named_after(path))
    }

    pub(super) fn named_after(mut self, path: &Path) -> Self {
        let stem = path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        self.table.name = self.table.name.or(stem);
        self
    }

    /// Reads a team from `text`, with paths relative to `dir`.
    pub fn parse(text: &str, dir: impl AsRef<Path>) -> Result<Self, AppError> {
        Self::from_document(Document::new("the team".to_owned(), text.to_owned()), dir.as_ref())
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

    pub(super) fn recorded(table: TeamTable, dir: PathBuf) -> Self {
        Self { table, dir, document: None }
    }

    fn from_document(document: Document, dir: &Path) -> Result<Self, AppError> {
        document.refuse_blank()?;
        let table = document.parse().map_err(|error| match document.is_plan() {
            true => {
                document.refuse("this is a plan, not a team file; start it with `folkmoot factory`")
            }
            false => error,
        })?;
        Self::from_table(table, document, dir)
    }

    pub(super) fn from_table(
        table: TeamTable,
        document: Document,
        dir: &Path,
    ) -> Result<Self, AppError> {
        let team = Self { table, dir: absolute(dir), document: Some(document) };
        team.table.validate().map_err(|fault| team.locate(fault))?;
        Ok(team)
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

    pub(super) fn refuse_draft(&self) -> Result<(), AppError> {
        let problem =
            "this team is a draft; activate it in the dashboard, or remove `draft = true`";
        if self.is_draft() { Err(self.locate(Fault::at("draft", problem))) } else { Ok(()) }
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
