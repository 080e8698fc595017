//! The files that a team file names: prompts, schemas and other teams. They are read with it, and
//! are stored with it in a trace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::typed::SchemaSource;
use super::{AgentTable, TeamFile, TeamTable, absolute};
use crate::app::document::{Document, Fault};
use crate::app::{AppError, text_file};

const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 8;
const MAX_TEAMS: usize = 256;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::app) struct Included {
    /// By their paths as they are written.
    pub(super) texts: BTreeMap<String, String>,
    /// By the names of the members that they are.
    pub(in crate::app) teams: BTreeMap<String, NestedTeam>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::app) struct NestedTeam {
    pub(in crate::app) table: TeamTable,
    pub(in crate::app) dir: String,
    /// Its member's position among the agents of the file that names it.
    position: usize,
    #[serde(skip)]
    document: Option<Document>,
}

impl NestedTeam {
    /// A fault in its file, seen from the file that names it.
    pub(in crate::app) fn outward(&self, fault: Fault) -> Fault {
        let located = match &self.document {
            Some(document) => document.locate(fault),
            None => fault.into(),
        };
        Fault::at("team", located).under(self.position).under("agents")
    }
}

/// Follows team files into each other.
#[derive(Default)]
pub(in crate::app) struct Reader {
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    teams: usize,
}

impl Reader {
    pub(super) fn load(&mut self, path: &Path) -> Result<TeamFile, AppError> {
        let document = Document::read(path)?;
        let real = path.canonicalize().unwrap_or_else(|_| absolute(path));
        let is_circle = self.open.contains(&real);
        self.open.push(real);
        self.teams += 1;
        let problem = if is_circle {
            let names =
                self.open.iter().map(|it| it.file_name().unwrap_or_default().to_string_lossy());
            let circle = names.collect::<Vec<_>>().join(" → ");
            format!("the team files form a circle ({circle}); remove one `team`")
        } else if self.open.len() > MAX_DEPTH {
            format!("team files are nested over {MAX_DEPTH} deep; flatten some")
        } else if self.teams > MAX_TEAMS {
            format!("the team has over {MAX_TEAMS} teams within it; remove some")
        } else {
            let team =
                TeamFile::from_document(document, path.parent().unwrap_or(Path::new("")), self)?;
            self.open.pop();
            return Ok(team.named_after(path));
        };
        Err(AppError::BadInput(problem))
    }

    pub(super) fn include(&mut self, table: &TeamTable, dir: &Path) -> Result<Included, Fault> {
        let mut included = Included::default();
        for (position, entry) in table.agents.iter().enumerate() {
            let read = self.include_for((position, entry), dir, &mut included);
            read.map_err(|fault| fault.under(position).under("agents"))?;
        }
        Ok(included)
    }

    fn include_for(
        &mut self,
        (position, entry): (usize, &AgentTable),
        dir: &Path,
        included: &mut Included,
    ) -> Result<(), Fault> {
        let schema_file = entry.output_schema.as_ref().and_then(SchemaSource::file);
        for (key, path) in
            [("system_file", entry.system_file.as_deref()), ("output_schema", schema_file)]
        {
            let Some(path) = path else { continue };
            let text = text_file::read_file(&dir.join(path), MAX_TEXT_BYTES);
            let text = text.map_err(|error| Fault::at(key, error))?;
            if text.trim().is_empty() {
                return Err(Fault::at(
                    key,
                    format!("{path} is empty; fill it in, or remove `{key}`"),
                ));
            }
            included.texts.insert(path.to_owned(), text);
        }
        entry.output_schema.iter().try_for_each(|source| source.compile(included).map(drop))?;
        if let Some(path) = &entry.team {
            let TeamFile { table, dir, document } =
                self.load(&dir.join(path)).map_err(|error| Fault::at("team", error))?;
            let dir = dir.to_string_lossy().into_owned();
            included
                .teams
                .insert(entry.name.clone(), NestedTeam { table, dir, position, document });
        }
        Ok(())
    }
}

impl TeamTable {
    /// It and all teams within it, outermost first.
    pub(in crate::app) fn tree(&self) -> Vec<&Self> {
        let within = self.included.teams.values().flat_map(|nested| nested.table.tree());
        [self].into_iter().chain(within).collect()
    }

    /// The first fault that `check` finds in it or in a team within it.
    pub(in crate::app) fn check_tree(
        &self,
        check: &impl Fn(&Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        check(self)?;
        let mut within = self.included.teams.values();
        within.try_for_each(|nested| {
            nested.table.check_tree(check).map_err(|fault| nested.outward(fault))
        })
    }
}
