//! The body of a Messages request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::http::dialect::Call;
use crate::http::history::{self, Content, Turn};
use crate::http::prefix_cache::Entries;
use crate::http::{schema, wire_name};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cacheable<Tool<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cacheable<Block<'a>>>,
    messages: Entries<'a, Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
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
        text: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: &'a str,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Kept(&'a Value),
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
            input_schema: schema::parameters(&tool.parameters),
        });
        let schema = request.schema.and_then(|wanted| schema::closed(&wanted.schema));
        let mut body = Self {
            model: call.model,
            tools: tools.map(Cacheable::from).collect(),
            system: call.system().map(|text| Block::Text { text }.into()).into_iter().collect(),
            messages: Entries::new(call, entries(call)),
            output_config: schema.map(|s| json!({"format": {"type": "json_schema", "schema": s}})),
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

pub(super) fn entries<'a>(call: &Call<'a>) -> Vec<Message<'a>> {
    call.turns().map(message).collect()
}

fn message(turn: Turn<'_>) -> Message<'_> {
    let id = |id| wire_name::call_id(id, wire_name::is_plain);
    let blocks = turn.items().flat_map(|item| {
        let block = match item.content {
            Content::Text(text) => Block::Text { text },
            Content::Call(call) => Block::ToolUse {
                id: id(&call.id),
                name: wire_name::name(&call.name),
                input: history::arguments(call),
            },
            Content::Result(result) => Block::ToolResult {
                tool_use_id: id(&result.call_id),
                content: history::output(result),
                is_error: result.is_error,
            },
        };
        item.before.iter().map(Block::Kept).chain([block])
    });
    let role = if turn.is_model() { Role::Assistant } else { Role::User };
    Message { role, content: blocks.map(Cacheable::from).collect() }
}
