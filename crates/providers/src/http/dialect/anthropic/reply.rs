//! A Messages reply.

use std::collections::BTreeMap;

use folkmoot_core::{Finish, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::http::dialect::{Decoder, Fault, Flow, arguments_text, count};
use crate::http::draft::{CallSlot, Draft};

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    index: Option<u64>,
    message: Option<Value>,
    content_block: Option<Value>,
    delta: Option<Delta>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
    stop_details: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<Vec<Value>>,
    stop_reason: Option<String>,
    stop_details: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Default)]
pub(super) struct Reader {
    /// The thinking block that is being streamed.
    thinking: Option<Value>,
    /// By index, each call with the input that its block began with.
    calls: BTreeMap<u64, (CallSlot, String)>,
    counts: Counts,
}

/// Each count is a running total, and an event may leave any of them out.
#[derive(Default)]
struct Counts {
    uncached: Option<u64>,
    cache_read: Option<u64>,
    cache_write: Option<u64>,
    output: Option<u64>,
    thinking: Option<u64>,
    is_regional: bool,
}

impl Decoder for Reader {
    fn whole(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let message: Message = serde_json::from_str(json)?;
        if message.error.is_some() {
            return Err(Fault::reported_in(json));
        }
        let blocks = message.content.ok_or(Fault::Lacks("content"))?;
        let last = (blocks.len() as u64).saturating_sub(1);
        for (index, block) in (0..).zip(blocks) {
            self.start_block(index, block, draft);
        }
        // The API closes the input of a call that was cut, which makes it look complete.
        let reason = message.stop_reason.as_deref().unwrap_or("end_turn");
        if let Some((_, input)) = self.calls.get_mut(&last).filter(|_| is_truncation(reason)) {
            input.pop();
        }
        self.counts.update(&message.usage.unwrap_or_default());
        self.finish(reason, message.stop_details, draft)
    }

    fn event(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<Flow, Fault> {
        let event: Event = serde_json::from_str(json)?;
        if event.error.is_some() {
            return Err(Fault::reported_in(json));
        }
        let (index, delta) = (event.index.unwrap_or(0), event.delta.unwrap_or_default());
        match event.kind.as_deref().unwrap_or_default() {
            "message_start" => {
                self.counts.update(&event.message.unwrap_or_default()["usage"]);
                // This first count of the output is no total.
                self.counts.output = None;
            }
            "content_block_start" => {
                self.start_block(index, event.content_block.unwrap_or_default(), draft);
            }
            "content_block_delta" => self.extend_block(index, delta, draft),
            "message_delta" => {
                self.counts.update(&event.usage.unwrap_or_default());
                draft.usage = self.counts.total();
                if let Some(reason) = &delta.stop_reason {
                    self.finish(reason, delta.stop_details, draft)?;
                }
            }
            "message_stop" => {
                if draft.finish.is_none() {
                    self.finish("end_turn", None, draft)?;
                }
                return Ok(Flow::Done);
            }
            _ => {}
        }
        Ok(Flow::More)
    }
}

impl Reader {
    fn start_block(&mut self, index: u64, block: Value, draft: &mut Draft<'_>) {
        self.end_thinking(draft);
        let text = |field: &str| block[field].as_str().unwrap_or_default();
        match text("type") {
            "text" => draft.text(text("text")),
            "thinking" => {
                draft.reasoning(text("thinking"));
                self.thinking = Some(block);
            }
            "redacted_thinking" => draft.keep_block(block),
            "tool_use" => {
                let slot = draft.start_call();
                draft.extend_call(slot, text("id"), text("name"), "");
                self.calls.insert(index, (slot, arguments_text(block["input"].clone())));
            }
            _ => {}
        }
    }

    fn extend_block(&mut self, index: u64, delta: Delta, draft: &mut Draft<'_>) {
        if let Some(text) = &delta.text {
            draft.text(text);
        }
        if let (Some(json), Some((slot, _))) = (&delta.partial_json, self.calls.get(&index)) {
            draft.extend_call(*slot, "", "", json);
        }
        draft.reasoning(delta.thinking.as_deref().unwrap_or_default());
        let Some(Value::Object(block)) = &mut self.thinking else { return };
        for (field, more) in [("thinking", delta.thinking), ("signature", delta.signature)] {
            match (block.get_mut(field), more) {
                (Some(Value::String(text)), Some(more)) => *text += &more,
                (_, Some(more)) => drop(block.insert(field.to_owned(), more.into())),
                (_, None) => {}
            }
        }
    }

    /// Called when another block follows. Thinking that ends the reply may lack its signature, and
    /// is not kept.
    fn end_thinking(&mut self, draft: &mut Draft<'_>) {
        if let Some(block) = self.thinking.take() {
            draft.keep_block(block);
        }
    }

    fn finish(
        &mut self,
        reason: &str,
        details: Option<Value>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Fault> {
        let mut calls = std::mem::take(&mut self.calls).into_values().peekable();
        while let Some((slot, input)) = calls.next() {
            let may_be_cut = is_truncation(reason) && calls.peek().is_none() && input == "{}";
            if draft.call(slot).2.is_empty() && !may_be_cut {
                draft.extend_call(slot, "", "", &input);
            }
        }
        (draft.usage, draft.is_regional) = (self.counts.total(), self.counts.is_regional);
        draft.finish = Some(match reason {
            "schema_enforcement_failed" => return Err(Fault::bad_sample(reason, draft)),
            "refusal" => {
                draft.refusal(
                    details.unwrap_or_default()["explanation"].as_str().unwrap_or_default(),
                );
                Finish::Refused
            }
            _ if is_truncation(reason) => Finish::Truncated,
            _ => Finish::Complete,
        });
        Ok(())
    }
}

fn is_truncation(reason: &str) -> bool {
    matches!(reason, "max_tokens" | "model_context_window_exceeded" | "pause_turn")
}

impl Counts {
    fn update(&mut self, reported: &Value) {
        self.is_regional |= reported["inference_geo"]
            .as_str()
            .is_some_and(|it| !matches!(it, "" | "global" | "not_available"));
        for (known, value) in [
            (&mut self.uncached, &reported["input_tokens"]),
            (&mut self.cache_read, &reported["cache_read_input_tokens"]),
            (&mut self.cache_write, &reported["cache_creation_input_tokens"]),
            (&mut self.output, &reported["output_tokens"]),
            (&mut self.thinking, &reported["output_tokens_details"]["thinking_tokens"]),
        ] {
            *known = count(value).or(*known);
        }
    }

    fn total(&self) -> Option<Usage> {
        let (read, written) = (self.cache_read.unwrap_or(0), self.cache_write.unwrap_or(0));
        let (input, output) =
            (self.uncached?.saturating_add(read).saturating_add(written), self.output?);
        let thinking = self.thinking.unwrap_or(0).min(output);
        Some(Usage::new(input, output).cached(read).cache_written(written).reasoning(thinking))
    }
}
