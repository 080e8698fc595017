//! A team, as a TOML file describes it.

mod assemble;
mod extensions;
mod tables;
mod toolbox;

use std::path::{Path, PathBuf};

use folkmoot_patterns::Pattern;

pub(super) use self::assemble::Assembly;
pub(super) use self::extensions::HookTable;
use self::tables::AgentTable;
pub(super) use self::tables::TeamTable;
pub(super) use self::toolbox::{McpListing, Reach, Toolbox};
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
        let mut team =
            Self::from_document(Document::read(path)?, path.parent().unwrap_or(Path::new("")))?;
        team.table.name = team
            .table
            .name
            .take()
            .or_else(|| Some(path.file_stem()?.to_string_lossy().into_owned()));
        Ok(team)
    }

    /// Reads a team from `text`, with paths relative to `dir`.
    pub fn parse(text: &str, dir: impl AsRef<Path>) -> Result<Self, AppError> {
        Self::from_document(Document::new("the team".to_owned(), text.to_owned()), dir.as_ref())
    }

    /// A team of one, as `folkmoot ask` uses. With a profile, the agent is named after it.
    pub fn solo(system: Option<String>, profile: Option<String>) -> Self {
        let agent =
            AgentTable::solo(profile.as_deref().unwrap_or("assistant").to_owned(), system, profile);
        let table = TeamTable::new("ask", Word(Pattern::Sequential), vec![agent]);
        Self::recorded(table, absolute(Path::new("")))
    }

    pub(super) fn recorded(table: TeamTable, dir: PathBuf) -> Self {
        Self { table, dir, document: None }
    }

    fn from_document(document: Document, dir: &Path) -> Result<Self, AppError> {
        let team = Self { table: document.parse()?, dir: absolute(dir), document: Some(document) };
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
