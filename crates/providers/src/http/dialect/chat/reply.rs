//! A Chat Completions reply. A whole one has the shape of a single chunk.

use folkmoot_core::Finish;
use folkmoot_core::text::json_len;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::bill::Bill;
use super::envelope::Envelope;
use crate::http::dialect::{Decoder, Fault, Flow, arguments_text};
use crate::http::draft::{CallSlot, Draft};
use crate::http::quirks::Quirks;

/// How far back a fragment looks for its call, so that endless calls take linear time.
const INTERLEAVED_CALLS: usize = 128;

// A stream has a chunk for every word, so these borrow, and keep what is rare unparsed or boxed.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<&'a RawValue>,
    x_groq: Option<Groq<'a>>,
    error: Option<IgnoredAny>,
    /// Only an error has this, where it is not wrapped in `error`.
    message: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Groq<'a> {
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Option<Box<Delta<'a>>>,
    finish_reason: Option<String>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    /// A text, or a list of parts.
    #[serde(borrow)]
    content: Option<Content<'a>>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<Box<Value>>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
}

enum Content<'a> {
    /// A text without escapes.
    Plain(&'a str),
    Other(Box<Value>),
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        match json.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            Some(text) if !text.contains('\\') => Ok(Self::Plain(text)),
            _ => serde_json::from_str(json).map(Self::Other).map_err(D::Error::custom),
        }
    }
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    /// Where Gemini's compatible endpoint puts its signature.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

pub(super) struct Reader {
    quirks: Quirks,
    /// Each call, with the index that the server gave it.
    calls: Vec<(Option<i64>, CallSlot)>,
    /// What came as `reasoning_content`, which a server wants back under that name.
    reasoning: String,
    has_choices: bool,
    envelope: Envelope,
}

impl Decoder for Reader {
    fn whole(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        self.read(json, draft)?;
        if !self.has_choices {
            return Err(Fault::Lacks("choices"));
        }
        self.done(draft)
    }

    fn event(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<Flow, Fault> {
        let mut envelope = std::mem::take(&mut self.envelope);
        let read = self.read(envelope.remove(json), draft);
        self.envelope = envelope;
        read.map(|()| Flow::More)
    }

    /// Some servers give no finish reason.
    fn done(&mut self, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if self.has_choices {
            self.finish(Finish::Complete, draft);
        }
        Ok(())
    }
}

impl Reader {
    pub(super) fn new(quirks: Quirks) -> Self {
        let (calls, reasoning, envelope) = Default::default();
        Self { quirks, calls, reasoning, has_choices: false, envelope }
    }

    fn read(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let chunk: Chunk<'_> = serde_json::from_str(json)?;
        if chunk.error.is_some() || (chunk.message.is_some() && chunk.choices.is_none()) {
            return Err(Fault::reported_in(json));
        }
        let choice = chunk.choices.and_then(|choices| choices.into_iter().next());
        if let Some(Choice { delta, message, finish_reason, error }) = choice {
            self.has_choices = true;
            if let Some(error) = error {
                return Err(Fault::reported(&error));
            }
            let is_whole = delta.is_none();
            if let Some(delta) = delta.or(message.map(|whole| *whole)) {
                // A count from before this output does not cover it.
                let before = draft.bytes();
                self.add(delta, is_whole, draft);
                draft.usage = draft.usage.filter(|_| draft.bytes() == before);
            }
            match finish_reason.as_deref() {
                None | Some("") => {}
                Some("length" | "model_length" | "max_tokens") => {
                    self.finish(Finish::Truncated, draft)
                }
                Some("content_filter") => self.finish(Finish::Refused, draft),
                Some(reason @ ("error" | "abort" | "insufficient_system_resource")) => {
                    return Err(Fault::reported(
                        &format!("its finish reason is `{reason}`").into(),
                    ));
                }
                Some(_) => self.finish(Finish::Complete, draft),
            }
        }
        if let Some(reported) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage))
            && let Ok(bill) = serde_json::from_str::<Bill>(reported.get())
        {
            draft.usage = bill.usage().or(draft.usage);
            draft.cost = bill.cost().filter(|_| self.quirks.reports_cost).or(draft.cost);
        }
        Ok(())
    }

    fn add(&mut self, delta: Delta<'_>, is_whole: bool, draft: &mut Draft<'_>) {
        if let Some(text) = delta.reasoning_content.filter(|text| !text.is_empty()) {
            draft.reasoning(&text);
            self.reasoning += &text;
        } else if let Some(Value::String(text)) = delta.reasoning.as_deref() {
            draft.reasoning(text);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            keep_detail(detail, is_whole, draft);
        }
        match &delta.content {
            Some(Content::Plain(text)) => draft.text(text),
            Some(Content::Other(content)) => add_content(content, Draft::text, draft),
            None => {}
        }
        if let Some(text) = &delta.refusal {
            draft.refusal(text);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.add_call(call, is_whole, draft);
        }
    }

    fn add_call(&mut self, call: CallDelta, is_whole: bool, draft: &mut Draft<'_>) {
        let Function { name, arguments } = call.function.unwrap_or_default();
        let (id, name) = (call.id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = arguments.map(arguments_text).unwrap_or_default();
        let same_index =
            |(index, _): &&(Option<i64>, _)| call.index.is_none() || *index == call.index;
        let by_id = |(_, slot): &&(_, CallSlot)| !id.is_empty() && draft.call(*slot).0 == id;
        let mut earlier = self.calls.iter().rev().take(INTERLEAVED_CALLS).filter(same_index);
        let known = earlier.clone().find(by_id).or_else(|| earlier.next()).map(|(_, slot)| *slot);
        // Servers leave out the index, or give every call the same. Then only a new id, or a new
        // name or object after arguments that are complete, shows that another call begins.
        let continues = |slot: &CallSlot| {
            let (known_id, known_name, so_far) = draft.call(*slot);
            let has_new_id = !id.is_empty() && !known_id.is_empty() && id != known_id;
            if name.is_empty() || known_name.is_empty() {
                return !(has_new_id && call.index.is_none());
            }
            let starts_again = arguments.starts_with('{') && is_json(so_far);
            !has_new_id && name == known_name && !starts_again
        };
        let slot = match known.filter(|slot| !is_whole && continues(slot)) {
            Some(slot) => slot,
            None if id.is_empty() && name.is_empty() && arguments.is_empty() => return,
            None => {
                let slot = draft.start_call();
                self.calls.push((call.index, slot));
                slot
            }
        };
        draft.extend_call(slot, &id, &name, &arguments);
        if let Some(extra) = call.extra_content {
            draft.keep_with_call(slot, "extra_content", extra);
        }
    }

    fn finish(&mut self, finish: Finish, draft: &mut Draft<'_>) {
        draft.finish.get_or_insert(finish);
        let is_wanted_back = self.quirks.requires_reasoning || !self.calls.is_empty();
        if is_wanted_back && !self.reasoning.is_empty() {
            let reasoning = std::mem::take(&mut self.reasoning);
            draft.kept.insert("reasoning_content".to_owned(), reasoning.into());
        }
    }
}

fn is_json(text: &str) -> bool {
    text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn add_content<'a>(content: &Value, add: fn(&mut Draft<'a>, &str), draft: &mut Draft<'a>) {
    match content {
        Value::String(text) => add(draft, text),
        Value::Array(parts) => parts.iter().for_each(|part| add_content(part, add, draft)),
        part if part["type"] == "thinking" => {
            add_content(&part["thinking"], Draft::reasoning, draft)
        }
        part => add(draft, part["text"].as_str().unwrap_or_default()),
    }
}

/// Keeps one of OpenRouter's `reasoning_details`. A stream sends a text and its signature in
/// fragments, which go back as one entry.
fn keep_detail(detail: Value, is_whole: bool, draft: &mut Draft<'_>) {
    draft.count(json_len(&detail));
    let kept = draft.kept.entry("reasoning_details").or_insert_with(|| Value::Array(Vec::new()));
    let (Value::Array(kept), Value::Object(fragment)) = (kept, &detail) else { return };
    let continues = |last: &&mut Value| {
        !is_whole
            && detail["type"] != "reasoning.encrypted"
            && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
    };
    let Some(Value::Object(last)) = kept.last_mut().filter(continues) else {
        return kept.push(detail);
    };
    for (name, value) in fragment.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        match (name.as_str(), last.get_mut(name), value) {
            ("text" | "summary", Some(Value::String(text)), Value::String(more)) => *text += more,
            _ => drop(last.insert(name.clone(), value.clone())),
        }
    }
}
