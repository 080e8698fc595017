//! A recorded run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::event::Prompt;
use folkmoot_core::text::suggest;
use folkmoot_core::{Event, Record, Tape};

use crate::{
    FileJournal, Listing, LiveText, Overview, Records, RunState, Snapshot, TraceError, tapes,
};

/// A trace file. Each method reads it anew, and those that inspect it keep little in memory.
#[derive(Debug, Clone)]
pub struct Trace {
    path: PathBuf,
}

/// The records that resumes have taken back: those after a stop, such as the stop itself.
#[derive(Debug, Default)]
pub(crate) struct Superseded(Vec<Range<u64>>);

impl Superseded {
    pub(crate) fn take_in(&mut self, record: &Record) {
        if let Event::Resumed(resumed) = &record.event {
            self.0.push(resumed.kept.saturating_add(1)..record.seq);
        }
    }

    pub(crate) fn contains(&self, record: &Record) -> bool {
        self.0.iter().any(|range| range.contains(&record.seq))
    }
}

impl Trace {
    /// Opens the trace at `path`. One that is cut short at any byte opens.
    ///
    /// # Errors
    /// When the file is missing, is no trace, or has a newer major version.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, TraceError> {
        Records::open(path.as_ref())?;
        let path = path.as_ref();
        Ok(Self { path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()) })
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// All records, in the order of the file.
    pub fn records(&self) -> Result<Records, TraceError> {
        Records::open(&self.path)
    }

    /// The text that its run is streaming, whichever process that is in.
    pub fn live_text(&self) -> LiveText {
        LiveText::of(&self.path)
    }

    /// Asks its run to stop, whichever process that is in. It does within a quarter of a second.
    ///
    /// # Errors
    /// When the run is not going.
    pub fn request_cancel(&self) -> Result<(), TraceError> {
        match Listing::of(&self.path)? {
            Some(Listing { state: RunState::Running, .. }) => {
                crate::live::request_cancel(&self.path)
            }
            _ => Err(TraceError::NotFound(
                "the run is not going, so there is nothing to cancel".into(),
            )),
        }
    }

    pub(crate) fn superseded(&self) -> Result<Superseded, TraceError> {
        let mut superseded = Superseded::default();
        for record in self.records()? {
            superseded.take_in(&record?);
        }
        Ok(superseded)
    }

    /// The run as one unbroken story: the records that no resume has taken back.
    pub fn timeline(
        &self,
    ) -> Result<impl Iterator<Item = Result<Record, TraceError>> + use<>, TraceError> {
        let superseded = self.superseded()?;
        Ok(self
            .records()?
            .filter(move |record| !record.as_ref().is_ok_and(|it| superseded.contains(it))))
    }

    /// Who took part, what they did and what it cost.
    pub fn overview(&self) -> Result<Overview, TraceError> {
        Overview::of(self)
    }

    /// The run without what differs from one run to the next.
    pub fn snapshot(&self) -> Result<Snapshot, TraceError> {
        self.timeline()?.collect()
    }

    /// The exact prompt of each model call in `agent`'s `turn`, counted from 1.
    ///
    /// # Errors
    /// When there is no such agent or turn.
    pub fn prompts(&self, agent: &str, turn: u32) -> Result<Vec<Prompt>, TraceError> {
        let (mut prompt, mut prompts) = (Prompt::default(), Vec::new());
        let mut turns = BTreeMap::<Arc<str>, u32>::new();
        for record in self.timeline()? {
            let Record { agent: Some(name), event, .. } = record? else { continue };
            match &event {
                Event::AgentAdded(_) => drop(turns.entry(Arc::clone(&name)).or_default()),
                Event::TurnStarted(started) => drop(turns.insert(Arc::clone(&name), started.turn)),
                _ => {}
            }
            if *name == *agent && turns.get(agent).is_none_or(|current| *current <= turn) {
                prompt.apply(&event);
                match &event {
                    // A sub-agent that a resume started again has its turn twice.
                    Event::TurnStarted(_) => prompts.clear(),
                    Event::ModelRequested(request) if request.place.turn == turn => {
                        prompts.push(prompt.at(request))
                    }
                    _ => {}
                }
            }
        }
        match turns.get(agent) {
            Some(last) if (1..=*last).contains(&turn) => Ok(prompts),
            Some(0) => Err(TraceError::NotFound(format!("`{agent}` had no turn in this run"))),
            Some(last) => Err(TraceError::NotFound(format!(
                "`{agent}` has no turn {turn}; choose one from 1 to {last}"
            ))),
            None => Err(TraceError::NotFound(format!(
                "this run has no agent `{agent}`; {}",
                suggest(agent, turns.keys().map(|name| &**name))
            ))),
        }
    }

    /// A tape on which the same code runs again with no network, key, model or tool. Where it
    /// does something else, it gets [`Error::Diverged`](folkmoot_core::Error::Diverged).
    pub fn replay(&self) -> Result<Tape, TraceError> {
        Ok(tapes::replay(self.timeline()?.collect::<Result<_, _>>()?))
    }

    /// A tape on which the same code catches up with where the run stopped, and goes on live in
    /// this file. Finished calls and tools are not repeated, and earlier spend still counts.
    ///
    /// # Errors
    /// [`TraceError::InUse`] while the run, or another resume of it, is going.
    pub fn resume(&self) -> Result<Tape, TraceError> {
        let journal = FileJournal::reopen(&self.path)?;
        let mut reader = self.records()?;
        let records: Vec<Record> = reader.by_ref().collect::<Result<_, _>>()?;
        journal.keep(reader.intact_len());
        Ok(tapes::resume(records).journal(Arc::new(journal)))
    }

    /// A tape for a new run, in which the steps before `step` give what they gave here, at no
    /// cost and whatever their prompt or model now is. Steps are the turns that the orchestrating
    /// code started, counted from 1 in the order in which it did.
    ///
    /// # Errors
    /// When the run did not get that far.
    pub fn fork(&self, step: u32) -> Result<Tape, TraceError> {
        tapes::fork(&self.timeline()?.collect::<Result<Vec<_>, _>>()?, step)
    }
}
