//! What a send returns.

use std::fmt;

use folkmoot_core::{Finish, Message, Spend};

/// An agent's answer. It can be sent to another agent as it is.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    text: String,
    message: Message,
    finish: Finish,
    spend: Spend,
}

impl Answer {
    pub(crate) fn new(message: Message, finish: Finish, spend: Spend) -> Self {
        Self { text: message.text().trim().to_owned(), message, finish, spend }
    }

    /// The visible text, trimmed. It is empty if the model said nothing.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The model's last message, with its reasoning.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Whether the output limit cut the answer short.
    pub fn is_truncated(&self) -> bool {
        self.finish == Finish::Truncated
    }

    /// If the model declined or a filter stopped it, what it said about that.
    pub fn refusal(&self) -> Option<&str> {
        (self.finish == Finish::Refused).then(|| self.message.refusal().unwrap_or(&self.text))
    }

    /// What the whole turn cost, tool steps and retries included.
    pub fn spend(&self) -> Spend {
        self.spend
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<&Answer> for Message {
    fn from(answer: &Answer) -> Self {
        Self::user(answer.text())
    }
}

impl From<Answer> for Message {
    fn from(answer: Answer) -> Self {
        Self::user(answer.text)
    }
}
