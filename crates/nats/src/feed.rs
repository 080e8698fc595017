//! Telling watchers which rows have changed.
//!
//! The server announces each write to the bucket with its position. One subscription serves all of
//! a process's watchers, so a watch costs the server nothing. Announcements can be lost, with a
//! connection or a leader; a position that is skipped or never announced gives that away.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_nats::Subscriber;
use async_nats::header::NATS_SEQUENCE;
use folkmoot_core::BackendError;
use folkmoot_core::backend::{Change, Changes};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, broadcast};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::layout;
use crate::log::{Log, Read};

/// A watcher that falls further behind than this is told to look at everything again.
const BACKLOG: usize = 1024;
/// After this long without an announcement, the bucket is asked whether there should have been one.
const QUIET: Duration = Duration::from_secs(2);

pub(crate) struct Feed {
    log: Arc<Log>,
    root: String,
    watchers: Arc<Watchers>,
    /// Started by the first watch, and stopped when this is dropped.
    tasks: OnceCell<JoinSet<()>>,
}

#[derive(Default)]
struct Watchers {
    /// By the key of their folder.
    folders: Mutex<HashMap<String, broadcast::Sender<Change>>>,
    /// They have been told of everything up to this position.
    told: AtomicU64,
}

impl Feed {
    pub(crate) fn new(log: Arc<Log>, root: String) -> Self {
        Self { log, root, watchers: Arc::default(), tasks: OnceCell::new() }
    }

    pub(crate) async fn watch(self: &Arc<Self>, folder: String) -> Result<Changes, BackendError> {
        self.tasks.get_or_try_init(|| self.start()).await?;
        let receiver = self
            .watchers
            .folders
            .lock()
            .entry(folder)
            .or_insert_with(|| broadcast::Sender::new(BACKLOG))
            .subscribe();
        let changes = stream::unfold((receiver, Arc::clone(self)), |(mut receiver, feed)| async {
            let change = receiver.recv().await.unwrap_or(Change::Unknown);
            Some((change, (receiver, feed)))
        });
        Ok(changes.boxed())
    }

    async fn start(&self) -> Result<JoinSet<()>, BackendError> {
        let link = &self.log.link;
        let announcements = link.client.subscribe(format!("{}.>", self.root)).await;
        let announcements =
            announcements.map_err(|error| link.error(format!("cannot be watched: {error}")))?;
        self.watchers.told.store(self.log.end(Read::Hint).await?, Ordering::Relaxed);
        let mut tasks = JoinSet::new();
        tasks.spawn(Arc::clone(&self.watchers).pass_on(announcements, self.root.len() + 1));
        tasks.spawn(Arc::clone(&self.watchers).notice_silence(Arc::clone(&self.log)));
        Ok(tasks)
    }
}

impl Watchers {
    async fn pass_on(self: Arc<Self>, mut announcements: Subscriber, key_start: usize) {
        while let Some(message) = announcements.next().await {
            let seq = message.headers.as_ref().and_then(|headers| headers.get(NATS_SEQUENCE));
            let Some(seq) = seq.and_then(|seq| seq.as_str().parse::<u64>().ok()) else { continue };
            self.missed_through(seq.saturating_sub(1));
            self.told.fetch_max(seq, Ordering::Relaxed);
            let key = message.subject.get(key_start..).unwrap_or_default();
            if let Some((folder, name)) = key.rsplit_once('.')
                && let Some(watchers) = self.folders.lock().get(folder)
                && let Some(name) = layout::text(name)
            {
                let _ = watchers.send(Change::Row(name));
            }
        }
    }

    async fn notice_silence(self: Arc<Self>, log: Arc<Log>) {
        let mut end = 0;
        loop {
            let before = self.told.load(Ordering::Relaxed);
            sleep(QUIET).await;
            // Only now, so that an announcement on its way has had time to arrive.
            self.missed_through(end);
            let is_watched = {
                let mut folders = self.folders.lock();
                folders.retain(|_, watchers| watchers.receiver_count() > 0);
                !folders.is_empty()
            };
            if is_watched && self.told.load(Ordering::Relaxed) == before {
                end = log.end(Read::Hint).await.unwrap_or(end);
            }
        }
    }

    fn missed_through(&self, seq: u64) {
        if self.told.fetch_max(seq, Ordering::Relaxed) < seq {
            for watchers in self.folders.lock().values() {
                let _ = watchers.send(Change::Unknown);
            }
        }
    }
}
