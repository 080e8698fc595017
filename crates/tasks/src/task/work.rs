//! What a worker made of a task.

use folkmoot_core::approval::Question;
use folkmoot_core::{Error, Finish, ModelError, ModelErrorKind, Spend};

use super::TaskStatus;
use crate::limits::{MAX_RESULT_BYTES, check_size};

/// What a worker made of a task.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Work {
    pub(crate) outcome: Outcome,
    pub(crate) spend: Option<Spend>,
    pub(crate) run_id: Option<String>,
    pub(crate) finish: Finish,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Outcome {
    Completed(String),
    Failed(Error),
    Asks(Question),
    Released,
    Retired,
}

impl Outcome {
    pub(crate) fn status(&self) -> TaskStatus {
        match self {
            Self::Completed(_) => TaskStatus::Completed,
            Self::Failed(_) => TaskStatus::Failed,
            Self::Asks(_) => TaskStatus::InputRequired,
            Self::Released | Self::Retired => TaskStatus::Working,
        }
    }
}

impl Work {
    fn new(outcome: Outcome) -> Self {
        Self { outcome, spend: None, run_id: None, finish: Finish::Complete }
    }

    /// The task is done.
    pub fn completed(output: impl Into<String>) -> Self {
        Self::new(Outcome::Completed(output.into()))
    }

    /// The task cannot be done. After [`Lease::stopped`](crate::Lease::stopped) this counts as
    /// [`released`](Self::released), since the stop is the likely cause.
    pub fn failed(error: Error) -> Self {
        Self::new(Outcome::Failed(error))
    }

    /// The task needs a response. It waits without a worker, and is handed out again with one.
    pub fn asks(question: Question) -> Self {
        Self::new(Outcome::Asks(question))
    }

    /// The task goes back in the queue.
    pub fn released() -> Self {
        Self::new(Outcome::Released)
    }

    /// The task goes back in the queue, and this worker stops.
    pub fn retire() -> Self {
        Self::new(Outcome::Retired)
    }

    /// Sets all that the task has cost so far, with earlier attempts.
    pub fn spend(self, spend: Spend) -> Self {
        Self { spend: Some(spend), ..self }
    }

    /// Sets the run that did the work.
    pub fn run_id(self, run_id: impl Into<String>) -> Self {
        Self { run_id: Some(run_id.into()), ..self }
    }

    /// Sets why the output ended.
    pub fn finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// What is too large to store becomes a failure that says so.
    pub(crate) fn within_limits(self) -> Self {
        let checked = match &self.outcome {
            Outcome::Completed(output) => check_size("the output", output, MAX_RESULT_BYTES),
            Outcome::Failed(error) => check_size("the error", error, MAX_RESULT_BYTES),
            Outcome::Asks(question) => check_size("the question", question, MAX_RESULT_BYTES),
            Outcome::Released | Outcome::Retired => Ok(()),
        };
        match checked {
            Ok(()) => self,
            Err(error) => Self { outcome: Outcome::Failed(agents_own(error.to_string())), ..self },
        }
    }
}

/// A failure of the assignee, which need not stop the rest of the sender's run.
pub(crate) fn agents_own(message: String) -> Error {
    Error::Model(ModelError::new(ModelErrorKind::Other, message))
}
