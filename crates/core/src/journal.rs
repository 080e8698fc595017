//! Where records go, and how they come back.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use crate::BackendError;
use crate::event::{Carried, Event, Parent, Place, Record, SharedOp};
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

    /// More of a reply arrived. After an [`Event::AttemptFailed`] the reply starts again.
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
    /// The records that are handed back in order before anything new happens.
    #[doc(hidden)]
    pub timeline: Vec<Record>,
    /// Effects beyond the timeline that need not be done again.
    #[doc(hidden)]
    pub spares: Vec<Spare>,
}

impl Tape {
    /// A tape with no records.
    #[doc(hidden)]
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Sets where records go. A replay copies there what it hands back.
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
    /// Plays the timeline, and does nothing live.
    Replay,
    /// Plays the timeline, then goes on live in the same journal.
    Resume(Resumption),
    /// Runs live as a new run, but takes the spares as they are.
    Fork(Parent),
}

/// What a resumed run must know about the journal that it adds to.
#[derive(Debug, Clone, PartialEq, derive_new::new)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Resumption {
    /// The number of the journal's last record.
    pub last_seq: u64,
    /// The caps when it stopped.
    pub budget: crate::Budget,
    /// The spend that the timeline does not show.
    pub carried: Vec<Carried>,
}

/// A model call or tool call that was made before.
#[derive(Debug, Clone, PartialEq, derive_new::new)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Spare {
    /// Whose it was.
    pub agent: Arc<str>,
    /// Where it belongs.
    pub place: Place,
    /// The digest that the new effect must have; `None` for any.
    pub digest: Option<String>,
    /// Its outcome; `None` for a tool that started and left no result.
    pub outcome: Option<Event>,
    /// What a tool did to the channel and the store, and under whose name.
    pub shared: Vec<(Option<Arc<str>>, SharedOp)>,
}
