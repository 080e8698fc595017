//! What a conversation is made of, and what can be read from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use folkmoot_cognition::context::{Include, Pins, Window, bound_of, transcript};
use folkmoot_core::approval::Response;
use folkmoot_core::event::{ModelReplied, Pin};
use folkmoot_core::model::Memo;
use folkmoot_core::{Error, Media, Message, Part, Role, Spend, ToolResult, ToolSpec};

use super::description::Description;
use crate::digest;

pub(super) const NO_REPLY: &str = "(interrupted before an answer)";

pub(crate) struct Conversation {
    pub(super) description: Arc<Description>,
    /// The tools that a toolset has put in the place of the description's, and their bound.
    pub(super) changed_tools: Option<(Arc<[ToolSpec]>, u64)>,
    pub(super) window: Window,
    pub(super) pins: Pins,
    /// The system prompt with the pins.
    pub(super) system: Arc<str>,
    /// A digest and the bound of the messages so far, after each of them.
    pub(super) running: Vec<(u64, u64)>,
    /// How many of the messages, and which pins, the journal's last request has.
    pub(super) journaled: (usize, Vec<Pin>),
    pub(super) anchor: Option<Anchor>,
    pub(super) was_compressed: bool,
    pub(super) has_unknown_part: bool,
    /// Whether any message has or had an image or a PDF.
    pub(super) has_media: bool,
    /// A size that the provider has refused as too long.
    pub(super) refused_tokens: Option<u64>,
    /// The messages of earlier turns, as they were before any compression.
    pub(super) archive: BTreeMap<u32, Vec<Message>>,
    /// The number of its latest turn.
    pub(crate) turns: u32,
    /// The effect that gave its latest reply.
    pub(crate) last_reply_effect: u64,
    pub(crate) turn: Option<Box<OpenTurn>>,
    pub(super) memo: Memo,
}

/// What a model last reported, and the byte bound at that point.
pub(super) struct Anchor {
    pub(super) model: Arc<str>,
    pub(super) tokens: u64,
    pub(super) bound: u64,
}

/// A turn that has started and not ended.
#[derive(Default)]
pub(crate) struct OpenTurn {
    pub(crate) number: u32,
    /// Its messages, as they were before any compression.
    pub(crate) messages: Vec<Message>,
    /// The images and PDFs of its input, or else of the latest input that had any.
    pub(crate) attachments: Vec<Media>,
    /// The step of its latest model call; 0 before the first.
    pub(crate) step: u32,
    pub(crate) tool_steps: u32,
    pub(crate) repairs: u32,
    /// How many replies in a row the output limit has cut in a tool call.
    pub(crate) cut_calls: u32,
    pub(crate) spend: Spend,
    /// The model call that has no outcome yet.
    pub(crate) request: Option<OpenRequest>,
    /// The reply that has yet to be acted on.
    pub(crate) reply: Option<ModelReplied>,
    /// One for each of that reply's tool calls.
    pub(crate) calls: Vec<CallState>,
    /// The latest reply whose calls have all ended.
    pub(crate) acted_on: Option<ModelReplied>,
    /// The ids of the questions about those calls, each with its response.
    pub(crate) questions: Vec<(String, Option<Response>)>,
    /// Why the latest model call gave nothing to go on with.
    pub(crate) failure: Option<Error>,
    /// How often the provider has found the next request too long.
    pub(super) overflows: u32,
    /// How often it has found the request for a summary too long.
    pub(super) summary_overflows: u32,
    /// Whether all has been done to make the next request fit.
    pub(crate) is_compressed: bool,
    /// A summary that has yet to be used, after the digest of the request for it.
    pub(crate) summary: Option<(String, String)>,
}

pub(crate) struct OpenRequest {
    pub(crate) effect: u64,
    pub(crate) is_summary: bool,
    /// Its digest when it was first made, which is part of the id of a remote agent's task.
    pub(crate) first_digest: String,
    pub(crate) digest: String,
    pub(crate) model: String,
}

#[derive(Default)]
pub(crate) struct CallState {
    /// Its effect, once it has started.
    pub(crate) effect: Option<u64>,
    pub(crate) result: Option<ToolResult>,
}

impl Conversation {
    /// A conversation that starts with the text and media of `history`, in the shape that every API accepts.
    pub(crate) fn new(
        description: Arc<Description>,
        can_recall: bool,
        history: &[Message],
    ) -> Self {
        let mut conversation = Self {
            window: Window::new(description.bound, can_recall),
            system: Arc::clone(&description.agent.system),
            description,
            changed_tools: None,
            pins: Pins::default(),
            running: Vec::new(),
            journaled: Default::default(),
            anchor: None,
            was_compressed: false,
            has_unknown_part: false,
            has_media: false,
            refused_tokens: None,
            archive: BTreeMap::new(),
            turns: 0,
            last_reply_effect: 0,
            turn: None,
            memo: Memo::default(),
        };
        let has_content =
            |it: &Message| !it.text().trim().is_empty() || it.media().next().is_some();
        let said = history.iter().filter(|it| it.role() != Role::Tool && has_content(it));
        let said: Vec<&Message> = said.skip_while(|it| it.role() != Role::User).collect();
        for run in said.chunk_by(|one, next| one.role() == next.role()) {
            let text = run.iter().map(|it| it.text()).collect::<Vec<_>>().join("\n\n");
            let media = run.iter().flat_map(|it| it.media()).cloned();
            conversation.push(Message::new(run[0].role(), [Part::Text(text)]).with_media(media));
        }
        if said.last().is_some_and(|last| last.role() == Role::User) {
            conversation.push(Message::assistant(NO_REPLY));
        }
        conversation
    }

    pub(crate) fn messages(&self) -> &[Message] {
        self.window.messages()
    }

    /// The tools on offer, if they are not those that the agent joined with.
    pub(crate) fn changed_tools(&self) -> Option<&Arc<[ToolSpec]>> {
        self.changed_tools.as_ref().map(|(tools, _)| tools)
    }

    /// A bound on all that comes before the messages.
    pub(super) fn fixed_bound(&self) -> u64 {
        let Description { agent, bound, tool_bound, .. } = &*self.description;
        let tools = self.changed_tools.as_ref().map_or(*tool_bound, |(_, bound)| *bound);
        bound - tool_bound + tools + (self.system.len() - agent.system.len()) as u64
    }

    pub(crate) fn pins(&self) -> &Pins {
        &self.pins
    }

    /// The window of its models, if that is known.
    pub(crate) fn context_window(&self) -> Option<u64> {
        self.description.agent.context_window
    }

    /// The messages of `turn` before any compression, if it was kept.
    pub(crate) fn messages_of(&self, turn: u32) -> Option<&[Message]> {
        let open = self.turn.as_ref().filter(|open| open.number == turn);
        open.map(|open| &open.messages).or_else(|| self.archive.get(&turn)).map(Vec::as_slice)
    }

    pub(crate) fn recall(&self, turn: u32, include: Include) -> Result<String, String> {
        match self.messages_of(turn) {
            Some(messages) => Ok(transcript(messages, include)),
            None if (1..=self.turns).contains(&turn) => {
                Err(format!("turn {turn} got no reply, and was not kept"))
            }
            None => Err(format!("there is no turn {turn}; choose one from 1 to {}", self.turns)),
        }
    }

    pub(super) fn push(&mut self, message: Message) {
        self.has_unknown_part |=
            message.parts().iter().any(|part| matches!(part, Part::Unknown(_)));
        self.has_media |= message.media().next().is_some();
        self.running.push(add_to_totals(self.totals(), &message));
        self.turn.iter_mut().for_each(|turn| turn.messages.push(message.clone()));
        self.window.push(self.turns, message);
    }

    /// Brings the running figures up to date after messages changed from `position` on.
    pub(super) fn rewritten_from(&mut self, position: usize) {
        self.running.truncate(position);
        let intact = self.totals();
        self.anchor.take_if(|anchor| anchor.bound > intact.1);
        self.journaled.0 = self.journaled.0.min(position);
        let later = self.window.messages().iter().skip(position);
        self.running.extend(later.scan(intact, |totals, message| {
            *totals = add_to_totals(*totals, message);
            Some(*totals)
        }));
    }

    pub(super) fn totals(&self) -> (u64, u64) {
        self.running.last().copied().unwrap_or_default()
    }
}

fn add_to_totals((so_far, bound): (u64, u64), message: &Message) -> (u64, u64) {
    let digest = message.parts().iter().fold(so_far, |so_far, part| match part {
        Part::Text(text) => digest::mix(so_far, &[text]),
        Part::ToolCall(call) => digest::mix(so_far, &[&call.id, &call.name, &call.arguments]),
        Part::ToolResult(result) => digest::mix(so_far, &[&result.call_id, &result.content]),
        _ => so_far,
    });
    let digest = message.media().fold(digest, |so_far, it| digest::mix(so_far, &[it.sha256()]));
    (digest, bound + bound_of(message))
}
