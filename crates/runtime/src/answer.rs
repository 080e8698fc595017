//! What a send returns.

use std::fmt;

use folkmoot_core::event::ModelReplied;
use folkmoot_core::{BudgetExhausted, Finish, Message, Spend};
use serde_json::Value;

/// An agent's answer. It can be sent to another agent as it is.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    text: String,
    message: Message,
    finish: Finish,
    spend: Spend,
    cut_by: Option<BudgetExhausted>,
    pub(crate) data: Option<Value>,
}

impl Answer {
    pub(crate) fn new(reply: &ModelReplied, spend: Spend) -> Self {
        let (text, message) = (reply.message.text().trim().to_owned(), reply.message.clone());
        Self { text, message, finish: reply.finish, spend, cut_by: reply.cut_by, data: None }
    }

    /// The visible text, trimmed. It is empty if the model said nothing.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The JSON in it, if its agent has an [output schema](crate::Agent::output_schema).
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// The model's last message, with its reasoning.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Whether the output limit cut the answer short.
    pub fn is_truncated(&self) -> bool {
        self.finish == Finish::Truncated
    }

    /// The cap that cut the answer short, if the budget left less than the agent's output limit. A
    /// pool that is closed after such an answer is `budget_exhausted`, and a resume asks again.
    pub fn cut_by(&self) -> Option<BudgetExhausted> {
        self.cut_by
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
