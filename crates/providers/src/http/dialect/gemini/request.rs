//! The body of a `generateContent` request.

use std::borrow::Cow;
use std::collections::HashMap;

use folkmoot_core::Media;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::http::abilities::Note;
use crate::http::dialect::Call;
use crate::http::history::{self, Content as Said, Turn};
use crate::http::prefix_cache::Entries;
use crate::http::{schema, wire_name};

/// Google's stand-in for the signature of a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Instruction<'a>>,
    contents: Entries<'a, Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tools<'a>; 1]>,
    generation_config: Config,
}

#[derive(Serialize)]
struct Instruction<'a> {
    parts: [Data<'a>; 1],
}

#[derive(Serialize)]
pub(super) struct Content<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part<'a> {
    Kept(&'a Value),
    Made {
        #[serde(flatten)]
        data: Data<'a>,
        #[serde(rename = "thoughtSignature", skip_serializing_if = "Option::is_none")]
        signature: Option<&'a str>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Data<'a> {
    Text(&'a str),
    #[serde(rename = "inlineData", rename_all = "camelCase")]
    Inline {
        mime_type: &'a str,
        data: &'a str,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: Cow<'a, str>,
        args: &'a RawValue,
    },
    FunctionResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: Cow<'a, str>,
        response: Outcome<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Data<'a>>,
    },
}

impl<'a> From<&'a Media> for Data<'a> {
    fn from(media: &'a Media) -> Self {
        Self::Inline { mime_type: media.media_type(), data: media.base64().unwrap_or_default() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters_json_schema: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    max_output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_mime_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_json_schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<Value>,
}

impl<'a> Body<'a> {
    pub(super) fn new(call: &Call<'a>) -> Self {
        let request = call.request;
        let declarations = request.tools.iter().map(|tool| Declaration {
            name: wire_name::name(&tool.name),
            description: &tool.description,
            parameters_json_schema: schema::for_gemini(&schema::parameters(&tool.parameters)),
        });
        let has_tools = !request.tools.is_empty();
        // Models before Gemini 3 refuse a schema together with tools.
        let wanted = request.schema.filter(|_| !has_tools);
        Self {
            system_instruction: call.system().map(|text| Instruction { parts: [Data::Text(text)] }),
            contents: Entries::new(call, entries(call)),
            tools: has_tools.then(|| [Tools { function_declarations: declarations.collect() }]),
            generation_config: Config {
                max_output_tokens: request.max_output_tokens,
                temperature: request.temperature,
                response_mime_type: wanted.map(|_| "application/json"),
                response_json_schema: wanted.map(|wanted| schema::for_gemini(&wanted.schema)),
                thinking_config: call.effort.map(|effort| match call.quirks.model.has(Note::ThinkingBudget) {
                    true => json!({"thinkingBudget": effort.budget(request.max_output_tokens.max(1_024))}),
                    false => json!({"thinkingLevel": effort.word().to_ascii_uppercase()}),
                }),
            },
        }
    }
}

pub(super) fn entries<'a>(call: &Call<'a>) -> Vec<Content<'a>> {
    let mut given_ids = HashMap::new();
    let nests_media = call.quirks.model.has(Note::NestedMedia);
    call.turns().map(|turn| content(turn, nests_media, &mut given_ids)).collect()
}

/// Results go by name and order. Only an id that Gemini itself gave goes back, and `given_ids` has
/// those by the ids that the calls have now.
fn content<'a>(
    turn: Turn<'a>,
    nests_media: bool,
    given_ids: &mut HashMap<&'a str, &'a str>,
) -> Content<'a> {
    let (mut parts, mut after_results) = (Vec::new(), Vec::new());
    let mut stand_in = Some(NO_SIGNATURE);
    for item in turn.items() {
        let kept = |field: &str| item.fields?.get(field)?.as_str();
        let mut signature = kept("thoughtSignature");
        let data = match item.content {
            Said::Text(text) => Data::Text(text),
            Said::Media(media) => media.into(),
            Said::Call(call) => {
                // Only a turn's first call must be signed.
                let stand_in = stand_in.take();
                signature = signature.or(stand_in);
                let id = kept("id");
                given_ids.extend(id.map(|id| (call.id.as_str(), id)));
                Data::FunctionCall {
                    id,
                    name: wire_name::name(&call.name),
                    args: history::arguments(call),
                }
            }
            Said::Result(result) => Data::FunctionResponse {
                id: given_ids.remove(result.call_id.as_str()),
                name: wire_name::name(&result.name),
                response: match result.is_error {
                    true => Outcome::Error(history::output(result)),
                    false => Outcome::Output(history::output(result)),
                },
                parts: result.media.iter().filter(|_| nests_media).map(Data::from).collect(),
            },
        };
        if let (Said::Result(result), false) = (&item.content, nests_media) {
            after_results.extend(
                result.media.iter().map(|it| Part::Made { data: it.into(), signature: None }),
            );
        }
        parts.extend(item.before.iter().map(Part::Kept));
        parts.push(Part::Made { data, signature });
    }
    parts.append(&mut after_results);
    Content { role: if turn.is_model() { "model" } else { "user" }, parts }
}
