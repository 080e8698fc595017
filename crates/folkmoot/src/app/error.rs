//! Why a run cannot start.

use folkmoot_core::{BackendError, Error, ModelError};
use folkmoot_tasks::TaskError;
use folkmoot_trace::TraceError;

/// Something that stops a run, or another command, before anything is spent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AppError {
    /// A file, a flag or a variable is wrong. The message says where, and how to mend it.
    #[error("{0}")]
    BadInput(String),
    /// The system refused, as with a full disk.
    #[error("{0}")]
    System(String),
}

impl From<Error> for AppError {
    fn from(error: Error) -> Self {
        match error {
            Error::Backend(BackendError::Failed(_)) => Self::System(error.to_string()),
            _ => Self::BadInput(error.to_string()),
        }
    }
}

impl From<ModelError> for AppError {
    fn from(error: ModelError) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<TraceError> for AppError {
    fn from(error: TraceError) -> Self {
        match error {
            TraceError::Io { .. } => Self::System(error.to_string()),
            _ => Self::BadInput(error.to_string()),
        }
    }
}

impl From<BackendError> for AppError {
    fn from(error: BackendError) -> Self {
        Error::from(error).into()
    }
}

impl From<TaskError> for AppError {
    fn from(error: TaskError) -> Self {
        Error::from(error).into()
    }
}
