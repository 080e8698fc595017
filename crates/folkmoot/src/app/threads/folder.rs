//! The files of one thread.
//!
//! Replacing `state.jsonl` is the one step that adds a message. Its first line says how much of
//! `messages.jsonl` counts, so what a killed process left there is not read.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use folkmoot_patterns::Thread;
use folkmoot_trace::{create_private_dir, private_options};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ThreadMessage, ThreadSummary};
use crate::app::blocking::off_thread;
use crate::app::{AppError, short_digest};

const VERSION: u64 = 1;
const STATE: &str = "state.jsonl";
const MESSAGES: &str = "messages.jsonl";
const MAX_NAME_BYTES: usize = 200;
const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(Debug, Clone)]
pub(super) struct ThreadFolder {
    pub(super) name: String,
    dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    #[serde(flatten)]
    summary: ThreadSummary,
    messages_bytes: u64,
}

/// The right to change a thread. It ends with its process, however that does.
#[derive(Debug)]
pub(super) struct FolderLock {
    folder: ThreadFolder,
    _file: File,
}

impl ThreadFolder {
    pub(super) fn new(threads: &Path, name: &str) -> Result<Self, AppError> {
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(AppError::BadInput(format!(
                "a thread takes a name of 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        Ok(Self { name: name.to_owned(), dir: threads.join(short_digest(name)) })
    }

    pub(super) fn exists(&self) -> bool {
        self.dir.exists()
    }

    pub(super) fn memory_dir(&self) -> PathBuf {
        self.dir.join("memory")
    }

    pub(super) async fn lock(self) -> Result<FolderLock, AppError> {
        // Beside the folder, so that removing the thread does not let two in.
        let path = self.dir.with_extension("lock");
        let file =
            off_thread(&path, |path| open_private(path).map_err(|it| unusable(path, &it))).await?;
        let mut has_waited = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(FolderLock { folder: self, _file: file }),
                Err(TryLockError::Error(error)) => return Err(unusable(&path, &error)),
                Err(TryLockError::WouldBlock) if has_waited => {}
                Err(TryLockError::WouldBlock) => {
                    tracing::warn!("waiting until the thread's other message has ended")
                }
            }
            has_waited = true;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub(super) fn messages(&self) -> Result<Vec<ThreadMessage>, AppError> {
        let Some((header, _)) = read_header(&self.dir)? else { return Ok(Vec::new()) };
        let path = self.dir.join(MESSAGES);
        let file = File::open(&path).map_err(|error| unusable(&path, &error))?;
        let mut lines = BufReader::new(file.take(header.messages_bytes));
        (0..header.summary.messages).map(|_| read_line(&mut lines, &path)).collect()
    }

    fn write(
        &self,
        counted_bytes: u64,
        summary: ThreadSummary,
        message: &ThreadMessage,
        thread: &Thread,
    ) -> io::Result<()> {
        let mut messages = open_private(&self.dir.join(MESSAGES))?;
        messages.set_len(counted_bytes)?;
        messages.seek(SeekFrom::End(0))?;
        messages.write_all(format!("{}\n", json!(message)).as_bytes())?;
        messages.sync_data()?;

        let header =
            Header { version: VERSION, summary, messages_bytes: messages.stream_position()? };
        let path = self.dir.join("state.new");
        let mut draft = open_private(&path)?;
        draft.set_len(0)?;
        draft.write_all(
            format!("{}\n{}\n", json!(header), serde_json::to_string(thread)?).as_bytes(),
        )?;
        draft.sync_data()?;
        fs::rename(path, self.dir.join(STATE))
    }
}

impl FolderLock {
    pub(super) async fn read(&self) -> Result<Thread, AppError> {
        let read = |dir: &PathBuf| match read_header(dir)? {
            Some((_, mut rest)) => read_line(&mut rest, &dir.join(STATE)),
            None => Ok(Thread::new()),
        };
        off_thread(&self.folder.dir, read).await
    }

    pub(super) fn folder(&self) -> &ThreadFolder {
        &self.folder
    }

    /// Stores `thread`, which has gone one `message` further, unless the stored one has moved on
    /// meanwhile. Says whether the stored one now ends with that message.
    pub(super) async fn add(
        self,
        summary: ThreadSummary,
        message: ThreadMessage,
        thread: Thread,
    ) -> Result<bool, AppError> {
        let add = move |_: &()| {
            let Self { folder, .. } = &self;
            let stored = read_header(&folder.dir)?.map(|(header, _)| header);
            let (count, bytes) =
                stored.as_ref().map_or((0, 0), |it| (it.summary.messages, it.messages_bytes));
            if count + 1 == thread.messages() {
                return folder
                    .write(bytes, summary, &message, &thread)
                    .map(|()| true)
                    .map_err(|it| unusable(&folder.dir, &it));
            }
            Ok(stored.is_some_and(|it| it.summary.run_id == message.run_id))
        };
        off_thread(&(), add).await
    }

    pub(super) async fn remove(self) -> Result<(), AppError> {
        let remove = move |_: &()| {
            let Self { folder: ThreadFolder { dir, .. }, .. } = &self;
            // First, so that no part of it can be gone on with.
            let _ = fs::remove_file(dir.join(STATE));
            let removed = dir.exists().then(|| fs::remove_dir_all(dir));
            removed.unwrap_or(Ok(())).map_err(|error| unusable(dir, &error))
        };
        off_thread(&(), remove).await
    }
}

pub(super) fn summaries(threads: &Path) -> Result<Vec<ThreadSummary>, AppError> {
    let entries = match threads.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.map_err(|error| unusable(threads, &error))?,
    };
    let folders = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
    let headers = folders
        .filter_map(|dir| read_header(&dir).inspect_err(|it| tracing::warn!("{it}")).ok()?);
    Ok(headers.map(|(header, _)| header.summary).collect())
}

/// `None` before the thread's first answer.
fn read_header(dir: &Path) -> Result<Option<(Header, impl BufRead + use<>)>, AppError> {
    let path = dir.join(STATE);
    let mut lines = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => BufReader::new(other.map_err(|error| unusable(&path, &error))?),
    };
    let header: Value = read_line(&mut lines, &path)?;
    if header["version"].as_u64().is_some_and(|version| version > VERSION) {
        return Err(AppError::BadInput(format!(
            "a later release wrote {}; upgrade folkmoot",
            path.display()
        )));
    }
    Ok(Some((serde_json::from_value(header).map_err(|error| damaged(&path, &error))?, lines)))
}

fn read_line<T: DeserializeOwned>(lines: &mut impl BufRead, path: &Path) -> Result<T, AppError> {
    let mut line = Vec::new();
    lines.read_until(b'\n', &mut line).map_err(|error| unusable(path, &error))?;
    serde_json::from_slice(&line).map_err(|error| damaged(path, &error))
}

/// Opens `path` for writing. It and the folders that are made for it are private to the user.
fn open_private(path: &Path) -> io::Result<File> {
    create_private_dir(path.parent().unwrap_or(path))?;
    private_options().create(true).truncate(false).open(path)
}

fn damaged(path: &Path, error: &serde_json::Error) -> AppError {
    let path = path.display();
    AppError::BadInput(format!(
        "{path} is damaged ({error}); restore it, or start anew with `folkmoot thread remove`"
    ))
}

fn unusable(path: &Path, error: &io::Error) -> AppError {
    let path = path.display();
    AppError::System(format!(
        "cannot use the thread at {path}: {error}; check its permissions and the free space"
    ))
}
