//! The body of a Messages request.

use std::borrow::Cow;

use folkmoot_core::Media;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::http::abilities::Note;
use crate::http::dialect::Call;
use crate::http::effort::Effort;
use crate::http::history::{self, Content, Joined, Turn};
use crate::http::prefix_cache::Entries;
use crate::http::{schema, wire_name};

/// The least that thinking can be given.
const LEAST_BUDGET: u64 = 1_024;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    /// Vertex AI has the model in its path, and the version in the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cacheable<Tool<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cacheable<Block<'a>>>,
    messages: Entries<'a, Message<'a>>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    output_config: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    max_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    stream: bool,
}

#[derive(Serialize)]
pub(super) struct Message<'a> {
    role: Role,
    content: Vec<Cacheable<Block<'a>>>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    User,
    Assistant,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Joined<'a, Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Kept(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

impl<'a> From<Cow<'a, str>> for Block<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text { text }
    }
}

impl<'a> From<&'a Media> for Block<'a> {
    fn from(media: &'a Media) -> Self {
        let source =
            Source { media_type: media.media_type(), data: media.base64().unwrap_or_default() };
        if media.is_image() { Self::Image { source } } else { Self::Document { source } }
    }
}

#[derive(Serialize)]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: Cow<'a, Value>,
}

/// Something up to which the prompt can be cached.
#[derive(Serialize)]
struct Cacheable<T> {
    #[serde(flatten)]
    inner: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Breakpoint>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Breakpoint {}

impl<T> From<T> for Cacheable<T> {
    fn from(inner: T) -> Self {
        Self { inner, cache_control: None }
    }
}

impl<'a> Body<'a> {
    pub(super) fn new(call: &Call<'a>) -> Self {
        let request = call.request;
        let tools = request.tools.iter().map(|tool| Tool {
            name: wire_name::name(&tool.name),
            description: &tool.description,
            input_schema: wire_name::properties(schema::parameters(&tool.parameters)),
        });
        let schema = request.schema.and_then(|wanted| schema::closed(&wanted.schema));
        let (model, is_vertex) = (&call.quirks.model, call.quirks.is_vertex);
        let schema = schema.filter(|it| model.has(Note::LargeSchemas) || schema::is_small(it));
        let format =
            schema.map(|schema| ("format", json!({"type": "json_schema", "schema": schema})));
        let effort =
            call.effort.filter(|it| *it != Effort::None && !model.has(Note::ThinkingBudget));
        let config = format.into_iter().chain(effort.map(|it| ("effort", it.word().into())));
        let mut body = Self {
            model: (!is_vertex).then_some(call.model),
            anthropic_version: is_vertex.then_some("vertex-2023-10-16"),
            tools: tools.map(Cacheable::from).collect(),
            system: call
                .system()
                .map(|text| Block::Text { text: text.into() }.into())
                .into_iter()
                .collect(),
            messages: Entries::new(call, entries(call)),
            output_config: config.map(|(name, value)| (name.to_owned(), value)).collect(),
            thinking: thinking(call),
            max_tokens: request.max_output_tokens,
            temperature: request.temperature,
            stream: call.stream,
        };
        if call.prompt_caching {
            body.place_breakpoints();
        }
        body
    }

    /// The four that are allowed: after the tools and the system prompt, which agents may share;
    /// where the previous request ended, to read its cache; and at the end, to write the next.
    fn place_breakpoints(&mut self) {
        fn mark<T>(list: &mut [Cacheable<T>]) {
            if let Some(last) = list.last_mut() {
                last.cache_control = Some(Breakpoint {});
            }
        }
        mark(&mut self.tools);
        mark(&mut self.system);
        let from_user =
            self.messages.recent.iter_mut().rev().filter(|message| message.role == Role::User);
        from_user.take(2).for_each(|message| mark(&mut message.content));
    }
}

fn thinking(call: &Call<'_>) -> Option<Value> {
    let (model, limit) = (&call.quirks.model, call.request.max_output_tokens);
    Some(match call.effort {
        Some(Effort::None) if model.has(Note::OffBetweenTools) => json!({"type": "between_tools"}),
        Some(Effort::None) => json!({"type": "disabled"}),
        Some(effort) if model.has(Note::ThinkingBudget) => {
            let budget = Some(effort.budget(limit).max(LEAST_BUDGET)).filter(|it| *it < limit)?;
            json!({"type": "enabled", "budget_tokens": budget})
        }
        // A pin, a compression or a new tool changes the prompt that earlier thinking is bound to.
        _ if call.quirks.binds_thinking => {
            json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}})
        }
        Some(_) => json!({"type": "adaptive"}),
        None => return None,
    })
}

pub(super) fn entries<'a>(call: &Call<'a>) -> Vec<Message<'a>> {
    call.turns().map(message).collect()
}

fn message(turn: Turn<'_>) -> Message<'_> {
    let id = |id| wire_name::call_id(id, wire_name::is_plain);
    let blocks = turn.items().flat_map(|item| {
        let block = match item.content {
            Content::Text(text) => Block::Text { text: text.into() },
            Content::Media(media) => media.into(),
            Content::Call(call) => Block::ToolUse {
                id: id(&call.id),
                name: wire_name::name(&call.name),
                input: history::arguments(call),
            },
            Content::Result(result) => Block::ToolResult {
                tool_use_id: id(&result.call_id),
                content: Joined::of(history::output(result).into(), &result.media),
                is_error: result.is_error,
            },
        };
        item.before.iter().map(Block::Kept).chain([block])
    });
    let role = if turn.is_model() { Role::Assistant } else { Role::User };
    Message { role, content: blocks.map(Cacheable::from).collect() }
}
