//! Events of hooks and approvals.

use derive_new::new;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::approval::{Question, Response};
use crate::hook::{Decision, Enforcement, Phase};

/// See [`Event::HookDecided`](super::Event::HookDecided).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct HookDecided {
    /// The hook's name.
    pub hook: String,
    /// Whether it ran before or after.
    pub phase: Phase,
    /// What it looked at, such as `start`, `input` or `tool shell`.
    pub subject: String,
    /// What it said. A failure is a block with the class `failure`.
    #[serde(deserialize_with = "or_default")]
    pub decision: Decision,
    /// The agent's mode.
    #[serde(deserialize_with = "or_default")]
    pub mode: Enforcement,
    /// What followed.
    pub consequence: Consequence,
    /// The id of the tool call that it is about.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
}

/// Reads a value of a later release as the default. The types themselves stay strict, since users
/// write them too.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).unwrap_or_default())
}

/// What followed from a hook's decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Consequence {
    /// Nothing: it had no objection.
    Passed,
    /// Its objection is in the trace.
    Logged,
    /// The user was warned, and so was the model if it was about a tool call.
    Warned,
    /// Approval is needed.
    Asked,
    /// It was stopped.
    Blocked,
    /// Something that only a later release knows.
    #[serde(other)]
    Other,
}

/// See [`Event::Asked`](super::Event::Asked).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct Asked {
    /// The question.
    pub question: Question,
}

/// See [`Event::Responded`](super::Event::Responded).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[non_exhaustive]
pub struct Responded {
    /// The question's id.
    pub id: String,
    /// The response.
    pub response: Response,
    /// The leader that gave it; `None` for the user.
    pub leader: Option<String>,
}
