//! One worker's hold on one task.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Journal, Record};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::background::Cleanup;
use crate::error::{Result, TaskError};
use crate::folders::TASKS;
use crate::heartbeat::{Heartbeat, SeenHeartbeat, new_id};
use crate::journal::TaskJournal;
use crate::task::{Order, Outcome, Refusal, Step, agents_own};
use crate::{Hub, Task, TaskStatus, Work};

/// The right to do a task. A clone is the same lease.
///
/// It renews itself while it lives. Dropped before [`finish`](Self::finish), it puts the task back
/// in the queue. Its async methods are safe to cancel.
#[derive(Clone)]
pub struct Lease(Arc<Held>);

struct Held {
    lease_state: LeaseState,
    task: Task,
    journal: OnceCell<(TaskJournal, Vec<Record>)>,
    release: Cleanup,
    _keeper: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct LeaseState {
    hub: Hub,
    order: Arc<Order>,
    id: String,
    /// The work should stop, for any reason.
    stop: CancellationToken,
    /// The task is, or may be, in other hands.
    lost: CancellationToken,
}

impl Hub {
    /// Takes one given task, if it is for a worker to do and no living one holds it.
    ///
    /// For a task that is held, this waits to learn which it is: until the holder's next renewal,
    /// or until its lease has run out.
    pub async fn claim(&self, id: &str) -> Result<Option<Lease>> {
        let order = self.resolve(id).await?;
        let mut watch = None;
        loop {
            let state = self.state(&order.id).await?;
            let Some(state) = state.filter(|state| state.needs_worker()) else { return Ok(None) };
            let mut expired = None;
            if let Some(holder) = &state.holder {
                let (listener, seen) = watch.get_or_insert_with(|| {
                    (self.listen(TASKS, Some(&order.id)), SeenHeartbeat::new(&holder.beat))
                });
                if seen.see(&holder.beat) {
                    return Ok(None);
                }
                if !seen.has_expired() {
                    let _ = timeout_at(seen.expires, listener.changed()).await;
                    continue;
                }
                expired = Some(holder.beat.clone());
            }
            return Lease::take(self, order, &new_id(), expired, CancellationToken::new()).await;
        }
    }
}

impl Lease {
    /// Claims a task that is free, or whose holder has been silent since `expired`.
    pub(crate) async fn take(
        hub: &Hub,
        order: Arc<Order>,
        worker: &str,
        expired: Option<Heartbeat>,
        stop: CancellationToken,
    ) -> Result<Option<Self>> {
        let lost = CancellationToken::new();
        let lease_state = LeaseState { hub: hub.clone(), order, id: new_id(), stop, lost };
        // Armed first, since a claim that fails or is dropped may still have been applied.
        let release = hub.shared.background.on_drop({
            let lease_state = lease_state.clone();
            async move { lease_state.step(Step::Finish(Work::released())).await.map(drop) }
        });
        let renewed = Instant::now();
        let claim =
            Step::Claim { worker: worker.to_owned(), beat: Heartbeat::new(hub.lease), expired };
        let claimed = lease_state.step(claim).await?.ok();
        let Some(task) = claimed.filter(|task| task.state.is_held_by(&lease_state.id)) else {
            release.disarm();
            return Ok(None);
        };
        let keeper = AbortOnDropHandle::new(tokio::spawn(lease_state.clone().keep(renewed)));
        let follows_another = task.attempts() > 1;
        let held = Held { lease_state, task, journal: OnceCell::new(), release, _keeper: keeper };
        let lease = Self(Arc::new(held));
        if follows_another {
            // The earlier holder is shut out at once. Whoever uses the journal meets any error.
            let _ = lease.sealed().await;
        }
        Ok(Some(lease))
    }

    /// The task, as it stood when the lease was taken.
    pub fn task(&self) -> &Task {
        &self.0.task
    }

    /// Waits until the work should stop: the task was cancelled, the lease could not be renewed in
    /// time or was taken over, or the worker is shutting down.
    pub async fn stopped(&self) {
        self.0.lease_state.stop.cancelled().await;
    }

    /// Whether [`stopped`](Self::stopped) would return at once.
    pub fn is_stopped(&self) -> bool {
        self.0.lease_state.stop.is_cancelled()
    }

    /// What earlier holders wrote to the task's journal.
    pub async fn earlier_records(&self) -> Result<Vec<Record>> {
        Ok(self.sealed().await?.1.clone())
    }

    /// The task's journal in the hub, to add to after the [earlier](Self::earlier_records)
    /// records. Its flush fails once the lease is lost.
    pub async fn journal(&self) -> Result<Arc<dyn Journal>> {
        Ok(Arc::new(self.sealed().await?.0.clone()))
    }

    async fn sealed(&self) -> Result<&(TaskJournal, Vec<Record>)> {
        let LeaseState { hub, order, id, lost, .. } = &self.0.lease_state;
        self.0.journal.get_or_try_init(|| TaskJournal::seal(hub, order, id, lost.clone())).await
    }

    /// Stores the rest of the journal, then the result, and gives the task as it then stands.
    ///
    /// # Errors
    /// [`TaskError::LeaseLost`] if the task was taken over, or was cancelled. A cancelled task
    /// still takes the spend and the run's id.
    pub async fn finish(&self, work: Work) -> Result<Task> {
        Ok(self.store(work).await?.0)
    }

    /// Also gives the status that this work gave the task, which others may have moved on since.
    pub(crate) async fn store(&self, work: Work) -> Result<(Task, TaskStatus)> {
        let mut work = work.within_limits();
        let mut drained = match self.0.journal.get() {
            Some((journal, _)) => journal.drain().await,
            None => Ok(()),
        };
        // Another worker would only run into the same limit.
        if let Err(TaskError::Refused(reason)) = drained {
            (work.outcome, drained) = (Outcome::Failed(agents_own(reason)), Ok(()));
        }
        // Followers rely on the whole journal being there once they see the result.
        if drained.is_err() || self.is_stopped() && matches!(work.outcome, Outcome::Failed(_)) {
            work.outcome = Outcome::Released;
        }
        let status = work.outcome.status();
        let finished = self.0.lease_state.step(Step::Finish(work)).await?;
        self.0.release.disarm();
        let stood =
            finished.ok().filter(|task| !task.state.was_cancelled_under(&self.0.lease_state.id));
        let task = stood.ok_or(TaskError::LeaseLost)?;
        drained.map(|()| (task, status))
    }
}

impl LeaseState {
    async fn step(&self, step: Step) -> Result<std::result::Result<Task, Refusal>> {
        self.hub.step(&self.order, &self.id, &step).await
    }

    /// Keeps the lease until it is gone, and then stops the work.
    async fn keep(self, renewed: Instant) {
        let status = tokio::select! {
            status = self.until_not_held() => status,
            () = self.renew_until_too_late(renewed) => None,
        };
        // A cancelled task's last records still count, since they say what it spent.
        if status != Some(TaskStatus::Cancelled) {
            self.lost.cancel();
        }
        self.stop.cancel();
    }

    async fn until_not_held(&self) -> Option<TaskStatus> {
        let listener = self.hub.listen(TASKS, Some(&self.order.id));
        loop {
            match self.hub.state(&self.order.id).await {
                Ok(Some(state)) if state.is_held_by(&self.id) => {}
                Ok(state) => return state.map(|state| state.status()),
                // If the back end stays away, the renewal runs out of time.
                Err(_) => {}
            }
            listener.changed().await;
        }
    }

    async fn renew_until_too_late(&self, mut renewed: Instant) {
        let mut next = renewed + self.hub.renewal_interval();
        loop {
            let lapses = renewed + self.hub.lease;
            sleep_until(next.min(lapses)).await;
            let sent = Instant::now();
            if sent >= lapses {
                return;
            }
            let renewal = self.step(Step::Renew(Heartbeat::new(self.hub.lease)));
            if let Ok(Ok(Ok(_))) = timeout_at(lapses, renewal).await {
                renewed = sent;
            }
            next = sent + self.hub.renewal_interval();
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("task", &self.task().id()).finish_non_exhaustive()
    }
}
