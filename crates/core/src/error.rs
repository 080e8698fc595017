//! What can go wrong in a pool.

use serde::{Deserialize, Serialize};

use crate::approval::Question;
use crate::text::excerpt;
use crate::{BudgetExhausted, Message, ModelError};

/// The result of most things in folkmoot.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a pool failed. It is recorded in the trace, so a replay fails the same way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "cause", content = "detail", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Error {
    /// Something was set up or given wrongly. Nothing was spent on it.
    #[error("{0}")]
    Invalid(String),
    /// The budget has no room for the next call.
    #[error(transparent)]
    Budget(#[from] BudgetExhausted),
    /// The model failed, after any retries and fallbacks.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The agent was still calling tools at its step limit.
    #[error(transparent)]
    StepLimit(#[from] Box<StepLimit>),
    /// The answer did not have the shape that was asked for, even after repairs.
    #[error(transparent)]
    Malformed(#[from] Box<Malformed>),
    /// A hook stopped the agent's start, its input or its answer.
    #[error(transparent)]
    Blocked(#[from] Box<Blocked>),
    /// Nobody was there to respond. A resume can bring the response.
    #[error("waiting for a response: {0}")]
    Waiting(Box<Question>),
    /// Agents kept handing work to each other, and were stopped.
    #[error("{0}")]
    Runaway(String),
    /// The pool was cancelled or closed.
    #[error("the run was cancelled")]
    Cancelled,
    /// A channel, store, ledger or journal failed.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// The code did something other than what the recording holds.
    #[error(transparent)]
    Diverged(#[from] Box<Divergence>),
    /// One of a later release, as it is stored.
    #[error("an error that only a later release of folkmoot knows: {0}")]
    #[serde(untagged)]
    Unknown(Box<serde_json::Value>),
}

impl Error {
    /// Whether only this agent's turn has failed, so that others can carry on. The rest, such as
    /// an exhausted budget or a cancellation, should stop the run.
    pub fn is_agents_own(&self) -> bool {
        matches!(self, Self::Model(_) | Self::StepLimit(_) | Self::Malformed(_) | Self::Blocked(_))
    }
}

/// A turn that reached its step limit, with the work so far.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error, derive_new::new)]
#[error(
    "`{agent}` was still calling tools after {limit} steps; raise `max_steps` or narrow the task"
)]
#[non_exhaustive]
pub struct StepLimit {
    /// The agent.
    pub agent: String,
    /// The limit.
    pub limit: u32,
    /// The turn's messages, from the input to the last tool results. They stay in the history, so
    /// another send can go on from them. The trace has them already and does not repeat them.
    #[serde(skip)]
    pub work: Vec<Message>,
}

/// A typed answer that could not be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error, derive_new::new)]
#[error(
    "`{agent}` gave no usable JSON in {attempts} attempts ({problem}); its last reply was: {}",
    excerpt(.reply, 500)
)]
#[non_exhaustive]
pub struct Malformed {
    /// The agent.
    pub agent: String,
    /// How often it was asked.
    pub attempts: u32,
    /// What was wrong with the last reply.
    pub problem: String,
    /// The last reply, whole.
    pub reply: String,
}

/// Something that a hook stopped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error, derive_new::new)]
#[error("the hook `{hook}` blocked the {subject} of `{agent}`: {reason}")]
#[non_exhaustive]
pub struct Blocked {
    /// The agent.
    pub agent: String,
    /// The hook.
    pub hook: String,
    /// What it stopped, such as `input` or `answer`.
    pub subject: String,
    /// Why.
    pub reason: String,
}

/// The first point at which a replay differs from its recording.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_new::new)]
#[non_exhaustive]
pub struct Divergence {
    /// The agent, unless it was the orchestrating code's own effect.
    pub agent: Option<String>,
    /// The agent's turn, counted from 1.
    pub turn: Option<u32>,
    /// What differs, in a phrase.
    pub what: String,
    /// A unified diff from what was recorded to what the code does now.
    pub diff: String,
}

impl std::fmt::Display for Divergence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the run diverged from its recording")?;
        if let Some(agent) = &self.agent {
            write!(f, " at agent `{agent}`")?;
        }
        if let Some(turn) = self.turn {
            write!(f, ", turn {turn}")?;
        }
        write!(f, ": {}\n{}", self.what, self.diff)?;
        f.write_str("Undo the change, fork the run, or record it again.")
    }
}

impl std::error::Error for Divergence {}

/// A failure of a channel, store, ledger or journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BackendError {
    /// No agent has this name.
    #[error("no agent is called `{name}`; {hint}")]
    #[non_exhaustive]
    UnknownAgent {
        /// The name that was given.
        name: String,
        /// The nearest name, or some that exist.
        hint: String,
    },
    /// Anything else, with the cause and the next step.
    #[error("{0}")]
    Failed(String),
}

impl BackendError {
    /// The error for `name`, which is not among `known`.
    pub fn unknown_agent<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::UnknownAgent { name: name.to_owned(), hint: crate::text::suggest(name, known) }
    }
}
