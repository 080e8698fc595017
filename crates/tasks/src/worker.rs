//! Doing a profile's tasks.

mod presence;
mod queue;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use serde::Serialize;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::presence::{Identity, Presence};
use self::queue::Queue;
use crate::error::{Result, TaskError};
use crate::heartbeat::new_id;
use crate::limits::{MAX_RESULT_BYTES, check_name, check_size};
use crate::task::{Outcome, agents_own};
use crate::{Hub, Lease, TaskStatus, Work};

/// How long a handler has to return once its lease says stop. Then its future is dropped.
const GRACE: Duration = Duration::from_secs(5);

/// The pause before a worker turns again to a back end that it has given up on.
const AFTER_OUTAGE: Duration = Duration::from_secs(1);

/// Takes the tasks of one profile, and hands each to a handler.
#[derive(Debug)]
#[must_use]
pub struct Worker {
    hub: Hub,
    id: String,
    profile: String,
    detail: String,
    concurrency: usize,
    once: bool,
}

/// What became of the tasks that a [`Worker`] took.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkerSummary {
    /// Those that it completed.
    pub completed: u64,
    /// Those that failed.
    pub failed: u64,
    /// Those that it left with a question.
    pub asked: u64,
    /// Those that it put back in the queue.
    pub released: u64,
    /// Those whose result was not stored: they were cancelled or taken over, or the back end was
    /// away.
    pub lost: u64,
    /// Whether it stopped because a handler returned [`Work::retire`].
    pub retired: bool,
}

impl Worker {
    /// A worker for `profile` that does one task at a time until it is stopped.
    pub fn new(hub: Hub, profile: impl Into<String>) -> Self {
        let (id, profile) = (new_id(), profile.into());
        Self { hub, id, profile, detail: String::new(), concurrency: 1, once: false }
    }

    /// Sets how many tasks it does at once; at least one.
    pub fn concurrency(self, tasks: usize) -> Self {
        Self { concurrency: tasks.max(1), ..self }
    }

    /// Makes it finish the waiting tasks and then return. Those include the tasks of a dead
    /// worker, so it waits until each lease of another worker is renewed or has run out.
    pub fn once(self, once: bool) -> Self {
        Self { once, ..self }
    }

    /// Sets what the registry says of it, such as its model.
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    /// Its id, as in [`Task::worker`](crate::Task::worker).
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Registers its profile as an agent, and works until `stop` completes.
    ///
    /// A handler should return soon after [`Lease::stopped`]; five seconds later its future is
    /// dropped and the task released. A handler that panics fails its task, and no other. All
    /// handlers are polled by this future, so one that computes for long should spawn.
    ///
    /// Safe to cancel: its tasks are released and it is unregistered in the background, which
    /// [`Hub::settle`] waits for.
    ///
    /// # Errors
    /// When it cannot register. After that it outlasts any outage of the back end, unless it
    /// runs [`once`](Self::once).
    pub async fn run<F>(
        self,
        handler: impl Fn(Lease) -> F,
        stop: impl Future<Output = ()>,
    ) -> Result<WorkerSummary>
    where
        F: Future<Output = Work>,
    {
        let Self { hub, id, profile, detail, concurrency, once } = self;
        check_name("the profile's name", &profile)?;
        check_size("the worker's detail", &detail, MAX_RESULT_BYTES)?;
        let shutdown = CancellationToken::new();
        let queue = Queue::new(&hub, &profile, &id, shutdown.clone());
        let mut stop = pin!(stop);
        let presence = tokio::select! {
            biased;
            () = &mut stop => return Ok(WorkerSummary::default()),
            presence = Presence::announce(Identity { hub: hub.clone(), id, profile, detail }) => presence?,
        };

        // As a stream, a claim under way lives on while the loop below turns to something else.
        let mut claims = Box::pin(stream::unfold(queue, move |mut queue| async move {
            let claim = next_claim(&mut queue, once).await.transpose()?;
            Some((claim, queue))
        }));
        let mut jobs = FuturesUnordered::new();
        let mut summary = WorkerSummary::default();
        let mut failure = None;
        while !summary.retired {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(done) = jobs.next() => summary.count(done),
                claim = claims.next(), if jobs.len() < concurrency => match claim {
                    Some(Ok(lease)) => jobs.push(job(&handler, lease)),
                    Some(Err(error)) => {
                        failure = Some(error);
                        break;
                    }
                    None => break,
                },
            }
        }

        drop(claims);
        shutdown.cancel();
        while let Some(done) = jobs.next().await {
            summary.count(done);
        }
        if let Err(error) = presence.leave().await {
            tracing::warn!(%error, "the worker could not unregister");
        }
        hub.settle().await;
        failure.map_or(Ok(summary), Err)
    }
}

async fn next_claim(queue: &mut Queue, once: bool) -> Result<Option<Lease>> {
    loop {
        match queue.next(once).await {
            Err(error) if !once => tracing::warn!(%error, "the worker cannot look for tasks"),
            claim => return claim,
        }
        sleep(AFTER_OUTAGE).await;
    }
}

struct Done {
    /// The status that the result gave the task; `None` if it was not stored.
    status: Option<TaskStatus>,
    retires: bool,
}

async fn job<F: Future<Output = Work>>(handler: &impl Fn(Lease) -> F, lease: Lease) -> Done {
    let handled = AssertUnwindSafe(async { handler(lease.clone()).await }).catch_unwind();
    let out_of_grace = async {
        lease.stopped().await;
        sleep(GRACE).await;
    };
    let work = tokio::select! {
        biased;
        work = handled => work.unwrap_or_else(|panic| panicked(&*panic)),
        () = out_of_grace => Work::released(),
    };
    let retires = work.outcome == Outcome::Retired;
    let stored = lease.store(work).await;
    if let Err(error @ (TaskError::Backend(_) | TaskError::Unreadable(_))) = &stored {
        tracing::warn!(%error, task = lease.task().id(), "a result was not stored");
    }
    Done { status: stored.ok().map(|(_, status)| status), retires }
}

fn panicked(panic: &(dyn Any + Send)) -> Work {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Work::failed(agents_own(format!("the worker's handler panicked: {text}")))
}

impl WorkerSummary {
    fn count(&mut self, done: Done) {
        self.retired |= done.retires;
        *match done.status {
            Some(TaskStatus::Completed) => &mut self.completed,
            Some(TaskStatus::Failed) => &mut self.failed,
            Some(TaskStatus::InputRequired) => &mut self.asked,
            Some(_) => &mut self.released,
            None => &mut self.lost,
        } += 1;
    }
}
