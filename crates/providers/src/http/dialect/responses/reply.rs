//! A Responses reply. Deltas pass on text early, and finished items say the rest.

use folkmoot_core::{Finish, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::http::dialect::{Decoder, Fault, Flow, arguments_text, count};
use crate::http::draft::Draft;
use crate::http::failure;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    delta: Option<Value>,
    item: Option<Value>,
    response: Option<Box<Response>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    incomplete_details: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Default)]
pub(super) struct Reader {
    /// What deltas have given since the last finished item, which then must not be added again.
    streamed_text: bool,
    streamed_reasoning: bool,
    finished_items: usize,
    /// Whether reasoning was lost. An item's id must not go back without the reasoning before it.
    lost_reasoning: bool,
}

impl Decoder for Reader {
    fn whole(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let response: Response = serde_json::from_str(json)?;
        if response.output.is_none() && response.error.is_none() {
            return Err(Fault::Lacks("output"));
        }
        self.finish(response, draft)
    }

    fn event(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<Flow, Fault> {
        let event: Event = serde_json::from_str(json)?;
        let kind = event.kind.as_deref().unwrap_or_default();
        if kind == "error" || event.error.is_some() {
            return Err(Fault::reported_in(json));
        }
        let delta = event.delta.as_ref().and_then(Value::as_str).unwrap_or_default();
        match kind.trim_start_matches("response.") {
            "output_text.delta" => {
                self.streamed_text = true;
                draft.text(delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.streamed_reasoning = true;
                draft.reasoning(delta);
            }
            "output_item.done" => self.add_item(event.item.unwrap_or_default(), draft),
            status @ ("completed" | "incomplete" | "failed") => {
                let mut response = event.response.ok_or(Fault::Lacks("response"))?;
                response.status.get_or_insert_with(|| status.to_owned());
                self.finish(*response, draft)?;
                return Ok(Flow::Done);
            }
            _ => draft.count(delta.len()),
        }
        Ok(Flow::More)
    }
}

impl Reader {
    fn add_item(&mut self, mut item: Value, draft: &mut Draft<'_>) {
        self.finished_items += 1;
        let Some(fields) = item.as_object_mut() else { return };
        let arguments = fields.shift_remove("arguments").map(arguments_text).unwrap_or_default();
        let text = |field: &str| item[field].as_str().unwrap_or_default();
        let parts = |field: &str| item[field].as_array().into_iter().flatten();
        let id = item.get("id").filter(|id| id.is_string() && !self.lost_reasoning);
        match text("type") {
            "message" => {
                let was_streamed = std::mem::take(&mut self.streamed_text);
                for part in parts("content") {
                    draft.refusal(part["refusal"].as_str().unwrap_or_default());
                    draft.text(part["text"].as_str().filter(|_| !was_streamed).unwrap_or_default());
                }
                let phase = item.get("phase").filter(|phase| phase.is_string());
                if let Some(kept) = draft.end_text() {
                    let fields = [("id", id), ("phase", phase)].into_iter();
                    kept.extend(
                        fields.filter_map(|(name, value)| Some((name.into(), value?.clone()))),
                    );
                } else {
                    // This item will not go back, so neither may the reasoning that led to it.
                    draft.drop_blocks();
                    self.lost_reasoning = true;
                }
            }
            "function_call" => {
                let slot = draft.start_call();
                draft.extend_call(slot, text("call_id"), text("name"), &arguments);
                if let Some(id) = id {
                    draft.keep_with_call(slot, "id", id.clone());
                }
            }
            "reasoning" => {
                if !std::mem::take(&mut self.streamed_reasoning) {
                    let texts = parts("summary").chain(parts("content"));
                    texts.filter_map(|part| part["text"].as_str()).for_each(|t| draft.reasoning(t));
                }
                // Nothing is stored, so an item that is only an id would be refused.
                self.lost_reasoning |= text("encrypted_content").is_empty();
                if !self.lost_reasoning {
                    draft.keep_block(item);
                }
            }
            _ => {}
        }
    }

    fn finish(&mut self, response: Response, draft: &mut Draft<'_>) -> Result<(), Fault> {
        for item in response.output.into_iter().flatten().skip(self.finished_items) {
            self.add_item(item, draft);
        }
        draft.usage = response.usage.as_ref().and_then(usage);
        let status = response.status.as_deref().unwrap_or("completed");
        let reason = response.incomplete_details.unwrap_or_default();
        draft.finish = Some(match (status, response.error) {
            ("completed", None) => Finish::Complete,
            ("incomplete", None) if reason["reason"] == "content_filter" => Finish::Refused,
            ("incomplete", None) => Finish::Truncated,
            (status, error) => {
                let error = error.unwrap_or_else(|| format!("its status is `{status}`").into());
                return Err(Fault::Reported(draft.bill(failure::from_body(&error))));
            }
        });
        Ok(())
    }
}

fn usage(reported: &Value) -> Option<Usage> {
    let (input, output) = (count(&reported["input_tokens"])?, count(&reported["output_tokens"])?);
    let share = |details: &str, name: &str| count(&reported[details][name]).unwrap_or(0);
    Some(
        Usage::new(input, output)
            .cached(share("input_tokens_details", "cached_tokens").min(input))
            .cache_written(share("input_tokens_details", "cache_write_tokens").min(input))
            .reasoning(share("output_tokens_details", "reasoning_tokens").min(output)),
    )
}
