//! A reply while it is being read, in a form that belongs to no dialect.

use folkmoot_core::model::{Delta, Sink};
use folkmoot_core::{
    Finish, Message, ModelError, Money, Part, Reply, Role, ToolCall, ToolSpec, Usage,
};
use serde_json::{Map, Value};

use super::history::{self, Note};
use super::think::{self, ThinkTags};
use super::{reader, wire_name};

/// What a piece counts for beside its text, so that endless empty pieces reach the size limit.
const PIECE_BYTES: usize = 256;

pub(super) struct Draft<'a> {
    output: Output<'a>,
    tags: ThinkTags,
    bytes: usize,
    /// Fields that go back on the message as a whole.
    pub kept: Map<String, Value>,
    pub finish: Option<Finish>,
    pub usage: Option<Usage>,
    pub cost: Option<Money>,
    /// Whether the provider says that it kept the call within a region.
    pub is_regional: bool,
}

struct Output<'a> {
    sink: Sink<'a>,
    reasoning: String,
    refusal: String,
    pieces: Vec<Piece>,
    /// Whether more text joins the last piece.
    text_is_open: bool,
    /// Blocks that go back before the next piece.
    blocks: Vec<Value>,
}

/// A text or a tool call.
struct Piece {
    call: Option<CallHead>,
    /// The text, or the arguments.
    body: String,
    note: Note,
}

#[derive(Default)]
struct CallHead {
    id: String,
    name: String,
}

/// One of a draft's tool calls.
#[derive(Debug, Clone, Copy)]
pub(super) struct CallSlot(usize);

impl<'a> Draft<'a> {
    pub(super) fn new(sink: Sink<'a>) -> Self {
        let output = Output {
            sink,
            reasoning: String::new(),
            refusal: String::new(),
            pieces: Vec::new(),
            text_is_open: false,
            blocks: Vec::new(),
        };
        let (tags, kept) = Default::default();
        Self {
            output,
            tags,
            bytes: 0,
            kept,
            finish: None,
            usage: None,
            cost: None,
            is_regional: false,
        }
    }

    /// How much output has arrived.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts output that a decoder holds for now.
    pub(super) fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    pub(super) fn text(&mut self, text: &str) {
        self.bytes += text.len();
        self.tags.push(text, &mut |delta| self.output.add(delta));
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        self.bytes += text.len();
        self.output.add(Delta::Reasoning(text));
    }

    pub(super) fn refusal(&mut self, text: &str) {
        self.bytes += text.len();
        self.output.refusal.push_str(text);
    }

    /// Ends the current text, and returns the fields that go back with it, unless it is blank.
    pub(super) fn end_text(&mut self) -> Option<&mut Map<String, Value>> {
        self.tags.flush(&mut |delta| self.output.add(delta));
        if !std::mem::take(&mut self.output.text_is_open) {
            return None;
        }
        if let Some(blank) = self.output.pieces.pop_if(|piece| piece.body.trim().is_empty()) {
            self.output.blocks.splice(..0, blank.note.before);
            return None;
        }
        self.output.pieces.last_mut().map(|piece| &mut piece.note.fields)
    }

    /// Keeps a field to go back with the current text, or else with the next.
    pub(super) fn keep_with_text(&mut self, name: &str, value: Value) {
        self.output.open_text();
        if let Some(piece) = self.output.pieces.last_mut() {
            piece.note.fields.insert(name.to_owned(), value);
        }
    }

    /// Keeps a block, such as signed reasoning, to go back before the next text or call. With
    /// neither it is dropped, as the APIs refuse reasoning that leads to nothing.
    pub(super) fn keep_block(&mut self, block: Value) {
        self.end_text();
        self.bytes += PIECE_BYTES;
        self.output.blocks.push(block);
    }

    /// Forgets the blocks that no text or call has followed yet.
    pub(super) fn drop_blocks(&mut self) {
        self.output.blocks.clear();
    }

    pub(super) fn start_call(&mut self) -> CallSlot {
        self.end_text();
        self.bytes += PIECE_BYTES;
        self.output.start(Some(CallHead::default()));
        CallSlot(self.output.pieces.len() - 1)
    }

    /// Adds to a call. Its id and name are the first that are not empty, since servers repeat them.
    pub(super) fn extend_call(&mut self, slot: CallSlot, id: &str, name: &str, arguments: &str) {
        let Some(Piece { call: Some(head), body, .. }) = self.output.pieces.get_mut(slot.0) else {
            return;
        };
        for (field, value) in [(&mut head.id, id), (&mut head.name, name)] {
            if field.is_empty() {
                self.bytes += value.len();
                field.push_str(value);
            }
        }
        self.bytes += arguments.len();
        body.push_str(arguments);
    }

    /// The call so far: its id, name and arguments.
    pub(super) fn call(&self, slot: CallSlot) -> (&str, &str, &str) {
        match self.output.pieces.get(slot.0) {
            Some(Piece { call: Some(head), body, .. }) => (&head.id, &head.name, body),
            _ => ("", "", ""),
        }
    }

    /// Keeps a field to go back with a call.
    pub(super) fn keep_with_call(&mut self, slot: CallSlot, name: &str, value: Value) {
        if let Some(piece) = self.output.pieces.get_mut(slot.0) {
            piece.note.fields.insert(name.to_owned(), value);
        }
    }

    /// `error` with the bill, if the server has given it.
    pub(super) fn bill(&self, error: ModelError) -> ModelError {
        match self.credible_usage() {
            Some(usage) => error.billed(usage, self.cost),
            None => error,
        }
    }

    /// Servers that do not count send zeros, which would make every call free.
    fn credible_usage(&self) -> Option<Usage> {
        let has_output = self.bytes > 0;
        self.usage
            .filter(|usage| usage.input_tokens > 0 && (usage.output_tokens > 0 || !has_output))
    }

    pub(super) fn into_reply(
        mut self,
        tools: &[ToolSpec],
        origin: &str,
    ) -> Result<Reply, ModelError> {
        let finish = self.finish.ok_or_else(|| reader::interrupted("the stream just stops"))?;
        self.end_text();
        self.output.split_unopened_thinking();
        let usage = self.credible_usage();
        let Output { reasoning, refusal, mut pieces, .. } = self.output;
        // A call that was cut before its arguments must not run as one that has none.
        if let Some(last) = pieces.last_mut().filter(|last| last.body.trim().is_empty())
            && finish == Finish::Truncated
        {
            last.body.push('{');
        }
        let finish = if refusal.is_empty() { finish } else { Finish::Refused };

        let mut parts = Vec::with_capacity(pieces.len());
        parts.extend((!reasoning.trim().is_empty()).then_some(Part::Reasoning(reasoning)));
        let (mut text_notes, mut call_notes) = (Vec::new(), Vec::new());
        for Piece { call, body, note } in pieces {
            if let Some(CallHead { id, name }) = call {
                let name = wire_name::original(name, tools);
                let arguments =
                    wire_name::original_arguments(body, tools.iter().find(|it| it.name == name));
                parts.push(Part::ToolCall(ToolCall::new(id, name, arguments)));
                call_notes.push(note);
            } else {
                parts.push(Part::Text(body));
                text_notes.push(note);
            }
        }
        parts.extend((!refusal.is_empty()).then_some(Part::Refusal(refusal)));

        let mut message = Message::new(Role::Assistant, parts);
        if let Some(data) = history::verbatim(self.kept, text_notes, call_notes) {
            message = message.with_verbatim(origin, data);
        }
        Ok(Reply::new(message).finish(finish).usage(usage).cost(self.cost))
    }
}

impl Output<'_> {
    fn add(&mut self, delta: Delta<'_>) {
        match delta {
            Delta::Reasoning(text) if !text.is_empty() => self.reasoning.push_str(text),
            Delta::Text(text) if !text.is_empty() => {
                self.open_text();
                if let Some(piece) = self.pieces.last_mut() {
                    piece.body.push_str(text);
                }
            }
            _ => return,
        }
        (self.sink)(delta);
    }

    /// Where the chat template wrote `<think>` itself, only the closing tag shows that the text so
    /// far was reasoning.
    fn split_unopened_thinking(&mut self) {
        let first =
            self.pieces.first_mut().filter(|it| it.call.is_none() && self.reasoning.is_empty());
        let Some(Piece { body, .. }) = first else { return };
        let Some((reasoning, answer)) = think::unopened(body) else { return };
        [Delta::Restart, Delta::Reasoning(reasoning), Delta::Text(answer)]
            .into_iter()
            .for_each(&mut *self.sink);
        (self.reasoning, *body) = (reasoning.to_owned(), answer.to_owned());
    }

    fn open_text(&mut self) {
        if !std::mem::replace(&mut self.text_is_open, true) {
            self.start(None);
        }
    }

    fn start(&mut self, call: Option<CallHead>) {
        let note = Note { before: std::mem::take(&mut self.blocks), fields: Map::new() };
        self.pieces.push(Piece { call, body: String::new(), note });
    }
}
