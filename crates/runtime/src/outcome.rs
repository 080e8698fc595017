//! How a run ends.

use std::path::{Path, PathBuf};

use folkmoot_core::{Error, Spend, Status};

/// What the orchestrating code says of its run, for [`Pool::finish`](crate::Pool::finish).
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Outcome {
    pub(crate) status: Status,
    pub(crate) output: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) cause: Option<Error>,
}

impl Eq for Outcome {}

impl Outcome {
    /// A run that ended with `status`.
    pub fn new(status: Status) -> Self {
        Self { status, output: None, error: None, cause: None }
    }

    /// A run that completed with this result. A replay checks that it gets the same.
    pub fn completed(output: impl Into<String>) -> Self {
        Self::new(Status::Completed).output(output)
    }

    /// A run that `error` stopped.
    pub fn stopped(error: &Error) -> Self {
        Self::new(Status::of(error)).error(error.to_string()).cause(error)
    }

    /// Sets the result, whole or partial.
    pub fn output(self, output: impl Into<String>) -> Self {
        Self { output: Some(output.into()), ..self }
    }

    /// Sets the error that stopped the run, so that a resume tries again what ended in it.
    pub fn cause(self, error: &Error) -> Self {
        Self { cause: Some(error.clone()), ..self }
    }

    /// Sets why the run did not complete.
    pub fn error(self, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..self }
    }
}

/// A run that has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Summary {
    pub(crate) run_id: String,
    pub(crate) status: Status,
    pub(crate) spend: Spend,
    pub(crate) trace: Option<PathBuf>,
}

impl Summary {
    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// How it ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// All that it was charged, across resumes.
    pub fn spend(&self) -> Spend {
        self.spend
    }

    /// Its trace, if it was written to a file.
    pub fn trace(&self) -> Option<&Path> {
        self.trace.as_deref()
    }
}
