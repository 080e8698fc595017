//! Conversations that last from one run to the next.

mod folder;

use std::path::PathBuf;

use folkmoot_cognition::memory::{Memory, Note};
use folkmoot_core::text::suggest;
use serde::{Deserialize, Serialize};

use self::folder::ThreadFolder;
pub(super) use self::folder::ThreadLock;
use super::AppError;
use super::blocking::off_thread;

/// A user's threads. [`Launcher::thread`](super::Launcher::thread) adds a message to one, and
/// `docs/threads.md` describes their files.
///
/// Every async method is safe to cancel.
#[derive(Debug, Clone)]
pub struct Threads {
    dir: PathBuf,
}

/// How a thread stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// All of them, the latest first. One that cannot be read is left out with a `tracing` warning.
    pub async fn list(&self) -> Result<Vec<ThreadSummary>, AppError> {
        let mut threads = off_thread(&self.dir, |dir| folder::summaries(dir)).await?;
        threads.sort_by_key(|thread| std::cmp::Reverse(thread.unix_ms));
        Ok(threads)
    }

    /// The messages of the thread called `name`, oldest first.
    ///
    /// # Errors
    /// When there is no such thread.
    pub async fn messages(&self, name: &str) -> Result<Vec<ThreadMessage>, AppError> {
        off_thread(&self.existing(name).await?, ThreadFolder::messages).await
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
        self.existing(name).await?.lock().await?.remove().await
    }

    pub(super) async fn lock(&self, name: &str) -> Result<ThreadLock, AppError> {
        ThreadFolder::new(&self.dir, name)?.lock().await
    }

    pub(super) fn memory_dir(&self, name: &str) -> Result<PathBuf, AppError> {
        Ok(ThreadFolder::new(&self.dir, name)?.memory_dir())
    }

    async fn existing(&self, name: &str) -> Result<ThreadFolder, AppError> {
        let folder = ThreadFolder::new(&self.dir, name)?;
        if folder.exists() {
            return Ok(folder);
        }
        let known = self.list().await?;
        let hint = suggest(name, known.iter().map(|thread| thread.name.as_str()));
        Err(AppError::BadInput(format!("no thread is called `{name}`; {hint}")))
    }
}
