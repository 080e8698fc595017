//! The end of what a program says on stderr.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

const KEPT_BYTES: usize = 16 << 10;

/// The last 16 KiB of a program's stderr. It follows the [`Process`](crate::Process) as that is
/// read, and outlives it.
#[derive(Clone)]
pub struct StderrTail(Arc<Mutex<Tail>>);

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for StderrTail {}
impl std::panic::RefUnwindSafe for StderrTail {}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    was_cut: bool,
}

impl StderrTail {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// The text so far. Bytes that are not UTF-8 are replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().bytes).into_owned()
    }

    /// Whether the program wrote more than is kept.
    pub fn was_cut(&self) -> bool {
        self.0.lock().was_cut
    }

    pub(crate) fn append(&self, more: &mut Vec<u8>) {
        let mut tail = self.0.lock();
        tail.bytes.append(more);
        let excess = tail.bytes.len().saturating_sub(KEPT_BYTES);
        tail.bytes.drain(..excess);
        tail.was_cut |= excess > 0;
    }
}

impl fmt::Debug for StderrTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StderrTail").finish_non_exhaustive()
    }
}
