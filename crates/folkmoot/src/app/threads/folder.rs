//! The files of one thread.
//!
//! Replacing `state.jsonl` is the one step that adds a message. Its first line says how much of
//! `messages.jsonl` counts, so what a killed process left there is not read.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use folkmoot_patterns::Thread;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{ThreadMessage, ThreadSummary};
use crate::app::AppError;
use crate::app::blocking::off_thread;

const VERSION: u64 = 1;
const STATE: &str = "state.jsonl";
const MESSAGES: &str = "messages.jsonl";
const MAX_NAME_BYTES: usize = 200;
const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(Debug, Clone)]
pub(super) struct ThreadFolder {
    name: String,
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
pub(in crate::app) struct ThreadLock {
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
        let hash: String =
            Sha256::digest(name).iter().take(16).map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { name: name.to_owned(), dir: threads.join(hash) })
    }

    pub(super) fn exists(&self) -> bool {
        self.dir.exists()
    }

    pub(super) fn memory_dir(&self) -> PathBuf {
        self.dir.join("memory")
    }

    pub(super) async fn lock(self) -> Result<ThreadLock, AppError> {
        // Beside the folder, so that removing the thread does not let two in.
        let path = self.dir.with_extension("lock");
        let file =
            off_thread(&path, |path| open_private(path).map_err(|it| unusable(path, &it))).await?;
        let mut has_waited = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(ThreadLock { folder: self, _file: file }),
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

impl ThreadLock {
    pub(in crate::app) async fn read(&self) -> Result<Thread, AppError> {
        let read = |dir: &PathBuf| match read_header(dir)? {
            Some((_, mut rest)) => read_line(&mut rest, &dir.join(STATE)),
            None => Ok(Thread::new()),
        };
        off_thread(&self.folder.dir, read).await
    }

    /// Stores `thread`, which `team` has taken one `message` further, unless the stored one has moved
    /// on meanwhile.
    pub(in crate::app) async fn add(
        self,
        team: &str,
        message: ThreadMessage,
        thread: Thread,
    ) -> Result<(), AppError> {
        let summary = ThreadSummary {
            name: self.folder.name.clone(),
            messages: thread.messages(),
            team: team.to_owned(),
            run_id: message.run_id.clone(),
            unix_ms: message.unix_ms,
        };
        let add = move |_: &()| {
            let Self { folder, .. } = &self;
            let stored = read_header(&folder.dir)?.map(|(header, _)| header);
            let (count, bytes) =
                stored.as_ref().map_or((0, 0), |it| (it.summary.messages, it.messages_bytes));
            if count + 1 == thread.messages() {
                return folder
                    .write(bytes, summary, &message, &thread)
                    .map_err(|it| unusable(&folder.dir, &it));
            }
            if stored.is_none_or(|it| it.summary.run_id != message.run_id) {
                tracing::warn!(
                    "the thread has changed since this run began, so this answer is not added to it"
                );
            }
            Ok(())
        };
        off_thread(&(), add).await
    }

    pub(super) async fn remove(self) -> Result<(), AppError> {
        let remove = move |_: &()| {
            let Self { folder: ThreadFolder { dir, .. }, .. } = &self;
            // First, so that no part of it can be gone on with.
            let _ = fs::remove_file(dir.join(STATE));
            fs::remove_dir_all(dir).map_err(|error| unusable(dir, &error))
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
    let (mut folder, mut file) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    folder.recursive(true).create(path.parent().unwrap_or(path))?;
    file.write(true).create(true).truncate(false).open(path)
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
