//! A job while it runs: it has arms try cases, and scores what they give.

use std::future::ready;
use std::sync::Arc;

use folkmoot_core::budget::MemoryLedger;
use folkmoot_core::event::RunFinished;
use folkmoot_core::journal::StopRequest;
use folkmoot_core::{Budget, Error, Event, Ledger, Money, Result, Spend, Status};
use folkmoot_runtime::PoolBuilder;
use folkmoot_trace::TraceDir;
use futures::{StreamExt, stream};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::allotment::Allotments;
use super::journal::{self, JUDGE, JobJournal, Opening};
use super::recording::{
    ArmPlan, CaseNote, JUDGED, JobKind, JobRecording, Plan, ScoreNote, VERSION,
};
use super::watch::Watch;
use super::{Job, JobEvent, JobProgress, Observer, off_thread};
use crate::scorer::Method;
use crate::{Arm, Case, CaseResult, CaseRun, Cases, Ending, Scorer, Solution};

/// After so many outages in a row, the rest would most likely fail too.
const MOST_OUTAGES: u32 = 50;

/// What a job is to do.
pub(crate) struct Work {
    pub(crate) kind: JobKind,
    pub(crate) cases: Cases,
    pub(crate) arms: Vec<Arm>,
    pub(crate) scorer: Option<Scorer>,
    pub(crate) repeats: u32,
    pub(crate) seed: u64,
}

/// One run of one arm on one case, each by its position.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) case: usize,
    pub(crate) repeat: u32,
    pub(crate) arm: usize,
}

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

impl Work {
    fn judge(&self) -> Option<&Arm> {
        match &self.scorer.as_ref()?.method {
            Method::Judge(judge) => Some(&judge.arm),
            _ => None,
        }
    }

    /// The sum of the caps of all its runs.
    fn default_budget(&self) -> Budget {
        let answering = self.arms.iter().filter(|arm| arm.solver.is_some());
        let budgets: Vec<Budget> = answering
            .chain(self.arms.iter().filter_map(|_| self.judge()))
            .map(|arm| arm.budget)
            .collect();
        let runs = self.cases.len() as u64 * u64::from(self.repeats);
        let sum = |cap: fn(&Budget) -> Option<u64>| {
            let each = budgets
                .iter()
                .try_fold(0_u64, |sum, budget| Some(sum.saturating_add(cap(budget)?)))?;
            Some(each.saturating_mul(runs)).filter(|_| !budgets.is_empty())
        };
        let cost = sum(|budget| budget.max_cost().map(Money::nanos)).map(Money::from_nanos);
        Budget::unlimited()
            .with_tokens(sum(Budget::max_tokens))
            .with_cost(cost)
            .with_calls(sum(Budget::max_calls))
    }

    fn check(&self) -> Result<()> {
        let is_twin = |(position, arm): &(usize, &Arm)| {
            self.arms[..*position].iter().any(|other| other.name == arm.name)
        };
        if let Some((_, arm)) = self.arms.iter().enumerate().find(is_twin) {
            return Err(Error::Invalid(format!("two arms are called `{}`; rename one", arm.name)));
        }
        if self.arms.is_empty() || !(1..=100).contains(&self.repeats) {
            return Err(Error::Invalid(
                "a job takes at least one arm, and 1 to 100 repeats".to_owned(),
            ));
        }
        self.scorer
            .iter()
            .try_for_each(|scorer| self.cases.iter().try_for_each(|case| scorer.check(case)))
    }

    pub(crate) fn number(&self, Trial { case, repeat, arm }: Trial) -> u64 {
        (case as u64 * u64::from(self.repeats) + u64::from(repeat)) * self.arms.len() as u64
            + arm as u64
            + 1
    }

    /// The trials of `arms` on `cases`, case by case, so that a job which is cut short has pairs. The
    /// arms take turns to go first.
    pub(crate) fn trials(&self, cases: &[usize], arms: &[usize]) -> Vec<Trial> {
        let repeats =
            cases.iter().flat_map(|case| (0..self.repeats).map(move |repeat| (*case, repeat)));
        let in_turn = |(turn, (case, repeat))| {
            (0..arms.len()).map(move |at| Trial {
                case,
                repeat,
                arm: arms[(at + turn) % arms.len()],
            })
        };
        repeats.enumerate().flat_map(in_turn).collect()
    }

    /// A result for `trial` before its run has started.
    pub(crate) fn blank_result(&self, trial: Trial) -> CaseResult {
        let case = &self.cases[trial.case];
        let (run_id, output, data, error, spend, score, score_error) = Default::default();
        let (id, key, arm) = (case.id().clone(), case.key(), self.arms[trial.arm].name.clone());
        let (status, ending, repeat) = (Status::Cancelled, Ending::Unfinished, trial.repeat + 1);
        CaseResult {
            id,
            arm,
            repeat,
            run_id,
            status,
            ending,
            output,
            data,
            error,
            spend,
            score,
            score_error,
            key,
        }
    }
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

    async fn run_trial(&self, arm: &Arm, trial: Trial) -> Trial {
        let (number, case) = (self.work.number(trial), &self.work.cases[trial.case]);
        let recorded = || self.recording().results.get(&number).cloned();
        let is_final = |it: &CaseResult| {
            it.ending == Ending::Answered || (it.is_scorable() && self.work.scorer.is_some())
        };
        if !recorded().as_ref().is_some_and(is_final)
            && let Some((run_id, solution, ending)) =
                self.solve(arm, case, number.to_string()).await
        {
            let (Solution { status, output, data, error, spend }, blank) =
                (solution, self.work.blank_result(trial));
            let result = CaseResult {
                run_id: Some(run_id),
                status,
                ending,
                output,
                data,
                error,
                spend,
                ..blank
            };
            self.journal.lock().note(
                "case",
                json!(CaseNote { number, result }),
                Some((&arm.name, spend)),
            );
        }
        if let Some((scorer, result)) = self
            .work
            .scorer
            .as_ref()
            .zip(recorded().filter(|it| it.is_scorable() && it.score.is_none()))
        {
            self.score(scorer, number, case, result).await;
        }
        self.flush().await;

        let ending = recorded().map_or(Ending::Unfinished, |it| it.ending);
        self.advance(|progress| {
            progress.done += u64::from(ending != Ending::Unfinished);
            progress.failed += u64::from(!matches!(ending, Ending::Answered | Ending::Unfinished));
        });
        trial
    }

    /// Runs `arm` on `case` under the job's cap, or goes on with that run. Gives its id too.
    async fn solve(
        &self,
        arm: &Arm,
        case: &Case,
        label: String,
    ) -> Option<(String, Solution, Ending)> {
        let solver = arm.solver.as_ref()?;
        let (id, path) = {
            let JobRecording { id, path, .. } = &*self.recording();
            (format!("{id}-{label}"), TraceDir::cases_of(path).join(format!("{label}.jsonl")))
        };
        let spent = self.journal.lock().charged(&id);
        let (budget, outer) = match &self.allotments {
            Some(allotments) => {
                let caps = allotments.take(&*self.ledger, arm.budget, spent).await;
                (caps, caps)
            }
            None => (arm.budget, self.ledger.budget()),
        };
        let watch = Arc::new(Watch::default());
        let solved = async {
            let trace = path.clone();
            let tape = off_thread(move || journal::tape(&trace)).await?;
            let (run_id, observer, ledger) = (
                id.clone(),
                Arc::clone(&watch),
                self.allotments.is_none().then(|| Arc::clone(&self.ledger)),
            );
            let join = move |pool: PoolBuilder| {
                ledger.into_iter().fold(
                    pool.run_id(run_id).budget(budget).tape(tape).observer(observer),
                    PoolBuilder::within_ledger,
                )
            };
            solver
                .solve(
                    case,
                    CaseRun {
                        id: id.clone(),
                        budget,
                        spent,
                        join: Box::new(join),
                        cancelled: self.cancelled.clone(),
                    },
                )
                .await
        };
        let (mut solution, ending) = match solved.await {
            Ok(solution) => {
                let ending = watch.ending(solution.status);
                (solution, ending)
            }
            Err(error) => (
                Solution {
                    status: Status::Failed,
                    error: Some(error.to_string()),
                    ..Solution::default()
                },
                Ending::Outage,
            ),
        };
        // A run that ends while its recording is handed back has not counted all of it.
        if solution.status != Status::Completed {
            solution.spend = off_thread(move || journal::spend_in(&path))
                .await
                .unwrap_or(spent + solution.spend);
        }
        self.allotments
            .iter()
            .for_each(|it| it.give_back(&*self.ledger, budget, solution.spend.since(spent)));

        if let Some(refusal) = watch.refusal_by(outer, arm.budget, &solution) {
            self.halt(Status::BudgetExhausted, format!("for the whole job, {refusal}"));
            if ending != Ending::Answered {
                return Some((
                    id,
                    Solution { status: Status::BudgetExhausted, ..solution },
                    Ending::Unfinished,
                ));
            }
        }
        self.count_outage(solution.error.as_deref().filter(|_| ending == Ending::Outage));
        Some((id, solution, ending))
    }

    fn count_outage(&self, error: Option<&str>) {
        let count = {
            let count = &mut self.state.lock().outages_in_a_row;
            *count = error.map_or(0, |_| *count + 1);
            *count
        };
        if let Some(error) = error.filter(|_| count >= MOST_OUTAGES) {
            self.halt(
                Status::Failed,
                format!(
                    "the job stopped after {MOST_OUTAGES} outages in a row; the last was: {error}"
                ),
            );
        }
    }

    async fn score(&self, scorer: &Scorer, number: u64, case: &Case, result: CaseResult) {
        let (mut run_id, mut spend) = (None, Spend::default());
        let scored = match &scorer.method {
            _ if result.ending == Ending::Failed => Some(Ok(0.0)),
            Method::Rule(rule) => Some(Ok(f64::from(rule.passes(case, &result)))),
            Method::Own(score) => {
                self.cancelled
                    .run_until_cancelled(score(case.clone(), result.output, result.data))
                    .await
            }
            Method::Judge(_) if self.cancelled.is_cancelled() => None,
            Method::Judge(judge) => {
                let (question, label) =
                    (judge.question(case, &result.output), format!("{number}{JUDGED}"));
                let Some((id, solution, ending)) = self.solve(&judge.arm, &question, label).await
                else {
                    return;
                };
                (run_id, spend) = (Some(id), solution.spend);
                let score = solution.data.and_then(|data| data["score"].as_f64());
                (ending != Ending::Unfinished)
                    .then(|| score.ok_or_else(|| solution.error.unwrap_or_default()))
            }
        };
        let (score, error) = match scored {
            Some(Ok(score @ 0.0..=1.0)) => (Some(score), None),
            Some(Ok(other)) => (None, Some(format!("the score {other} is not from 0 to 1"))),
            other => (None, other.and_then(Result::err)),
        };
        let total = run_id.is_some().then_some((JUDGE, spend));
        self.journal.lock().note("score", json!(ScoreNote { number, score, error, run_id }), total);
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
