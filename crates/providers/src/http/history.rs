//! A conversation as every dialect sends it, and the verbatim data that goes back with it.
//!
//! That data is `{"version": 1, "message": FIELDS, "texts": [NOTE], "calls": [NOTE]}`, with a note
//! `{"before": [BLOCK], "fields": FIELDS}` for each text and each call, and empty members left out.
//! Notes go by position, so they outlive a change of call ids.

use std::borrow::Cow;

use folkmoot_core::{Media, Message, Part, Role, ToolCall, ToolResult};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const VERSION: u64 = 1;

/// Stands in for a message with nothing to send, which the APIs refuse.
const NO_TEXT: &str = "(no text)";

/// What goes back with one text or call.
pub(super) struct Note {
    pub before: Vec<Value>,
    pub fields: Map<String, Value>,
}

impl Note {
    fn is_empty(&self) -> bool {
        self.before.is_empty() && self.fields.is_empty()
    }
}

/// The verbatim data of a reply, if it has any.
pub(super) fn verbatim(
    fields: Map<String, Value>,
    texts: Vec<Note>,
    calls: Vec<Note>,
) -> Option<Value> {
    if fields.is_empty() && texts.iter().chain(&calls).all(Note::is_empty) {
        return None;
    }
    let list = |mut notes: Vec<Note>| {
        while notes.pop_if(|note| note.is_empty()).is_some() {}
        let note =
            |note: Note| filled([("before", note.before.into()), ("fields", note.fields.into())]);
        notes.into_iter().map(note).collect::<Value>()
    };
    let mut data =
        filled([("message", fields.into()), ("texts", list(texts)), ("calls", list(calls))]);
    data.insert("version".to_owned(), VERSION.into());
    Some(data.into())
}

fn filled<const N: usize>(members: [(&str, Value); N]) -> Map<String, Value> {
    let is_empty = |value: &Value| {
        value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
    };
    let members = members.into_iter().filter(|(_, value)| !is_empty(value));
    members.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Neighbouring messages of one side: the model, or the user and the tools.
#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    messages: &'a [Message],
    origin: &'a str,
}

/// The turns of a conversation. They alternate between the sides.
pub(super) fn turns<'a>(
    messages: &'a [Message],
    origin: &'a str,
) -> impl Iterator<Item = Turn<'a>> {
    let same_side = |a: &Message, b: &Message| is_model(a) == is_model(b);
    messages.chunk_by(same_side).map(move |messages| Turn { messages, origin })
}

pub(super) fn is_model(message: &Message) -> bool {
    message.role() == Role::Assistant
}

/// Something to send, with what the model asked to have back with it.
pub(super) struct Item<'a> {
    pub content: Content<'a>,
    pub before: &'a [Value],
    pub fields: Option<&'a Map<String, Value>>,
}

pub(super) enum Content<'a> {
    Text(&'a str),
    Call(&'a ToolCall),
    Result(&'a ToolResult),
    Media(&'a Media),
}

impl<'a> Turn<'a> {
    pub(super) fn is_model(self) -> bool {
        self.messages.iter().any(is_model)
    }

    /// What to send, in order: at least one item, and no blank text. Readable reasoning stays out.
    pub(super) fn items(self) -> impl Iterator<Item = Item<'a>> {
        let mut items = self.messages.iter().flat_map(move |message| self.items_of(message));
        let placeholder = Item { content: Content::Text(NO_TEXT), before: &[], fields: None };
        std::iter::once(items.next().unwrap_or(placeholder)).chain(items)
    }

    /// The fields that go back on the message as a whole.
    pub(super) fn fields(self) -> Option<&'a Map<String, Value>> {
        self.kept(self.messages.last()?)?.get("message")?.as_object()
    }

    fn kept(self, message: &'a Message) -> Option<&'a Value> {
        message.verbatim_for(self.origin).filter(|data| data["version"] == VERSION)
    }

    fn items_of(self, message: &'a Message) -> impl Iterator<Item = Item<'a>> {
        let kept = self.kept(message);
        let notes = |kind| kept.and_then(|data| data.get(kind)?.as_array()).into_iter().flatten();
        let (mut texts, mut calls) = (notes("texts"), notes("calls"));
        message.parts().iter().filter_map(move |part| {
            let (content, note) = match part {
                Part::Text(text) => (Content::Text(text), texts.next()),
                Part::Refusal(text) => (Content::Text(text), None),
                Part::ToolCall(call) => (Content::Call(call), calls.next()),
                Part::ToolResult(result) => (Content::Result(result), None),
                // No API takes a file from the model's side.
                Part::Media(media) if !is_model(message) => (Content::Media(media), None),
                _ => return None,
            };
            if matches!(content, Content::Text(text) if text.trim().is_empty()) {
                return None;
            }
            let before = note.and_then(|note| note["before"].as_array());
            let fields = note.and_then(|note| note["fields"].as_object());
            Some(Item { content, before: before.map_or(&[], Vec::as_slice), fields })
        })
    }
}

/// A call's arguments as a JSON object. Cut-off ones become `{}`, since servers parse the history;
/// the call's result tells the model what was wrong with them.
pub(super) fn arguments(call: &ToolCall) -> &RawValue {
    let whole = serde_json::from_str::<&RawValue>(&call.arguments).ok();
    let object = whole.filter(|json| json.get().starts_with('{'));
    object.or_else(|| serde_json::from_str("{}").ok()).unwrap_or(RawValue::NULL)
}

/// A result's text, which is never blank.
pub(super) fn output(result: &ToolResult) -> &str {
    if result.content.trim().is_empty() { "(no output)" } else { &result.content }
}

/// A result's text for an API that has no other way to say that the tool failed.
pub(super) fn marked_output(result: &ToolResult) -> Cow<'_, str> {
    let text = output(result);
    let says_so = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error"));
    if result.is_error && !says_so { format!("Error: {text}").into() } else { text.into() }
}

/// The content of a message: one string while it is all text, and else a list of `P`s.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub(super) enum Joined<'a, P> {
    /// Texts with an empty line between each two.
    Text(Cow<'a, str>),
    Parts(Vec<P>),
}

impl<'a, P: From<Cow<'a, str>> + From<&'a Media>> Joined<'a, P> {
    /// Adds a text that is not empty. A lone one is never copied.
    pub(super) fn push(&mut self, text: &'a str) {
        match self {
            Self::Text(joined) if joined.is_empty() => *joined = text.into(),
            Self::Text(joined) => joined.to_mut().extend(["\n\n", text]),
            Self::Parts(parts) => parts.push(Cow::from(text).into()),
        }
    }

    pub(super) fn push_media(&mut self, media: &'a Media) {
        let mut parts = match std::mem::take(self) {
            Self::Text(text) => {
                Some(text).filter(|it| !it.is_empty()).map(P::from).into_iter().collect()
            }
            Self::Parts(parts) => parts,
        };
        parts.push(media.into());
        *self = Self::Parts(parts);
    }

    /// `text`, and then `media`.
    pub(super) fn of(text: Cow<'a, str>, media: &'a [Media]) -> Self {
        let mut joined = Self::Text(text);
        media.iter().for_each(|media| joined.push_media(media));
        joined
    }
}

impl<P> Joined<'_, P> {
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_empty())
    }
}

impl<P> Default for Joined<'_, P> {
    fn default() -> Self {
        Self::Text(Cow::default())
    }
}
