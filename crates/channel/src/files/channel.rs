//! The [`Channel`] in a folder.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::backend::{check_name, check_size};
use folkmoot_core::text::grouped;
use folkmoot_core::{BackendError, Channel, ChannelMessage, async_trait};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::channel_folder::{ChannelFolder, Delivery, Limits};
use super::counter::Count;
use super::disk::Disk;
use super::file_name;
use super::follower::POLL;
use super::inbox::Unacknowledged;

/// How often a sender looks whether a full inbox has room again.
const RETRY: Duration = Duration::from_millis(50);

/// A [`Channel`] in a folder, which any number of processes on one machine share.
///
/// Each message is one JSON file in `inboxes/<agent>/`, and stays there until it is acknowledged.
/// Each `FileChannel` is a reader of its own. While one has unacknowledged messages from an inbox,
/// others find that inbox empty; when it is dropped or dies, they get all that it left, in order.
///
/// A message outlives any process once `send` has returned. It is not synced to disk, so a power
/// cut can take the latest. A damaged file is moved to `damaged/`, with a warning through `tracing`.
///
/// ```
/// use folkmoot_channel::FileChannel;
/// use folkmoot_core::shared::Draft;
/// use folkmoot_core::{Channel, ChannelMessage};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let channel = FileChannel::open(&folder)?.history_limit(500);
/// channel.register("critic");
/// channel.send(ChannelMessage::new(Draft::direct("planner", "critic", "Ready."), "1", 0)).await?;
///
/// let elsewhere = FileChannel::open(&folder)?;
/// let mail = elsewhere.receive("critic").await?;
/// assert_eq!(mail[0].content(), "Ready.");
/// elsewhere.acknowledge("critic", &mail).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct FileChannel {
    /// An error if the scope has a bad name, which only an operation can report.
    channel_folder: Result<Arc<ChannelFolder>, BackendError>,
    limits: Limits,
    patience: Duration,
    /// Agents whose inbox is made with the next operation.
    newcomers: Mutex<BTreeSet<String>>,
    unacknowledged: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Unacknowledged>>>>,
}

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for FileChannel {}
impl std::panic::RefUnwindSafe for FileChannel {}

impl FileChannel {
    /// The channel in `folder`, which is made if it is missing. This blocks for a few file
    /// operations.
    ///
    /// # Errors
    /// If the folder cannot be used, or is in a newer format.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, BackendError> {
        Ok(Self::at(Arc::new(Disk::open(folder.as_ref())?), Ok(String::new())))
    }

    pub(super) fn at(disk: Arc<Disk>, place: Result<String, BackendError>) -> Self {
        Self {
            channel_folder: place.map(|place| Arc::new(ChannelFolder::new(disk, place))),
            limits: Limits {
                inbox: Count { messages: 100_000, bytes: 256 << 20 },
                history: 100_000,
            },
            patience: Duration::from_secs(10),
            newcomers: Mutex::default(),
            unacknowledged: Mutex::default(),
        }
    }

    /// Keeps only the latest `messages` in the history: 100,000 by default, and all with
    /// `usize::MAX`. Delivery is not affected, even by 0. Give every sender the same limit.
    #[must_use]
    pub fn history_limit(mut self, messages: usize) -> Self {
        self.limits.history = messages;
        self
    }

    /// Sends nothing that would take an inbox past this many unacknowledged messages: 100,000 by
    /// default. Sends that overlap can each add one too many.
    #[must_use]
    pub fn max_inbox_messages(mut self, messages: u64) -> Self {
        self.limits.inbox.messages = messages;
        self
    }

    /// Sends nothing that would take an inbox past this many unacknowledged bytes: 256 MiB by
    /// default. An empty inbox takes any message.
    #[must_use]
    pub fn max_inbox_bytes(mut self, bytes: u64) -> Self {
        self.limits.inbox.bytes = bytes;
        self
    }

    /// How long `send` waits for room in a full inbox before it fails: 10 seconds by default.
    #[must_use]
    pub fn send_timeout(self, timeout: Duration) -> Self {
        Self { patience: timeout, ..self }
    }

    /// Does `work` on a blocking thread, once everyone who has registered has an inbox.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ChannelFolder) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BackendError> {
        let newcomers = || self.newcomers.lock();
        let (channel_folder, agents) = (self.channel_folder.clone()?, newcomers().clone());
        let disk = Arc::clone(&channel_folder.disk);
        let work = move || {
            agents.iter().try_for_each(|agent| channel_folder.register(agent))?;
            Ok((work(&channel_folder)?, agents))
        };
        let (done, agents) = disk.run(work).await?;
        newcomers().retain(|agent| !agents.contains(agent));
        Ok(done)
    }

    /// Does `work` with this reader's unacknowledged messages from the agent's inbox and that inbox's file name.
    async fn with_unacknowledged<T: Send + 'static>(
        &self,
        agent: &str,
        work: impl FnOnce(OwnedMutexGuard<Unacknowledged>, &ChannelFolder, &str) -> io::Result<T>
        + Send
        + 'static,
    ) -> Result<T, BackendError> {
        let agent = agent.to_owned();
        let unacknowledged = {
            let mut all = self.unacknowledged.lock();
            Arc::clone(all.entry(agent.clone()).or_default())
        };
        let unacknowledged = unacknowledged.lock_owned().await;
        self.run(move |channel_folder| match channel_folder.find(&agent)? {
            Ok(inbox) => work(unacknowledged, channel_folder, &inbox).map(Ok),
            Err(unknown) => Ok(Err(unknown)),
        })
        .await?
    }

    fn full(&self, agent: &str) -> BackendError {
        let [messages, bytes] = [self.limits.inbox.messages, self.limits.inbox.bytes].map(grouped);
        BackendError::Failed(format!(
            "the inbox of `{}` is full (the limit is {messages} messages or {bytes} bytes); have \
             that agent receive and acknowledge its mail, then send again",
            agent.escape_debug()
        ))
    }
}

#[async_trait]
impl Channel for FileChannel {
    fn register(&self, name: &str) {
        if check_name(name).is_ok() {
            self.newcomers.lock().insert(name.to_owned());
        }
    }

    async fn send(&self, message: ChannelMessage) -> Result<(), BackendError> {
        let start = Instant::now();
        loop {
            let (message, limits) = (message.clone(), self.limits);
            let send = move |channel_folder: &ChannelFolder| {
                let json = serde_json::to_vec(&message)?;
                match check_size(json.len()) {
                    Ok(()) => channel_folder.send(&message, &json, limits),
                    Err(error) => Ok(Delivery::Refused(error)),
                }
            };
            match self.run(send).await? {
                Delivery::Made => return Ok(()),
                Delivery::Refused(error) => return Err(error),
                Delivery::Full(agent) if start.elapsed() >= self.patience => {
                    return Err(self.full(&agent));
                }
                Delivery::Full(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }

    async fn receive(&self, name: &str) -> Result<Vec<ChannelMessage>, BackendError> {
        let read = |unacknowledged: OwnedMutexGuard<Unacknowledged>,
                    channel_folder: &ChannelFolder,
                    inbox: &str| {
            Ok((unacknowledged.read(channel_folder, inbox)?, unacknowledged))
        };
        let (batch, mut unacknowledged) = self.with_unacknowledged(name, read).await?;
        // After the last await, so that a receive that is cancelled lends nothing.
        Ok(unacknowledged.lend(batch))
    }

    async fn acknowledge(
        &self,
        name: &str,
        messages: &[ChannelMessage],
    ) -> Result<(), BackendError> {
        let messages = messages.to_vec();
        self.with_unacknowledged(name, move |mut unacknowledged, channel_folder, inbox| {
            unacknowledged.settle(&channel_folder.inbox(inbox), &messages)
        })
        .await
    }

    async fn readable(&self, name: &str) -> Result<(), BackendError> {
        let inbox = file_name::encode(name);
        // Before the first look, so that no arrival falls between the look and the wait.
        let arrivals = self
            .run(move |channel_folder| {
                channel_folder.disk.feed.subscribe(channel_folder.topic(&inbox))
            })
            .await?;
        while !self
            .with_unacknowledged(name, |unacknowledged, channel_folder, inbox| {
                unacknowledged.has_mail(channel_folder, inbox)
            })
            .await?
        {
            // Nobody tells of a reader that died, or of a sender that died before it could tell.
            let _ = tokio::time::timeout(POLL, arrivals.next()).await;
        }
        Ok(())
    }

    async fn history(&self) -> Result<Vec<ChannelMessage>, BackendError> {
        let limit = self.limits.history;
        self.run(move |channel_folder| {
            channel_folder.archive(limit).read(channel_folder.count()?.messages)
        })
        .await
    }

    fn is_durable(&self) -> bool {
        true
    }
}
