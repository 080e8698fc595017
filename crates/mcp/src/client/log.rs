//! What a stdio server has said besides its messages.

use std::collections::VecDeque;
use std::sync::Arc;

use folkmoot_process::StderrTail;
use parking_lot::Mutex;

const LINES_KEPT: usize = 10;
/// Far more than is shown, so that no key is cut in two before it is redacted.
const LINE_BYTES_KEPT: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Log {
    stderr: StderrTail,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    skipped: VecDeque<String>,
    end: Option<String>,
}

impl Log {
    pub(super) fn new(stderr: StderrTail) -> Self {
        Self { stderr, state: Arc::default() }
    }

    pub(super) fn skip(&self, line: &str) {
        let skipped = &mut self.state.lock().skipped;
        if skipped.len() == LINES_KEPT {
            skipped.pop_front();
        }
        skipped.push_back(line[..line.floor_char_boundary(LINE_BYTES_KEPT)].to_owned());
    }

    pub(super) fn end_with(&self, reason: String) {
        self.state.lock().end = Some(reason);
    }

    /// Why the server is gone, if it went by itself.
    pub(super) fn end(&self) -> Option<String> {
        self.state.lock().end.clone()
    }

    /// The last lines of stdout that were not JSON-RPC.
    pub(super) fn skipped(&self) -> Vec<String> {
        self.state.lock().skipped.iter().cloned().collect()
    }

    pub(super) fn stderr(&self) -> String {
        self.stderr.text()
    }
}
