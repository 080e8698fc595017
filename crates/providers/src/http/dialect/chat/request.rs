//! The body of a Chat Completions request.

use std::borrow::Cow;

use folkmoot_core::Media;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::http::dialect::{Call, DataUrl, IMAGE_DETAIL, pdf_name};
use crate::http::effort::Effort;
use crate::http::history::{self, Content, Joined, Turn};
use crate::http::prefix_cache::Entries;
use crate::http::quirks::{AnswerFormat, Quirks};
use crate::http::{schema, wire_name};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    messages: Entries<'a, Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Value>,
    #[serde(flatten)]
    limit: Limit,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_tier: Option<&'static str>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Limit {
    MaxTokens(u64),
    MaxCompletionTokens(u64),
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(super) enum Message<'a> {
    System { content: &'a str },
    User { content: Joined<'a, Part<'a>> },
    Assistant(Assistant<'a>),
    Tool { tool_call_id: Cow<'a, str>, content: Cow<'a, str> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: Image<'a> },
    File { file: File<'a> },
}

#[derive(Serialize)]
pub(super) struct Image<'a> {
    url: DataUrl<'a>,
    detail: &'static str,
}

#[derive(Serialize)]
pub(super) struct File<'a> {
    filename: String,
    file_data: DataUrl<'a>,
}

impl<'a> From<Cow<'a, str>> for Part<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text { text }
    }
}

impl<'a> From<&'a Media> for Part<'a> {
    fn from(media: &'a Media) -> Self {
        match media.is_image() {
            true => {
                Self::ImageUrl { image_url: Image { url: DataUrl(media), detail: IMAGE_DETAIL } }
            }
            false => {
                Self::File { file: File { filename: pdf_name(media), file_data: DataUrl(media) } }
            }
        }
    }
}

#[derive(Default, Serialize)]
pub(super) struct Assistant<'a> {
    /// Left out beside calls: some servers refuse null, and others an empty text.
    #[serde(skip_serializing_if = "Joined::is_empty")]
    content: Joined<'a, Part<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'static str>,
    #[serde(flatten)]
    kept: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: Cow<'a, str>,
    function: Invocation<'a>,
    #[serde(flatten)]
    kept: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters: Cow<'a, Value>,
}

impl<'a> Body<'a> {
    pub(super) fn new(call: &Call<'a>) -> Self {
        let Call { request, quirks, .. } = *call;
        let first = call.system().map(|content| Message::System { content });
        let tools = request.tools.iter().map(|tool| Tool {
            function: Function {
                name: wire_name::name(&tool.name),
                description: &tool.description,
                parameters: schema::parameters(&tool.parameters),
            },
        });
        let asks_for_usage = call.stream && !quirks.refuses_stream_options;
        Self {
            model: call.model,
            messages: Entries { first, ..Entries::new(call, entries(call)) },
            tools: tools.collect(),
            response_format: response_format(call),
            limit: match quirks.limits_completion_tokens {
                true => Limit::MaxCompletionTokens(request.max_output_tokens),
                false => Limit::MaxTokens(request.max_output_tokens),
            },
            temperature: request.temperature,
            reasoning_effort: call.effort.map(Effort::word),
            prompt_cache_key: call.cache_key(),
            service_tier: call.service_tier(),
            stream: call.stream,
            stream_options: asks_for_usage.then_some(StreamOptions { include_usage: true }),
        }
    }
}

pub(super) fn entries<'a>(call: &Call<'a>) -> Vec<Message<'a>> {
    let mut messages = Vec::with_capacity(call.recent.len());
    call.turns().for_each(|turn| push_turn(&mut messages, turn, call.quirks));
    messages
}

fn push_turn<'a>(messages: &mut Vec<Message<'a>>, turn: Turn<'a>, quirks: &Quirks) {
    let id = |id: &'a str| match quirks.nine_character_ids {
        true => wire_name::call_id(id, wire_name::is_digest),
        false => wire_name::call_id(id, |id| (1..=40).contains(&id.len())),
    };
    let (mut content, mut tool_calls) = (Joined::default(), Vec::new());
    for item in turn.items() {
        match item.content {
            Content::Text(text) => content.push(text),
            Content::Call(call) => {
                let name = wire_name::name(&call.name);
                let function = Invocation { name, arguments: history::arguments(call).get() };
                tool_calls.push(ToolCall { id: id(&call.id), function, kept: item.fields });
            }
            Content::Media(media) => content.push_media(media),
            Content::Result(result) => {
                let tool_call_id = id(&result.call_id);
                messages
                    .push(Message::Tool { tool_call_id, content: history::marked_output(result) });
                // A tool's message takes text only, so its files follow the last result as the user's.
                for media in &result.media {
                    content.push("This file is from a tool's result above:");
                    content.push(media.name());
                    content.push_media(media);
                }
            }
        }
    }

    if turn.is_model() {
        let kept = turn.fields();
        let has_reasoning = kept.is_some_and(|kept| kept.contains_key("reasoning_content"));
        let reasoning_content = (quirks.requires_reasoning && !has_reasoning).then_some("");
        messages.push(Message::Assistant(Assistant {
            content,
            tool_calls,
            reasoning_content,
            kept,
        }));
    } else if !content.is_empty() {
        if quirks.refuses_user_after_tool && matches!(messages.last(), Some(Message::Tool { .. })) {
            let content = Joined::Text("(interrupted)".into());
            messages.push(Message::Assistant(Assistant { content, ..Assistant::default() }));
        }
        messages.push(Message::User { content });
    }
}

fn response_format(call: &Call<'_>) -> Option<Value> {
    let request = call.request;
    let wanted = request.schema.filter(|wanted| wanted.schema["type"] == "object")?;
    let format = call.quirks.answer_format;
    if !request.tools.is_empty() && format != AnswerFormat::SchemaWithTools {
        return None;
    }
    if format == AnswerFormat::AnyObject {
        // This mode is refused unless the prompt speaks of JSON.
        let says_json = |text: &str| text.contains("JSON") || text.contains("json");
        let is_asked = says_json(request.system)
            || request.messages.iter().rev().any(|message| says_json(&message.text()));
        return is_asked.then(|| json!({"type": "json_object"}));
    }
    let strict = schema::strict(&wanted.schema);
    Some(json!({"type": "json_schema", "json_schema": {
        "name": wire_name::name(&wanted.name),
        "strict": strict.is_some(),
        "schema": strict.as_ref().unwrap_or(&wanted.schema),
    }}))
}
