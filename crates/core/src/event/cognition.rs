//! Events that change what is in an agent's context window.

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Text that stays in every request of one agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pin {
    /// Its number among the agent's pins, from 1. It is 0 until it is pinned.
    pub id: u32,
    /// The text.
    pub content: String,
    /// A short name for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The last turn in which it applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until_turn: Option<u32>,
}

impl Pin {
    /// A pin that lasts until it is unpinned.
    pub fn new(content: impl Into<String>) -> Self {
        Self { id: 0, content: content.into(), label: None, until_turn: None }
    }

    /// Sets its label.
    #[must_use]
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Makes it expire after the agent's turn `turn`, counted from 1.
    #[must_use]
    pub fn until_turn(self, turn: u32) -> Self {
        Self { until_turn: Some(turn), ..self }
    }

    /// `system` with `pins` after it, as a model is given them.
    #[doc(hidden)]
    pub fn append_to(system: &str, pins: &[Self]) -> String {
        let sections = pins.iter().map(|pin| match &pin.label {
            Some(label) => format!("[pin {}: {label}]\n{}", pin.id, pin.content),
            None => format!("[pin {}]\n{}", pin.id, pin.content),
        });
        let system = Some(system.to_owned()).filter(|system| !system.is_empty());
        system.into_iter().chain(sections).collect::<Vec<_>>().join("\n\n")
    }
}

/// See [`Event::Cognition`](super::Event::Cognition).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cognition {
    /// This was pinned, or its label or expiry changed.
    Pinned(Pin),
    /// The pin with this id was removed.
    Unpinned(u32),
    /// The pin with this id reached its last turn.
    Expired(u32),
    /// The model recalled this turn.
    Recalled(u32),
    /// The conversation was made smaller.
    Compressed(Compression),
    /// One of a later release, as it is stored.
    #[serde(untagged)]
    Unknown(Value),
}

/// How a conversation was made smaller. Positions count its messages before the change, from 0.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Compression {
    /// Messages whose tool results were cut, each with the bytes that a result kept.
    pub shrunk: Vec<(usize, usize)>,
    /// What was replaced by a summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summarised>,
}

/// Messages that a summary stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct Summarised {
    /// All before this position, but for the present turn's input.
    pub before: usize,
    /// The summary.
    pub text: String,
}
