//! The start of a long conversation, kept as JSON, since every request would write it the same.

use folkmoot_core::Message;
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::dialect::{Call, Dialect};
use super::history::is_model;

/// With fewer messages, the time saved is not worth their memory.
const FEWEST_KEPT: usize = 16;

/// Wire entries, one JSON value each.
pub(super) type Written = Vec<Box<RawValue>>;

#[derive(Default)]
pub(super) struct PrefixCache {
    origin: String,
    /// What the entries were made from.
    messages: Vec<Message>,
    entries: Written,
    bytes: usize,
}

/// How many leading messages later requests will write alike, if they are worth keeping.
///
/// The last two turns of the user's side may carry cache marks, and a call stays with its results.
pub(super) fn count(messages: &[Message]) -> Option<usize> {
    let mut starts = (FEWEST_KEPT..messages.len()).rev().filter(|&at| opens_reply(messages, at));
    starts.nth(if is_model(messages.last()?) { 2 } else { 1 })
}

fn opens_reply(messages: &[Message], at: usize) -> bool {
    let is_reply = |at: usize| messages.get(at).is_some_and(is_model);
    is_reply(at) && at.checked_sub(1).is_none_or(|before| !is_reply(before))
}

impl PrefixCache {
    /// `call`, with its first `count` messages written already, and the bytes that those take.
    pub(super) fn cover<'a>(
        &'a mut self,
        call: Call<'a>,
        count: usize,
        dialect: &dyn Dialect,
    ) -> serde_json::Result<(Call<'a>, usize)> {
        let (prefix, recent) = call.recent.split_at(count);
        let is_current = self.origin == call.origin
            && self.messages.len() <= count
            && opens_reply(call.recent, self.messages.len())
            && self.messages.iter().zip(prefix).all(|(kept, now)| kept.is_clone_of(now));
        if !is_current {
            *self = Self { origin: call.origin.to_owned(), ..Self::default() };
        }
        let added = &prefix[self.messages.len()..];
        let entries = dialect.entries(&Call { recent: added, ..call })?;
        self.bytes += entries.iter().map(|entry| entry.get().len() + 1).sum::<usize>();
        self.entries.extend(entries);
        self.messages.extend_from_slice(added);
        Ok((Call { earlier: &self.entries, recent, ..call }, self.bytes))
    }
}

pub(super) fn write_each(entries: &[impl Serialize]) -> serde_json::Result<Written> {
    entries.iter().map(to_raw_value).collect()
}

/// A request's list of messages.
pub(super) struct Entries<'a, T> {
    pub first: Option<T>,
    pub earlier: &'a [Box<RawValue>],
    pub recent: Vec<T>,
}

impl<'a, T> Entries<'a, T> {
    pub(super) fn new(call: &Call<'a>, recent: Vec<T>) -> Self {
        Self { first: None, earlier: call.earlier, recent }
    }
}

impl<T: Serialize> Serialize for Entries<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        self.first.iter().try_for_each(|entry| list.serialize_element(entry))?;
        self.earlier.iter().try_for_each(|entry| list.serialize_element(entry))?;
        self.recent.iter().try_for_each(|entry| list.serialize_element(entry))?;
        list.end()
    }
}

#[cfg(test)]
mod tests {
    use folkmoot_core::{Part, Request, Role, ToolCall, ToolResult};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::http::quirks::Quirks;
    use crate::http::{Api, dialect};

    /// What happens to a conversation between two requests.
    #[derive(Debug, Clone)]
    enum Step {
        Talk,
        /// A tool call, whose results the user's next words may follow at once.
        Call {
            is_interrupted: bool,
        },
        Reword(prop::sample::Index),
        Forget(prop::sample::Index),
        OtherModel,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            12 => Just(Step::Talk),
            12 => any::<bool>().prop_map(|is_interrupted| Step::Call { is_interrupted }),
            1 => any::<prop::sample::Index>().prop_map(Step::Reword),
            1 => any::<prop::sample::Index>().prop_map(Step::Forget),
            1 => Just(Step::OtherModel),
        ]
    }

    fn apply(step: Step, number: usize, messages: &mut Vec<Message>, origin: &mut &'static str) {
        let words = || Message::user(format!("\"words\" {number}"));
        match step {
            Step::Talk => messages.extend([Message::assistant(format!("reply {number}")), words()]),
            Step::Call { is_interrupted } => {
                let call = ToolCall::new(format!("call{number}"), "look up", "{}");
                let note = json!({"before": [{"signed": number}], "fields": {"id": "given"}});
                let reply = Message::new(Role::Assistant, [Part::ToolCall(call.clone())]);
                messages.push(reply.with_verbatim("one", json!({"version": 1, "calls": [note]})));
                messages.push(Message::results([ToolResult::ok(&call, "found")]));
                messages.extend(is_interrupted.then(words));
            }
            Step::Reword(index) => {
                let message = index.get_mut(messages);
                if message.role() == Role::User {
                    *message = words();
                }
            }
            Step::Forget(index) => {
                messages.truncate(index.index(messages.len()) + 1);
                messages.pop_if(|last| last.tool_calls().next().is_some());
                messages.push(words());
            }
            Step::OtherModel => *origin = if *origin == "one" { "two" } else { "one" },
        }
    }

    fn body(call: &Call<'_>, api: Api) -> String {
        let mut body = Vec::new();
        dialect::of(api).encode(call, &mut body).unwrap();
        String::from_utf8(body).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_request_is_the_same_with_what_was_kept(
            api in prop::sample::select(Api::ALL),
            steps in prop::collection::vec(step(), 40),
        ) {
            let quirks = Quirks { refuses_user_after_tool: true, ..Quirks::NONE };
            let (mut prefix_cache, mut origin) = (PrefixCache::default(), "one");
            let mut messages = vec![Message::user("start")];
            for (number, step) in std::iter::repeat_n(Step::Talk, 10).chain(steps).enumerate() {
                apply(step, number, &mut messages, &mut origin);
                let Some(count) = count(&messages) else { continue };
                let call = Call {
                    request: &Request::new(&messages).system("rules"),
                    effort: None,
                    earlier: &[],
                    recent: &messages,
                    model: "m",
                    origin,
                    quirks: &quirks,
                    stream: false,
                    prompt_caching: true,
                };
                let (covered, _) = prefix_cache.cover(call, count, dialect::of(api)).unwrap();
                prop_assert!(!covered.earlier.is_empty());
                prop_assert_eq!(body(&covered, api), body(&call, api));
            }
            prop_assert!(!prefix_cache.entries.is_empty());
        }
    }
}
