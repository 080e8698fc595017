//! Asking a person.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolCall;

/// Whoever decides on tool calls that need approval, and answers `ask_user`.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// The response, or `None` if nobody is there to give one. The send then ends in
    /// [`Error::Waiting`](crate::Error::Waiting), and a resume can bring the response later.
    ///
    /// The future is dropped if the run is cancelled.
    async fn ask(&self, question: &Question) -> Option<Response>;
}

#[async_trait]
impl<A: Approver + ?Sized> Approver for Arc<A> {
    async fn ask(&self, question: &Question) -> Option<Response> {
        (**self).ask(question).await
    }
}

/// Approves every tool call, and leaves other questions waiting.
#[derive(Debug, Clone, Copy, Default)]
pub struct ApproveAll;

#[async_trait]
impl Approver for ApproveAll {
    async fn ask(&self, question: &Question) -> Option<Response> {
        question.is_permission.then_some(Response::Approve)
    }
}

/// Something that an agent cannot go on without.
#[derive(
    Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_new::new, schemars::JsonSchema,
)]
#[non_exhaustive]
pub struct Question {
    /// The same whenever a resumed run comes to this very question, and for no other.
    pub id: String,
    /// Who asks.
    pub agent: String,
    /// The question, or why approval is needed.
    pub text: String,
    /// Whether it wants a yes or no, and not text.
    pub is_permission: bool,
    /// The call that waits for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<ToolCall>,
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agent, text, .. } = self;
        match &self.call {
            Some(call) => {
                write!(f, "`{agent}` asks to run {} {} ({text})", call.name, call.arguments)
            }
            None if self.is_permission => write!(f, "`{agent}` asks for permission: {text}"),
            None => write!(f, "`{agent}` asks: {text}"),
        }
    }
}

/// The response to a [`Question`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Response {
    /// Yes.
    Approve,
    /// No, with a reason for the model that may be empty.
    Deny(String),
    /// Text. It approves nothing.
    Text(String),
    /// One of a later release, as it is stored.
    #[serde(untagged)]
    Unknown(Value),
}
