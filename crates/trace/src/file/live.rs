//! Watching and cancelling a run from another process, through small files beside its trace.
//!
//! A watcher keeps `TRACE.watch` fresh, and only then does the run write its streamed text to
//! `TRACE.live`, so a run that nobody watches pays nothing for it. `TRACE.cancel` cancels the run,
//! and `TRACE.drain` drains it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use folkmoot_core::journal::StopRequest;
use folkmoot_core::{Event, Record};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::private::private_options;
use crate::error::TraceError;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const PUBLISH_EVERY: Duration = Duration::from_millis(60);
const WATCH_LASTS: Duration = Duration::from_secs(5);
const STOPS: [(&str, StopRequest); 2] =
    [("cancel", StopRequest::Cancel), ("drain", StopRequest::Drain)];

/// More of the text that an agent is streaming.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TextPiece {
    /// The agent.
    pub agent: String,
    /// The run's last record at the time. A piece is out of date once a later record has ended
    /// the agent's attempt.
    pub after_seq: u64,
    /// How many bytes of the reply come before it. This is 0 again when a run that went unwatched
    /// for a moment publishes the reply from its start.
    pub offset: usize,
    /// The text.
    pub text: String,
}

/// The streamed text of a running run. [`Trace::live_text`](crate::Trace::live_text) makes one.
#[derive(Debug)]
pub struct LiveText {
    trace: PathBuf,
    offset: u64,
}

impl LiveText {
    pub(crate) fn of(trace: &Path) -> Self {
        Self { trace: trace.to_owned(), offset: 0 }
    }

    /// The pieces since the last call. The run publishes them while this is called at least every
    /// few seconds, starting with all that its open attempts have streamed so far.
    pub fn read(&mut self) -> Result<Vec<TextPiece>, TraceError> {
        touch(&beside(&self.trace, "watch"))?;
        let (path, mut bytes) = (beside(&self.trace, "live"), Vec::new());
        let mut read = || {
            let mut file = File::open(&path)?;
            if file.metadata()?.len() < self.offset {
                self.offset = 0;
            }
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_to_end(&mut bytes)
        };
        match read() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.offset = 0,
            other => drop(other.map_err(TraceError::io("read", &path))?),
        }
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        self.offset += whole as u64;
        let lines = bytes[..whole].split(|byte| *byte == b'\n');
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }
}

impl Drop for LiveText {
    fn drop(&mut self) {
        // Any other watcher puts it back with its next read.
        let _ = fs::remove_file(beside(&self.trace, "watch"));
    }
}

pub(crate) fn request_stop(trace: &Path, request: StopRequest) -> Result<(), TraceError> {
    STOPS
        .iter()
        .filter(|(_, it)| *it == request)
        .try_for_each(|(name, _)| touch(&beside(trace, name)))
}

/// Removes a request to stop, and gives it.
fn take_stop_request(trace: &Path) -> Option<StopRequest> {
    STOPS.iter().find(|(name, _)| fs::remove_file(beside(trace, name)).is_ok()).map(|(_, it)| *it)
}

/// The run's side.
#[derive(Debug)]
pub(crate) struct Publisher {
    trace: PathBuf,
    is_watched: AtomicBool,
    unsent: Mutex<Unsent>,
    file: Mutex<Output>,
}

#[derive(Debug, Default)]
struct Unsent {
    lines: Vec<u8>,
    /// How many bytes of each agent's present attempt have been published.
    published: HashMap<String, usize>,
}

#[derive(Debug)]
enum Output {
    Unopened,
    Open(File),
    Closed,
}

impl Publisher {
    pub(crate) fn new(trace: PathBuf) -> Arc<Self> {
        // One that is there was meant for an earlier run in this file.
        while take_stop_request(&trace).is_some() {}
        let (is_watched, unsent) = Default::default();
        Arc::new(Self { trace, is_watched, unsent, file: Mutex::new(Output::Unopened) })
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.is_watched.load(Ordering::Relaxed)
    }

    pub(crate) fn apply(&self, record: &Record) {
        if let (Event::AttemptStarted(_), Some(agent), true) =
            (&record.event, &record.agent, self.is_watched())
        {
            self.unsent.lock().published.remove(&**agent);
        }
    }

    pub(crate) fn streamed(&self, agent: &str, text: &str, after_seq: u64) {
        let mut unsent = self.unsent.lock();
        let from = unsent.published.insert(agent.to_owned(), text.len()).unwrap_or(0);
        let (offset, text) = text.get(from..).map_or((0, text), |added| (from, added));
        let piece = TextPiece { agent: agent.to_owned(), after_seq, offset, text: text.to_owned() };
        if serde_json::to_writer(&mut unsent.lines, &piece).is_ok() {
            unsent.lines.push(b'\n');
        }
    }

    /// Serves watchers until the run is asked to stop.
    pub(crate) async fn stop_request(self: &Arc<Self>) -> StopRequest {
        loop {
            tokio::time::sleep(if self.is_watched() { PUBLISH_EVERY } else { LOOK_EVERY }).await;
            let publisher = Arc::clone(self);
            if let Ok(Some(request)) = tokio::task::spawn_blocking(move || publisher.look()).await {
                return request;
            }
        }
    }

    fn look(&self) -> Option<StopRequest> {
        let touched = fs::metadata(beside(&self.trace, "watch")).and_then(|it| it.modified());
        let is_fresh = touched.is_ok_and(|at| at.elapsed().unwrap_or_default() < WATCH_LASTS);
        // A watcher loses only a preview if this fails, and the run must not.
        let is_watched = is_fresh && self.publish().is_ok();
        if self.is_watched.swap(is_watched, Ordering::Relaxed) && !is_watched {
            *self.unsent.lock() = Unsent::default();
            self.remove_text(Output::Unopened);
        }
        take_stop_request(&self.trace)
    }

    fn publish(&self) -> io::Result<()> {
        let mut output = self.file.lock();
        if matches!(*output, Output::Unopened) {
            let path = beside(&self.trace, "live");
            // A file that someone else put there might be readable by them.
            let _ = fs::remove_file(&path);
            *output = Output::Open(private_options().create_new(true).open(path)?);
        }
        let lines = std::mem::take(&mut self.unsent.lock().lines);
        match &mut *output {
            Output::Open(file) => file.write_all(&lines),
            _ => Ok(()),
        }
    }

    pub(crate) fn close(&self) {
        self.remove_text(Output::Closed);
    }

    fn remove_text(&self, then: Output) {
        let mut output = self.file.lock();
        if !matches!(*output, Output::Closed)
            && matches!(std::mem::replace(&mut *output, then), Output::Open(_))
        {
            let _ = fs::remove_file(beside(&self.trace, "live"));
        }
    }
}

pub(crate) fn remove_files_beside(trace: &Path) {
    for extension in ["watch", "live", "cancel", "drain"] {
        let _ = fs::remove_file(beside(trace, extension));
    }
}

fn beside(trace: &Path, extension: &str) -> PathBuf {
    trace.with_added_extension(extension)
}

fn touch(path: &Path) -> Result<(), TraceError> {
    let file = private_options().create(true).truncate(false).open(path);
    file.and_then(|file| file.set_modified(std::time::SystemTime::now()))
        .map_err(TraceError::io("write", path))
}
