//! Keeping a view up to date with its trace file.

use folkmoot::journal::Revisions;
use folkmoot::trace::{Listing, Records, RunState, Trace, TraceError};

use super::RunView;

#[derive(Debug)]
pub(crate) struct Reader {
    trace: Trace,
    records: Records,
    revisions: Revisions,
    /// The last record that `revisions` has taken in.
    revised_until: u64,
    view: RunView,
}

impl Reader {
    pub(crate) fn new(trace: Trace) -> Result<Self, TraceError> {
        let records = trace.records()?.without_media_data();
        Ok(Self {
            trace,
            records,
            revisions: Revisions::default(),
            revised_until: 0,
            view: RunView::default(),
        })
    }

    /// The view, with what the file has gained. A damaged line ends it, and is told in it.
    /// `state` is from before this call.
    pub(crate) fn catch_up(&mut self, state: RunState) -> Result<&RunView, TraceError> {
        if !self.records.is_current() {
            *self = Self::new(self.trace.clone())?;
        }
        while self.read_on() {
            (self.records, self.view) =
                (self.trace.records()?.without_media_data(), RunView::default());
        }
        if state != RunState::Running
            && self.view.tally.held().calls > 0
            && !self.may_have_been_resumed()?
        {
            self.view.charge_open_holds();
        }
        Ok(&self.view)
    }

    fn may_have_been_resumed(&self) -> Result<bool, TraceError> {
        Ok(Listing::of(self.trace.path())?.is_some_and(|it| it.state == RunState::Running))
    }

    /// Says whether a resume took back records that were already folded in.
    fn read_on(&mut self) -> bool {
        let known = self.revisions.clone();
        while self.view.damage.is_none() {
            let record = match self.records.poll() {
                Ok(Some(record)) => record,
                Err(error) => {
                    self.view.damage = Some(error.to_string());
                    break;
                }
                Ok(None) => break,
            };
            if record.seq > self.revised_until {
                self.revised_until = record.seq;
                self.revisions.apply(&record);
            }
            self.view.apply(record, &self.revisions);
        }
        self.revisions != known
    }
}
