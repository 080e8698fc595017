//! Waking on changes. A hub watches a folder once, however many listen, and only while they do.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use folkmoot_core::backend::{Backend, Change};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

/// How often listeners look again unasked, so that a lost notice costs time and nothing else.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

/// How often they look while the folder cannot be watched.
const WATCH_AGAIN: Duration = Duration::from_secs(1);

/// A listener that is further behind than this looks at everything.
const MAX_NEWS: usize = 10_000;

/// What changed since a listener last asked.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub(crate) names: HashSet<String>,
    pub(crate) anything: bool,
}

#[derive(Default)]
pub(crate) struct Feeds(Mutex<HashMap<String, Weak<Feed>>>);

struct Feed {
    subscribers: Arc<Subscribers>,
    _pump: AbortOnDropHandle<()>,
}

/// Inboxes by the row that they are for; `None` for the whole folder.
#[derive(Default)]
struct Subscribers(Mutex<HashMap<Option<String>, Vec<Arc<Inbox>>>>);

#[derive(Default)]
struct Inbox {
    news: Mutex<Changes>,
    wake_up: Notify,
}

/// Hears of every change after it was made, so listen first and then read.
pub(crate) struct Listener {
    feed: Arc<Feed>,
    row: Option<String>,
    inbox: Arc<Inbox>,
}

impl Feeds {
    pub(crate) fn listen(
        &self,
        backend: &Arc<dyn Backend>,
        folder: &str,
        row: Option<&str>,
    ) -> Listener {
        let (row, inbox) = (row.map(str::to_owned), Arc::<Inbox>::default());
        let mut feeds = self.0.lock();
        let running = feeds.get(folder).and_then(Weak::upgrade);
        let subscribers =
            running.as_ref().map(|feed| Arc::clone(&feed.subscribers)).unwrap_or_default();
        subscribers.0.lock().entry(row.clone()).or_default().push(Arc::clone(&inbox));
        let feed = running.unwrap_or_else(|| {
            let pump = pump(Arc::clone(backend), folder.to_owned(), Arc::clone(&subscribers));
            let feed =
                Arc::new(Feed { subscribers, _pump: AbortOnDropHandle::new(tokio::spawn(pump)) });
            feeds.retain(|_, feed| feed.strong_count() > 0);
            feeds.insert(folder.to_owned(), Arc::downgrade(&feed));
            feed
        });
        Listener { feed, row, inbox }
    }
}

async fn pump(backend: Arc<dyn Backend>, folder: String, subscribers: Arc<Subscribers>) {
    loop {
        let watch = backend.watch(&folder).await;
        // Whatever changed while there was no watch went unseen.
        subscribers.tell(None);
        match watch {
            Ok(mut changes) => {
                let mut look_again = Instant::now() + LOOK_AGAIN;
                loop {
                    match timeout_at(look_again, changes.next()).await {
                        Ok(Some(Change::Row(name))) => subscribers.tell(Some(&name)),
                        Ok(None) => break,
                        Ok(Some(_)) | Err(_) => {
                            look_again = Instant::now() + LOOK_AGAIN;
                            subscribers.tell(None);
                        }
                    }
                }
            }
            Err(error) => tracing::debug!(%error, folder, "cannot watch; trying again"),
        }
        sleep(WATCH_AGAIN).await;
    }
}

impl Subscribers {
    fn tell(&self, row: Option<&str>) {
        let inboxes = self.0.lock();
        let post = |inbox: &Arc<Inbox>| inbox.post(row);
        match row {
            Some(row) => {
                let concerned = [inboxes.get(&None), inboxes.get(&Some(row.to_owned()))];
                concerned.into_iter().flatten().flatten().for_each(post);
            }
            None => inboxes.values().flatten().for_each(post),
        }
    }
}

impl Inbox {
    fn post(&self, row: Option<&str>) {
        let mut news = self.news.lock();
        match row {
            Some(row) if news.names.len() < MAX_NEWS => drop(news.names.insert(row.to_owned())),
            _ => news.anything = true,
        }
        self.wake_up.notify_one();
    }
}

impl Listener {
    /// What has changed, without waiting.
    pub(crate) fn take(&self) -> Changes {
        std::mem::take(&mut *self.inbox.news.lock())
    }

    /// Waits until there is something to [`take`](Self::take). Safe to cancel.
    pub(crate) async fn ready(&self) {
        let has_news = |news: &Changes| news.anything || !news.names.is_empty();
        while !has_news(&self.inbox.news.lock()) {
            self.inbox.wake_up.notified().await;
        }
    }

    /// Waits for a change. Safe to cancel.
    pub(crate) async fn changed(&self) {
        self.ready().await;
        self.take();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut inboxes = self.feed.subscribers.0.lock();
        if let Some(others) = inboxes.get_mut(&self.row) {
            others.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
            if others.is_empty() {
                inboxes.remove(&self.row);
            }
        }
    }
}
