//! A factory's plan, as a TOML file describes it.

mod crew;
mod tables;

use std::path::Path;

use self::tables::PlanTable;
pub(super) use self::tables::WorkTable;
use super::document::Document;
use super::team_file::Reader;
use super::{AppError, TeamFile};

/// A parsed plan file: the work, and the agents who do it. `docs/factory.md` describes the format.
#[derive(Debug, Clone)]
pub struct PlanFile {
    pub(super) crew: TeamFile,
    pub(super) work: WorkTable,
}

impl PlanFile {
    /// Reads the file at `path`, of up to 4 MiB, in UTF-8 or UTF-16.
    ///
    /// # Errors
    /// With the file, the line and the nearest valid spelling; also for a cycle among its tasks.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, AppError> {
        let path = path.as_ref();
        let plan =
            Self::from_document(Document::read(path)?, path.parent().unwrap_or(Path::new("")))?;
        Ok(Self { crew: plan.crew.named_after(path), ..plan })
    }

    /// Reads a plan from `text`, with paths relative to `dir`.
    pub fn parse(text: &str, dir: impl AsRef<Path>) -> Result<Self, AppError> {
        Self::from_document(Document::new("the plan".to_owned(), text.to_owned()), dir.as_ref())
    }

    /// Whether the file at `path` looks like a plan, and not like a team.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        Document::read(path.as_ref()).is_ok_and(|document| document.is_plan())
    }

    /// The JSON Schema of the format, for editors.
    pub fn json_schema() -> serde_json::Value {
        super::schema::of::<PlanTable>("folkmoot plan")
    }

    fn from_document(document: Document, dir: &Path) -> Result<Self, AppError> {
        document.refuse_blank()?;
        if document.has_key("pattern") && !document.has_key("goal") {
            return Err(
                document.refuse("this is a team file, not a plan; start it with `folkmoot run`")
            );
        }
        let table: PlanTable = document.parse()?;
        let (team, work) = table.split().map_err(|fault| document.locate(fault))?;
        Ok(Self { crew: TeamFile::from_table(team, document, dir, &mut Reader::default())?, work })
    }
}
