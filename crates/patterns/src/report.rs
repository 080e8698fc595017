//! What a team's run gave.

use folkmoot_core::Status;
use folkmoot_runtime::Outcome;

/// The result of a team's run, whole or partial, and how it came about.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    pub(crate) status: Status,
    pub(crate) output: String,
    pub(crate) error: Option<String>,
    pub(crate) steps: Vec<Step>,
}

impl Report {
    /// How the run ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The answer. Unless the run completed, it is the best that there was by then.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// Why the run did not complete.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Each turn of a member, in the order in which they started.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The report as what [`Pool::finish`](folkmoot_runtime::Pool::finish) records.
    pub fn outcome(&self) -> Outcome {
        self.error.iter().fold(Outcome::new(self.status).output(&self.output), Outcome::error)
    }
}

/// One turn of one member.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The member.
    pub agent: String,
    /// How its turn ended.
    pub status: Status,
    /// What it answered, even if that counted as a failure.
    pub output: String,
    /// Why it did not complete.
    pub error: Option<String>,
    /// Whether the output limit cut the answer short.
    pub truncated: bool,
}
