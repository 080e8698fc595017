//! The body of a Responses request.

use std::borrow::Cow;

use folkmoot_core::Media;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::http::abilities::Note;
use crate::http::dialect::{Call, DataUrl, IMAGE_DETAIL, pdf_name};
use crate::http::history::{self, Content, Joined, Turn};
use crate::http::prefix_cache::Entries;
use crate::http::{schema, wire_name};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    input: Entries<'a, Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Value>,
    max_output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_tier: Option<&'static str>,
    store: bool,
    stream: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item<'a> {
    #[serde(rename = "message")]
    User {
        role: &'static str,
        content: Joined<'a, Part<'a>>,
    },
    #[serde(rename = "message")]
    Assistant {
        role: &'static str,
        content: [OutputText<'a>; 1],
        status: &'static str,
        #[serde(flatten)]
        kept: Option<&'a Map<String, Value>>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: Cow<'a, str>,
        arguments: &'a str,
        #[serde(flatten)]
        kept: Option<&'a Map<String, Value>>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Joined<'a, Part<'a>>,
    },
    #[serde(untagged)]
    Kept(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type")]
pub(super) enum Part<'a> {
    #[serde(rename = "input_text")]
    Text { text: Cow<'a, str> },
    #[serde(rename = "input_image")]
    Image { image_url: DataUrl<'a>, detail: &'static str },
    #[serde(rename = "input_file")]
    File { filename: String, file_data: DataUrl<'a> },
}

impl<'a> From<Cow<'a, str>> for Part<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text { text }
    }
}

impl<'a> From<&'a Media> for Part<'a> {
    fn from(media: &'a Media) -> Self {
        match media.is_image() {
            true => Self::Image { image_url: DataUrl(media), detail: IMAGE_DETAIL },
            false => Self::File { filename: pdf_name(media), file_data: DataUrl(media) },
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "output_text")]
pub(super) struct OutputText<'a> {
    text: &'a str,
    annotations: [(); 0],
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters: Cow<'a, Value>,
    /// Strict is the default here, and would make every optional argument required.
    strict: bool,
}

impl<'a> Body<'a> {
    pub(super) fn new(call: &Call<'a>) -> Self {
        let request = call.request;
        let tools = request.tools.iter().map(|tool| Tool {
            name: wire_name::name(&tool.name),
            description: &tool.description,
            parameters: schema::parameters(&tool.parameters),
            strict: false,
        });
        let text =
            request.schema.filter(|wanted| wanted.schema["type"] == "object").map(|wanted| {
                let strict = schema::strict(&wanted.schema);
                json!({"format": {
                    "type": "json_schema",
                    "name": wire_name::name(&wanted.name),
                    "strict": strict.is_some(),
                    "schema": strict.as_ref().unwrap_or(&wanted.schema),
                }})
            });
        let as_message = call.system().filter(|_| call.quirks.model.has(Note::DeveloperMessage));
        let first = as_message
            .map(|text| Item::User { role: "developer", content: Joined::Text(text.into()) });
        Self {
            model: call.model,
            instructions: call.system().filter(|_| first.is_none()),
            input: Entries { first, ..Entries::new(call, entries(call)) },
            tools: tools.collect(),
            text,
            max_output_tokens: request.max_output_tokens,
            temperature: request.temperature,
            reasoning: call.effort.map(|effort| json!({"effort": effort.word()})),
            prompt_cache_key: call.cache_key(),
            service_tier: call.service_tier(),
            store: false,
            stream: call.stream,
        }
    }
}

pub(super) fn entries<'a>(call: &Call<'a>) -> Vec<Item<'a>> {
    let mut input = Vec::with_capacity(call.recent.len());
    call.turns().for_each(|turn| push_turn(&mut input, turn));
    input
}

fn push_turn<'a>(input: &mut Vec<Item<'a>>, turn: Turn<'a>) {
    let id = |id| wire_name::call_id(id, wire_name::is_plain);
    let mut from_user = Joined::default();
    for item in turn.items() {
        input.extend(item.before.iter().map(Item::Kept));
        match item.content {
            Content::Text(text) if turn.is_model() => input.push(Item::Assistant {
                role: "assistant",
                content: [OutputText { text, annotations: [] }],
                status: "completed",
                kept: item.fields,
            }),
            Content::Text(text) => from_user.push(text),
            Content::Media(media) => from_user.push_media(media),
            Content::Call(call) => input.push(Item::FunctionCall {
                call_id: id(&call.id),
                name: wire_name::name(&call.name),
                arguments: history::arguments(call).get(),
                kept: item.fields,
            }),
            Content::Result(result) => input.push(Item::FunctionCallOutput {
                call_id: id(&result.call_id),
                output: Joined::of(history::marked_output(result), &result.media),
            }),
        }
    }
    if !from_user.is_empty() {
        input.push(Item::User { role: "user", content: from_user });
    }
}
