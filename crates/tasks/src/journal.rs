//! A task's journal: numbered batches of records, each made by a put that can only create.
//!
//! A new holder seals the journal by taking the next number with an empty batch. The old holder's
//! next batch wants that same number, and so can never be written.

use std::collections::VecDeque;
use std::sync::Arc;

use folkmoot_core::text::json_len;
use folkmoot_core::{BackendError, Journal, Record, async_trait};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::background::Pending;
use crate::error::{Result, TaskError};
use crate::limits::{MAX_BATCH_BYTES, check_size};
use crate::task::Order;
use crate::{Hub, folders};

/// A batch is closed once it has this many bytes.
const BATCH_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Batch {
    /// The writer's lease, by which it knows a batch of its own after a put of unknown outcome.
    lease: String,
    records: Vec<Record>,
}

/// A place in a journal.
pub(crate) struct Cursor {
    hub: Hub,
    folder: String,
    next: u64,
}

impl Cursor {
    pub(crate) fn new(hub: &Hub, key: &str) -> Self {
        Self { hub: hub.clone(), folder: folders::journal(key), next: 0 }
    }

    /// Passes on the records from here to the present end. Safe to cancel.
    pub(crate) async fn read(&mut self, mut each: impl FnMut(Record)) -> Result<()> {
        while let Some(batch) = self.batch().await? {
            batch.records.into_iter().for_each(&mut each);
            self.next += 1;
        }
        Ok(())
    }

    async fn batch(&self) -> Result<Option<Batch>> {
        self.hub.rows.get(&self.folder, &self.name()).await
    }

    /// Adds a batch here, unless another lease has.
    async fn write(&mut self, batch: &Batch) -> Result<bool> {
        check_size("a record of the task's journal", batch, MAX_BATCH_BYTES)?;
        let written = self.hub.rows.create(&self.folder, &self.name(), batch).await?
            || self.batch().await?.is_some_and(|there| there.lease == batch.lease);
        self.next += u64::from(written);
        Ok(written)
    }

    fn name(&self) -> String {
        format!("{:010}", self.next)
    }
}

/// The journal as the holder of a lease writes it.
#[derive(Clone)]
pub(crate) struct TaskJournal(Arc<Writer>);

struct Writer {
    hub: Hub,
    lease: String,
    lost: CancellationToken,
    runtime: Handle,
    outbox: Mutex<Outbox>,
    /// How many records are stored, or why no more will be.
    stored: watch::Sender<Result<usize>>,
}

struct Outbox {
    records: VecDeque<Record>,
    appended: usize,
    is_closed: bool,
    /// The end of the journal. The task that writes has it, while there is one.
    end: Option<Cursor>,
}

impl TaskJournal {
    /// Shuts earlier holders out, and gives what they wrote.
    pub(crate) async fn seal(
        hub: &Hub,
        order: &Order,
        lease: &str,
        lost: CancellationToken,
    ) -> Result<(Self, Vec<Record>)> {
        let mut end = Cursor::new(hub, order.journal_key());
        let mut earlier = Vec::new();
        let seal = Batch { lease: lease.to_owned(), records: Vec::new() };
        loop {
            end.read(|record| earlier.push(record)).await?;
            // Checked between finding the end and taking it, so that a holder who was frozen
            // cannot seal out the one that came after.
            if !hub.state(&order.id).await?.is_some_and(|state| state.is_held_by(lease)) {
                return Err(TaskError::LeaseLost);
            }
            if end.write(&seal).await? {
                break;
            }
        }
        let outbox =
            Outbox { records: VecDeque::new(), appended: 0, is_closed: false, end: Some(end) };
        let writer = Writer {
            hub: hub.clone(),
            lease: seal.lease,
            lost,
            runtime: Handle::current(),
            outbox: Mutex::new(outbox),
            stored: watch::Sender::new(Ok(0)),
        };
        Ok((Self(Arc::new(writer)), earlier))
    }

    /// Waits until all records so far are stored.
    pub(crate) async fn drain(&self) -> Result<()> {
        let appended = self.0.outbox.lock().appended;
        let mut stored = self.0.stored.subscribe();
        let done = stored.wait_for(|stored| !matches!(stored, Ok(count) if *count < appended));
        done.await.map_or(Err(TaskError::LeaseLost), |stored| stored.clone().map(drop))
    }
}

impl Writer {
    async fn write_all(self: Arc<Self>, mut end: Cursor, _pending: Pending) {
        loop {
            let records = {
                let mut outbox = self.outbox.lock();
                if outbox.records.is_empty() {
                    outbox.end = Some(end);
                    return;
                }
                outbox.next_batch()
            };
            let batch = Batch { lease: self.lease.clone(), records };
            let failure = match end.write(&batch).await {
                Ok(true) => {
                    let add = |count: &mut usize| *count += batch.records.len();
                    self.stored.send_modify(|stored| stored.iter_mut().for_each(add));
                    continue;
                }
                Ok(false) => TaskError::LeaseLost,
                Err(error) => error,
            };
            self.outbox.lock().is_closed = true;
            self.stored.send_modify(|stored| *stored = Err(failure));
            return;
        }
    }
}

impl Outbox {
    fn next_batch(&mut self) -> Vec<Record> {
        let mut bytes = 0;
        let fits = |record: &&Record| {
            let had_room = bytes < BATCH_BYTES;
            bytes += if had_room { json_len(record) } else { 0 };
            had_room
        };
        let count = self.records.iter().take_while(fits).count();
        self.records.drain(..count).collect()
    }
}

#[async_trait]
impl Journal for TaskJournal {
    fn append(&self, record: &Record) {
        let writer = &self.0;
        let mut outbox = writer.outbox.lock();
        if outbox.is_closed {
            return;
        }
        outbox.records.push_back(record.clone());
        outbox.appended += 1;
        if let Some(end) = outbox.end.take() {
            let pending = writer.hub.shared.background.begin();
            writer.runtime.spawn(Arc::clone(writer).write_all(end, pending));
        }
    }

    async fn flush(&self) -> std::result::Result<(), BackendError> {
        let flushed = tokio::select! {
            biased;
            () = self.0.lost.cancelled() => Err(TaskError::LeaseLost),
            drained = self.drain() => drained,
        };
        flushed.map_err(TaskError::into_backend)
    }

    async fn sync(&self) -> std::result::Result<(), BackendError> {
        self.flush().await
    }

    /// What is left goes out in the background, and `Lease::finish` waits for it.
    fn close(&self) -> std::result::Result<(), BackendError> {
        self.0.outbox.lock().is_closed = true;
        self.0.stored.borrow().clone().map(drop).map_err(TaskError::into_backend)
    }
}
