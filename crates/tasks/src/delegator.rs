//! The sender's side of a task: waiting, callbacks and questions.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::approval::Approver;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::error::{Result, TaskError};
use crate::hub::Follower;
use crate::{Hub, NewTask, Task};

/// Delegates tasks under one name, and listens for their ends.
///
/// Dropping it ends every listener and callback. The tasks go on.
///
/// ```
/// # use std::time::Duration;
/// # use folkmoot_tasks::{Delegator, Hub, NewTask};
/// # async fn example(hub: Hub) -> folkmoot_core::Result<()> {
/// let lead = Delegator::new(hub.clone(), "lead");
/// let draft = lead.delegate("writer", "Draft the release notes.").await?;
/// lead.on_end(draft.id(), Duration::from_secs(600), move |draft| async move {
///     if let Some(text) = draft?.output() {
///         hub.delegate(NewTask::new("lead", "editor", format!("Edit this: {text}"))).await?;
///     }
///     Ok(())
/// });
/// lead.join().await?;
/// # Ok(())
/// # }
/// ```
pub struct Delegator {
    name: String,
    waiter: Waiter,
    listeners: Mutex<Listeners>,
}

#[derive(Clone)]
struct Waiter {
    hub: Hub,
    approver: Option<Arc<dyn Approver>>,
}

#[derive(Default)]
struct Listeners {
    running: JoinSet<folkmoot_core::Result<()>>,
    first_failure: Option<folkmoot_core::Error>,
}

impl Delegator {
    /// A delegator whose tasks come from `name`.
    pub fn new(hub: Hub, name: impl Into<String>) -> Self {
        let waiter = Waiter { hub, approver: None };
        Self { name: name.into(), waiter, listeners: Mutex::default() }
    }

    /// Sets who responds to the questions of the tasks that it listens to. A question that gets
    /// no response there stays open for [`Hub::answer`].
    #[must_use]
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.waiter.approver = Some(Arc::new(approver));
        self
    }

    /// A task from this delegator, to set more on before [`Hub::delegate`].
    pub fn task(&self, to: impl Into<String>, description: impl Into<String>) -> NewTask {
        NewTask::new(&self.name, to, description)
    }

    /// Delegates a task of normal priority, as [`Hub::delegate`] does.
    pub async fn delegate(
        &self,
        to: impl Into<String>,
        description: impl Into<String>,
    ) -> Result<Task> {
        self.waiter.hub.delegate(self.task(to, description)).await
    }

    /// Waits until the task has ended, or fails with [`TaskError::TimedOut`]. Safe to cancel.
    pub async fn wait(&self, id: &str, timeout: Duration) -> Result<Task> {
        self.waiter.wait(id, timeout).await
    }

    /// Calls `callback` once, with what [`wait`](Self::wait) would give. It runs on a tokio task
    /// of its own, and may delegate further or run a pool. It returns a pool's error, so that `?`
    /// works for both.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn on_end<F>(
        &self,
        id: &str,
        timeout: Duration,
        callback: impl FnOnce(Result<Task>) -> F + Send + 'static,
    ) where
        F: Future<Output = folkmoot_core::Result<()>> + Send,
    {
        let (waiter, id) = (self.waiter.clone(), id.to_owned());
        let mut listeners = self.listeners.lock();
        listeners.reap();
        listeners.running.spawn(async move { callback(waiter.wait(&id, timeout).await).await });
    }

    /// How many callbacks are waiting or running.
    pub fn listeners(&self) -> usize {
        let mut listeners = self.listeners.lock();
        listeners.reap();
        listeners.running.len()
    }

    /// Waits until every callback has returned, and gives the first error among them. Cancelling
    /// this drops the delegator.
    pub async fn join(self) -> folkmoot_core::Result<()> {
        let mut listeners = std::mem::take(&mut *self.listeners.lock());
        while let Some(ended) = listeners.running.join_next().await {
            listeners.note(ended);
        }
        listeners.first_failure.map_or(Ok(()), Err)
    }
}

impl Listeners {
    fn reap(&mut self) {
        while let Some(ended) = self.running.try_join_next() {
            self.note(ended);
        }
    }

    fn note(
        &mut self,
        ended: std::result::Result<folkmoot_core::Result<()>, tokio::task::JoinError>,
    ) {
        let panicked = |error| folkmoot_core::Error::Invalid(format!("a callback failed: {error}"));
        if let Err(error) = ended.map_err(panicked).flatten() {
            self.first_failure.get_or_insert(error);
        }
    }
}

impl Waiter {
    async fn wait(&self, id: &str, timeout: Duration) -> Result<Task> {
        let follower = Follower::new(&self.hub, self.hub.resolve(id).await?);
        tokio::time::timeout(timeout, self.follow(&follower))
            .await
            .map_err(|_| TaskError::TimedOut)?
    }

    async fn follow(&self, follower: &Follower<'_>) -> Result<Task> {
        let Some(approver) = &self.approver else { return follower.until(|_| false).await };
        loop {
            let (task, question) = follower.next().await?;
            let Some(question) = question else { return Ok(task) };
            tokio::select! {
                Some(response) = approver.ask(&question) => {
                    follower.respond(&question, response).await?;
                }
                question_closed = follower.question_closed(&task) => question_closed?,
            }
        }
    }
}

impl fmt::Debug for Delegator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delegator").field("name", &self.name).finish_non_exhaustive()
    }
}
