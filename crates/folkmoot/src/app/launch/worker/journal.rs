//! A task's journal. It is in the hub, for the delegator and for whoever takes over, and in this
//! machine's traces, like any run's.

use std::path::Path;
use std::sync::Arc;

use folkmoot_core::journal::{Recorder, StopRequest, Tally};
use folkmoot_core::{BackendError, Event, Journal, Record, Spend, Tape, async_trait};
use folkmoot_trace::{FileJournal, Trace, TraceDir};

use crate::app::AppError;

/// What earlier workers recorded of a task.
#[derive(Default)]
pub(super) struct EarlierAttempts {
    /// The id of the first run, which stays the same when a later one starts afresh.
    pub(super) first_run_id: Option<String>,
    /// The run that can be resumed.
    pub(super) last_run: Option<(String, Vec<Record>)>,
    /// What the runs before that one were charged.
    pub(super) spent: Spend,
}

impl EarlierAttempts {
    pub(super) fn of(records: Vec<Record>) -> Self {
        let mut past = Self::default();
        for record in records {
            if let Event::RunStarted(started) = &record.event {
                past.give_up_last_run();
                // It names files here, and comes from another machine.
                let is_id = started.run_id.len() == 12
                    && started.run_id.bytes().all(|it| it.is_ascii_hexdigit());
                past.last_run = is_id.then(|| (started.run_id.clone(), Vec::new()));
                past.first_run_id = past.first_run_id.or(is_id.then(|| started.run_id.clone()));
            }
            past.last_run.iter_mut().for_each(|(_, records)| records.push(record.clone()));
        }
        past
    }

    pub(super) fn give_up_last_run(&mut self) {
        self.spent += self
            .last_run
            .take()
            .map(|(_, records)| Tally::of(&records).spent())
            .unwrap_or_default();
    }
}

/// A tape that goes on from `records`, or is blank if there are none. It blocks.
pub(super) fn tape(
    traces: &TraceDir,
    run_id: &str,
    records: &[Record],
    hub: Arc<dyn Journal>,
) -> Result<Tape, AppError> {
    if records.is_empty() {
        return Ok(
            Tape::default().journal(Arc::new(HubAndFile { local: traces.start(run_id)?, hub }))
        );
    }
    // A frozen worker on this machine still has its lock on the earlier file.
    if let Ok(earlier) = traces.find(run_id) {
        let _ = std::fs::remove_file(earlier.path());
    }
    let copy = traces.start(run_id)?;
    records.iter().for_each(|record| copy.append(record));
    copy.close()?;
    let mut tape = Trace::open(copy.path().unwrap_or(Path::new("")))?.resume()?;
    tape.journal = tape.journal.map(|local| Arc::new(HubAndFile { local, hub }) as _);
    Ok(tape)
}

/// Writes the trace at `from` to `to`, where it replaces nothing but another trace. It blocks.
pub(super) fn copy(from: &Path, to: &Path) -> Result<(), AppError> {
    let copy = FileJournal::create(to)?;
    Trace::open(from)?
        .records()?
        .try_for_each(|record| record.map(|record| copy.append(&record)))?;
    Ok(copy.close()?)
}

struct HubAndFile {
    local: Arc<dyn Journal>,
    hub: Arc<dyn Journal>,
}

#[async_trait]
impl Journal for HubAndFile {
    fn append(&self, record: &Record) {
        self.local.append(record);
        self.hub.append(record);
    }

    async fn flush(&self) -> Result<(), BackendError> {
        tokio::try_join!(self.local.flush(), self.hub.flush()).map(drop)
    }

    /// A resume reads the hub's, so only that one has to survive a power cut.
    async fn sync(&self) -> Result<(), BackendError> {
        tokio::try_join!(self.local.flush(), self.hub.sync()).map(drop)
    }

    /// The hub's stays open until the lease ends.
    fn close(&self) -> Result<(), BackendError> {
        self.local.close()
    }

    fn path(&self) -> Option<&Path> {
        self.local.path()
    }

    fn streamed(&self, agent: &str, text: &str) {
        self.local.streamed(agent, text);
    }

    async fn attend(&self) {
        self.local.attend().await;
    }

    async fn stop_request(&self) -> StopRequest {
        self.local.stop_request().await
    }
}
