//! Text that is written to the terminal as it arrives, one speaker at a time.

use std::io::{self, Write};

use crate::output::harmless;

/// Whoever starts first is shown live, and the others follow in order.
#[derive(Default)]
pub(super) struct Speech {
    queue: Vec<Remark>,
    /// Whether the cursor stands in the middle of a reply.
    is_mid_line: bool,
    /// The latest reply that has been shown whole.
    pub(super) last: String,
}

struct Remark {
    label: String,
    text: String,
    shown_bytes: usize,
    is_whole: bool,
}

impl Speech {
    pub(super) fn add(&mut self, label: &str, text: &str) {
        match self.open(label) {
            Some(remark) => remark.text.push_str(text),
            None if text.trim().is_empty() => {}
            None => {
                let (label, text) = (label.to_owned(), text.trim_start().to_owned());
                self.queue.push(Remark { label, text, shown_bytes: 0, is_whole: false });
            }
        }
        self.show();
    }

    pub(super) fn end(&mut self, label: &str) {
        self.open(label).into_iter().for_each(|remark| remark.is_whole = true);
        self.show();
    }

    /// Makes room for a line of something else.
    pub(super) fn break_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            let _ = writeln!(io::stderr());
        }
    }

    fn open(&mut self, label: &str) -> Option<&mut Remark> {
        self.queue.iter_mut().find(|remark| remark.label == label && !remark.is_whole)
    }

    fn show(&mut self) {
        while let Some(remark) = self.queue.first_mut() {
            // Space at the end waits, since it may be the end of the reply.
            let new = remark.text[remark.shown_bytes..].trim_end();
            if !new.is_empty() {
                let label =
                    if self.is_mid_line { String::new() } else { format!("{}: ", remark.label) };
                let _ = write!(io::stderr(), "{label}{}", harmless(new));
                (remark.shown_bytes, self.is_mid_line) = (remark.shown_bytes + new.len(), true);
            }
            if !remark.is_whole {
                return;
            }
            self.last = self.queue.remove(0).text;
            self.break_line();
        }
    }
}
