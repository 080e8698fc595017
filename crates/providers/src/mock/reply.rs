//! One scripted attempt.

use std::time::Duration;

use folkmoot_core::model::{Delta, Sink};
use folkmoot_core::{Finish, Message, ModelError, Part, Reply, Role, ToolCall, Usage};
use serde::Serialize;
use serde_json::Value;

use super::{BYTES_PER_TOKEN, tokens};

/// What a [`Mock`](super::Mock) does at one attempt.
#[derive(Debug, Clone)]
#[must_use]
pub struct MockReply {
    message: Message,
    ending: Ending,
    delay: Duration,
    usage: Reported,
}

#[derive(Debug, Clone)]
enum Ending {
    Finish(Finish),
    Fail(ModelError),
    Hang,
}

#[derive(Debug, Clone, Copy)]
enum Reported {
    Counted,
    Given(Option<Usage>),
}

impl MockReply {
    /// Answers with `text`.
    pub fn text(text: impl Into<String>) -> Self {
        Self::message(Message::assistant(text))
    }

    /// Answers with `value` as JSON text.
    pub fn json(value: &impl Serialize) -> Self {
        match serde_json::to_string(value) {
            Ok(text) => Self::text(text),
            Err(error) => Self::error(ModelError::setup(format!(
                "the mock's reply cannot be written as JSON: {error}"
            ))),
        }
    }

    /// Calls a tool.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::empty().and_call(name, arguments)
    }

    /// Answers with `message` as it is.
    pub fn message(message: Message) -> Self {
        Self {
            message,
            ending: Ending::Finish(Finish::Complete),
            delay: Duration::ZERO,
            usage: Reported::Counted,
        }
    }

    /// Fails with `error`, which also says what the attempt was billed.
    pub fn error(error: ModelError) -> Self {
        Self::empty().then_fail(error)
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self { ending: Ending::Hang, ..Self::empty() }
    }

    /// Also calls a tool. The call's id is left for the runtime to make up.
    pub fn and_call(self, name: impl Into<String>, arguments: Value) -> Self {
        let mut parts = self.message.parts().to_vec();
        parts.push(Part::ToolCall(ToolCall::new("", name, arguments.to_string())));
        Self { message: self.message.with_parts(parts), ..self }
    }

    /// Streams the text, and then fails with `error`.
    pub fn then_fail(self, error: ModelError) -> Self {
        Self { ending: Ending::Fail(error), ..self }
    }

    /// Waits this long, by Tokio's clock, before anything else.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Reports this usage in place of the mock's own count, even if it is over the output limit.
    /// `None` reports none.
    pub fn usage(self, usage: impl Into<Option<Usage>>) -> Self {
        Self { usage: Reported::Given(usage.into()), ..self }
    }

    /// Sets why the reply ended. One that is cut at the output limit is always truncated.
    pub fn finish(self, finish: Finish) -> Self {
        Self { ending: Ending::Finish(finish), ..self }
    }

    fn empty() -> Self {
        Self::message(Message::new(Role::Assistant, []))
    }

    pub(super) async fn play(
        self,
        input_tokens: u64,
        max_output_tokens: u64,
        sink: Sink<'_>,
    ) -> Result<Reply, ModelError> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let room = usize::try_from(max_output_tokens).unwrap_or(usize::MAX);
        let room = room.saturating_mul(BYTES_PER_TOKEN);
        let wanted: usize = self.message.parts().iter().map(written_len).sum();
        let is_cut = wanted > room;
        let message = if is_cut { cut(self.message, room) } else { self.message };
        stream(&message, sink);
        let finish = match self.ending {
            Ending::Finish(_) if is_cut => Finish::Truncated,
            Ending::Finish(finish) => finish,
            Ending::Fail(error) => return Err(error),
            Ending::Hang => std::future::pending().await,
        };
        let usage = match self.usage {
            Reported::Counted => Some(Usage::new(input_tokens, tokens(wanted.min(room)))),
            Reported::Given(usage) => usage,
        };
        Ok(Reply::new(message).finish(finish).usage(usage))
    }
}

impl From<&str> for MockReply {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for MockReply {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<ModelError> for MockReply {
    fn from(error: ModelError) -> Self {
        Self::error(error)
    }
}

fn written_len(part: &Part) -> usize {
    match part {
        Part::Text(text) | Part::Reasoning(text) | Part::Refusal(text) => text.len(),
        Part::ToolCall(call) => call.name.len() + call.arguments.len(),
        _ => 0,
    }
}

/// The first `room` bytes of `message`. As with a real model, that can end inside a tool call.
fn cut(message: Message, mut room: usize) -> Message {
    let mut parts = Vec::new();
    for mut part in message.parts().iter().cloned() {
        if let Some(left) = room.checked_sub(written_len(&part)) {
            room = left;
            parts.push(part);
            continue;
        }
        let (text, room) = match &mut part {
            Part::Text(text) | Part::Reasoning(text) | Part::Refusal(text) => (text, room),
            Part::ToolCall(call) => (&mut call.arguments, room.saturating_sub(call.name.len())),
            _ => break,
        };
        text.truncate(text.floor_char_boundary(room));
        if !text.is_empty() {
            parts.push(part);
        }
        break;
    }
    message.with_parts(parts)
}

fn stream(message: &Message, sink: Sink<'_>) {
    for part in message.parts() {
        match part {
            Part::Text(text) => words(text).for_each(|word| sink(Delta::Text(word))),
            Part::Reasoning(text) => words(text).for_each(|word| sink(Delta::Reasoning(word))),
            _ => {}
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(char::is_whitespace)
}
