//! The intents and outcomes of effects.

use std::ops::Not;
use std::sync::Arc;

use derive_new::new;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Pin, Place};
use crate::budget::Grant;
use crate::model::OutputSchema;
use crate::shared::Draft;
use crate::{
    BudgetExhausted, ChannelMessage, Error, Finish, Message, ModelError, Spend, ToolCall,
    ToolResult, ToolSpec, Usage,
};

/// See [`Event::ModelRequested`](super::Event::ModelRequested). It holds only what the request
/// adds; [`Prompt`](super::Prompt) puts the whole together again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct ModelRequested {
    /// The effect's counter.
    pub effect: u64,
    /// Where it belongs.
    #[serde(flatten)]
    pub place: Place,
    /// The model that is tried first.
    pub model: String,
    /// A digest of the whole prompt and its settings.
    pub digest: String,
    /// How many messages of the agent's previous request come first.
    pub kept: usize,
    /// The messages after those.
    pub added: Vec<Message>,
    /// The shape that the answer is constrained to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<OutputSchema>,
    /// The pins, if they may differ from those of the previous request.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pins: Option<Vec<Pin>>,
    /// The system prompt, if this asks for a summary. Such a request stands apart from the
    /// conversation: it has no tools or pins, and the next does not build on it.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summariser: Option<Arc<str>>,
}

impl ModelRequested {
    /// Whether it asks for a summary.
    pub fn is_summary(&self) -> bool {
        self.summariser.is_some()
    }
}

/// See [`Event::BudgetWaited`](super::Event::BudgetWaited).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct BudgetWaited {
    /// The effect's counter.
    pub effect: u64,
    /// The tokens that it waits to hold.
    pub tokens: u64,
}

/// See [`Event::AttemptStarted`](super::Event::AttemptStarted).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct AttemptStarted {
    /// The effect's counter.
    pub effect: u64,
    /// The model that is asked.
    pub model: String,
    /// What is held for it.
    pub hold: Grant,
}

/// See [`Event::AttemptFailed`](super::Event::AttemptFailed).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct AttemptFailed {
    /// The effect's counter.
    pub effect: u64,
    /// Why; `None` when the attempt was cancelled.
    pub error: Option<ModelError>,
    /// What it cost.
    pub charge: Spend,
    /// The text that had arrived.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub partial: String,
    /// The wait before the next attempt, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_in_ms: Option<u64>,
}

/// See [`Event::ModelReplied`](super::Event::ModelReplied).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct ModelReplied {
    /// The effect's counter.
    pub effect: u64,
    /// The model that replied.
    pub model: String,
    /// The reply.
    pub message: Message,
    /// Why it ended.
    pub finish: Finish,
    /// What the attempt cost.
    pub charge: Spend,
    /// What it cost at first, if it was copied free of charge from before a resume or from a
    /// fork's parent.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Spend>,
    /// The cap that lowered the output limit, if the reply ran into that limit.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_by: Option<BudgetExhausted>,
}

impl ModelReplied {
    /// The usage that the provider reported for this reply, if it did.
    pub fn reported(&self) -> Option<Usage> {
        Some(self.reused.unwrap_or(self.charge))
            .filter(|charge| !charge.is_estimated())
            .map(|charge| charge.usage)
    }
}

/// See [`Event::ModelFailed`](super::Event::ModelFailed).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct ModelFailed {
    /// The effect's counter.
    pub effect: u64,
    /// The last attempt's error, or the budget's refusal.
    pub error: Error,
}

/// See [`Event::ToolStarted`](super::Event::ToolStarted).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct ToolStarted {
    /// The effect's counter.
    pub effect: u64,
    /// Where it belongs.
    #[serde(flatten)]
    pub place: Place,
    /// A digest of the conversation up to the call.
    pub digest: String,
    /// The call.
    pub tool: ToolCall,
}

/// See [`Event::ToolFinished`](super::Event::ToolFinished).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct ToolFinished {
    /// The effect's counter.
    pub effect: u64,
    /// What the model is told.
    pub result: ToolResult,
    /// Whether it was copied from before a resume or from a fork's parent.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub reused: bool,
}

/// See [`Event::ToolsChanged`](super::Event::ToolsChanged).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct ToolsChanged {
    /// All that the agent is offered from now on; `None` for the tools that it joined with.
    pub tools: Option<Arc<[ToolSpec]>>,
}

/// See [`Event::SharedRequested`](super::Event::SharedRequested).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct SharedRequested {
    /// The effect's counter.
    pub effect: u64,
    /// What is asked.
    #[serde(flatten)]
    pub op: SharedOp,
}

/// An operation on a pool's channel or store, or an effect of the orchestrating code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SharedOp {
    /// Send a message.
    Send {
        /// The message.
        draft: Draft,
    },
    /// Empty an inbox.
    Receive {
        /// Whose.
        name: String,
        /// Whether to wait for a message.
        wait: bool,
    },
    /// Read the channel's history.
    History,
    /// Read a value.
    Get {
        /// Its key.
        key: String,
    },
    /// Write a value.
    Set {
        /// Its key.
        key: String,
        /// The value.
        value: Value,
    },
    /// Remove a value.
    Delete {
        /// Its key.
        key: String,
    },
    /// List the keys.
    Keys,
    /// Write a value if the present one is as expected.
    CompareAndSwap {
        /// Its key.
        key: String,
        /// The value that must be there; `None` for none.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        expected: Option<Value>,
        /// The new value.
        value: Value,
    },
    /// Do something in the world outside, as the orchestrating code sees fit.
    Effect {
        /// What it is called.
        name: String,
        /// What tells it from others of that name.
        input: Value,
    },
    /// One of a later release, as it is stored.
    #[serde(untagged)]
    Unknown(Value),
}

/// Keeps an expected `null` apart from an expected absence.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// See [`Event::SharedFinished`](super::Event::SharedFinished).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct SharedFinished {
    /// The effect's counter.
    pub effect: u64,
    /// The answer.
    pub outcome: SharedOutcome,
}

/// The answer to a [`SharedOp`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SharedOutcome {
    /// The message as it was sent.
    Sent(ChannelMessage),
    /// The content of an inbox or of the history.
    Messages(Vec<ChannelMessage>),
    /// The value under the key, or an effect's result.
    Found(Value),
    /// The key has no value.
    Missing,
    /// Whether the write took place.
    Changed(bool),
    /// The keys.
    Keys(Vec<String>),
    /// It failed.
    Failed(Error),
    /// The caller stopped waiting.
    Abandoned,
    /// One of a later release, as it is stored.
    #[serde(untagged)]
    Unknown(Value),
}
