//! Where records go, and how they come back.

mod revisions;
mod tally;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

#[doc(hidden)]
pub use self::revisions::Revisions;
#[doc(hidden)]
pub use self::tally::Tally;
use crate::BackendError;
use crate::event::{Parent, Record};
use crate::model::Delta;

/// The store of one run's records.
#[async_trait]
pub trait Journal: Send + Sync + 'static {
    /// Queues a record. It must not block, since it is also called while a future is dropped. A
    /// failure is reported by the next [`flush`](Self::flush).
    fn append(&self, record: &Record);

    /// Waits until all records so far would survive the death of this process. The runtime starts
    /// no effect before this has succeeded. Safe to cancel.
    async fn flush(&self) -> Result<(), BackendError>;

    /// Waits until all records so far would survive a power cut. Safe to cancel.
    async fn sync(&self) -> Result<(), BackendError>;

    /// Stores what is left, blocking if need be, and lets another writer in. Later records are
    /// dropped.
    fn close(&self) -> Result<(), BackendError>;

    /// The file that it is written to, if any.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// Is told all the text that `agent`'s present attempt has streamed, each time that it grows.
    /// That is no part of the recording, and only for those who watch. It must not block.
    fn streamed(&self, agent: &str, text: &str) {
        let _ = (agent, text);
    }

    /// Serves those who watch the [file](Self::path) from other processes, and returns when one of
    /// them asks to cancel the run. Safe to cancel.
    async fn attend(&self) {
        std::future::pending().await
    }

    /// Like [`attend`](Self::attend), but says how the run is asked to stop. The runtime calls this
    /// one, and calls it again after a request to drain.
    async fn stop_request(&self) -> StopRequest {
        self.attend().await;
        StopRequest::Cancel
    }
}

/// How a run is asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopRequest {
    /// At once. Each call in flight is charged its whole hold.
    Cancel,
    /// Nothing new starts, and the calls and tools in flight finish.
    Drain,
}

/// Gives each new run a [`Journal`].
pub trait Recorder: Send + Sync + 'static {
    /// Starts the journal of the run `run_id`.
    fn start(&self, run_id: &str) -> Result<Arc<dyn Journal>, BackendError>;
}

/// Watches a run while it happens. It is called on the run's own tasks, so it must be quick.
pub trait Observer: Send + Sync + 'static {
    /// A record was made, or was reached in a recording.
    fn record(&self, record: &Record);

    /// More of a reply arrived. After an [`AttemptFailed`](crate::Event::AttemptFailed) the reply starts again.
    fn delta(&self, agent: &str, delta: Delta<'_>) {
        let _ = (agent, delta);
    }
}

impl<O: Observer + ?Sized> Observer for Arc<O> {
    fn record(&self, record: &Record) {
        (**self).record(record);
    }

    fn delta(&self, agent: &str, delta: Delta<'_>) {
        (**self).delta(agent, delta);
    }
}

/// What a pool is opened on: a blank journal, or a recording to replay, resume or fork.
/// `folkmoot-trace` makes these.
#[derive(Default)]
#[non_exhaustive]
pub struct Tape {
    /// What to do with the recording.
    #[doc(hidden)]
    pub mode: Mode,
    /// Where records go, in place of the runtime's recorder.
    #[doc(hidden)]
    pub journal: Option<Arc<dyn Journal>>,
    /// The whole recorded journal.
    #[doc(hidden)]
    pub records: Vec<Record>,
}

impl Tape {
    /// A tape that holds `records`.
    #[doc(hidden)]
    pub fn new(mode: Mode, records: Vec<Record>) -> Self {
        Self { mode, journal: None, records }
    }

    /// Sets where records go. A replay copies its recording there.
    #[must_use]
    pub fn journal(self, journal: Arc<dyn Journal>) -> Self {
        Self { journal: Some(journal), ..self }
    }
}

impl fmt::Debug for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tape").field("mode", &self.mode).finish_non_exhaustive()
    }
}

/// What a pool does with its [`Tape`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Mode {
    /// Runs live.
    #[default]
    Record,
    /// Hands the recording back, and does nothing live.
    Replay,
    /// Hands the recording back, then goes on live in the same journal.
    Resume,
    /// The same, for code that may have changed: what it no longer asks for is set aside, and is
    /// no divergence.
    Amend,
    /// Starts a new run with the recording's first steps.
    Fork(Parent),
}
