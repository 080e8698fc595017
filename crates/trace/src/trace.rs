//! A recorded run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::clock::unix_ms;
use folkmoot_core::event::{Parent, Prompt, RunFinished, RunStarted};
use folkmoot_core::journal::{Mode, Revisions, StopRequest, Tally};
use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Event, Journal, Media, Record, Status, Tape};

use crate::error::TraceError;
use crate::file::{FileJournal, Listing, LiveText, Records, RunState, request_stop};
use crate::view::{Overview, Snapshot};

/// A trace file. Each method reads it anew, and those that inspect it keep little in memory.
#[derive(Debug, Clone)]
pub struct Trace {
    path: PathBuf,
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

    /// How its run first started. Only that record is read.
    pub fn started(&self) -> Result<RunStarted, TraceError> {
        match self.records()?.without_media_data().next().transpose()? {
            Some(Record { event: Event::RunStarted(started), .. }) => Ok(started),
            _ => Err(self.no_run()),
        }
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
        self.request_stop(StopRequest::Cancel)
    }

    /// Asks its run to start nothing new, and to end when the calls and tools in flight have.
    ///
    /// # Errors
    /// When the run is not going.
    pub fn request_drain(&self) -> Result<(), TraceError> {
        self.request_stop(StopRequest::Drain)
    }

    fn request_stop(&self, request: StopRequest) -> Result<(), TraceError> {
        match Listing::of(&self.path)? {
            Some(Listing { state: RunState::Running, .. }) => request_stop(&self.path, request),
            _ => Err(TraceError::NotFound(
                "the run is not going, so there is nothing to cancel".into(),
            )),
        }
    }

    /// Ends as cancelled a run that waits for a response, or whose process has died. It can still be
    /// resumed. A run that has ended otherwise is left as it is.
    ///
    /// # Errors
    /// [`TraceError::InUse`] while the run is going.
    pub fn end_as_cancelled(&self) -> Result<(), TraceError> {
        let (journal, records) = self.reopen()?;
        let Some(last) = records.last() else { return Ok(()) };
        if !matches!(&last.event, Event::RunFinished(end) if end.status != Status::Waiting) {
            let (error, spend) = (Error::Cancelled.to_string(), Tally::of(&records).spent());
            let finished = RunFinished::new(Status::Cancelled, None, Some(error), spend);
            journal.append(&Record::new(
                last.seq + 1,
                unix_ms(),
                None,
                Event::RunFinished(finished),
            ));
        }
        journal
            .close()
            .map_err(|error| TraceError::io("end", &self.path)(std::io::Error::other(error)))
    }

    fn reopen(&self) -> Result<(FileJournal, Vec<Record>), TraceError> {
        let journal = FileJournal::reopen(&self.path)?;
        let (records, intact_len) = self.records()?.read_all()?;
        journal.keep(intact_len, &records);
        Ok((journal, records))
    }

    fn revisions(&self) -> Result<Revisions, TraceError> {
        let mut revisions = Revisions::default();
        let mut records = self.records()?.without_media_data();
        records.try_for_each(|record| record.map(|record| revisions.apply(&record)))?;
        Ok(revisions)
    }

    fn no_run(&self) -> TraceError {
        TraceError::NotFound(format!("{} holds no run; start a new one", self.path.display()))
    }

    /// The image or PDF with this SHA-256, with its data.
    ///
    /// # Errors
    /// When the run has no such file.
    pub fn media(&self, sha256: &str) -> Result<Media, TraceError> {
        let mut records = self.records()?.without_media_data();
        while let Some(record) = records.next().transpose()? {
            if let Some(media) = record.event.media().find(|media| media.sha256() == sha256) {
                return Ok(records.with_data(media));
            }
        }
        Err(TraceError::NotFound("this run has no such image or PDF".to_owned()))
    }

    /// The run as one unbroken story: the records that no resume has taken back. Images and PDFs
    /// come without their [data](Self::media).
    pub fn timeline(
        &self,
    ) -> Result<impl Iterator<Item = Result<Record, TraceError>> + use<>, TraceError> {
        let revisions = self.revisions()?;
        Ok(self
            .records()?
            .without_media_data()
            .filter_map(move |record| record.map(|it| revisions.standing(it)).transpose()))
    }

    /// Who took part, what they did and what it cost.
    pub fn overview(&self) -> Result<Overview, TraceError> {
        Overview::of(self.records()?.without_media_data(), &self.revisions()?)?
            .ok_or_else(|| self.no_run())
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
        let mut prompts = Vec::new();
        self.for_each_prompt(agent, turn, |prompt| prompts.push(prompt))?;
        Ok(prompts)
    }

    /// Gives `each` of those [prompts](Self::prompts) in turn, so that only one is in memory.
    ///
    /// # Errors
    /// When there is no such agent or turn.
    pub fn for_each_prompt(
        &self,
        agent: &str,
        turn: u32,
        mut each: impl FnMut(Prompt),
    ) -> Result<(), TraceError> {
        let (mut turns, mut start) = (BTreeMap::<Arc<str>, u32>::new(), 0);
        for record in self.timeline()? {
            let Record { agent: Some(name), event, seq, .. } = record? else { continue };
            if let Event::TurnStarted(started) = &event {
                // Release 0.1.0 started an interrupted sub-agent again, so the last start counts.
                start = if (&*name, started.turn) == (agent, turn) { seq } else { start };
                turns.insert(name, started.turn);
            } else if let Event::AgentAdded(_) = event {
                turns.entry(name).or_default();
            }
        }
        let mut prompt = Prompt::default();
        for record in self.timeline()? {
            let record = record?;
            if record.agent.as_deref() == Some(agent) {
                prompt.apply(&record.event);
                match &record.event {
                    Event::ModelRequested(it) if it.place.turn == turn && record.seq > start => {
                        each(prompt.at(it))
                    }
                    _ => {}
                }
            }
        }
        match turns.get(agent) {
            Some(last) if (1..=*last).contains(&turn) => Ok(()),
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
        Ok(Tape::new(Mode::Replay, self.records()?.collect::<Result<_, _>>()?))
    }

    /// A tape on which the same code catches up with where the run stopped, and goes on live in
    /// this file. Finished calls and tools are not repeated, and earlier spend still counts.
    ///
    /// # Errors
    /// [`TraceError::InUse`] while the run, or another resume of it, is going.
    pub fn resume(&self) -> Result<Tape, TraceError> {
        let (journal, records) = self.reopen()?;
        Ok(Tape::new(Mode::Resume, records).journal(Arc::new(journal)))
    }

    /// A tape for a new run, in which the steps before `step` give what they gave here, at no
    /// cost and whatever their prompt or model now is. Steps are the turns that the orchestrating
    /// code started, counted from 1 in the order in which it did.
    ///
    /// # Errors
    /// When the run did not get that far.
    pub fn fork(&self, step: u32) -> Result<Tape, TraceError> {
        let records: Vec<Record> = self.records()?.collect::<Result<_, _>>()?;
        let Some(Event::RunStarted(started)) = records.first().map(|record| &record.event) else {
            return Err(self.no_run());
        };
        let (parent, revisions) =
            (Parent::new(started.run_id.clone(), step), Revisions::of(&records));
        let starts = records
            .iter()
            .filter(|it| it.within.is_none() && matches!(it.event, Event::TurnStarted(_)));
        let steps = starts.filter_map(|record| revisions.standing(record.clone())).count();
        if !(1..=steps + 1).contains(&(step as usize)) {
            return Err(TraceError::NotFound(format!(
                "the run has {steps} steps and cannot be forked at step {step}; choose one from 1 to {}",
                steps + 1
            )));
        }
        Ok(Tape::new(Mode::Fork(parent), records))
    }
}
