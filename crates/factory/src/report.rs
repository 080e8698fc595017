//! What a factory's run gave.

use folkmoot_core::{Error, Status};
use folkmoot_patterns::Step;
use folkmoot_runtime::Outcome;

/// The result of a factory's run, whole or partial.
#[derive(Debug, Clone, PartialEq)]
pub struct FactoryReport {
    pub(crate) status: Status,
    pub(crate) output: String,
    pub(crate) error: Option<String>,
    pub(crate) cause: Option<Error>,
    pub(crate) branch: Option<String>,
    pub(crate) steps: Vec<Step>,
}

impl Eq for FactoryReport {}

impl FactoryReport {
    /// How the run ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// What was built and where it is, for people.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// Why the run did not complete.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// The error that stopped the run, unless work failed its checks.
    pub fn cause(&self) -> Option<&Error> {
        self.cause.as_ref()
    }

    /// The branch with the waves that passed; `None` outside git.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    /// Each turn of an agent. Those of tasks that ran side by side are in the plan's order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The report as what [`Pool::finish`](folkmoot_runtime::Pool::finish) records.
    pub fn outcome(&self) -> Outcome {
        let outcome =
            self.error.iter().fold(Outcome::new(self.status).output(&self.output), Outcome::error);
        self.cause.iter().fold(outcome, Outcome::cause)
    }
}
