//! Cancelling a run or a task, whether it is going or waits.

use std::time::Duration;

use folkmoot_core::{BackendError, Status};
use folkmoot_tasks::{Task, TaskError, TaskStatus};
use folkmoot_trace::{Listing, RunState, Trace, TraceDir, TraceError};

use super::AppError;
use super::Config;
use super::blocking::off_thread;
use super::launch::task_of;
use super::service::Marker;

const LOOK_EVERY: Duration = Duration::from_millis(50);

impl Config {
    /// Cancels a run in whichever process it is, waits until it has ended, and says how it did. With
    /// `drain`, its calls and tools in flight finish first. A run that waits for a response is ended
    /// too, as are the tasks that wait with it. Safe to cancel.
    ///
    /// # Errors
    /// When the run had ended already.
    pub async fn cancel_run(&self, trace: &Trace, drain: bool) -> Result<Listing, AppError> {
        let before = listing(trace).await?;
        let id = &before.run_id;
        // The id is the trace's own word, and a trace may come from anywhere.
        if self.traces().entry(id).is_some() {
            Marker::of(self, id).clear();
        }
        match before.state {
            RunState::Running if drain => off_thread(trace, Trace::request_drain).await?,
            RunState::Running => off_thread(trace, Trace::request_cancel).await?,
            RunState::Ended(status) if status != Status::Waiting => {
                return Err(AppError::BadInput(format!(
                    "the run {id} has ended as {status}, so there is nothing to cancel"
                )));
            }
            _ => {}
        }
        while listing(trace).await?.state == RunState::Running {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        off_thread(trace, Trace::end_as_cancelled).await?;
        if before.state != RunState::Running && self.has_hub() {
            let (hub, own) =
                (self.hub().await?, task_of(&off_thread(trace, Trace::overview).await?.started));
            let is_its = |task: &&Task| {
                own.as_deref() == Some(task.id()) || task.sender() == format!("run {id}")
            };
            for task in
                hub.tasks().await?.iter().filter(is_its).filter(|it| !it.status().is_ended())
            {
                self.cancel_task(task.id()).await?;
            }
        }
        listing(trace).await
    }

    /// Cancels a task, and ends its run if that waits on this machine. Safe to cancel.
    ///
    /// # Errors
    /// As for [`Hub::cancel`](folkmoot_tasks::Hub::cancel).
    pub async fn cancel_task(&self, id: &str) -> Result<Task, TaskError> {
        let hub = self.hub().await.map_err(|error| BackendError::Failed(error.to_string()))?;
        let task = hub.cancel(id).await?;
        self.end_run_of(&task).await;
        Ok(task)
    }

    /// Ends the run of a cancelled task. One that is going is ended by its worker.
    pub(super) async fn end_run_of(&self, task: &Task) {
        let Some(run_id) = task.run_id().filter(|_| task.status() == TaskStatus::Cancelled) else {
            return;
        };
        // The id comes from another machine, and `find` also takes paths.
        let run = Some(run_id.to_owned()).filter(|id| id.bytes().all(|it| it.is_ascii_hexdigit()));
        let end = |(traces, run, task): &(TraceDir, Option<String>, String)| {
            let trace = traces.find(run.as_deref().unwrap_or_default())?;
            let is_its_own = task_of(&trace.overview()?.started).as_ref() == Some(task);
            if is_its_own { trace.end_as_cancelled() } else { Ok(()) }
        };
        let ended: Result<(), TraceError> =
            off_thread(&(self.traces(), run, task.id().to_owned()), end).await;
        if let Err(error @ (TraceError::Io { .. } | TraceError::Damaged { .. })) = ended {
            tracing::warn!(%error, "the task's run still shows as waiting");
        }
    }
}

async fn listing(trace: &Trace) -> Result<Listing, AppError> {
    let listing = off_thread(trace, |trace| Listing::of(trace.path())).await?;
    listing.ok_or_else(|| {
        AppError::BadInput(format!("{} holds no run; name another", trace.path().display()))
    })
}
