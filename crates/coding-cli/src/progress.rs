//! What a program has said so far, in a form that belongs to none of them.

use std::borrow::Cow;

use folkmoot_core::model::{Delta, Sink};
use folkmoot_core::text::excerpt;
use folkmoot_core::{Finish, Money, Secret, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::Failure;

const ACTIVITY_CHARS: usize = 160;

/// Tokens, and dollars from a program that counts them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bill {
    pub(crate) usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<Money>,
}

impl Bill {
    /// What a running total has grown by. One that has shrunk was started again from nothing.
    pub(crate) fn since(self, before: Self) -> Self {
        if self.usage.total_tokens() < before.usage.total_tokens() || self.cost < before.cost {
            return self;
        }
        let paid = before.cost.unwrap_or_default().nanos();
        let cost = self.cost.map(|cost| Money::from_nanos(cost.nanos().saturating_sub(paid)));
        Self { usage: self.usage.since(before.usage), cost }
    }

    pub(crate) fn is_nothing(&self) -> bool {
        self.usage.total_tokens() == 0 && self.cost.unwrap_or_default() == Money::ZERO
    }
}

/// The facts of one run.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) conversation: Option<String>,
    /// The last thing said. What came before a tool call is commentary.
    pub(crate) answer: String,
    /// As the program counts it: for the run, or for the whole conversation.
    pub(crate) bill: Option<Bill>,
    /// Its searches of the web, if `bill` leaves them out.
    pub(crate) searches: u64,
    pub(crate) ending: Option<Result<Finish, Failure>>,
    /// Whether the program wrote any event at all.
    pub(crate) has_begun: bool,
    /// Whether a model has produced anything.
    pub(crate) has_output: bool,
}

/// A [`Report`] being filled in, and passed on to the caller as it grows.
pub(crate) struct Progress<'a> {
    pub(crate) report: Report,
    sink: Sink<'a>,
    key: Option<Secret>,
    has_shown_text: bool,
    is_between_messages: bool,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(sink: Sink<'a>, key: Option<Secret>) -> Self {
        let report = Report::default();
        Self { report, sink, key, has_shown_text: false, is_between_messages: false }
    }

    pub(crate) fn conversation(&mut self, id: &Value) {
        if let Some(id) = id.as_str() {
            self.report.conversation = Some(id.to_owned());
        }
    }

    /// Whatever text comes next replaces the answer.
    pub(crate) fn end_message(&mut self) {
        self.is_between_messages = true;
    }

    pub(crate) fn text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if std::mem::take(&mut self.is_between_messages) {
            self.report.answer.clear();
            if self.has_shown_text {
                (self.sink)(Delta::Text("\n\n"));
            }
        }
        (self.report.has_output, self.has_shown_text) = (true, true);
        self.report.answer.push_str(text);
        (self.sink)(Delta::Text(&redacted(self.key.as_ref(), text)));
    }

    pub(crate) fn reasoning(&mut self, text: &str) {
        self.report.has_output = true;
        (self.sink)(Delta::Reasoning(&redacted(self.key.as_ref(), text)));
    }

    /// A tool call, shown with the argument that says most about it.
    pub(crate) fn tool(&mut self, name: &str, arguments: &Value) {
        const TELLING: [&str; 8] =
            ["command", "pattern", "query", "url", "file_path", "dir_path", "path", "tool"];
        self.report.has_output = true;
        self.end_message();
        let subject = TELLING.iter().find_map(|field| arguments[field].as_str());
        self.activity(&format!("{name} {}", subject.unwrap_or_default()));
    }

    pub(crate) fn activity(&mut self, text: &str) {
        let line = one_line(&redacted(self.key.as_ref(), text));
        if !line.is_empty() {
            (self.sink)(Delta::Activity(&excerpt(&line, ACTIVITY_CHARS)));
        }
    }
}

pub(crate) fn redacted<'a>(key: Option<&Secret>, text: &'a str) -> Cow<'a, str> {
    key.map_or(text.into(), |key| key.redact(text))
}

/// `text` without colour codes, line breaks or other control characters.
pub(crate) fn one_line(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    plain.extend(pieces.map(|piece| {
        piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest)
    }));
    let words = plain.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_that_started_again_is_charged_whole() {
        let bill = |tokens, nanos| Bill {
            usage: Usage::new(tokens, 1),
            cost: Some(Money::from_nanos(nanos)),
        };
        assert_eq!(bill(30, 5).since(bill(10, 2)).cost, Some(Money::from_nanos(3)));
        assert_eq!(bill(10, 2).since(bill(30, 5)), bill(10, 2));
    }

    #[test]
    fn a_line_cannot_steer_a_terminal() {
        assert_eq!(one_line("\x1b[31mred\x1b[0m\r\n\x07 next\x1b"), "red next");
    }
}
