//! The place where processes meet.

mod agents;
mod follow;
mod prune;
mod tasks;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_channel::BackendStore;
use folkmoot_core::Secret;
use folkmoot_core::backend::Backend;
use folkmoot_core::{Channel, Store};

pub(crate) use self::agents::{Check, WorkerRow};
pub use self::agents::{Health, RemoteAgent, WorkerInfo};
pub(crate) use self::follow::Follower;
use crate::background::Background;
use crate::budget::{Liveness, OpenBudgets};
use crate::error::Result;
use crate::feeds::{Feeds, Listener};
use crate::rows::Rows;

/// Tasks, workers and shared budgets on one back end. A clone is the same hub.
///
/// Its async methods need a tokio runtime. They are safe to cancel, though a write that has begun
/// may still be applied.
#[derive(Clone)]
pub struct Hub {
    pub(crate) rows: Rows,
    pub(crate) lease: Duration,
    secrets: Arc<[Secret]>,
    clock: fn() -> u64,
    pub(crate) shared: Arc<Shared>,
}

#[derive(Default)]
pub(crate) struct Shared {
    feeds: Feeds,
    pub(crate) background: Background,
    /// The cancellations of dropped errands, which a new errand must not overtake.
    pub(crate) cancellations: Background,
    pub(crate) budgets: OpenBudgets,
    pub(crate) members: Liveness,
}

impl Hub {
    /// How long a lease lasts without renewal, unless [`lease`](Self::lease) says otherwise.
    pub const DEFAULT_LEASE: Duration = Duration::from_secs(15);

    /// A hub on `backend`. Hubs on the same rows work together, in any process.
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        let rows = Rows { backend, patience: Duration::from_secs(30) };
        let (lease, clock) = (Self::DEFAULT_LEASE, folkmoot_core::clock::unix_ms);
        Self { rows, lease, secrets: Arc::default(), clock, shared: Arc::default() }
    }

    /// Sets what tells budgets the time, in milliseconds since 1970, so that a test can pass midnight.
    #[doc(hidden)]
    #[must_use]
    pub fn clock(self, clock: fn() -> u64) -> Self {
        Self { clock, ..self }
    }

    pub(crate) fn now(&self) -> u64 {
        (self.clock)()
    }

    /// Sets how long this process's tasks and holds stay its own after it goes silent, from
    /// 100 ms to a day. It renews them three times in that span.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.clamp(Duration::from_millis(100), Duration::from_hours(24)), ..self }
    }

    /// Sets how long an operation is tried again while the back end fails. The default is 30 s.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.rows.patience = patience;
        self
    }

    /// Sets the keys to take out of the descriptions and answers that this process stores.
    #[must_use]
    pub fn secrets(self, secrets: impl Into<Arc<[Secret]>>) -> Self {
        Self { secrets: secrets.into(), ..self }
    }

    fn redact(&self, text: &mut String) {
        *text = Secret::redact_all(std::mem::take(text), &*self.secrets).into_owned();
    }

    /// The back end.
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.rows.backend
    }

    /// A new reader of the channel that all processes share under `scope`.
    pub fn channel(&self, scope: &str) -> Arc<dyn Channel> {
        self.backend().channel(scope)
    }

    /// The store that all processes share under `scope`.
    pub fn store(&self, scope: &str) -> Arc<dyn Store> {
        Arc::new(BackendStore::new(Arc::clone(self.backend()), scope))
    }

    /// Removes a scope's channel and everything in its store.
    pub async fn remove_scope(&self, scope: &str) -> Result<()> {
        self.rows.with_retries(|| self.backend().remove_channel(scope)).await?;
        let store = self.store(scope);
        for key in self.rows.with_retries(|| store.keys()).await? {
            self.rows.with_retries(|| store.delete(&key)).await?;
        }
        Ok(())
    }

    /// Waits for the writes that go on in the background: the cancellation of a dropped remote
    /// call, the release of a dropped lease, journal records, and settled holds. Call it before
    /// the process exits.
    pub async fn settle(&self) {
        self.shared.cancellations.settle().await;
        self.shared.background.settle().await;
    }

    pub(crate) fn listen(&self, folder: &str, row: Option<&str>) -> Listener {
        self.shared.feeds.listen(self.backend(), folder, row)
    }

    pub(crate) fn renewal_interval(&self) -> Duration {
        self.lease / 3
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("location", &self.backend().location())
            .field("lease", &self.lease)
            .finish_non_exhaustive()
    }
}
