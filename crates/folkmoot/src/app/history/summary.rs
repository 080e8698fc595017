//! A trace, reduced to a row of a list and a line of the accounts.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use folkmoot_core::event::{EffectId, Parent, RunStarted};
use folkmoot_core::journal::Tally;
use folkmoot_core::text::excerpt;
use folkmoot_core::{Event, Question, Record, Spend};
use folkmoot_trace::{Listing, Records, RunState, Trace, TraceError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accounts::{Account, Charge, quarter_of};

/// How much of a request is kept for showing and searching.
const REQUEST_CHARS: usize = 2_000;

/// A run as a list shows it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunRow {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: Option<String>,
    /// Its name, or for a worker's task the profile.
    pub team: Option<String>,
    /// `team`, `factory` or `program`.
    pub kind: String,
    /// `batch`, `eval`, `tune` or `exec`, if it is one of those programs.
    pub job: Option<String>,
    /// The start of what it was asked.
    pub request: Option<String>,
    /// The run that it was forked from.
    pub parent: Option<Parent>,
    /// When it started, in milliseconds since 1970.
    pub started_unix_ms: u64,
    /// When its last record was made.
    pub updated_unix_ms: u64,
    /// Its [`RunState`], as text.
    pub state: String,
    /// The questions that it has no response to.
    pub questions: Vec<Question>,
    /// What it was charged.
    pub spent: Spend,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// The thread that it is a message of.
    pub thread: Option<String>,
    /// What stands for the API token that started it.
    pub owner: Option<String>,
    /// The task that a worker did it for.
    pub task: Option<String>,
    /// The run that a worker did it for, whose trace has the same records.
    pub part_of: Option<String>,
    /// Its trace.
    #[serde(skip)]
    pub path: PathBuf,
}

impl RunRow {
    /// Whether a process is at work on it.
    pub fn is_running(&self) -> bool {
        self.state == "running"
    }

    /// Whether it has stopped for a response.
    pub fn is_waiting(&self) -> bool {
        self.state == "waiting"
    }

    fn take_in(&mut self, started: &RunStarted) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let input = &started.input;
        let (own, command) = (&input["team_run"], input["exec"]["command"].as_array());
        self.labels = super::History::labels_of(input);
        (self.thread, self.owner) = (text(&own["thread"]), text(&own["owner"]));
        (self.task, self.part_of) = (text(&own["task"]), text(&own["part_of"]));
        self.job = command.map(|_| "exec".to_owned());
        if folkmoot_eval::JobRecording::is_job(started) {
            self.job = text(&input["job"]["kind"]);
        }
        let line = command
            .map(|words| words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
        match (own.get("factory"), own.is_object()) {
            (Some(plan), _) => self.describe("factory", plan["goal"].as_str()),
            (_, true) => self.describe("team", own["request"].as_str()),
            _ if self.kind.is_empty() => self.describe("program", line.as_deref()),
            _ => {}
        }
        (self.id, self.name, self.parent) =
            (started.run_id.clone(), started.name.clone(), started.parent.clone());
        let profile = self
            .name
            .as_deref()
            .and_then(|it| it.split_once(": task "))
            .filter(|_| self.task.is_some());
        self.team = profile.map(|(profile, _)| profile.to_owned()).or(self.name.clone());
    }

    fn describe(&mut self, kind: &str, request: Option<&str>) {
        kind.clone_into(&mut self.kind);
        self.request = request.map(|text| excerpt(text.trim(), REQUEST_CHARS).into_owned());
    }
}

/// A quarter of an hour, and a model.
type Slot = (u64, Option<String>);

/// Reads a trace, and goes on where it left off when that has grown.
#[derive(Debug)]
pub(super) struct Summary {
    records: Records,
    started: Option<RunStarted>,
    row: RunRow,
    seq: u64,
    tally: Tally,
    charges: BTreeMap<Slot, Spend>,
    /// The attempts without an outcome, each with its worst case.
    open: HashMap<EffectId, (Slot, Spend)>,
    final_spend: Option<Spend>,
}

impl Summary {
    pub(super) fn open(path: &Path) -> Result<Self, TraceError> {
        Ok(Self {
            records: Trace::open(path)?.records()?.without_media_data(),
            started: None,
            row: RunRow { path: path.to_owned(), ..RunRow::default() },
            seq: 0,
            tally: Tally::default(),
            charges: BTreeMap::new(),
            open: HashMap::new(),
            final_spend: None,
        })
    }

    pub(super) fn is_current(&self) -> bool {
        self.records.is_current()
    }

    /// `None` if the file holds no run yet. A damaged line ends what is counted.
    pub(super) fn catch_up(&mut self) -> Result<Option<(RunRow, Account)>, TraceError> {
        // The state comes first, so that a run that is said to have ended is read to its end.
        let Some(listing) = Listing::of(&self.row.path)? else { return Ok(None) };
        while let Ok(Some(record)) = self.records.poll() {
            self.apply(record);
        }
        let (mut spent, mut charges) = (self.tally.spent(), self.charges.clone());
        if listing.state != RunState::Running {
            spent = listing.spend.or(self.final_spend).unwrap_or(spent + self.tally.held());
            for (slot, spend) in self.open.values() {
                *charges.entry(slot.clone()).or_default() += *spend;
            }
        }
        let (state, questions) = (listing.state.to_string(), self.tally.questions().to_vec());
        let row = RunRow { state, spent, questions, ..self.row.clone() };
        let charges =
            charges.into_iter().map(|((unix_ms, model), spend)| Charge { unix_ms, model, spend });
        let account = Account::of(&row, self.seq, charges.collect());
        Ok(Some((row, account)))
    }

    fn apply(&mut self, record: Record) {
        self.tally.apply(&record);
        (self.seq, self.row.updated_unix_ms, self.final_spend) = (record.seq, record.unix_ms, None);
        let slot = |model: Option<&String>| (quarter_of(record.unix_ms), model.cloned());
        match (&record.event, record.effect_id()) {
            (Event::RunStarted(started), _) => {
                self.row.started_unix_ms = record.unix_ms;
                self.row.take_in(self.started.insert(started.clone()));
            }
            (resumed @ Event::Resumed(_), _) => {
                for (_, (slot, spend)) in self.open.drain() {
                    *self.charges.entry(slot).or_default() += spend;
                }
                if let Some(started) = &mut self.started {
                    started.apply(resumed);
                    self.row.take_in(started);
                }
            }
            (Event::RunFinished(end), _) => self.final_spend = Some(end.spend),
            (Event::Note(note), _) if note.kind == "factory_plan" && self.row.kind == "program" => {
                self.row.describe("factory", note.data["goal"].as_str());
            }
            (Event::AttemptStarted(attempt), Some(id)) => {
                self.open.insert(id, (slot(Some(&attempt.model)), attempt.hold.in_full()));
            }
            (event, Some(id)) => {
                let Some(charge) = event.charge() else { return };
                let model =
                    if let Event::ModelReplied(reply) = event { Some(&reply.model) } else { None };
                // A call belongs to the time of its hold, as it does in a budget by the day.
                let slot = self.open.remove(&id).map_or_else(|| slot(model), |(slot, _)| slot);
                if charge != Spend::default() {
                    *self.charges.entry(slot).or_default() += charge;
                }
            }
            _ => {}
        }
    }
}
