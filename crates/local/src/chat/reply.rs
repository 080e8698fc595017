//! Sorting a reply's bytes into thinking, text and tool calls as they arrive.

use folkmoot_core::model::Delta;
use folkmoot_core::{Message, Part, Role, ToolSpec};

use super::{CALL_OPEN, calls};

const THINK_OPEN: &str = "<think>";
const THINK_CLOSE: &str = "</think>";

/// A [`Delta`] that can cross threads.
pub(crate) enum Piece {
    Text(String),
    Reasoning(String),
}

impl Piece {
    pub(crate) fn as_delta(&self) -> Delta<'_> {
        match self {
            Self::Text(text) => Delta::Text(text),
            Self::Reasoning(text) => Delta::Reasoning(text),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing but white space has come, since the start or since thinking ended.
    Opening,
    Thinking,
    Text,
    /// What is left may be tool calls, so it waits for the end.
    Calls,
}

pub(crate) struct ReplyReader<'a> {
    tools: Vec<ToolSpec>,
    emit: Box<dyn FnMut(Piece) + Send + 'a>,
    stage: Stage,
    /// The start of a character.
    undecoded: Vec<u8>,
    /// Text whose kind depends on what follows.
    pending: String,
    reasoning: String,
    text: String,
}

impl<'a> ReplyReader<'a> {
    pub(crate) fn new(
        tools: Vec<ToolSpec>,
        is_thinking: bool,
        emit: impl FnMut(Piece) + Send + 'a,
    ) -> Self {
        Self {
            tools,
            emit: Box::new(emit),
            stage: if is_thinking { Stage::Thinking } else { Stage::Opening },
            undecoded: Vec::new(),
            pending: String::new(),
            reasoning: String::new(),
            text: String::new(),
        }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.undecoded.extend(bytes);
        let last = self.undecoded.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = self.undecoded.len() - if may_go_on { last.len() } else { 0 };
        self.pending += &String::from_utf8_lossy(&self.undecoded[..whole]);
        self.undecoded.drain(..whole);
        while let Some(next) = self.advance() {
            self.stage = next;
        }
    }

    /// The whole message. A character that the output limit cut in two is left out.
    pub(crate) fn finish(mut self) -> Message {
        let mut calls = Vec::new();
        if self.stage == Stage::Calls {
            (calls, self.pending) = calls::parse(&self.pending, &self.tools);
        }
        self.release(self.pending.len());
        let reasoning =
            (!self.reasoning.trim().is_empty()).then_some(Part::Reasoning(self.reasoning));
        let text = (!self.text.is_empty()).then_some(Part::Text(self.text));
        let calls = calls.into_iter().map(Part::ToolCall);
        Message::new(Role::Assistant, reasoning.into_iter().chain(text).chain(calls))
    }

    /// Passes on what is certain, and returns the next stage if this one is over.
    fn advance(&mut self) -> Option<Stage> {
        match self.stage {
            Stage::Opening => {
                self.pending = self.pending.trim_start().to_owned();
                if self.pending.starts_with(THINK_OPEN) {
                    self.pending.drain(..THINK_OPEN.len());
                    return Some(Stage::Thinking);
                }
                let may_call = !self.tools.is_empty() && self.pending.starts_with(['{', '[']);
                let next = if may_call { Stage::Calls } else { Stage::Text };
                (!THINK_OPEN.starts_with(&self.pending)).then_some(next)
            }
            Stage::Thinking => self.release_until(THINK_CLOSE).then(|| {
                self.pending.drain(..THINK_CLOSE.len());
                Stage::Opening
            }),
            Stage::Text if self.tools.is_empty() => {
                self.release(self.pending.len());
                None
            }
            Stage::Text => self.release_until(CALL_OPEN).then_some(Stage::Calls),
            Stage::Calls => None,
        }
    }

    /// Passes on all that comes before `tag` or a start of it, and says whether the tag is there.
    fn release_until(&mut self, tag: &str) -> bool {
        let found = self.pending.find(tag);
        let begun = (1..tag.len()).rev().find(|&length| self.pending.ends_with(&tag[..length]));
        self.release(found.unwrap_or(self.pending.len() - begun.unwrap_or(0)));
        found.is_some()
    }

    fn release(&mut self, length: usize) {
        let piece: String = self.pending.drain(..length).collect();
        if piece.is_empty() {
            return;
        }
        if self.stage == Stage::Thinking {
            self.reasoning += &piece;
            (self.emit)(Piece::Reasoning(piece));
        } else {
            self.text += &piece;
            (self.emit)(Piece::Text(piece));
        }
    }
}

#[cfg(test)]
mod tests {
    use folkmoot_core::ToolCall;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// The message, and the text that was streamed.
    fn read(bytes: &[u8], step: usize) -> (Message, String) {
        let tools = vec![ToolSpec::new("look", "", serde_json::json!({}))];
        let mut streamed = String::new();
        let emit = |piece| {
            if let Piece::Text(text) = piece {
                streamed += &text;
            }
        };
        let mut reader = ReplyReader::new(tools, false, emit);
        bytes.chunks(step).for_each(|chunk| reader.push(chunk));
        (reader.finish(), streamed)
    }

    #[test]
    fn thinking_text_and_calls_are_told_apart() {
        let reply = " <think>try 4</think>\nFünf 🦀<tool_call>{\"name\": \"look\"}</tool_call>";
        let (message, streamed) = read(reply.as_bytes(), 1);
        let parts = [
            Part::Reasoning("try 4".into()),
            Part::Text("Fünf 🦀".into()),
            Part::ToolCall(ToolCall::new("", "look", "{}")),
        ];
        assert_eq!(message.parts(), parts);
        assert_eq!(streamed, "Fünf 🦀");
    }

    #[test]
    fn what_only_looked_like_a_tag_or_a_call_is_text() {
        for reply in ["<thi", "a <tool", "{\"a\": 1}", "say <think> twice"] {
            assert_eq!(read(reply.as_bytes(), 1).1, reply);
        }
    }

    #[test]
    fn a_bad_byte_is_replaced_and_a_cut_character_is_dropped() {
        assert_eq!(read(b"a\xffb\xf0\x9f", 1).1, "a\u{fffd}b");
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn the_message_does_not_depend_on_how_it_is_cut(
            reply in r#"(</?think>|</?tool_call>|\{"name": "look"\}|<t|[a <\[é🦀\n]){0,10}"#,
            step in 1..6usize,
        ) {
            let (message, streamed) = read(reply.as_bytes(), step);
            prop_assert_eq!(&message, &read(reply.as_bytes(), 1000).0);
            prop_assert_eq!(message.text(), streamed);
        }
    }
}
