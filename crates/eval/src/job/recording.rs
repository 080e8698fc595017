//! What a job's journal holds. Applying a record is the only way in which that changes, live or
//! recorded, so a report is the same whenever it is made.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;

use folkmoot_core::event::{Note, RunStarted};
use folkmoot_core::{BackendError, Budget, Error, Event, Record, Result, Spend, Status};
use folkmoot_trace::{Trace, TraceDir};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Case, CaseResult, Cases};

pub(super) const VERSION: u64 = 1;
/// The keys of a job's input: its plan, and what its caller stored.
pub(super) const PLAN: &str = "job";
pub(super) const CALLER: &str = "caller";
pub(super) const CASES_FILE: &str = "cases.json";
/// The end of the id of a judge's run.
pub(super) const JUDGED: &str = "j";

/// What a job does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    /// One arm, and no scores.
    Batch,
    /// Arms that are compared.
    Eval,
    /// A search among arms.
    Tune,
}

/// What a resume must leave as it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) version: u64,
    pub(crate) kind: JobKind,
    pub(crate) arms: Vec<ArmPlan>,
    pub(crate) cases: usize,
    pub(crate) digest: String,
    pub(crate) repeats: u32,
    pub(crate) seed: u64,
    pub(crate) scorer: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ArmPlan {
    pub(crate) name: String,
    pub(crate) without: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CaseNote {
    pub(super) number: u64,
    #[serde(flatten)]
    pub(super) result: CaseResult,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ScoreNote {
    pub(super) number: u64,
    pub(super) score: Option<f64>,
    pub(super) error: Option<String>,
    /// The judge's.
    pub(super) run_id: Option<String>,
}

/// A job as its trace has it.
#[derive(Debug, Clone)]
pub struct JobRecording {
    pub(crate) id: String,
    pub(crate) path: PathBuf,
    pub(crate) plan: Plan,
    pub(super) caller: Value,
    pub(super) budget: Budget,
    /// How it ended; a job that was killed counts as cancelled.
    pub(crate) status: Status,
    pub(crate) error: Option<String>,
    /// By their numbers, which follow the cases' order.
    pub(crate) results: BTreeMap<u64, CaseResult>,
    /// What each run has been charged to the job.
    pub(super) charged: HashMap<String, Spend>,
    pub(crate) spend: Spend,
    decisions: HashMap<String, Value>,
}

impl JobRecording {
    /// Whether `started` is the start of a job.
    pub fn is_job(started: &RunStarted) -> bool {
        started.input[PLAN]["kind"].is_string() && started.input[PLAN]["digest"].is_string()
    }

    /// Reads `trace`, and blocks meanwhile. It is `None` for a run that is no job.
    pub fn read(trace: &Trace) -> Result<Option<Self>> {
        let mut records = trace.records().map_err(invalid)?.map(|record| record.map_err(invalid));
        let first = records.next().transpose()?;
        let Some(mut recording) =
            first.map(|it| Self::start(&it, trace.path().to_owned())).transpose()?.flatten()
        else {
            return Ok(None);
        };
        records.try_for_each(|record| record.map(|record| recording.apply(&record)))?;
        Ok(Some(recording))
    }

    /// The same for a trace that must be a job of this `kind`.
    pub(crate) fn of_kind(trace: &Trace, kind: JobKind) -> Result<Self> {
        let (path, name) = (trace.path().display(), serde_json::json!(kind));
        let recording = Self::read(trace)?.filter(|it| it.plan.kind == kind);
        recording.ok_or_else(|| {
            Error::Invalid(format!(
                "{path} is no job of the kind {name}; `folkmoot trace list` shows the runs"
            ))
        })
    }

    pub(super) fn start(first: &Record, path: PathBuf) -> Result<Option<Self>> {
        let started = match &first.event {
            Event::RunStarted(started) if Self::is_job(started) => started,
            _ => return Ok(None),
        };
        let plan =
            Plan::deserialize(&started.input[PLAN]).ok().filter(|plan| plan.version <= VERSION);
        Ok(Some(Self {
            id: started.run_id.clone(),
            path,
            plan: plan.ok_or_else(|| {
                Error::Invalid("a later release recorded this job; upgrade folkmoot".to_owned())
            })?,
            caller: started.input[CALLER].clone(),
            budget: started.budget,
            status: Status::Cancelled,
            error: None,
            results: BTreeMap::new(),
            charged: HashMap::new(),
            spend: Spend::default(),
            decisions: HashMap::new(),
        }))
    }

    pub(super) fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Resumed(resumed) => {
                (self.budget, self.status, self.error) = (resumed.budget, Status::Cancelled, None);
                if !resumed.input.is_null() {
                    self.caller = resumed.input[CALLER].clone();
                }
            }
            Event::RunFinished(finished) => {
                (self.status, self.error) = (finished.status, finished.error.clone())
            }
            Event::Note(note) => self.apply_note(note),
            _ => {}
        }
    }

    fn apply_note(&mut self, Note { kind, data, charge, .. }: &Note) {
        if let Some((charge, run_id)) = charge.zip(data["run_id"].as_str()) {
            *self.charged.entry(run_id.to_owned()).or_default() += charge;
            self.spend += charge;
        }
        match kind.as_str() {
            "case" => self
                .results
                .extend(CaseNote::deserialize(data).map(|note| (note.number, note.result))),
            "score" if let Ok(note) = ScoreNote::deserialize(data) => {
                self.results
                    .entry(note.number)
                    .and_modify(|it| (it.score, it.score_error) = (note.score, note.error));
            }
            "decision" => self.decisions.extend(data.as_object().cloned().unwrap_or_default()),
            _ => {}
        }
    }

    /// What the job decided, or took from elsewhere, under `key`.
    pub(crate) fn decision<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.decisions.get(key)?).ok()
    }

    pub(crate) fn judge_spend(&self) -> Spend {
        self.charged
            .iter()
            .filter(|(run_id, _)| run_id.ends_with(JUDGED))
            .map(|(_, spend)| *spend)
            .sum()
    }

    /// What it does.
    pub fn kind(&self) -> JobKind {
        self.plan.kind
    }

    /// What its caller stored with it.
    pub fn input(&self) -> &Value {
        &self.caller
    }

    /// Its latest caps.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Reads its cases, and blocks meanwhile.
    pub fn cases(&self) -> Result<Cases> {
        let path = TraceDir::cases_of(&self.path).join(CASES_FILE);
        let read =
            fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Vec<Case>>(&bytes)?));
        Cases::new(read.map_err(|error| {
            Error::Invalid(format!(
                "cannot read the job's cases in {}: {error}; keep that folder beside its trace",
                path.display()
            ))
        })?)
    }
}

pub(super) fn invalid(error: folkmoot_trace::TraceError) -> Error {
    match error {
        folkmoot_trace::TraceError::Io { .. } => BackendError::from(error).into(),
        other => Error::Invalid(other.to_string()),
    }
}
