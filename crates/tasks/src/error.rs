//! What can go wrong with a task, an agent or a shared budget.

use folkmoot_core::{BackendError, Error};

/// Why an operation on a [`Hub`](crate::Hub) failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// Bad input: an unknown name, a limit, or a step that the task's status does not allow.
    /// Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// The back end stayed away for longer than the hub's [patience](crate::Hub::patience). A
    /// write may or may not have been applied.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// A stored row is damaged, or was written by a later version.
    #[error("{0}")]
    Unreadable(String),
    /// The task was cancelled or taken over, so this worker's result was rejected.
    #[error("this worker no longer holds the task, which was cancelled or taken over")]
    LeaseLost,
    /// The time to wait ran out. The task goes on.
    #[error("the task did not end in time, and is still open; wait again or cancel it")]
    TimedOut,
}

impl From<TaskError> for Error {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Refused(reason) => Self::Invalid(reason),
            other => Self::Backend(other.into_backend()),
        }
    }
}

impl TaskError {
    pub(crate) fn into_backend(self) -> BackendError {
        match self {
            Self::Backend(error) => error,
            other => BackendError::Failed(other.to_string()),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, TaskError>;
