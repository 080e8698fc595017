//! Keeping a story up to date with its trace file.

use std::ops::Range;

use folkmoot::Event;
use folkmoot::trace::{Records, Trace, TraceError};

use super::Story;

#[derive(Debug)]
pub(crate) struct Reader {
    trace: Trace,
    records: Records,
    /// The records that resumes have taken back. Each range ends at its resume.
    superseded: Vec<Range<u64>>,
    story: Story,
}

impl Reader {
    pub(crate) fn new(trace: Trace) -> Result<Self, TraceError> {
        let records = trace.records()?;
        Ok(Self { trace, records, superseded: Vec::new(), story: Story::default() })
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
        let known = self.superseded.len();
        while self.story.damage.is_none() {
            let record = match self.records.poll() {
                Ok(Some(record)) => record,
                Err(error) => {
                    self.story.damage = Some(error.to_string());
                    break;
                }
                Ok(None) => break,
            };
            if let Event::Resumed(resumed) = &record.event {
                let range = resumed.kept.saturating_add(1)..record.seq;
                if !self.superseded.contains(&range) {
                    self.superseded.push(range);
                }
            }
            let stands = !self.superseded.iter().any(|range| range.contains(&record.seq));
            self.story.take_in(&record, stands);
        }
        self.superseded.len() > known
    }
}
