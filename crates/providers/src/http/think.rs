//! Reasoning that a model writes into its text, as `<think>…</think>`.

use folkmoot_core::model::Delta;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Splits text into reasoning and answer, however it is cut into deltas. Only a tag at the very
/// start counts, so an answer may speak of the tags.
#[derive(Debug, Default)]
pub(super) struct ThinkTags {
    state: State,
    /// Text that may turn out to belong to a tag.
    held: String,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum State {
    /// Only white space so far.
    #[default]
    Start,
    /// What may be the opening tag begins at this place in the held text.
    Opening(usize),
    Thinking,
    /// In the white space after the closing tag.
    Closed,
    Answering,
}

impl ThinkTags {
    pub(super) fn push(&mut self, text: &str, emit: &mut impl FnMut(Delta<'_>)) {
        if self.state == State::Answering {
            return emit(Delta::Text(text));
        }
        if self.state == State::Start && !text.trim_start().is_empty() {
            self.state = State::Opening(self.held.len() + text.len() - text.trim_start().len());
        }
        self.held.push_str(text);
        if let State::Opening(at) = self.state {
            let start = &self.held[at..];
            if start.starts_with(OPEN) {
                self.held.drain(..at + OPEN.len());
                self.state = State::Thinking;
            } else if !OPEN.starts_with(start) {
                return self.flush(emit);
            }
        }
        if self.state == State::Thinking {
            let Some(end) = self.held.find(CLOSE) else {
                let partial = (1..CLOSE.len()).rfind(|&len| self.held.ends_with(&CLOSE[..len]));
                let end = self.held.len() - partial.unwrap_or(0);
                return emit(Delta::Reasoning(self.held.drain(..end).as_str()));
            };
            emit(Delta::Reasoning(&self.held[..end]));
            self.held.drain(..end + CLOSE.len());
            self.state = State::Closed;
        }
        if self.state == State::Closed {
            self.held.drain(..self.held.len() - self.held.trim_start().len());
            self.flush(emit);
        }
    }

    /// Gives up what is held, since no more of a tag can follow.
    pub(super) fn flush(&mut self, emit: &mut impl FnMut(Delta<'_>)) {
        let held = std::mem::take(&mut self.held);
        if self.state == State::Thinking {
            emit(Delta::Reasoning(&held));
        } else if !held.is_empty() {
            self.state = State::Answering;
            emit(Delta::Text(&held));
        }
    }
}

/// The reasoning and the answer of a text that closes a tag which it never opened. A tag that is
/// quoted, in code or in the middle of a sentence is one that the answer speaks of.
pub(super) fn unopened(text: &str) -> Option<(&str, &str)> {
    let (reasoning, answer) = text.split_once(CLOSE)?;
    let is_spoken_of = reasoning.contains(OPEN)
        || reasoning.matches("```").count() % 2 == 1
        || (reasoning.ends_with(['`', '"', '\'', ' ']) && !answer.starts_with(['\n', '\r']))
        || answer.starts_with(['`', '"', '\''])
        || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    (!is_spoken_of).then(|| (reasoning.trim(), answer.trim_start()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_closing_tag_alone_ends_reasoning_unless_it_is_spoken_of() {
        for text in
            ["Four? No.\n</think>\n\nFive", "Four? No.</think>Five", "Four? No. </think>\nFive"]
        {
            assert_eq!(super::unopened(text), Some(("Four? No.", "Five")));
        }
        for text in [
            "End with </think> then.",
            "Use `</think>`.",
            "```\n</think>\n```",
            r#"{"a":"b</think>c"}"#,
        ] {
            assert_eq!(super::unopened(text), None);
        }
    }

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn split<'a>(deltas: impl IntoIterator<Item = &'a str>) -> (String, String) {
        let (mut reasoning, mut answer) = (String::new(), String::new());
        let mut emit = |delta: Delta<'_>| match delta {
            Delta::Reasoning(text) => reasoning += text,
            Delta::Text(text) => answer += text,
            _ => {}
        };
        let mut tags = ThinkTags::default();
        deltas.into_iter().for_each(|delta| tags.push(delta, &mut emit));
        tags.flush(&mut emit);
        (reasoning, answer)
    }

    #[test]
    fn only_a_leading_tag_opens_reasoning() {
        assert_eq!(split(["\n<think>a</think>\n\nb"]), ("a".into(), "b".into()));
        assert_eq!(split(["<think>cut </th"]), ("cut </th".into(), "".into()));
        for answer in ["use <think>a</think>", " <thin", "<thing>", "  "] {
            assert_eq!(split([answer]), ("".into(), answer.into()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_cuts_do_not_matter(text in "( |<think>){0,2}(<think>|</think>|</th|<| |é|a){0,8}") {
            prop_assert_eq!(split(text.split_inclusive(|_| true)), split([&*text]));
        }
    }
}
