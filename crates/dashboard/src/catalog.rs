//! The list of runs. Only a trace that has changed is read again.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use folkmoot::event::Parent;
use folkmoot::text::excerpt;
use folkmoot::trace::{Listing, RunState, Trace, TraceDir};
use folkmoot::{Event, Spend};
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

use crate::problem::Result;
use crate::run_view::Kind;
use crate::view_cache::ViewCache;

/// How many records are searched for the plan of a factory that a program runs.
const FIRST_RECORDS: usize = 20;

/// A run as a list shows it.
#[derive(Debug, Serialize)]
pub(crate) struct Row {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) kind: Kind,
    pub(crate) request: Option<String>,
    parent: Option<Parent>,
    pub(crate) started_unix_ms: u64,
    #[serde(serialize_with = "as_text")]
    pub(crate) state: RunState,
    /// Whether it is running, and stands at a question.
    is_asking: bool,
    pub(crate) spent: Spend,
    /// The run that a worker did this for, whose trace has the same records.
    part_of: Option<String>,
    #[serde(skip)]
    pub(crate) path: PathBuf,
}

fn as_text<S: Serializer>(state: &RunState, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(state)
}

#[derive(Default)]
pub(crate) struct Runs {
    /// Latest start first.
    pub(crate) rows: Vec<Arc<Row>>,
    /// What is wrong with each file that cannot be read.
    pub(crate) unreadable: Vec<String>,
}

impl Runs {
    /// All but those that another of them tells of too, so that nothing is counted twice.
    pub(crate) fn distinct(&self) -> impl Iterator<Item = &Row> {
        let ids: HashSet<&str> = self.rows.iter().map(|row| row.id.as_str()).collect();
        let rows = self.rows.iter().map(|row| &**row);
        rows.filter(move |row| row.part_of.as_deref().is_none_or(|whole| !ids.contains(whole)))
    }
}

/// Its methods block.
pub(crate) struct Catalog {
    traces: TraceDir,
    /// By run, when its file was last written to, and what it then held.
    known: Mutex<HashMap<String, (SystemTime, Arc<Row>)>>,
}

impl Catalog {
    pub(crate) fn new(traces: TraceDir) -> Self {
        Self { traces, known: Mutex::default() }
    }

    pub(crate) fn runs(&self, view_cache: &ViewCache) -> Result<Runs> {
        let mut known = self.known.lock();
        let entries = self.traces.entries()?;
        let (mut earlier, mut runs) = (std::mem::take(&mut *known), Runs::default());
        for entry in entries {
            let row = match earlier.remove(entry.run_id()) {
                // A process dies, and a resume takes the lock, without a change to the file.
                Some((then, row)) if then == entry.modified() && row.state != RunState::Running => {
                    Ok(Some(row))
                }
                _ => entry.listing().map_err(Into::into).and_then(|listing| {
                    listing.map(|listing| Row::read(listing, view_cache).map(Arc::new)).transpose()
                }),
            };
            match row {
                Ok(Some(row)) => {
                    known.insert(entry.run_id().to_owned(), (entry.modified(), Arc::clone(&row)));
                    runs.rows.push(row);
                }
                Ok(None) => {}
                Err(problem) => runs.unreadable.push(problem.message),
            }
        }
        runs.rows.sort_by_key(|row| Reverse(row.started_unix_ms));
        Ok(runs)
    }
}

impl Row {
    fn read(listing: Listing, view_cache: &ViewCache) -> Result<Self> {
        let Listing { run_id: id, name, parent, started_unix_ms, state, spend, path, .. } = listing;
        let (mut kind, mut request, mut part_of) = (Kind::Program, None, None);
        for record in Trace::open(&path)?.records()?.take(FIRST_RECORDS).flatten() {
            let (found, asked) = match &record.event {
                Event::RunStarted(started) => {
                    part_of = started.input["team_run"]["part_of"].as_str().map(str::to_owned);
                    Kind::of(started)
                }
                Event::Note(note) if note.kind == "factory_plan" => {
                    (Kind::Factory, note.data["goal"].as_str())
                }
                _ => continue,
            };
            (kind, request) = (found, asked.map(|asked| excerpt(asked.trim(), 200).into_owned()));
            if kind != Kind::Program {
                break;
            }
        }
        let (spent, is_asking) = match spend {
            Some(spent) => (spent, false),
            None => view_cache.read_at(&id, &path, |view, state| {
                (view.spend(state).0, state == RunState::Running && !view.questions().is_empty())
            })?,
        };
        Ok(Self {
            id,
            name,
            kind,
            request,
            parent,
            started_unix_ms,
            state,
            is_asking,
            spent,
            part_of,
            path,
        })
    }
}
