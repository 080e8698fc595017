//! Why a trace cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use folkmoot_core::{BackendError, Error};

/// A trace that cannot be found, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// The file system refused.
    #[error("cannot {action} {}: {cause}{}", .path.display(), advice(.cause))]
    #[non_exhaustive]
    Io {
        /// What was tried, such as `write the trace`.
        action: &'static str,
        /// On which file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// The file is something else.
    #[error("{} is not a folkmoot trace; name another file", .0.display())]
    NotATrace(PathBuf),
    /// A later release wrote it in a format that this one cannot read.
    #[error("{} has trace format {version}, which is newer than this release reads; upgrade folkmoot", .path.display())]
    #[non_exhaustive]
    TooNew {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: String,
    },
    /// A line before the last is not a record.
    #[error("{}: line {line} is damaged ({problem}); restore the file, or keep only the lines before it", .path.display())]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// The line's number, from 1.
        line: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// Another writer holds the file.
    #[error("{} is in use by a run that is still going; wait for it to end, or stop it", .0.display())]
    InUse(PathBuf),
    /// No run, agent, turn or step is as asked.
    #[error("{0}")]
    NotFound(String),
}

impl TraceError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

fn advice(cause: &io::Error) -> &'static str {
    use io::ErrorKind::{
        NotADirectory, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    match cause.kind() {
        StorageFull | QuotaExceeded => {
            "; the disk is full, so free some space or keep traces elsewhere"
        }
        PermissionDenied | ReadOnlyFilesystem | NotADirectory => {
            "; check the path and its permissions, or keep traces elsewhere"
        }
        _ => "",
    }
}

impl From<TraceError> for BackendError {
    fn from(error: TraceError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<TraceError> for Error {
    fn from(error: TraceError) -> Self {
        Self::Backend(error.into())
    }
}
