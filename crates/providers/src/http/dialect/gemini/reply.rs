//! A `generateContent` reply. Each event of a stream has the shape of a whole one.

use folkmoot_core::{Finish, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::dialect::{Decoder, Fault, Flow, arguments_text, count};
use crate::http::draft::Draft;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    candidates: Option<Vec<Candidate>>,
    prompt_feedback: Option<Feedback>,
    usage_metadata: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    content: Option<Content>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Content {
    parts: Option<Vec<Part>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    function_call: Option<FunctionCall>,
}

#[derive(Deserialize)]
struct FunctionCall {
    id: Option<String>,
    name: Option<String>,
    args: Option<Value>,
}

pub(super) struct Reader;

impl Decoder for Reader {
    fn whole(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        self.event(json, draft)?;
        draft.finish.map(drop).ok_or(Fault::Lacks("finish reason"))
    }

    fn event(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<Flow, Fault> {
        let response: Response = serde_json::from_str(json)?;
        if response.error.is_some() {
            return Err(Fault::reported_in(json));
        }
        let candidate = response.candidates.into_iter().flatten().next().unwrap_or_default();
        let before = draft.bytes();
        for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
            add_part(part, draft);
        }
        // A count from before this output does not cover it.
        let earlier = draft.usage.filter(|_| draft.bytes() == before);
        draft.usage = response.usage_metadata.as_ref().and_then(usage).or(earlier);

        if let Some(reason) = response.prompt_feedback.and_then(|feedback| feedback.block_reason) {
            draft.refusal(&format!("The prompt was blocked ({reason})."));
            draft.finish = Some(Finish::Refused);
        }
        draft.finish = match candidate.finish_reason.as_deref() {
            None | Some("" | "FINISH_REASON_UNSPECIFIED") => draft.finish,
            Some("STOP") => Some(Finish::Complete),
            Some("MAX_TOKENS") => Some(Finish::Truncated),
            Some(reason) if is_filter(reason) => Some(Finish::Refused),
            Some(reason) if reason.contains("MALFORMED") || reason.contains("TOOL_CALL") => {
                return Err(Fault::bad_sample(reason, draft));
            }
            Some(reason @ "MISSING_THOUGHT_SIGNATURE") => {
                return Err(Fault::reported(&json!({"code": 400, "message": reason})));
            }
            // Whatever stopped it, the model had not finished.
            Some(_) => Some(Finish::Truncated),
        };
        Ok(Flow::More)
    }
}

fn is_filter(reason: &str) -> bool {
    let filters = [
        "SAFETY",
        "RECITATION",
        "PROHIBITED",
        "BLOCKLIST",
        "SPII",
        "LANGUAGE",
        "ESCALATION",
        "MODEL_ARMOR",
        "PUP_LIMITED",
    ];
    filters.iter().any(|filter| reason.contains(filter))
}

fn add_part(part: Part, draft: &mut Draft<'_>) {
    let text = part.text.unwrap_or_default();
    if let Some(FunctionCall { id, name, args }) = part.function_call {
        let slot = draft.start_call();
        let arguments = args.map_or_else(|| "{}".to_owned(), arguments_text);
        let id = id.filter(|id| !id.is_empty());
        draft.extend_call(
            slot,
            id.as_deref().unwrap_or_default(),
            &name.unwrap_or_default(),
            &arguments,
        );
        for (field, value) in [("id", id), ("thoughtSignature", part.thought_signature)] {
            if let Some(value) = value {
                draft.keep_with_call(slot, field, value.into());
            }
        }
    } else if part.thought == Some(true) {
        draft.reasoning(&text);
        if let Some(signature) = part.thought_signature {
            draft.keep_block(json!({"text": text, "thought": true, "thoughtSignature": signature}));
        }
    } else {
        draft.text(&text);
        // A stream signs a text on any one of its fragments, often an empty last one.
        if let Some(signature) = part.thought_signature {
            draft.keep_with_text("thoughtSignature", signature.into());
        }
    }
}

/// Counts of zero are left out.
fn usage(reported: &Value) -> Option<Usage> {
    let or_zero = |name: &str| count(&reported[name]).unwrap_or(0);
    let input =
        count(&reported["promptTokenCount"])?.saturating_add(or_zero("toolUsePromptTokenCount"));
    let thoughts = or_zero("thoughtsTokenCount");
    let usage = Usage::new(input, or_zero("candidatesTokenCount").saturating_add(thoughts));
    Some(usage.cached(or_zero("cachedContentTokenCount").min(input)).reasoning(thoughts))
}
