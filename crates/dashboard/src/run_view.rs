//! A run's records, folded into what the page shows. The server and the export share it.

mod factory;
mod feed;
mod lanes;
mod reader;

use std::sync::Arc;

use folkmoot::approval::Question;
use folkmoot::event::{HookDecided, Parent, RunStarted};
use folkmoot::journal::{Revisions, Tally};
use folkmoot::trace::RunState;
use folkmoot::{Budget, Event, Record, Spend};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use self::factory::Factory;
pub(crate) use self::feed::Entry;
use self::feed::{Feed, MAX_ANSWER_CHARS, MAX_TEXT_CHARS, cut};
use self::lanes::{Lane, Lanes};
pub(crate) use self::reader::Reader;
use crate::markdown::Markdown;

/// What orchestrated a run, which decides what the page can do with it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Team,
    Factory,
    #[default]
    Program,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Team => "team",
            Self::Factory => "factory",
            Self::Program => "program",
        }
    }

    /// The kind of a run, and what it was asked if its trace says.
    pub(crate) fn of(started: &RunStarted) -> (Self, Option<&str>) {
        let Some(job) = started.input.get("team_run") else { return (Self::Program, None) };
        match job.get("factory") {
            Some(plan) => (Self::Factory, plan["goal"].as_str()),
            None => (Self::Team, job["request"].as_str()),
        }
    }
}

/// A hook's decision, and where it was made.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Decision {
    seq: u64,
    pub(crate) unix_ms: u64,
    pub(crate) agent: Option<Arc<str>>,
    #[serde(flatten)]
    pub(crate) decided: HookDecided,
}

/// What is known of a run from its first and last records.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub(crate) struct Facts {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) kind: Kind,
    request: Option<String>,
    parent: Option<Parent>,
    /// The task that a worker ran it for.
    task: Option<String>,
    started_unix_ms: u64,
    /// The time of its last record, less the pauses before resumes.
    elapsed_ms: u64,
    updated_unix_ms: u64,
    /// Its last record.
    pub(crate) seq: u64,
    resumes: u64,
    #[schemars(with = "Value")]
    budget: Budget,
    #[schemars(skip)]
    output: Option<Markdown>,
    error: Option<String>,
}

/// A run in figures.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Summary {
    #[serde(flatten)]
    facts: Facts,
    state: String,
    /// Whether this server's process runs it.
    pub(crate) is_own: bool,
    spent: Spend,
    held: Spend,
    pub(crate) questions: Vec<Question>,
    entries: usize,
    agents: usize,
    #[schemars(skip)]
    lanes: Vec<Lane>,
    #[schemars(with = "Value")]
    factory: Option<Factory>,
    /// Why the trace cannot be read to its end.
    damage: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct RunView {
    pub(crate) facts: Facts,
    is_cancelled: bool,
    pub(crate) decisions: Vec<Decision>,
    tally: Tally,
    feed: Feed,
    lanes: Lanes,
    factory: Option<Factory>,
    damage: Option<String>,
}

impl RunView {
    /// Takes in the next record. One that no longer stands was still paid for.
    fn apply(&mut self, record: Record, revisions: &Revisions) {
        self.facts.seq = record.seq;
        self.tally.apply(&record);
        let Some(record) = &revisions.standing(record) else { return };
        self.keep_facts(record);
        let entry = self.feed.apply(record);
        self.lanes.apply(record, self.facts.elapsed_ms, entry);
        match &record.event {
            Event::Resumed(_) => self.is_cancelled = false,
            Event::RunFinished(finished) => {
                self.is_cancelled = finished.status == folkmoot::Status::Cancelled
            }
            Event::HookDecided(decided) => self.decisions.push(Decision {
                seq: record.seq,
                unix_ms: record.unix_ms,
                agent: record.agent.clone(),
                decided: decided.clone(),
            }),
            Event::Note(note) if Factory::is_told_by(note) => {
                self.factory.get_or_insert_default().apply(note)
            }
            _ => {}
        }
    }

    fn keep_facts(&mut self, record: &Record) {
        let facts = &mut self.facts;
        let before = std::mem::replace(&mut facts.updated_unix_ms, record.unix_ms);
        match &record.event {
            Event::RunStarted(started) => {
                let (kind, request) = Kind::of(started);
                facts.id.clone_from(&started.run_id);
                facts.name.clone_from(&started.name);
                facts.parent.clone_from(&started.parent);
                facts.task = started.input["team_run"]["task"].as_str().map(str::to_owned);
                facts.request = request.map(|request| cut(request, MAX_TEXT_CHARS));
                (facts.kind, facts.budget) = (kind, started.budget);
                facts.started_unix_ms = record.unix_ms;
                return;
            }
            Event::Resumed(resumed) => {
                facts.resumes += 1;
                (facts.budget, facts.output, facts.error) = (resumed.budget, None, None);
                return;
            }
            Event::RunFinished(finished) => {
                let output = finished.output.as_deref().filter(|output| !output.is_empty());
                facts.output = output.map(|output| Markdown(cut(output, MAX_ANSWER_CHARS)));
                facts.error.clone_from(&finished.error);
            }
            _ => {}
        }
        facts.elapsed_ms = facts.elapsed_ms.saturating_add(record.unix_ms.saturating_sub(before));
    }

    /// The questions that the run waits for.
    pub(crate) fn questions(&self) -> &[Question] {
        if self.is_cancelled { &[] } else { self.tally.questions() }
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        self.feed.entries()
    }

    /// What is spent and what is held. The holds of a process that died count as spent.
    pub(crate) fn spend(&self, state: RunState) -> (Spend, Spend) {
        let (spent, held) = (self.tally.spent(), self.tally.held());
        if state == RunState::Running { (spent, held) } else { (spent + held, Spend::default()) }
    }

    pub(crate) fn summary(&self, state: RunState) -> Summary {
        let (spent, held) = self.spend(state);
        Summary {
            facts: self.facts.clone(),
            state: state.to_string(),
            is_own: false,
            spent,
            held,
            questions: self.questions().to_vec(),
            entries: self.entries().len(),
            agents: self.lanes.len(),
            lanes: self.lanes.drawn(self.facts.elapsed_ms, &self.tally),
            factory: self.factory.clone(),
            damage: self.damage.clone(),
        }
    }
}

/// `data`, or the start of its text where it is too large to show.
fn bounded(data: &Value) -> Value {
    if folkmoot::text::json_len(data) <= MAX_TEXT_CHARS {
        return data.clone();
    }
    cut(&data.to_string(), MAX_TEXT_CHARS).into()
}
