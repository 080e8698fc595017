//! A Chat Completions reply. A whole one has the shape of a single chunk.

use folkmoot_core::text::json_len;
use folkmoot_core::{Finish, Money, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::http::dialect::{Decoder, Fault, Flow, arguments_text, count};
use crate::http::draft::{CallSlot, Draft};
use crate::http::quirks::Quirks;

/// How far back a fragment looks for its call, so that endless calls take linear time.
const INTERLEAVED_CALLS: usize = 128;

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    x_groq: Option<Groq>,
    error: Option<Value>,
    /// Only an error has this, where it is not wrapped in `error`.
    message: Option<Value>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Box<Delta>>,
    message: Option<Box<Delta>>,
    finish_reason: Option<String>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Delta {
    /// A text, or a list of parts.
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<Value>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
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
}

impl Decoder for Reader {
    fn whole(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        self.event(json, draft)?;
        if !self.has_choices {
            return Err(Fault::Lacks("choices"));
        }
        self.done(draft)
    }

    fn event(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<Flow, Fault> {
        let chunk: Chunk = serde_json::from_str(json)?;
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
            if let Some(delta) = delta.or(message) {
                // A count from before this output does not cover it.
                let before = draft.bytes();
                self.add(*delta, is_whole, draft);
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
        if let Some(reported) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage)) {
            draft.usage = usage(&reported).or(draft.usage);
            draft.cost = cost(&reported).filter(|_| self.quirks.reports_cost).or(draft.cost);
        }
        Ok(Flow::More)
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
        Self { quirks, calls: Vec::new(), reasoning: String::new(), has_choices: false }
    }

    fn add(&mut self, delta: Delta, is_whole: bool, draft: &mut Draft<'_>) {
        if let Some(text) = delta.reasoning_content.filter(|text| !text.is_empty()) {
            draft.reasoning(&text);
            self.reasoning += &text;
        } else if let Some(Value::String(text)) = &delta.reasoning {
            draft.reasoning(text);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            keep_detail(detail, is_whole, draft);
        }
        if let Some(content) = &delta.content {
            add_content(content, Draft::text, draft);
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
    text.trim_end().ends_with('}') && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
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

fn usage(reported: &Value) -> Option<Usage> {
    let input = count(&reported["prompt_tokens"])?;
    // Some servers count reasoning in the total only.
    let rest = count(&reported["total_tokens"]).unwrap_or(0).saturating_sub(input);
    let output = count(&reported["completion_tokens"])?.max(rest);
    let details = &reported["prompt_tokens_details"];
    let cached = count(&details["cached_tokens"]).max(count(&reported["prompt_cache_hit_tokens"]));
    let reasoning = count(&reported["completion_tokens_details"]["reasoning_tokens"]);
    Some(
        Usage::new(input, output)
            .cached(cached.unwrap_or(0).min(input))
            .cache_written(count(&details["cache_write_tokens"]).unwrap_or(0).min(input))
            .reasoning(reasoning.unwrap_or(0).min(output)),
    )
}

fn cost(reported: &Value) -> Option<Money> {
    // With the user's own key upstream, `cost` is only OpenRouter's fee.
    let upstream = match reported["is_byok"] == true {
        true => reported["cost_details"]["upstream_inference_cost"].as_f64()?,
        false => 0.0,
    };
    Money::from_usd(reported["cost"].as_f64()? + upstream).ok()
}
