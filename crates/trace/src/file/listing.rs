//! A run as one row of a list, read from the two ends of its trace.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use folkmoot_core::event::Parent;
use folkmoot_core::{Event, Record, Spend, Status};

use super::format::{self, MAX_LINE_BYTES};
use super::reader::Records;
use crate::error::TraceError;

/// What is known of a run without reading all of its trace.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// Its id.
    pub run_id: String,
    /// Its name.
    pub name: Option<String>,
    /// The run that it was forked from.
    pub parent: Option<Parent>,
    /// When it started, in milliseconds since the Unix epoch.
    pub started_unix_ms: u64,
    /// Whether and how it ended.
    pub state: RunState,
    /// What it was charged, if it ended in good order.
    pub spend: Option<Spend>,
    /// Its trace.
    pub path: PathBuf,
}

/// Whether and how a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunState {
    /// A process is writing its trace.
    Running,
    /// Its process died.
    Interrupted,
    /// It ended in good order.
    Ended(Status),
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.pad("running"),
            Self::Interrupted => f.pad("interrupted"),
            Self::Ended(status) => status.fmt(f),
        }
    }
}

impl Listing {
    /// Reads the trace at `path`; `None` if it holds no run yet.
    pub fn of(path: &Path) -> Result<Option<Self>, TraceError> {
        let Some(Record { event: Event::RunStarted(started), unix_ms, .. }) =
            Records::open(path)?.without_media_data().next().transpose()?
        else {
            return Ok(None);
        };
        let failed = TraceError::io("read the trace", path);
        let mut file = File::open(path).map_err(&failed)?;
        let is_running = file.try_lock_shared().is_err();
        file.unlock().map_err(&failed)?;
        let last = format::parse(&last_line(&mut file).map_err(&failed)?).ok().flatten();
        let (state, spend) = match last.map(|record| record.event) {
            _ if is_running => (RunState::Running, None),
            Some(Event::RunFinished(end)) => (RunState::Ended(end.status), Some(end.spend)),
            _ => (RunState::Interrupted, None),
        };
        Ok(Some(Self {
            run_id: started.run_id,
            name: started.name,
            parent: started.parent,
            started_unix_ms: unix_ms,
            state,
            spend,
            path: path.to_owned(),
        }))
    }
}

fn last_line(file: &mut File) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    let mut window = 8 << 10;
    loop {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(window)))?;
        file.take(window).read_to_end(&mut tail)?;
        match tail.trim_ascii_end().iter().rposition(|byte| *byte == b'\n') {
            Some(end_of_previous) => return Ok(tail.split_off(end_of_previous + 1)),
            None if window >= length.min(MAX_LINE_BYTES) => return Ok(tail),
            None => window *= 8,
        }
    }
}
