//! An agent's history, which is valid for every API after any turn, however that ended.

mod mind;
mod preamble;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use folkmoot_cognition::context::{Pins, Window, bound_of};
use folkmoot_core::event::Pin;
use folkmoot_core::model::{Memo, OutputSchema};
use folkmoot_core::{Event, Message, Part, Role, ToolResult, Usage};
use xxhash_rust::xxh3::xxh3_64_with_seed as mix;

pub(crate) use self::preamble::{PER_REQUEST, Preamble};

const BLANK_INPUT: &str = "(empty message)";
const BLANK_REPLY: &str = "(no answer)";
const NO_REPLY: &str = "(interrupted before an answer)";
const NO_RESULT: &str = "The call was interrupted. Whether the tool did its work is unknown.";

pub(crate) struct Conversation {
    preamble: Preamble,
    state: State,
    /// The present turn's messages, as they were before any compression.
    this_turn: Vec<Message>,
    /// Those of earlier turns.
    archive: BTreeMap<u32, Vec<Message>>,
    /// The results so far for the calls of the last message.
    results: Vec<Option<ToolResult>>,
    turns: u32,
    memo: Memo,
}

/// All that shapes the next request.
#[derive(Clone)]
pub(crate) struct State {
    window: Window,
    pins: Pins,
    /// The system prompt with the pins.
    system: Arc<str>,
    /// A digest and the bound of the messages so far, after each of them.
    running: Vec<(u64, u64)>,
    /// How many messages, and whether the pins, the journal has for this agent.
    journaled: (usize, bool),
    anchor: Option<Anchor>,
    was_compressed: bool,
    /// A size that the provider has refused as too long.
    refused_tokens: Option<u64>,
}

/// What a model last reported, and the byte bound at that point.
#[derive(Clone)]
struct Anchor {
    model: Arc<str>,
    tokens: u64,
    bound: u64,
}

/// The size of a request, in the ways that the budget and the window need it.
#[derive(Clone, Default)]
pub(crate) struct Size {
    /// Its bytes, margins included.
    pub(crate) bytes: u64,
    /// A tighter bound for the model that has reported on most of it.
    pub(crate) anchored: Option<(Arc<str>, u64)>,
    /// The tokens of what has been measured, and the bytes of the rest.
    pub(crate) estimate: (u64, u64),
}

impl Conversation {
    pub(crate) fn new(preamble: Preamble, can_recall: bool) -> Self {
        let state = State {
            window: Window::new(preamble.bound, can_recall),
            pins: Pins::default(),
            system: Arc::clone(&preamble.system),
            running: Vec::new(),
            journaled: (0, true),
            anchor: None,
            was_compressed: false,
            refused_tokens: None,
        };
        Self {
            preamble,
            state,
            this_turn: Vec::new(),
            archive: BTreeMap::new(),
            results: Vec::new(),
            turns: 0,
            memo: Memo::default(),
        }
    }

    /// Takes in the text of an earlier conversation, in the shape that every API accepts.
    pub(crate) fn seed(&mut self, history: &[Message]) {
        let said =
            history.iter().filter(|it| it.role() != Role::Tool && !it.text().trim().is_empty());
        let said: Vec<&Message> = said.skip_while(|it| it.role() != Role::User).collect();
        for run in said.chunk_by(|one, next| one.role() == next.role()) {
            let text = run.iter().map(|it| it.text()).collect::<Vec<_>>().join("\n\n");
            self.push(Message::new(run[0].role(), [Part::Text(text)]));
        }
        if said.last().is_some_and(|last| last.role() == Role::User) {
            self.push(Message::assistant(NO_REPLY));
        }
    }

    pub(crate) fn system(&self) -> &Arc<str> {
        &self.state.system
    }

    pub(crate) fn messages(&self) -> &[Message] {
        self.state.window.messages()
    }

    pub(crate) fn memo(&self) -> &Memo {
        &self.memo
    }

    pub(crate) fn turns(&self) -> u32 {
        self.turns
    }

    pub(crate) fn this_turn(&self) -> &[Message] {
        &self.this_turn
    }

    pub(crate) fn begin(&mut self, turn: u32, input: Message) {
        self.turns = turn;
        self.this_turn.clear();
        self.results.clear();
        self.state.window.begin_turn();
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
        let calls = self.this_turn.last().into_iter().flat_map(Message::tool_calls);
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
        if self.this_turn.len() <= 1 {
            self.state.window.drop_turn();
            return self.rewritten_from(self.messages().len());
        }
        if self.this_turn.last().is_some_and(|last| last.role() != Role::Assistant) {
            self.push(Message::assistant(NO_REPLY));
        }
        self.archive.insert(self.turns, std::mem::take(&mut self.this_turn));
    }

    pub(crate) fn checkpoint(&self) -> State {
        self.state.clone()
    }

    pub(crate) fn restore(&mut self, checkpoint: State) {
        self.state = checkpoint;
    }

    /// Takes in a whole turn from a recording, without running it.
    pub(crate) fn absorb<'a>(&mut self, events: impl Iterator<Item = &'a Event>) {
        let mut positions = HashMap::new();
        for event in events {
            match event {
                Event::TurnStarted(started) => self.begin(started.turn, started.input.clone()),
                Event::ModelRequested(request) => {
                    positions.insert(request.effect, (None, request.is_summary()));
                }
                Event::ModelReplied(replied)
                    if positions.get(&replied.effect) != Some(&(None, true)) =>
                {
                    self.push_reply(&replied.message);
                }
                Event::RepairAsked(repair) => self.push_user(repair.message.clone()),
                Event::Cognition(change) => self.apply(change),
                Event::ToolStarted(started) => {
                    positions.insert(started.effect, (started.place.call, false));
                }
                Event::ToolFinished(finished) => {
                    if let Some((Some(call), _)) = positions.get(&finished.effect) {
                        self.set_result(*call as usize, finished.result.clone());
                    }
                }
                _ => {}
            }
        }
        self.seal();
        // What the recording sent is not known here, so the next request is journaled whole.
        self.state.journaled = (0, false);
    }

    fn push(&mut self, message: Message) {
        self.state.running.push(follow(self.totals(), &message));
        self.state.window.push(self.turns, message.clone());
        self.this_turn.push(message);
    }

    /// Brings the running figures up to date after messages changed from `position` on.
    fn rewritten_from(&mut self, position: usize) {
        let state = &mut self.state;
        state.running.truncate(position);
        let intact = state.running.last().copied().unwrap_or_default();
        state.anchor.take_if(|anchor| anchor.bound > intact.1);
        state.journaled.0 = state.journaled.0.min(position);
        let later = state.window.messages().iter().skip(position);
        state.running.extend(later.scan(intact, |totals, message| {
            *totals = follow(*totals, message);
            Some(*totals)
        }));
    }

    fn totals(&self) -> (u64, u64) {
        self.state.running.last().copied().unwrap_or_default()
    }

    /// How many messages the journal has, those that it lacks, and the pins if it lacks them. All
    /// of it now counts as journaled.
    pub(crate) fn take_unjournaled(&mut self) -> (usize, Vec<Message>, Option<Vec<Pin>>) {
        let all = (self.messages().len(), true);
        let (kept, has_pins) = std::mem::replace(&mut self.state.journaled, all);
        (kept, self.messages()[kept..].to_vec(), (!has_pins).then(|| self.pins().to_vec()))
    }

    /// A digest of the next request. It is stored, so it must never change for the same request.
    pub(crate) fn digest(&self, schema: Option<&OutputSchema>) -> String {
        let schema = schema.map(|output| output.schema.to_string()).unwrap_or_default();
        let digest = mix(&self.preamble.digest.to_le_bytes(), self.totals().0);
        format!("{:016x}", mix_all(digest, &[self.pinned_text(), &schema]))
    }

    fn pinned_text(&self) -> &str {
        &self.state.system[self.preamble.system.len()..]
    }

    /// Notes what `model` reported for the present messages, before `reply` joins them.
    pub(crate) fn anchor(&mut self, model: &str, usage: Usage, reply: &Message) {
        // Opaque reasoning may stand for more tokens than it has bytes.
        let hidden = usage.output_tokens.saturating_sub(bound_of(reply));
        let tokens =
            usage.input_tokens.saturating_add(if reply.has_verbatim() { hidden } else { 0 });
        self.state.anchor = Some(Anchor { model: model.into(), tokens, bound: self.totals().1 });
        self.state.window.measure(usage.input_tokens);
    }

    pub(crate) fn size(&self) -> Size {
        let bound = self.totals().1;
        let anchored = |anchor: &Anchor| {
            (Arc::clone(&anchor.model), anchor.tokens.saturating_add(bound - anchor.bound))
        };
        Size {
            bytes: self.preamble.bound + self.pinned_text().len() as u64 + bound,
            anchored: self.state.anchor.as_ref().map(anchored),
            estimate: self.state.window.size(),
        }
    }
}

fn follow((digest, bound): (u64, u64), message: &Message) -> (u64, u64) {
    let digest = message.parts().iter().fold(digest, |digest, part| match part {
        Part::Text(text) => mix_all(digest, &[text]),
        Part::ToolCall(call) => mix_all(digest, &[&call.id, &call.name, &call.arguments]),
        Part::ToolResult(result) => mix_all(digest, &[&result.call_id, &result.content]),
        _ => digest,
    });
    (digest, bound + bound_of(message))
}

fn is_blank_text(part: &Part) -> bool {
    matches!(part, Part::Text(text) if text.trim().is_empty())
}

pub(crate) fn mix_all(digest: u64, texts: &[&str]) -> u64 {
    texts.iter().fold(digest, |digest, text| mix(text.as_bytes(), digest))
}
