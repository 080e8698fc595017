//! An agent's history, which is valid for every API after any turn, however that ended.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot_core::model::OutputSchema;
use folkmoot_core::text::json_len;
use folkmoot_core::{Event, Message, Part, Role, ToolResult, ToolSpec, Usage};
use xxhash_rust::xxh3::xxh3_64_with_seed as mix;

use crate::Agent;

// What providers add to the text, in tokens. Each is above the most that we know of.
const PER_REQUEST: u64 = 96;
const PER_PART: u64 = 16;
const TOOL_PREAMBLE: u64 = 560;

const BLANK_INPUT: &str = "(empty message)";
const BLANK_REPLY: &str = "(no answer)";
const NO_REPLY: &str = "(interrupted before an answer)";
const NO_RESULT: &str = "The call was interrupted. Whether the tool did its work is unknown.";

/// The size and digest of what comes before an agent's messages in every request.
pub(crate) struct Preamble {
    bound: u64,
    digest: u64,
}

impl Preamble {
    pub(crate) fn new(agent: &Agent, tools: &[ToolSpec]) -> Self {
        let mut bound = PER_REQUEST + agent.system.len() as u64;
        let settings = format!("{:?} {:?}", agent.temperature, agent.max_output_tokens);
        let mut digest = mix(agent.system.as_bytes(), mix(settings.as_bytes(), 0));
        for tool in tools {
            bound += PER_PART + json_len(tool) as u64;
            digest =
                mix_all(digest, &[&tool.name, &tool.description, &tool.parameters.to_string()]);
        }
        Self { bound: bound + if tools.is_empty() { 0 } else { TOOL_PREAMBLE }, digest }
    }
}

#[derive(Default)]
pub(crate) struct Conversation {
    messages: Vec<Message>,
    tally: Tally,
    /// The length and tally when the present turn began.
    mark: (usize, Tally),
    /// The results so far for the calls of the last message.
    results: Vec<Option<ToolResult>>,
    turns: u32,
}

/// Running figures, so that a call need not walk the history.
#[derive(Clone, Default)]
struct Tally {
    digest: u64,
    bound: u64,
    /// How many messages the journal has for this agent.
    journaled: usize,
    anchor: Option<Anchor>,
}

/// What a model last reported, and the byte bound at that point.
#[derive(Clone)]
struct Anchor {
    model: Arc<str>,
    tokens: u64,
    bound: u64,
}

impl Conversation {
    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn turns(&self) -> u32 {
        self.turns
    }

    pub(crate) fn this_turn(&self) -> &[Message] {
        &self.messages[self.mark.0..]
    }

    pub(crate) fn begin(&mut self, turn: u32, input: Message) {
        self.turns = turn;
        self.mark = (self.messages.len(), self.tally.clone());
        self.push_user(input);
    }

    pub(crate) fn push_user(&mut self, message: Message) {
        let is_blank = message.parts().iter().all(is_blank_text);
        self.push(if is_blank { Message::user(BLANK_INPUT) } else { message });
    }

    pub(crate) fn push_reply(&mut self, reply: &Message) {
        self.results = reply.tool_calls().map(|_| None).collect();
        if self.results.is_empty() && reply.text().trim().is_empty() {
            let refusal = reply.refusal().filter(|reason| !reason.trim().is_empty());
            self.push(Message::assistant(refusal.unwrap_or(BLANK_REPLY)));
        } else if reply.parts().iter().any(is_blank_text) {
            let parts = reply.parts().iter().filter(|part| !is_blank_text(part)).cloned();
            self.push(reply.clone().with_parts(parts));
        } else {
            self.push(reply.clone());
        }
    }

    /// Takes one result. With the last, all of them become a message, in the order of the calls.
    pub(crate) fn set_result(&mut self, call: usize, result: ToolResult) {
        if let Some(slot) = self.results.get_mut(call) {
            *slot = Some(result);
            if self.results.iter().all(Option::is_some) {
                self.push_results();
            }
        }
    }

    fn push_results(&mut self) {
        let results = std::mem::take(&mut self.results);
        let calls = self.messages.last().into_iter().flat_map(Message::tool_calls);
        let filled = calls
            .zip(results)
            .map(|(call, result)| result.unwrap_or_else(|| ToolResult::error(call, NO_RESULT)));
        self.push(Message::results(filled));
    }

    /// Ends the turn. An input that got no reply is forgotten, so that sending it again does not
    /// double it; anything further along is kept and rounded off.
    pub(crate) fn seal(&mut self) {
        if !self.results.is_empty() {
            self.push_results();
        }
        if self.this_turn().len() <= 1 {
            self.rewind();
        } else if self.messages.last().is_some_and(|last| last.role() != Role::Assistant) {
            self.push(Message::assistant(NO_REPLY));
        }
    }

    /// Forgets the present turn.
    pub(crate) fn rewind(&mut self) {
        self.messages.truncate(self.mark.0);
        self.tally = self.mark.1.clone();
        self.results.clear();
    }

    /// Takes in a whole turn from a recording, without running it.
    pub(crate) fn absorb<'a>(&mut self, events: impl Iterator<Item = &'a Event>) {
        let mut positions = HashMap::new();
        for event in events {
            match event {
                Event::TurnStarted(started) => self.begin(started.turn, started.input.clone()),
                Event::ModelReplied(replied) => self.push_reply(&replied.message),
                Event::RepairAsked(repair) => self.push_user(repair.message.clone()),
                Event::ToolStarted(started) => {
                    positions.insert(started.effect, started.place.call);
                }
                Event::ToolFinished(finished) => {
                    if let Some(Some(call)) = positions.get(&finished.effect) {
                        self.set_result(*call as usize, finished.result.clone());
                    }
                }
                _ => {}
            }
        }
        self.seal();
    }

    fn push(&mut self, message: Message) {
        self.tally.bound += bound_of(&message);
        self.tally.digest =
            message.parts().iter().fold(self.tally.digest, |digest, part| match part {
                Part::Text(text) => mix_all(digest, &[text]),
                Part::ToolCall(call) => mix_all(digest, &[&call.id, &call.name, &call.arguments]),
                Part::ToolResult(result) => mix_all(digest, &[&result.call_id, &result.content]),
                _ => digest,
            });
        self.messages.push(message);
    }

    /// How many messages the journal has, and those that it lacks. They now count as journaled.
    pub(crate) fn take_unjournaled(&mut self) -> (usize, &[Message]) {
        let kept = std::mem::replace(&mut self.tally.journaled, self.messages.len());
        (kept, &self.messages[kept..])
    }

    /// A digest of the next request. It is stored, so it must never change for the same request.
    pub(crate) fn digest(&self, preamble: &Preamble, schema: Option<&OutputSchema>) -> String {
        let schema = schema.map(|output| output.schema.to_string()).unwrap_or_default();
        let digest = mix(&preamble.digest.to_le_bytes(), self.tally.digest);
        format!("{:016x}", mix(schema.as_bytes(), digest))
    }

    /// Notes what `model` reported for the present messages, before `reply` joins them.
    pub(crate) fn anchor(&mut self, model: &str, usage: Usage, reply: &Message) {
        // Opaque reasoning may stand for more tokens than it has bytes.
        let hidden = usage.output_tokens.saturating_sub(bound_of(reply));
        let tokens =
            usage.input_tokens.saturating_add(if reply.has_verbatim() { hidden } else { 0 });
        self.tally.anchor = Some(Anchor { model: model.into(), tokens, bound: self.tally.bound });
    }

    /// The bytes of the next request, margins included.
    pub(crate) fn bytes(&self, preamble: &Preamble) -> u64 {
        preamble.bound + self.tally.bound
    }

    /// An upper bound on the next request's input, as the tokens that `model` has reported plus a
    /// token for every byte that it has not seen.
    pub(crate) fn input_bound(&self, preamble: &Preamble, model: &str) -> (u64, u64) {
        match self.tally.anchor.as_ref().filter(|anchor| *anchor.model == *model) {
            Some(anchor) => (anchor.tokens, self.tally.bound - anchor.bound),
            None => (0, self.bytes(preamble)),
        }
    }
}

fn bound_of(message: &Message) -> u64 {
    message.byte_len() as u64 + PER_PART * message.parts().len() as u64
}

fn is_blank_text(part: &Part) -> bool {
    matches!(part, Part::Text(text) if text.trim().is_empty())
}

fn mix_all(digest: u64, texts: &[&str]) -> u64 {
    texts.iter().fold(digest, |digest, text| mix(text.as_bytes(), digest))
}
