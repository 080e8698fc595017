//! What a team's run gave.

use folkmoot_core::{Error, Result, Status};
use folkmoot_runtime::{Answer, Outcome};
use serde_json::Value;

/// The result of a team's run, whole or partial, and how it came about.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    pub(crate) status: Status,
    pub(crate) output: String,
    pub(crate) error: Option<String>,
    pub(crate) cause: Option<Error>,
    pub(crate) steps: Vec<Step>,
    pub(crate) consensus: Option<f64>,
    pub(crate) agreement: Option<f64>,
    pub(crate) data: Option<Value>,
    pub(crate) speaker: String,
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

    /// The answer as JSON, if its member has an [output schema](folkmoot_runtime::Agent::output_schema).
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// The member that gave the answer; `None` if it is joined from several.
    pub fn speaker(&self) -> Option<&str> {
        Some(self.speaker.as_str()).filter(|name| !name.is_empty())
    }

    /// The share of a vote's answers that the commonest got, from 0 to 1.
    pub fn agreement(&self) -> Option<f64> {
        self.agreement
    }

    /// Why the run did not complete.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// The error that stopped the run, unless it was a member's failure.
    pub fn cause(&self) -> Option<&Error> {
        self.cause.as_ref()
    }

    /// Each turn of a member, in the order in which they started.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// A roundtable's consensus score, from 0 to 1, if its summary holds one that can be read.
    pub fn consensus(&self) -> Option<f64> {
        self.consensus
    }

    /// The report as what [`Pool::finish`](folkmoot_runtime::Pool::finish) records.
    pub fn outcome(&self) -> Outcome {
        let outcome =
            self.error.iter().fold(Outcome::new(self.status).output(&self.output), Outcome::error);
        self.cause.iter().fold(outcome, Outcome::cause)
    }
}

/// One turn of one member.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// The member. That of a nested team is `TEAM/MEMBER`, and an item or a sample is `MEMBER/#N`.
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

impl Step {
    /// A turn that `agent` completed with `output`.
    pub fn completed(agent: impl Into<String>, output: impl Into<String>) -> Self {
        let (agent, output) = (agent.into(), output.into());
        Self { agent, status: Status::Completed, output, error: None, truncated: false }
    }

    /// A turn of `agent` that ended in `error`.
    pub fn stopped(agent: impl Into<String>, error: &Error) -> Self {
        let (status, error) = (Status::of(error), Some(error.to_string()));
        Self { status, error, ..Self::completed(agent, "") }
    }

    /// The turn of `agent` that gave `result`.
    pub fn of(agent: impl Into<String>, result: &Result<Answer>) -> Self {
        match result {
            Ok(answer) => {
                let step = Self {
                    truncated: answer.is_truncated(),
                    ..Self::completed(agent, answer.text())
                };
                match answer.cut_by() {
                    Some(cap) => Self {
                        status: Status::BudgetExhausted,
                        error: Some(cap.to_string()),
                        ..step
                    },
                    None => step,
                }
            }
            Err(error) => Self::stopped(agent, error),
        }
    }
}
