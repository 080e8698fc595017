//! A job while it runs: its ledger, its progress, and what halts it.

mod trial;

use std::future::ready;
use std::sync::Arc;

use folkmoot_core::budget::MemoryLedger;
use folkmoot_core::event::RunFinished;
use folkmoot_core::journal::StopRequest;
use folkmoot_core::{Event, Ledger, Result, Status};
use futures::{StreamExt, stream};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::allotment::Allotments;
use super::journal::{JobJournal, Opening};
use super::recording::{ArmPlan, CaseNote, JobRecording, Plan, VERSION};
use super::{Job, JobEvent, JobProgress, Observer, Trial, Work, off_thread};
use crate::{Arm, CaseResult};

pub(crate) struct Runner {
    pub(crate) work: Work,
    journal: Mutex<JobJournal>,
    ledger: Arc<dyn Ledger>,
    /// `None` unless an arm is remote.
    allotments: Option<Allotments>,
    concurrency: usize,
    observer: Option<Arc<Observer>>,
    cancelled: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    progress: JobProgress,
    /// Why nothing more is started.
    halt: Option<(Status, String)>,
    outages_in_a_row: u32,
}

impl Runner {
    pub(crate) async fn open(job: Job, work: Work) -> Result<Self> {
        work.check()?;
        let Job { place, budget, concurrency, input, observer, cancelled } = job;
        let Work { kind, repeats, seed, .. } = work;
        let arms = work
            .arms
            .iter()
            .map(|arm| ArmPlan { name: arm.name.clone(), without: arm.without.clone() })
            .collect();
        let scorer = work.scorer.as_ref().map(|scorer| scorer.name.clone());
        let plan = Plan {
            version: VERSION,
            kind,
            arms,
            cases: work.cases.len(),
            digest: work.cases.digest(),
            repeats,
            seed,
            scorer,
        };
        let name = format!("{}: {}", json!(kind).as_str().unwrap_or_default(), work.arms[0].name);
        let opening = Opening {
            name,
            plan,
            cases: work.cases.clone(),
            caller: input,
            budget,
            default_budget: work.default_budget(),
        };
        let journal = off_thread(move || JobJournal::open(place, opening)).await?;
        journal.file.sync().await?;

        let ledger = Arc::new(MemoryLedger::new(journal.recording.budget));
        ledger.restore(journal.recording.spend);
        let is_remote = work
            .arms
            .iter()
            .chain(work.judge())
            .flat_map(|arm| &arm.solver)
            .any(|solver| solver.is_remote());
        let (id, budget) = (journal.recording.id.clone(), journal.recording.budget);
        let (journal, allotments, state) =
            (Mutex::new(journal), is_remote.then(Allotments::default), Mutex::default());
        let runner =
            Self { work, journal, ledger, allotments, concurrency, observer, cancelled, state };
        runner.tell(JobEvent::Started { id: &id, budget });
        Ok(runner)
    }

    pub(crate) fn tell(&self, event: JobEvent<'_>) {
        self.observer.iter().for_each(|observer| observer(event));
    }

    pub(crate) fn recording(&self) -> MappedMutexGuard<'_, JobRecording> {
        MutexGuard::map(self.journal.lock(), |journal| &mut journal.recording)
    }

    pub(crate) fn decide(&self, key: &str, value: &impl Serialize) {
        self.journal.lock().note("decision", json!({key: value}), None);
    }

    /// Takes over a result of another job, free of charge and without its score.
    pub(crate) fn adopt(&self, number: u64, result: CaseResult) {
        let result = CaseResult { score: None, score_error: None, ..result };
        self.journal.lock().note("case", json!(CaseNote { number, result }), None);
    }

    /// Adds `runs` to those that its progress is measured against.
    pub(crate) fn expect(&self, runs: usize) {
        self.advance(|progress| progress.total += runs as u64);
    }

    fn advance(&self, change: impl FnOnce(&mut JobProgress)) {
        let progress = {
            let progress = &mut self.state.lock().progress;
            change(progress);
            JobProgress { spend: self.ledger.spent(), ..*progress }
        };
        self.tell(JobEvent::Progress(progress));
    }

    pub(crate) fn halt(&self, status: Status, reason: String) {
        self.state.lock().halt.get_or_insert((status, reason));
    }

    pub(crate) fn halted_as(&self) -> Option<Status> {
        self.state.lock().halt.as_ref().map(|(status, _)| *status)
    }

    pub(crate) fn is_halted(&self) -> bool {
        if self.cancelled.is_cancelled() {
            self.halt(Status::Cancelled, "the job was cancelled".to_owned());
        }
        if let Some((_, refusal)) =
            self.ledger.deadline().filter(|(at, _)| *at <= tokio::time::Instant::now())
        {
            self.halt(Status::BudgetExhausted, format!("for the whole job, {refusal}"));
        }
        self.state.lock().halt.is_some()
    }

    /// Does what is missing of `trials`, in their order, until the job halts. `arms` are the job's,
    /// and `ended` is told of each trial.
    pub(crate) async fn run(
        &self,
        arms: &[Arm],
        trials: Vec<Trial>,
        mut ended: impl FnMut(Trial) + Send,
    ) {
        self.flush().await;
        let started = stream::iter(trials).take_while(|_| ready(!self.is_halted()));
        let each = started
            .map(|trial| self.run_trial(&arms[trial.arm], trial))
            .buffer_unordered(self.concurrency);
        let all = each.for_each(|trial| {
            ended(trial);
            ready(())
        });
        let file = Arc::clone(&self.journal.lock().file);
        let attend = async {
            loop {
                match file.stop_request().await {
                    StopRequest::Drain => {
                        self.halt(Status::Cancelled, "the job was cancelled".to_owned())
                    }
                    _ => self.cancelled.cancel(),
                }
            }
        };
        tokio::select! {
            () = all => {}
            () = attend => {}
        }
    }

    async fn flush(&self) {
        let file = Arc::clone(&self.journal.lock().file);
        if let Err(error) = file.flush().await {
            self.halt(Status::Failed, error.to_string());
        }
    }

    /// Records the job's end, as a halt says or else as `completed`, with what `summary` makes of it.
    pub(crate) async fn finish(
        self,
        summary: impl FnOnce(&JobRecording) -> String,
    ) -> Result<JobRecording> {
        let (status, error) = self
            .state
            .into_inner()
            .halt
            .map_or((Status::Completed, None), |(status, error)| (status, Some(error)));
        let mut journal = self.journal.into_inner();
        (journal.recording.status, journal.recording.error) = (status, error.clone());
        let finished = RunFinished::new(
            status,
            Some(summary(&journal.recording)),
            error,
            journal.recording.spend,
        );
        journal.write(None, Event::RunFinished(finished));
        journal.file.sync().await.and(journal.file.close())?;
        Ok(journal.recording)
    }
}
