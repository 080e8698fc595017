//! The journal in memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use folkmoot_core::journal::Mode;
use folkmoot_core::{BackendError, Journal, Record, Tape, async_trait};

use crate::Snapshot;

/// A [`Journal`] for tests. A clone is the same journal.
#[derive(Debug, Clone, Default)]
pub struct MemoryJournal(Arc<Mutex<Vec<Record>>>);

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        Self::default()
    }

    /// A blank tape that records here.
    pub fn tape(&self) -> Tape {
        Tape::new(Mode::Record).journal(Arc::new(self.clone()))
    }

    /// A tape that replays what is recorded here.
    pub fn replay(&self) -> Tape {
        crate::tapes::replay(self.records())
    }

    /// The records so far.
    pub fn records(&self) -> Vec<Record> {
        self.lock().clone()
    }

    /// The run so far, without what differs from one run to the next.
    pub fn snapshot(&self) -> Snapshot {
        self.records().into_iter().collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Journal for MemoryJournal {
    fn append(&self, record: &Record) {
        self.lock().push(record.clone());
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
