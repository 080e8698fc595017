//! Events that frame a run and its turns.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Not;
use std::sync::Arc;

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Budget, Error, Media, Message, Spend, ToolSpec};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// See [`Event::RunStarted`](super::Event::RunStarted).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct RunStarted {
    /// The run's id.
    pub run_id: String,
    /// A name for people.
    pub name: Option<String>,
    /// The caps.
    pub budget: Budget,
    /// The model of agents that name none.
    pub model: Option<String>,
    /// The run that this one was forked from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// Whatever the orchestrating code needs to start again, such as a team and its request.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub input: Value,
    /// The release of folkmoot that wrote this and the following records; `None` for 0.1.0.
    #[new(value = "Some(RELEASE.to_owned())")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The images and PDFs that belong to `input`.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Media>,
}

impl RunStarted {
    /// Takes in the caps, model and input of a resume.
    #[doc(hidden)]
    pub fn apply(&mut self, event: &super::Event) {
        if let super::Event::Resumed(resumed) = event {
            (self.budget, self.model) = (resumed.budget, resumed.model.clone());
            if !resumed.input.is_null() {
                self.input = resumed.input.clone();
            }
        }
    }
}

/// Where a fork came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Parent {
    /// The run that was forked.
    pub run_id: String,
    /// The first step that was not reused, from 1.
    pub step: u32,
}

/// See [`Event::Resumed`](super::Event::Resumed).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct Resumed {
    /// The records between this one and the resume are withdrawn. Only release 0.1.0 left any
    /// between them; later ones write [`Revised`].
    pub kept: u64,
    /// The caps from here on.
    pub budget: Budget,
    /// The model of agents that name none, from here on.
    pub model: Option<String>,
    /// Spend that the standing records do not show: calls taken back, and calls left in doubt.
    pub carried: Vec<Carried>,
    /// What takes the place of [`RunStarted::input`], if it changed.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub input: Value,
    /// The release of folkmoot that wrote this and the following records; `None` for 0.1.0.
    #[new(value = "Some(RELEASE.to_owned())")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

/// See [`Event::Revised`](super::Event::Revised). Each pair is the first and the last `seq` of a
/// span of earlier records.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Revised {
    /// Records that no longer stand, such as the refusal that stopped a turn which now goes on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<(u64, u64)>,
    /// Work that the run has not asked for again, such as a verdict on an unfinished debate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<(u64, u64)>,
    /// Work that was set aside and is asked for after all. It stands again, and counts as done here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restored: Vec<(u64, u64)>,
}

/// One agent's share of [`Resumed::carried`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct Carried {
    /// The agent.
    pub agent: Arc<str>,
    /// The amount.
    pub spend: Spend,
}

/// See [`Event::AgentAdded`](super::Event::AgentAdded).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct AgentAdded {
    /// Its model, then the fallbacks.
    pub models: Vec<String>,
    /// Its system prompt.
    pub system: Arc<str>,
    /// Its tools.
    pub tools: Arc<[ToolSpec]>,
    /// The temperature that it asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The output limit that it asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    /// The smallest window of its models, if any is known.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// How many model calls one send may make while the model calls tools.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    /// Whatever else its user chose that shapes its turns, by name, such as a prompt template.
    #[new(default)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    /// The scope that it is in, or the session that it is a copy of. Its own path starts with that.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Arc<str>>,
    /// Its own name, where it has a `parent`.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Arc<str>>,
    /// Whether it is a conversation of another program, whose requests passed through the meter.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_outside: bool,
}

/// See [`Event::TurnStarted`](super::Event::TurnStarted).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct TurnStarted {
    /// Which of the agent's turns, from 1.
    pub turn: u32,
    /// What it was sent.
    pub input: Message,
    /// The window that its requests were kept within, if one was known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// The key that the send was given, such as `debate/round-2`.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A digest of what `input` was made from, where that is not the caller's text alone.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    /// Whether a fork took the turn from its parent.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub reused: bool,
}

/// See [`Event::TurnRejected`](super::Event::TurnRejected).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct TurnRejected {
    /// Why.
    pub reason: String,
}

/// See [`Event::RepairAsked`](super::Event::RepairAsked).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct RepairAsked {
    /// What the model was told.
    pub message: Message,
}

/// See [`Event::TurnFinished`](super::Event::TurnFinished).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct TurnFinished {
    /// Which of the agent's turns.
    pub turn: u32,
    /// How it ended.
    pub ending: Ending,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// Its last reply is the answer.
    Answered,
    /// It ran into this error.
    Failed(Error),
    /// Something other than its own model calls stopped it: a cancellation, the time, a hook,
    /// a question that nobody answered, or a sub-agent that could not go on.
    Interrupted(Error),
    /// The caller dropped it, as `select!` does with the slower branch.
    Abandoned,
    /// One of a later release, as it is stored.
    #[serde(untagged)]
    Unknown(Value),
}

impl Ending {
    /// The error that the caller got.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Failed(error) | Self::Interrupted(error) => Some(error),
            Self::Answered | Self::Abandoned | Self::Unknown(_) => None,
        }
    }

    /// The ending as a status.
    pub fn status(&self) -> Status {
        match self {
            Self::Answered => Status::Completed,
            Self::Failed(error) | Self::Interrupted(error) => Status::of(error),
            Self::Abandoned => Status::Cancelled,
            Self::Unknown(_) => Status::Failed,
        }
    }
}

/// See [`Event::Note`](super::Event::Note).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct Note {
    /// What it is about, such as `route`.
    pub kind: String,
    /// Its content.
    pub data: Value,
    /// What another run was charged on this one's account, as a job's case is.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charge: Option<Spend>,
}

/// See [`Event::RunFinished`](super::Event::RunFinished).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct RunFinished {
    /// How the run ended.
    pub status: Status,
    /// Its result, whole or partial, if the orchestrating code gave one.
    pub output: Option<String>,
    /// Why it did not complete.
    pub error: Option<String>,
    /// All that it was charged, across resumes.
    pub spend: Spend,
    /// The error that stopped it, if one did. A resume tries again what ended in this.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Error>,
}

/// How a run or a step ended.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It did what it was asked.
    #[default]
    Completed,
    /// A cap stopped it.
    BudgetExhausted,
    /// It was stopped from outside.
    Cancelled,
    /// It stopped for an approval or an answer.
    Waiting,
    /// An error stopped it.
    #[serde(other)]
    Failed,
}

impl Status {
    /// The status of work that ended in `error`.
    pub fn of(error: &Error) -> Self {
        match error {
            Error::Budget(_) => Self::BudgetExhausted,
            Error::Waiting(_) => Self::Waiting,
            Error::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Completed => "completed",
            Self::BudgetExhausted => "budget_exhausted",
            Self::Cancelled => "cancelled",
            Self::Waiting => "waiting",
            Self::Failed => "failed",
        })
    }
}
