//! Conversations that last from one run to the next.

mod folder;
mod on_hub;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_cognition::memory::{Memory, Note};
use folkmoot_core::text::suggest;
use folkmoot_patterns::Thread;
use folkmoot_tasks::HubLock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::folder::{FolderLock, ThreadFolder};
use self::on_hub::HubThread;
use super::blocking::off_thread;
use super::{AppError, Config};

/// A user's threads. [`Launcher::thread`](super::Launcher::thread) adds a message to one, and
/// `docs/threads.md` describes their files.
///
/// They are in the hub if that is on NATS, and else in the home. Every async method is safe to cancel.
#[derive(Debug, Clone)]
pub struct Threads {
    dir: PathBuf,
    /// What leads to the hub, if threads are kept there.
    on_hub: Option<Arc<AssertUnwindSafe<Config>>>,
}

/// The right to add to a thread.
#[derive(Debug)]
pub(super) struct ThreadLock {
    folder: FolderLock,
    on_hub: Option<(HubThread, HubLock)>,
}

/// How a thread stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ThreadSummary {
    /// Its name.
    pub name: String,
    /// How many messages have been answered.
    pub messages: u64,
    /// The team that answered last.
    pub team: String,
    /// The run in which it did.
    pub run_id: String,
    /// When, in milliseconds since 1970.
    pub unix_ms: u64,
}

/// A message, and its answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ThreadMessage {
    /// The run that answered it.
    pub run_id: String,
    /// When, in milliseconds since 1970.
    pub unix_ms: u64,
    /// What was asked.
    pub request: String,
    /// The member that answered, or the team if several did.
    pub speaker: String,
    /// What it answered.
    pub output: String,
}

impl Threads {
    pub(super) fn new(dir: PathBuf, on_hub: Option<Config>) -> Self {
        Self { dir, on_hub: on_hub.map(|config| Arc::new(AssertUnwindSafe(config))) }
    }

    /// All of them, the latest first. One that cannot be read is left out with a `tracing` warning.
    pub async fn list(&self) -> Result<Vec<ThreadSummary>, AppError> {
        let mut threads = off_thread(&self.dir, |dir| folder::summaries(dir)).await?;
        if let Some(config) = &self.on_hub {
            let shared = HubThread::summaries(&config.hub().await?).await?;
            threads.retain(|own| shared.iter().all(|it| it.name != own.name));
            threads.extend(shared);
        }
        threads.sort_by_key(|thread| std::cmp::Reverse(thread.unix_ms));
        Ok(threads)
    }

    /// The messages of the thread called `name`, oldest first.
    ///
    /// # Errors
    /// When there is no such thread.
    pub async fn messages(&self, name: &str) -> Result<Vec<ThreadMessage>, AppError> {
        let folder = self.existing(name).await?;
        match self.stored_on_hub(name).await? {
            Some((thread, summary)) => thread.messages(summary.messages).await,
            None => off_thread(&folder, ThreadFolder::messages).await,
        }
    }

    /// The notes that agents keep to that thread, each with the name of its memory.
    pub async fn notes(&self, name: &str) -> Result<Vec<(String, Note)>, AppError> {
        let (dir, mut notes) = (self.existing(name).await?.memory_dir(), Vec::new());
        for name in Memory::names(&dir).await? {
            let listed = Memory::new(&dir, &name).list().await?;
            notes.extend(listed.into_iter().map(|note| (name.clone(), note)));
        }
        Ok(notes)
    }

    /// Removes that thread and its notes, once a message that is under way has ended. The traces of
    /// its runs stay.
    pub async fn remove(&self, name: &str) -> Result<(), AppError> {
        self.existing(name).await?;
        let ThreadLock { folder, on_hub } = self.lock(name).await?;
        if let Some((thread, lock)) = on_hub {
            thread.remove().await?;
            lock.release().await;
        }
        folder.remove().await
    }

    pub(super) async fn lock(&self, name: &str) -> Result<ThreadLock, AppError> {
        let folder = ThreadFolder::new(&self.dir, name)?.lock().await?;
        let Some(config) = &self.on_hub else { return Ok(ThreadLock { folder, on_hub: None }) };
        let thread = HubThread::new(config.hub().await?, name);
        let lock = thread.lock().await?;
        Ok(ThreadLock { folder, on_hub: Some((thread, lock)) })
    }

    async fn stored_on_hub(
        &self,
        name: &str,
    ) -> Result<Option<(HubThread, ThreadSummary)>, AppError> {
        let Some(config) = &self.on_hub else { return Ok(None) };
        let thread = HubThread::new(config.hub().await?, name);
        Ok(thread.summary().await?.map(|summary| (thread, summary)))
    }

    pub(super) fn memory_dir(&self, name: &str) -> Result<PathBuf, AppError> {
        Ok(ThreadFolder::new(&self.dir, name)?.memory_dir())
    }

    async fn existing(&self, name: &str) -> Result<ThreadFolder, AppError> {
        let folder = ThreadFolder::new(&self.dir, name)?;
        if folder.exists() || self.stored_on_hub(name).await?.is_some() {
            return Ok(folder);
        }
        let known = self.list().await?;
        let hint = suggest(name, known.iter().map(|thread| thread.name.as_str()));
        Err(AppError::BadInput(format!("no thread is called `{name}`; {hint}")))
    }
}

impl ThreadLock {
    /// A thread that is not in the hub yet goes on from its files.
    pub(super) async fn read(&self) -> Result<Thread, AppError> {
        if let Some((shared, _)) = &self.on_hub
            && let Some(thread) = shared.read().await?
        {
            return Ok(thread);
        }
        self.folder.read().await
    }

    /// Stores `thread`, which `team` has taken one `message` further, unless the stored one has moved
    /// on meanwhile.
    pub(super) async fn add(
        self,
        team: &str,
        message: ThreadMessage,
        thread: Thread,
    ) -> Result<(), AppError> {
        let summary = ThreadSummary {
            name: self.folder.folder().name.clone(),
            messages: thread.messages(),
            team: team.to_owned(),
            run_id: message.run_id.clone(),
            unix_ms: message.unix_ms,
        };
        let is_added = match &self.on_hub {
            Some((shared, _)) => {
                let mut messages = match shared.summary().await? {
                    None => off_thread(self.folder.folder(), ThreadFolder::messages).await?,
                    Some(_) => Vec::new(),
                };
                messages.push(message);
                shared.add(summary, messages, thread).await?
            }
            None => self.folder.add(summary, message, thread).await?,
        };
        if !is_added {
            tracing::warn!(
                "the thread has changed since this run began, so this answer is not added to it"
            );
        }
        if let Some((_, lock)) = self.on_hub {
            lock.release().await;
        }
        Ok(())
    }

    /// Lets the next message in now. Dropped as its process ends, it would stay until its lease does.
    pub(super) async fn release(self) {
        if let Some((_, lock)) = self.on_hub {
            lock.release().await;
        }
    }
}
