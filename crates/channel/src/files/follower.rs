//! The thread that reads the [feed](super::feed) and wakes those who wait.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use folkmoot_core::backend::Change;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::disk;
use super::feed::{self, Line};

/// How long a change can go unseen where the operating system does not report it.
pub(super) const POLL: Duration = Duration::from_secs(1);
/// The least time between two reads, so that a burst of changes is read in batches.
const PAUSE: Duration = Duration::from_millis(1);
/// A subscriber that is further behind than this many names is told to look at everything.
const MAX_PENDING: usize = 10_000;

type Subscribers = Mutex<HashMap<String, Vec<Weak<Subscription>>>>;

/// The thread ends when this is dropped.
#[derive(Debug)]
pub(super) struct Follower {
    subscribers: Arc<Subscribers>,
    _watcher: Option<RecommendedWatcher>,
    _wake: SyncSender<()>,
}

impl Follower {
    /// Follows `log` from its present end. Without `watch` it only polls.
    pub(super) fn start(log: &Path, watch: bool) -> io::Result<Self> {
        let (wake, woken) = mpsc::sync_channel(1);
        let watcher = log.parent().filter(|_| watch).and_then(|folder| {
            let watcher = watcher(folder, wake.clone());
            watcher.inspect_err(|error| tracing::debug!("polling {folder:?}: {error}")).ok()
        });
        let subscribers = Arc::default();
        let mut reader = Reader {
            log: log.to_owned(),
            place: mark(log),
            begun: HashMap::new(),
            subscribers: Arc::clone(&subscribers),
        };
        std::thread::Builder::new().name("folkmoot-files".to_owned()).spawn(move || {
            while woken.recv_timeout(POLL) != Err(RecvTimeoutError::Disconnected) {
                reader.catch_up();
                // Without a place, each look is a failed write, which may itself wake us.
                std::thread::sleep(if reader.place.is_some() { PAUSE } else { POLL });
            }
        })?;
        Ok(Self { subscribers, _watcher: watcher, _wake: wake })
    }

    pub(super) fn subscribe(&self, topic: String) -> Arc<Subscription> {
        let subscription = Arc::default();
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|_, of_topic| {
            of_topic.retain(|subscription| subscription.strong_count() > 0);
            !of_topic.is_empty()
        });
        subscribers.entry(topic).or_default().push(Arc::downgrade(&subscription));
        subscription
    }
}

fn watcher(folder: &Path, wake: SyncSender<()>) -> notify::Result<RecommendedWatcher> {
    // Not accesses, or our own reading would wake us.
    let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(move |_| _ = wake.try_send(()), config)?;
    watcher.watch(folder, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

fn mark(log: &Path) -> Option<(u64, Vec<u8>)> {
    feed::append(log, &Line::Mark { id: disk::nonce() }).ok()
}

struct Reader {
    log: PathBuf,
    /// The offset and bytes of the last line read. If it is no longer there, the log was emptied.
    place: Option<(u64, Vec<u8>)>,
    /// The topics and names of changes whose end has not come.
    begun: HashMap<u64, (Instant, String, String)>,
    subscribers: Arc<Subscribers>,
}

impl Reader {
    fn catch_up(&mut self) {
        if self.read_on().is_none() {
            self.place = mark(&self.log);
            let subscribers = self.subscribers.lock();
            subscribers.values().flatten().filter_map(Weak::upgrade).for_each(|it| it.push(None));
        }
        let overdue = self.begun.extract_if(|_, (since, ..)| since.elapsed() >= POLL);
        for (_, (_, topic, name)) in overdue {
            tell(&self.subscribers, &topic, &name);
        }
    }

    /// `None` if changes may have been missed.
    fn read_on(&mut self) -> Option<()> {
        let (offset, last) = self.place.as_mut()?;
        let mut log = File::open(&self.log).ok()?;
        log.seek(SeekFrom::Start(*offset)).ok()?;
        let mut bytes = Vec::new();
        log.read_to_end(&mut bytes).ok()?;
        let lines = bytes.strip_prefix(last.as_slice())?.split_inclusive(|byte| *byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            match serde_json::from_slice(line).ok()? {
                Line::Begin { id, topic, name } => {
                    self.begun.insert(id, (Instant::now(), topic, name));
                }
                Line::End { id, topic, name } => {
                    self.begun.remove(&id);
                    tell(&self.subscribers, &topic, &name);
                }
                Line::Mark { .. } => {}
            }
            *offset += last.len() as u64;
            line.clone_into(last);
        }
        Some(())
    }
}

fn tell(subscribers: &Subscribers, topic: &str, name: &str) {
    let subscribers = subscribers.lock();
    let of_topic = subscribers.get(topic).into_iter().flatten();
    of_topic.filter_map(Weak::upgrade).for_each(|subscription| subscription.push(Some(name)));
}

/// The changes to one topic that one subscriber has not seen.
#[derive(Debug, Default)]
pub(super) struct Subscription {
    pending: Mutex<Pending>,
    arrival: Notify,
}

#[derive(Debug, Default)]
struct Pending {
    /// In the order of arrival, so that a busy row cannot keep the others waiting.
    queue: VecDeque<String>,
    names: HashSet<String>,
    everything: bool,
}

impl Subscription {
    fn push(&self, name: Option<&str>) {
        let mut pending = self.pending.lock();
        match name.filter(|_| !pending.everything && pending.names.len() < MAX_PENDING) {
            Some(name) if pending.names.insert(name.to_owned()) => {
                pending.queue.push_back(name.to_owned());
            }
            Some(_) => {}
            None => *pending = Pending { everything: true, ..Pending::default() },
        }
        self.arrival.notify_one();
    }

    fn pop(&self) -> Option<Change> {
        let mut pending = self.pending.lock();
        if std::mem::take(&mut pending.everything) {
            return Some(Change::Unknown);
        }
        let name = pending.queue.pop_front()?;
        pending.names.remove(&name);
        Some(Change::Row(name))
    }

    /// Safe to cancel.
    pub(super) async fn next(&self) -> Change {
        loop {
            match self.pop() {
                Some(change) => return change,
                None => self.arrival.notified().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(name: &str) -> Line {
        Line::End { id: disk::nonce(), topic: "t".into(), name: name.into() }
    }

    async fn after(watch: bool, act: impl FnOnce(&Path)) -> Change {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("changes.log");
        let follower = Follower::start(&log, watch).unwrap();
        let subscription = follower.subscribe("t".into());
        act(&log);
        tokio::time::timeout(Duration::from_secs(60), subscription.next()).await.unwrap()
    }

    #[tokio::test]
    async fn polling_finds_a_change_that_nothing_reported() {
        let change = after(false, |log| drop(feed::append(log, &end("a")).unwrap())).await;
        assert_eq!(change, Change::Row("a".into()));
    }

    #[tokio::test]
    async fn a_change_whose_maker_died_halfway_is_told() {
        let begin = Line::Begin { id: 1, topic: "t".into(), name: "a".into() };
        let change = after(true, |log| drop(feed::append(log, &begin).unwrap())).await;
        assert_eq!(change, Change::Row("a".into()));
    }

    #[tokio::test]
    async fn a_log_that_is_full_is_emptied_and_everything_is_in_doubt() {
        let change = after(false, |log| {
            File::options().write(true).open(log).unwrap().set_len(8 << 20).unwrap();
            feed::append(log, &end("a")).unwrap();
            assert!(log.metadata().unwrap().len() < 1_000);
            feed::append(log, &end("b")).unwrap();
        });
        assert_eq!(change.await, Change::Unknown);
    }

    #[test]
    fn a_subscriber_that_is_far_behind_costs_no_more_memory() {
        let subscription = Subscription::default();
        (0..MAX_PENDING * 2).for_each(|n| subscription.push(Some(&n.to_string())));
        assert_eq!([subscription.pop(), subscription.pop()], [Some(Change::Unknown), None]);
    }
}
