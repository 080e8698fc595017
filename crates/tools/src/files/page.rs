//! One page of a long list of results.

use std::ops::ControlFlow;

use crate::builtin::MAX_RESULT_BYTES;

pub(super) struct Page {
    skip: usize,
    max_lines: usize,
    seen: usize,
    text: String,
    is_cut: bool,
}

impl Page {
    pub(super) fn new(skip: Option<usize>, max_lines: usize) -> Self {
        Self { skip: skip.unwrap_or(0), max_lines, seen: 0, text: String::new(), is_cut: false }
    }

    /// Takes the next result, and breaks if there is no room for it.
    pub(super) fn push(&mut self, line: impl FnOnce() -> String) -> ControlFlow<()> {
        if let Some(shown) = self.seen.checked_sub(self.skip) {
            if shown == self.max_lines || self.text.len() >= MAX_RESULT_BYTES {
                self.is_cut = true;
                return ControlFlow::Break(());
            }
            self.text += &line();
            self.text.push('\n');
        }
        self.seen += 1;
        ControlFlow::Continue(())
    }

    /// `things` is what the results are, in the plural.
    pub(super) fn finish(self, things: &str) -> String {
        let Self { mut text, seen, .. } = self;
        if self.is_cut {
            format!(
                "{text}[There are more {things}. Narrow the call, or repeat it with `skip` {seen}.]"
            )
        } else if text.pop().is_some() {
            text
        } else if seen == 0 {
            format!("[There are no {things}.]")
        } else {
            format!("[There are only {seen} {things}, and `skip` passes them all.]")
        }
    }
}
