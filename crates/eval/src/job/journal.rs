//! The files of a job: its own journal, and the traces of its cases.
//!
//! A case's trace says what it has cost, open holds included. The job's journal takes that over when
//! the case ends, or else when the job is resumed, and only ever adds what it does not have yet.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::clock::unix_ms;
use folkmoot_core::event::{AgentAdded, Note, Resumed, RunStarted};
use folkmoot_core::journal::Tally;
use folkmoot_core::{BackendError, Budget, Error, Event, Journal, Record, Result, Spend, Tape};
use folkmoot_trace::{FileJournal, Trace, TraceDir};
use serde_json::{Value, json};

use super::Place;
use super::recording::{CALLER, CASES_FILE, JUDGED, JobRecording, PLAN, Plan, invalid};
use crate::Cases;

/// The name under which a judge is charged.
pub(super) const JUDGE: &str = "(judge)";

pub(super) struct JobJournal {
    pub(super) file: Arc<dyn Journal>,
    pub(super) recording: JobRecording,
    last_seq: u64,
}

/// What a job is opened with.
pub(super) struct Opening {
    pub(super) name: String,
    pub(super) plan: Plan,
    pub(super) cases: Cases,
    pub(super) caller: Value,
    pub(super) budget: Option<Budget>,
    pub(super) default_budget: Budget,
}

impl JobJournal {
    /// It blocks.
    pub(super) fn open(place: Place, opening: Opening) -> Result<Self> {
        match place {
            Place::New { id, traces, path } => Self::create(id, &traces, path, opening),
            Place::Resumed(trace) => Self::resume(&trace, opening),
        }
    }

    fn create(
        id: String,
        traces: &TraceDir,
        path: Option<PathBuf>,
        opening: Opening,
    ) -> Result<Self> {
        let file = match &path {
            // Its cases would be taken for those of the new job.
            Some(path) if TraceDir::cases_of(path).exists() => {
                return Err(Error::Invalid(format!(
                    "{} exists; remove it, or choose another trace file",
                    TraceDir::cases_of(path).display()
                )));
            }
            Some(path) => traces
                .link(&id, path)
                .and_then(|()| FileJournal::create(path))
                .map(Arc::new)
                .map_err(invalid)?,
            None => folkmoot_core::journal::Recorder::start(traces, &id)?,
        };
        let path = file.path().map(Path::to_owned).unwrap_or_default();
        let Opening { name, plan, cases, caller, budget, default_budget } = opening;
        store_cases(&TraceDir::cases_of(&path), &cases).map_err(|error| {
            BackendError::Failed(format!(
                "cannot store the job's cases beside {}: {error}; check the free space",
                path.display()
            ))
        })?;

        let input = json!({PLAN: plan, CALLER: caller});
        let started =
            RunStarted::new(id, Some(name), budget.unwrap_or(default_budget), None, None, input);
        let first = Record::new(1, unix_ms(), None, Event::RunStarted(started));
        file.append(&first);
        let recording = JobRecording::start(&first, path)?.ok_or(Error::Cancelled)?;
        let mut journal = Self { file, recording, last_seq: 1 };
        let judge = (plan.scorer.as_deref() == Some("judge")).then_some(JUDGE);
        for name in plan.arms.iter().map(|arm| arm.name.as_str()).chain(judge) {
            journal.write(Some(name), Event::AgentAdded(AgentAdded::default()));
        }
        Ok(journal)
    }

    fn resume(trace: &Trace, opening: Opening) -> Result<Self> {
        let Tape { journal, records, .. } = trace.resume().map_err(invalid)?;
        let recording = records
            .first()
            .map(|first| JobRecording::start(first, trace.path().to_owned()))
            .transpose()?
            .flatten();
        let (Some(file), Some(mut recording)) =
            (journal, recording.filter(|it| it.plan == opening.plan))
        else {
            return Err(Error::Invalid("this trace is of another job; give a resume the same cases, arms, repeats, seed and scorer".into()));
        };
        records.iter().for_each(|record| recording.apply(record));
        let is_changed = opening.caller != recording.caller;
        let input = if is_changed {
            json!({PLAN: opening.plan, CALLER: opening.caller})
        } else {
            Value::Null
        };
        let (budget, last_seq) =
            (opening.budget.unwrap_or(recording.budget), records.last().map_or(0, |last| last.seq));
        let mut journal = Self { file, recording, last_seq };
        journal
            .write(None, Event::Resumed(Resumed::new(last_seq, budget, None, Vec::new(), input)));
        journal.charge_interrupted_runs().map(|()| journal)
    }

    fn charge_interrupted_runs(&mut self) -> Result<()> {
        let folder = TraceDir::cases_of(&self.recording.path);
        let entries = folder.read_dir().map_err(|error| {
            Error::Invalid(format!(
                "cannot read {}: {error}; keep that folder beside the job's trace",
                folder.display()
            ))
        })?;
        for path in entries.flatten().map(|entry| entry.path()) {
            let Some(name) = path.file_name().and_then(|it| it.to_str()?.strip_suffix(".jsonl"))
            else {
                continue;
            };
            let Ok(number @ 1..) = name.trim_end_matches(JUDGED).parse::<u64>() else { continue };
            let (JobRecording { results, plan, id, .. }, is_judge) =
                (&self.recording, name.ends_with(JUDGED));
            if results.get(&number).is_some_and(|it| {
                if is_judge { it.score.is_some() } else { it.ending == crate::Ending::Answered }
            }) {
                continue;
            }
            let arm = if is_judge {
                JUDGE
            } else {
                &plan.arms[(number - 1) as usize % plan.arms.len()].name
            }
            .to_owned();
            let (run_id, spend) = (format!("{id}-{name}"), spend_in(&path)?);
            if spend != self.charged(&run_id) {
                self.note("interrupted", json!({"run_id": run_id}), Some((&arm, spend)));
            }
        }
        Ok(())
    }

    pub(super) fn charged(&self, run_id: &str) -> Spend {
        self.recording.charged.get(run_id).copied().unwrap_or_default()
    }

    /// With `total`, the run that `data` names has come to that much, for that arm.
    pub(super) fn note(&mut self, kind: &str, data: Value, total: Option<(&str, Spend)>) {
        let earlier = self.charged(data["run_id"].as_str().unwrap_or_default());
        let mut note = Note::new(kind.to_owned(), data);
        note.charge = total.map(|(_, spend)| spend.since(earlier));
        self.write(total.map(|(arm, _)| arm), Event::Note(note));
    }

    pub(super) fn write(&mut self, arm: Option<&str>, event: Event) {
        self.last_seq += 1;
        let record = Record::new(self.last_seq, unix_ms(), arm.map(Into::into), event);
        self.file.append(&record);
        self.recording.apply(&record);
    }
}

fn store_cases(folder: &Path, cases: &Cases) -> std::io::Result<()> {
    folkmoot_trace::create_private_dir(folder)?;
    fs::write(folder.join(CASES_FILE), serde_json::to_vec(&**cases)?)
}

/// The tape of a case's run: a blank one, or its trace to go on with. It blocks.
pub(super) fn tape(path: &Path) -> Result<Tape> {
    let earlier =
        path.exists().then(|| Trace::open(path)?.resume()).transpose().map_err(invalid)?;
    match earlier.filter(|tape| !tape.records.is_empty()) {
        Some(tape) => Ok(tape),
        None => Ok(FileJournal::create(path).map_err(invalid)?.tape()),
    }
}

/// All that the run at `path` was charged, with its open holds in full. It blocks.
pub(super) fn spend_in(path: &Path) -> Result<Spend> {
    let tape = Trace::open(path).and_then(|trace| trace.replay()).map_err(invalid)?;
    Ok(Tally::of(&tape.records).spent())
}
