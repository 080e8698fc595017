//! Keeping a story up to date with its trace file.

use folkmoot::journal::Revisions;
use folkmoot::trace::{Records, Trace, TraceError};

use super::Story;

#[derive(Debug)]
pub(crate) struct Reader {
    trace: Trace,
    records: Records,
    revisions: Revisions,
    /// The last record that `revisions` has taken in.
    revised_until: u64,
    story: Story,
}

impl Reader {
    pub(crate) fn new(trace: Trace) -> Result<Self, TraceError> {
        let records = trace.records()?;
        Ok(Self {
            trace,
            records,
            revisions: Revisions::default(),
            revised_until: 0,
            story: Story::default(),
        })
    }

    /// The story, with what the file has gained. A damaged line ends it, and is told in it.
    pub(crate) fn catch_up(&mut self) -> Result<&Story, TraceError> {
        while self.read_on() {
            (self.records, self.story) = (self.trace.records()?, Story::default());
        }
        Ok(&self.story)
    }

    /// Says whether a resume took back records that were already folded in.
    fn read_on(&mut self) -> bool {
        let known = self.revisions.clone();
        while self.story.damage.is_none() {
            let record = match self.records.poll() {
                Ok(Some(record)) => record,
                Err(error) => {
                    self.story.damage = Some(error.to_string());
                    break;
                }
                Ok(None) => break,
            };
            if record.seq > self.revised_until {
                self.revised_until = record.seq;
                self.revisions.apply(&record);
            }
            self.story.take_in(record, &self.revisions);
        }
        self.revisions != known
    }
}
