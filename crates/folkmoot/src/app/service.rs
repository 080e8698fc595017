//! The runs that a server carries out. Each protocol that it speaks is an adapter over this.

mod durable;
mod keys;
mod live;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::Status;
use folkmoot_core::journal::StopRequest;
use folkmoot_trace::Listing;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(super) use self::durable::Marker;
pub use self::keys::{Claim, Remembered};
use self::live::Watcher;
pub use self::live::{Ticket, Update};
use super::inbox::Silent;
use super::{AppError, Config, Launcher, Run};

/// How long a stopping service lets calls in flight go on.
const LONGEST_DRAIN: Duration = Duration::from_secs(120);
const UPKEEP_EVERY: Duration = Duration::from_hours(1);

/// Starts runs in the background, up to a limit, and stops them. A clone is the same service.
#[derive(Debug, Clone)]
pub struct Service(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    launcher: Launcher,
    max_runs: usize,
    slots: Arc<Semaphore>,
    active: Mutex<HashMap<String, Ticket>>,
    tasks: TaskTracker,
    draining: CancellationToken,
    cancelling: CancellationToken,
}

/// Room for one run.
#[derive(Debug)]
pub struct Slot {
    _permit: OwnedSemaphorePermit,
}

/// Why there is no room for a run.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Refusal {
    /// As many are going as may.
    #[error("this server has {0} runs going, which is its limit; try again shortly")]
    Busy(usize),
    /// The service is stopping.
    #[error("this server is stopping; try again shortly")]
    Stopping,
}

/// Who sees a run through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attendance {
    /// It stands at each question until its [inbox](super::Inbox) has the response.
    Page,
    /// It ends as waiting at a question, unless its launcher has an approver.
    Caller,
    /// The same, and the next server in this home resumes it if this one stops first.
    Durable,
}

impl Service {
    /// How many runs go on at once, unless another limit is given.
    pub const DEFAULT_MAX_RUNS: usize = 128;

    /// A service whose runs all have the options of `launcher`.
    pub fn new(launcher: Launcher, max_runs: usize) -> Self {
        let cancelling = CancellationToken::new();
        Self(Arc::new(Shared {
            launcher,
            max_runs,
            slots: Arc::new(Semaphore::new(max_runs.min(Semaphore::MAX_PERMITS))),
            active: Mutex::default(),
            tasks: TaskTracker::new(),
            draining: cancelling.child_token(),
            cancelling,
        }))
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.0.launcher.config
    }

    /// The options that each of its runs starts from.
    pub fn launcher(&self) -> Launcher {
        self.0.launcher.clone()
    }

    /// Takes room for a run, or says at once that there is none.
    pub fn reserve(&self) -> Result<Slot, Refusal> {
        let permit = Arc::clone(&self.0.slots).try_acquire_owned();
        match permit {
            _ if self.is_stopping() => Err(Refusal::Stopping),
            Ok(permit) => Ok(Slot { _permit: permit }),
            Err(_) => Err(Refusal::Busy(self.0.max_runs)),
        }
    }

    /// Waits for room.
    pub(crate) async fn wait_for_slot(&self) -> Result<Slot, Refusal> {
        let permit =
            self.0.draining.run_until_cancelled(Arc::clone(&self.0.slots).acquire_owned()).await;
        permit.and_then(Result::ok).map(|permit| Slot { _permit: permit }).ok_or(Refusal::Stopping)
    }

    /// Has `open` make a run with `launcher`, and sets it going. Safe to cancel: it has then spent nothing.
    pub async fn launch<F: Future<Output = Result<Run, AppError>>>(
        &self,
        (slot, attendance): (Slot, Attendance),
        launcher: Launcher,
        open: impl FnOnce(Launcher) -> F,
    ) -> Result<Ticket, AppError> {
        let watcher = Arc::new(Watcher::default());
        let launcher =
            if attendance == Attendance::Page { launcher.approver(Silent) } else { launcher };
        let run = open(launcher.observer(Arc::clone(&watcher))).await?;
        let marker =
            (attendance == Attendance::Durable).then(|| Marker::of(self.config(), run.id()));
        marker.iter().for_each(Marker::set);

        let ticket = watcher.ticket(&run, &self.0.draining, &self.0.cancelling);
        self.0.active.lock().insert(ticket.id().to_owned(), ticket.clone());
        let (shared, own) = (Arc::clone(&self.0), ticket.clone());
        self.0.tasks.spawn(async move {
            let report = run.complete_unless(own.drain.cancelled(), own.cancel.cancelled()).await;
            if !(shared.draining.is_cancelled() && report.status == Status::Cancelled) {
                marker.iter().for_each(Marker::clear);
            }
            // A resume may have taken its place while its MCP servers were closing.
            shared.active.lock().retain(|_, other| !other.is_same(&own));
            drop(slot);
            watcher.end(report);
        });
        Ok(ticket)
    }

    /// Waits until the run's trace can be found by its id, which its first record in the file allows.
    pub async fn recorded(&self, ticket: &Ticket) {
        let has_run = |path| Listing::of(path).is_ok_and(|listing| listing.is_some());
        while !ticket.has_ended() && ticket.trace.as_deref().is_some_and(|path| !has_run(path)) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// The run `id`, if it is going here.
    pub fn follow(&self, id: &str) -> Option<Ticket> {
        self.0.active.lock().get(id).cloned()
    }

    /// Does `work` in the background. A service that stops waits for it.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.tasks.spawn(work);
    }

    /// Resumes what an earlier server left, and then removes what has grown old, hour after hour.
    pub async fn keep_up(&self) -> std::convert::Infallible {
        self.resume_durable_runs().await;
        loop {
            self.config().tidy().await;
            if let Err(error) = self.forget_old_keys().await {
                tracing::warn!(%error, "old idempotency keys and allowances stay in the hub");
            }
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    }

    /// Whether it takes no more runs.
    pub fn is_stopping(&self) -> bool {
        self.0.draining.is_cancelled()
    }

    /// Resolves when it begins to stop.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.draining.clone().cancelled_owned()
    }

    /// What cancels all its runs.
    pub fn cancellation(&self) -> CancellationToken {
        self.0.cancelling.clone()
    }

    /// Takes no more runs, stops those that are going, and waits until their traces are whole. A drain
    /// turns into a cancel after two minutes.
    pub async fn stop(&self, how: StopRequest) {
        self.0.draining.cancel();
        self.0.tasks.close();
        if how == StopRequest::Drain {
            let _ = tokio::time::timeout(LONGEST_DRAIN, self.0.tasks.wait()).await;
        }
        self.0.cancelling.cancel();
        self.0.tasks.wait().await;
    }
}
