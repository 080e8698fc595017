//! The journal in a file.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::journal::StopRequest;
use folkmoot_core::{BackendError, Event, Journal, Record, Tape, async_trait};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::blobs::StoredBlobs;
use super::format::HEADER;
use super::live::Publisher;
use super::private::{create_private_dir, make_private, private_options};
use super::reader::Records;
use super::repeats::{LARGE_BYTES, Repeats};
use crate::error::TraceError;

/// How long a record waits for others when nobody waits for it. To wake the writing thread costs
/// more than several records do.
const LINGER: Duration = Duration::from_millis(1);
/// How much room is kept from one batch to the next.
const KEPT_BYTES: usize = 64 << 10;

/// A [`Journal`] in a file that only its owner can read. A lock keeps other writers out.
///
/// Records are written on a blocking thread, as many at a time as have queued up: when a flush
/// asks for them, and otherwise after a millisecond.
#[derive(Debug)]
pub struct FileJournal(Arc<Shared>);

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for FileJournal {}
impl std::panic::RefUnwindSafe for FileJournal {}

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    queue: Mutex<Queue>,
    /// Tells the writing thread that the queue is due.
    due: Condvar,
    /// Held while writing, so that batches stay in order. `None` once closed.
    output: Mutex<Option<Output>>,
    /// How many records are written, or why no more will be.
    written: watch::Sender<Result<u64, BackendError>>,
    live: Arc<Publisher>,
}

#[derive(Debug, Default)]
struct Queue {
    bytes: Vec<u8>,
    repeats: Repeats,
    blobs: StoredBlobs,
    records: u64,
    last_seq: u64,
    has_writer: bool,
    /// Whether a flush has taken it on itself to make this batch due.
    is_awaited: bool,
    is_due: bool,
}

#[derive(Debug)]
struct Output {
    file: File,
    /// Changes places with the queue's bytes.
    batch: Vec<u8>,
    /// Where a resumed journal must be cut before its first new record, to lose a torn line.
    intact_len: Option<u64>,
    is_dirty: bool,
}

impl FileJournal {
    /// Starts a journal at `path`, making its folder if need be.
    ///
    /// # Errors
    /// An earlier trace there is replaced, but any other file is left alone and refused, as is a
    /// trace that is still being written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, TraceError> {
        let path = path.as_ref();
        let failed = TraceError::io("write the trace", path);
        path.parent().map_or(Ok(()), create_private_dir).map_err(&failed)?;
        let mut file = private_options().create(true).open(path).map_err(&failed)?;
        if file.metadata().map_err(&failed)?.is_file() {
            take_lock(&file, path)?;
            Records::open(path)?;
            file.set_len(0).and_then(|()| make_private(&file)).map_err(&failed)?;
        }
        file.write_all(HEADER.as_bytes()).map_err(&failed)?;
        Ok(Self::over(path, Output::new(file, true)))
    }

    /// Locks an existing journal, to add to it once [`keep`](Self::keep) has said where.
    pub(crate) fn reopen(path: &Path) -> Result<Self, TraceError> {
        let failed = TraceError::io("write the trace", path);
        let file = private_options().read(true).open(path).map_err(failed)?;
        take_lock(&file, path)?;
        Ok(Self::over(path, Output::new(file, false)))
    }

    /// `records` are all that the file holds up to `intact_len`.
    pub(crate) fn keep(&self, intact_len: u64, records: &[Record]) {
        self.0.queue.lock().blobs = StoredBlobs::of(records);
        if let Some(output) = &mut *self.0.output.lock() {
            output.intact_len = Some(intact_len);
        }
    }

    fn over(path: &Path, output: Output) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self(Arc::new(Shared {
            live: Publisher::new(path.clone()),
            path,
            queue: Mutex::default(),
            due: Condvar::new(),
            output: Mutex::new(Some(output)),
            written: watch::Sender::new(Ok(0)),
        }))
    }

    /// A blank tape that records here.
    pub fn tape(self) -> Tape {
        Tape::default().journal(Arc::new(self))
    }
}

impl Shared {
    /// Writes batch after batch, until none comes.
    fn write_behind(&self) {
        loop {
            let mut queue = self.queue.lock();
            self.due.wait_while_for(&mut queue, |it| !it.is_due, LINGER);
            if queue.bytes.is_empty() {
                (queue.has_writer, queue.is_awaited, queue.is_due) = (false, false, false);
                return;
            }
            drop(queue);
            // A failure stays in `written`, for the next flush to report.
            let _ = self.drain(false);
        }
    }

    fn hurry(&self) {
        self.queue.lock().is_due = true;
        self.due.notify_one();
    }

    /// Writes what has queued up, and then to the disk itself if `sync` is set.
    fn drain(&self, sync: bool) -> Result<(), BackendError> {
        let mut output = self.output.lock();
        let mut queue = self.queue.lock();
        match output.as_mut() {
            Some(output) => output.take_batch(&mut queue.bytes),
            None => queue.bytes.clear(),
        }
        (queue.is_awaited, queue.is_due) = (false, false);
        let records = queue.records;
        drop(queue);

        let mut publish = |step: fn(&mut Output) -> io::Result<()>| {
            self.written.borrow().clone()?;
            let done = output.as_mut().map_or(Ok(()), step);
            let done =
                done.map_err(|cause| TraceError::io("write the trace", &self.path)(cause).into());
            drop(self.written.send_replace(done.clone().map(|()| records)));
            done
        };
        publish(Output::write_batch)?;
        if sync { publish(Output::sync) } else { Ok(()) }
    }
}

impl Output {
    fn new(file: File, is_dirty: bool) -> Self {
        Self { file, batch: Vec::new(), intact_len: None, is_dirty }
    }

    fn take_batch(&mut self, queued: &mut Vec<u8>) {
        self.batch.clear();
        std::mem::swap(&mut self.batch, queued);
    }

    fn write_batch(&mut self) -> io::Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        if let Some(intact_len) = self.intact_len.take() {
            self.file.set_len(intact_len)?;
            self.file.seek(SeekFrom::End(-1))?;
            let mut last = [0];
            self.file.read_exact(&mut last)?;
            if last != *b"\n" {
                self.file.write_all(b"\n")?;
            }
        }
        self.is_dirty = true;
        self.file.write_all(&self.batch)?;
        self.batch.clear();
        self.batch.shrink_to(KEPT_BYTES);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_dirty) && self.file.metadata()?.is_file() {
            self.file.sync_data()?;
        }
        Ok(())
    }
}

#[async_trait]
impl Journal for FileJournal {
    fn append(&self, record: &Record) {
        self.0.live.apply(record);
        let mut queue = self.0.queue.lock();
        let Queue { bytes, blobs, .. } = &mut *queue;
        let record = &*blobs.store(record, bytes);
        let start = queue.bytes.len();
        if let Err(error) = serde_json::to_writer(&mut queue.bytes, record) {
            queue.bytes.truncate(start);
            let failure = BackendError::Failed(format!("cannot record an event: {error}"));
            return drop(self.0.written.send_replace(Err(failure)));
        }
        // A listing reads the last line by itself.
        if queue.bytes.len() - start >= LARGE_BYTES
            && !matches!(record.event, Event::RunFinished(_))
        {
            let Queue { bytes, repeats, .. } = &mut *queue;
            if let Some(shortened) = repeats.shorten(record.seq, &bytes[start..]) {
                bytes.splice(start.., shortened);
            }
        }
        queue.bytes.push(b'\n');
        queue.records += 1;
        queue.last_seq = record.seq;
        if queue.has_writer {
            return;
        }
        let Ok(runtime) = Handle::try_current() else {
            drop(queue);
            return drop(self.0.drain(false));
        };
        queue.has_writer = true;
        drop(queue);
        let shared = Arc::clone(&self.0);
        runtime.spawn_blocking(move || shared.write_behind());
    }

    async fn flush(&self) -> Result<(), BackendError> {
        let (wanted, is_first) = {
            let mut queue = self.0.queue.lock();
            let is_first =
                !queue.bytes.is_empty() && !std::mem::replace(&mut queue.is_awaited, true);
            (queue.records, is_first)
        };
        if is_first {
            // Tasks that are ready add their records first, so that one write serves them all.
            tokio::task::yield_now().await;
            self.0.hurry();
        }
        let mut written = self.0.written.subscribe();
        let reached =
            written.wait_for(|it| it.as_ref().map_or(true, |count| *count >= wanted)).await;
        reached.map_or(Ok(()), |written| written.clone().map(drop))
    }

    async fn sync(&self) -> Result<(), BackendError> {
        let shared = Arc::clone(&self.0);
        let synced = tokio::task::spawn_blocking(move || shared.drain(true)).await;
        synced.map_err(|error| BackendError::Failed(format!("cannot write the trace: {error}")))?
    }

    fn close(&self) -> Result<(), BackendError> {
        self.0.live.close();
        let drained = self.0.drain(true);
        self.0.hurry();
        if let Some(output) = self.0.output.lock().take() {
            // Closing alone may not do it: a child that is being started shares the descriptor.
            let _ = output.file.unlock();
        }
        drained
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.0.path)
    }

    fn streamed(&self, agent: &str, text: &str) {
        if self.0.live.is_watched() {
            let after_seq = self.0.queue.lock().last_seq;
            self.0.live.streamed(agent, text, after_seq);
        }
    }

    async fn attend(&self) {
        while self.stop_request().await != StopRequest::Cancel {}
    }

    async fn stop_request(&self) -> StopRequest {
        self.0.live.stop_request().await
    }
}

/// A listing holds the lock for an instant, to see whether the run is going. So try a few times.
pub(crate) fn take_lock(file: &File, path: &Path) -> Result<(), TraceError> {
    for _ in 0..5 {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            Err(TryLockError::Error(cause)) => {
                return Err(TraceError::io("lock the trace", path)(cause));
            }
        }
    }
    Err(TraceError::InUse(path.to_owned()))
}
