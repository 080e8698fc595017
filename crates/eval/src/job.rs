//! Many runs under one cap and one id.

mod allotment;
mod journal;
mod recording;
mod runner;
mod watch;
mod work;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_core::{Budget, Result, Spend};
use folkmoot_runtime::new_run_id;
use folkmoot_trace::{Trace, TraceDir};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::recording::{JobKind, JobRecording};
pub(crate) use self::runner::Runner;
pub(crate) use self::work::{Trial, Work};
use crate::CaseResult;

/// Where and under which cap a [`Batch`](crate::Batch), an [`Eval`](crate::Eval) or a
/// [`Tune`](crate::Tune) runs.
///
/// It is recorded as one run. The runs of its cases are in a folder beside its trace, with the ids
/// `JOB-1`, `JOB-2` and so on, and are left out of lists.
#[must_use]
pub struct Job {
    place: Place,
    budget: Option<Budget>,
    concurrency: usize,
    input: Value,
    observer: Option<Arc<Observer>>,
    cancelled: CancellationToken,
}

type Observer = dyn Fn(JobEvent<'_>) + Send + Sync;

enum Place {
    New { id: String, traces: TraceDir, path: Option<PathBuf> },
    Resumed(Trace),
}

/// What an [observer](Job::observer) of a job is told.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum JobEvent<'a> {
    /// The job has passed its checks, and has spent nothing yet.
    #[non_exhaustive]
    Started {
        /// Its id.
        id: &'a str,
        /// Its caps.
        budget: Budget,
    },
    /// More has been done.
    Progress(JobProgress),
    /// The next result of a batch, in the order of its cases. A resume gives all of them again.
    Result(&'a CaseResult),
}

/// How far a job is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobProgress {
    /// The runs that have ended, before a resume too.
    pub done: u64,
    /// Those of them that did not complete.
    pub failed: u64,
    /// The runs that are planned so far.
    pub total: u64,
    /// All that it has been charged.
    pub spend: Spend,
}

/// Cancels a job from outside.
#[derive(Debug, Clone)]
pub struct JobHandle(CancellationToken);

impl JobHandle {
    /// The job then gives its partial report.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Job {
    /// The most runs at once.
    pub const MAX_CONCURRENCY: usize = 256;

    /// A new job, which is recorded in `traces`.
    pub fn new(traces: &TraceDir) -> Self {
        Self::at(Place::New { id: new_run_id(), traces: traces.clone(), path: None })
    }

    /// Goes on with the job in `trace`, which must be given the same cases, arms and scorer. It pays
    /// only for what is missing, and tries outages again.
    pub fn resume(trace: &Trace) -> Self {
        Self::at(Place::Resumed(trace.clone()))
    }

    fn at(place: Place) -> Self {
        Self {
            place,
            budget: None,
            concurrency: 4,
            input: Value::Null,
            observer: None,
            cancelled: CancellationToken::new(),
        }
    }

    /// Caps the whole job, judges included, across resumes. The default is the sum of its cases' caps,
    /// or for a resume the cap that it had.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Sets how many runs go on at once, from 1 to 256. The default is 4.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.clamp(1, Self::MAX_CONCURRENCY), ..self }
    }

    /// Sets what is told of its progress. It is called on the job's own task, so it must be quick.
    pub fn observer(self, observer: impl Fn(JobEvent<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Writes the trace of a new job to this file.
    #[doc(hidden)]
    pub fn trace(mut self, file: impl Into<PathBuf>) -> Self {
        if let Place::New { path, .. } = &mut self.place {
            *path = Some(file.into());
        }
        self
    }

    /// Stores what its caller needs to resume it.
    #[doc(hidden)]
    pub fn input(self, input: Value) -> Self {
        Self { input, ..self }
    }

    /// The id that it will have, unless it is resumed.
    #[doc(hidden)]
    pub fn new_id(&self) -> Option<&str> {
        if let Place::New { id, .. } = &self.place { Some(id) } else { None }
    }

    /// What cancels it.
    #[doc(hidden)]
    pub fn handle(&self) -> JobHandle {
        JobHandle(self.cancelled.clone())
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("budget", &self.budget).finish_non_exhaustive()
    }
}

/// Does `work`, which reads or writes files, on another thread.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(folkmoot_core::Error::Cancelled))
}
