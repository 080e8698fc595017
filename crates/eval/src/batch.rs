//! One arm over many cases.

use std::collections::BTreeSet;
use std::path::PathBuf;

use folkmoot_core::text::grouped;
use folkmoot_core::{Result, Spend, Status};
use folkmoot_trace::Trace;
use serde::Serialize;

use crate::job::{Runner, Trial, Work};
use crate::result::as_usage;
use crate::{Arm, CaseResult, Cases, Job, JobEvent, JobKind, JobRecording};

/// Runs one arm on every case. A case that fails is reported, and the rest go on.
#[derive(Debug, Clone)]
#[must_use]
pub struct Batch {
    cases: Cases,
    arm: Arm,
}

/// What a batch gave.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BatchReport {
    /// The job's id.
    pub batch_id: String,
    /// It is `completed` only if every case is.
    pub status: Status,
    /// Why it is not.
    pub error: Option<String>,
    /// All that it was charged.
    #[serde(rename = "usage", serialize_with = "as_usage")]
    pub spend: Spend,
    /// How many cases it has.
    pub cases: usize,
    /// How many of them completed.
    pub completed: usize,
    /// Its trace.
    #[serde(skip)]
    pub trace: PathBuf,
    /// The result of each case, in their order.
    #[serde(skip)]
    pub results: Vec<CaseResult>,
}

impl Batch {
    /// A batch of `arm` over `cases`.
    pub fn new(cases: Cases, arm: Arm) -> Self {
        Self { cases, arm }
    }

    /// Runs it as `job`. If this is cancelled, the job is left as a killed one is, and can be resumed.
    ///
    /// # Errors
    /// When the job cannot be recorded. Whatever else stops it is in the report.
    pub async fn run(self, job: Job) -> Result<BatchReport> {
        let arms = vec![self.arm];
        let work = Work {
            kind: JobKind::Batch,
            cases: self.cases,
            arms: arms.clone(),
            scorer: None,
            repeats: 1,
            seed: 0,
        };
        let runner = Runner::open(job, work).await?;
        let trials = runner.work.trials(&Vec::from_iter(0..runner.work.cases.len()), &[0]);
        runner.expect(trials.len());

        let tell = |case: usize| {
            let result = runner.recording().results.get(&(case as u64 + 1)).cloned();
            result.iter().for_each(|result| runner.tell(JobEvent::Result(result)));
        };
        let (mut next, mut ended) = (0, BTreeSet::new());
        let in_order = |trial: Trial| {
            ended.insert(trial.case);
            while ended.remove(&next) {
                tell(next);
                next += 1;
            }
        };
        runner.run(&arms, trials.clone(), in_order).await;
        for trial in &trials[next..] {
            let number = runner.work.number(*trial);
            if !runner.recording().results.contains_key(&number) {
                let status = runner.halted_as().unwrap_or(Status::Cancelled);
                runner.adopt(number, CaseResult { status, ..runner.work.blank_result(*trial) });
            }
            tell(trial.case);
        }

        let report = BatchReport::of(&runner.recording());
        let unfinished =
            || report.results.iter().filter(|result| result.status != Status::Completed);
        if let Some(first) =
            unfinished().find(|it| it.status == Status::Waiting).or(unfinished().next())
        {
            let status = [Status::Waiting, Status::Cancelled]
                .into_iter()
                .find(|it| *it == first.status)
                .unwrap_or(Status::Failed);
            let (count, error) =
                (grouped(unfinished().count() as u64), first.error.as_deref().unwrap_or_default());
            runner.halt(
                status,
                format!("{count} of the cases did not complete, such as {}: {error}", first.id),
            );
        }
        let summary = format!(
            "{} of {} cases completed.",
            grouped(report.completed as u64),
            grouped(report.cases as u64)
        );
        Ok(BatchReport::of(&runner.finish(|_| summary).await?))
    }
}

impl BatchReport {
    /// The report of the batch in `trace`, at no cost. It blocks while it reads.
    ///
    /// # Errors
    /// When that is no batch.
    pub fn read(trace: &Trace) -> Result<Self> {
        Ok(Self::of(&JobRecording::of_kind(trace, JobKind::Batch)?))
    }

    fn of(job: &JobRecording) -> Self {
        let results: Vec<CaseResult> = job.results.values().cloned().collect();
        Self {
            batch_id: job.id.clone(),
            status: job.status,
            error: job.error.clone(),
            spend: job.spend,
            cases: job.plan.cases,
            completed: results.iter().filter(|result| result.status == Status::Completed).count(),
            trace: job.path.clone(),
            results,
        }
    }
}
