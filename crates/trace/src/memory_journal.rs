//! The journal in memory.

use std::sync::Arc;

use folkmoot_core::journal::{Mode, Revisions};
use folkmoot_core::{BackendError, Journal, Record, Tape, async_trait};
use parking_lot::Mutex;

use crate::view::Snapshot;

/// A [`Journal`] for tests. A clone is the same journal.
#[derive(Debug, Clone, Default)]
pub struct MemoryJournal(Arc<Mutex<Vec<Record>>>);

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for MemoryJournal {}
impl std::panic::RefUnwindSafe for MemoryJournal {}

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        Self::default()
    }

    /// A blank tape that records here.
    pub fn tape(&self) -> Tape {
        Tape::default().journal(Arc::new(self.clone()))
    }

    /// A tape that replays what is recorded here.
    pub fn replay(&self) -> Tape {
        Tape::new(Mode::Replay, self.records())
    }

    /// The records so far.
    pub fn records(&self) -> Vec<Record> {
        self.0.lock().clone()
    }

    /// The run so far, without what differs from one run to the next.
    pub fn snapshot(&self) -> Snapshot {
        let records = self.records();
        Revisions::of(&records).split(records).0.into_iter().collect()
    }
}

#[async_trait]
impl Journal for MemoryJournal {
    fn append(&self, record: &Record) {
        self.0.lock().push(record.clone());
    }

    async fn flush(&self) -> Result<(), BackendError> {
        Ok(())
    }

    async fn sync(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn close(&self) -> Result<(), BackendError> {
        Ok(())
    }
}
