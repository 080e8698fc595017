//! A run's records, folded into what the page shows. The server and the export share it.

mod decisions;
mod factory;
mod feed;
mod groups;
mod lanes;
mod reader;

use std::collections::BTreeMap;
use std::sync::Arc;

use folkmoot::app::History;
use folkmoot::approval::Question;
use folkmoot::event::{Parent, RunStarted};
use folkmoot::journal::{Revisions, Tally};
use folkmoot::trace::RunState;
use folkmoot::{Budget, Event, Record, Spend};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::decisions::Decision;
use self::decisions::Decisions;
use self::factory::Factory;
pub(crate) use self::feed::Entry;
use self::feed::{Feed, MAX_TEXT_CHARS, cut};
use self::groups::{Group, Groups};
use self::lanes::{Lane, Lanes};
pub(crate) use self::reader::Reader;
use crate::comparison::Side;
use crate::markdown::Markdown;

const MAX_HANDOFFS: usize = 20;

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
    fn of(started: &RunStarted) -> (Self, Option<String>) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let Some(job) = started.input.get("team_run") else {
            let words = started.input["exec"]["command"].as_array();
            return (
                Self::Program,
                words.map(|it| it.iter().filter_map(text).collect::<Vec<_>>().join(" ")),
            );
        };
        match job.get("factory") {
            Some(plan) => (Self::Factory, text(&plan["goal"])),
            None => (Self::Team, text(&job["request"])),
        }
    }
}

/// What is known of a run from its first and last records.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub(crate) struct Facts {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) kind: Kind,
    /// `batch`, `eval`, `tune` or `exec`, if it is one of those programs.
    job: Option<String>,
    request: Option<String>,
    labels: BTreeMap<String, String>,
    thread: Option<String>,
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
    /// Its result, as it was written.
    output_text: Option<String>,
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
    /// The ids of those that it would take a response to now, while it is running.
    pub(crate) open_questions: Vec<String>,
    /// How many entries it has, with each group as one.
    entries: usize,
    /// What no step was charged.
    #[schemars(skip)]
    outside_steps: Spend,
    #[schemars(skip)]
    groups: BTreeMap<Arc<str>, Group>,
    /// The latest hand-offs, each from whom, to whom and why.
    #[schemars(skip)]
    handoffs: Vec<Value>,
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
    pub(crate) decisions: Decisions,
    groups: Groups,
    handoffs: Vec<Value>,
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
        if let Event::Resumed(_) = record.event {
            self.charge_open_holds();
        }
        self.tally.apply(&record);
        let (agent, charge) = (record.agent.clone(), charge_of(&record.event));
        let superseded =
            revisions.is_taken_back(record.seq).then(|| Feed::superseded(&record)).flatten();
        match revisions.standing(record) {
            Some(record) => self.apply_standing(&record),
            None => {
                if let Some(entry) = superseded {
                    self.feed.add(entry, self.groups.of(agent.as_ref()));
                }
            }
        }
        charge.into_iter().for_each(|charge| self.charge(agent.as_ref(), charge));
    }

    fn apply_standing(&mut self, record: &Record) {
        self.keep_facts(record);
        self.groups.apply(record);
        self.decisions.apply(record);
        let (now, group) = (self.facts.elapsed_ms, self.groups.of(record.agent.as_ref()));
        let place = self.feed.apply(record, now, group);
        self.lanes.apply(record, now, place, group);
        match &record.event {
            Event::Resumed(_) => self.is_cancelled = false,
            Event::RunFinished(finished) => {
                self.is_cancelled = finished.status == folkmoot::Status::Cancelled
            }
            Event::Note(note) if Factory::is_told_by(note) => {
                self.factory.get_or_insert_default().apply(note)
            }
            Event::Note(note) if note.kind == "handoff" => {
                self.handoffs.drain(..self.handoffs.len().saturating_sub(MAX_HANDOFFS - 1));
                self.handoffs.push(json!({"from": record.agent, "data": bounded(&note.data)}));
            }
            _ => {}
        }
    }

    /// Every charge goes to one step, one lane and any group, so that each of those adds up.
    fn charge(&mut self, agent: Option<&Arc<str>>, spend: Spend) {
        self.feed.charge(agent, spend);
        self.lanes.charge(self.groups.of(agent).or(agent), spend);
        self.groups.charge(agent, spend);
    }

    /// The calls that a process was making when it died count in full.
    fn charge_open_holds(&mut self) {
        for (id, hold) in self.tally.charge_open_holds() {
            self.charge(id.agent.as_ref(), hold.in_full());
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
                facts.request = request;
                let (input, text) =
                    (&started.input, |value: &Value| value.as_str().map(str::to_owned));
                facts.job = input
                    .get("exec")
                    .map(|_| "exec".to_owned())
                    .or_else(|| text(&input["job"]["kind"]));
                facts.thread = text(&input["team_run"]["thread"]);
                facts.labels = History::labels_of(input);
                (facts.kind, facts.budget) = (kind, started.budget);
                facts.started_unix_ms = record.unix_ms;
                return;
            }
            Event::Resumed(resumed) => {
                facts.resumes += 1;
                (facts.budget, facts.output, facts.output_text, facts.error) =
                    (resumed.budget, None, None, None);
                facts.labels.extend(History::labels_of(&resumed.input));
                return;
            }
            Event::RunFinished(finished) => {
                let output = finished.output.as_deref().filter(|output| !output.is_empty());
                facts.output_text = output.map(str::to_owned);
                facts.output = facts.output_text.clone().map(Markdown);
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

    /// Its entries, with the first of each group standing for all of it.
    pub(crate) fn folded_entries(&self) -> impl Iterator<Item = &Entry> {
        self.feed.folded()
    }

    pub(crate) fn side(&self) -> Side {
        Side {
            request: self.facts.request.clone().unwrap_or_default(),
            result: self.facts.output_text.clone().unwrap_or_default(),
            agents: self.lanes.setups(),
            steps: self.feed.steps(),
        }
    }

    pub(crate) fn summary(&self, state: RunState) -> Summary {
        let (spent, held) = (self.tally.spent(), self.tally.held());
        Summary {
            facts: self.facts.clone(),
            state: state.to_string(),
            is_own: false,
            spent,
            held,
            questions: self.questions().to_vec(),
            open_questions: Vec::new(),
            entries: self.feed.folded_len(),
            outside_steps: spent.since(self.feed.charged()),
            groups: self.groups.all.clone(),
            handoffs: self.handoffs.clone(),
            agents: self.lanes.len(),
            lanes: self.lanes.drawn(self.facts.elapsed_ms),
            factory: self.factory.clone(),
            damage: self.damage.clone(),
        }
    }
}

fn charge_of(event: &Event) -> Option<Spend> {
    if let Event::Note(note) = event { note.charge } else { event.charge() }
}

/// `data`, or the start of its text where it is too large to show.
fn bounded(data: &Value) -> Value {
    if folkmoot::text::json_len(data) <= MAX_TEXT_CHARS {
        return data.clone();
    }
    cut(&data.to_string(), MAX_TEXT_CHARS).into()
}
