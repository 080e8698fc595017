//! The floor: the tool loop as one would write it by hand, on reqwest and typed serde structs.
//! It has no retries, time-outs, budget or journal, and forgets a conversation when that ends.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use folkmoot_bench::{Job, KEY, MODEL, QUESTION, SYSTEM, Side, TOOL, TOOL_DESCRIPTION, Terms};
use reqwest::{Client, Response, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: &'a [Message],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [Value],
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Message {
    role: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ToolCall {
    #[serde(skip_serializing)]
    index: usize,
    id: String,
    r#type: String,
    function: Function,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Function {
    name: String,
    arguments: String,
}

/// A whole reply, or one event of a stream.
#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(alias = "delta")]
    message: Message,
}

#[derive(Deserialize)]
struct Usage {
    total_tokens: u64,
}

impl Message {
    fn new(role: &str, content: String) -> Self {
        Self { role: role.to_owned(), content: Some(content), ..Self::default() }
    }

    fn extend(&mut self, delta: Self) {
        self.role += &delta.role;
        if let Some(text) = delta.content {
            self.content.get_or_insert_default().push_str(&text);
        }
        for call in delta.tool_calls {
            match self.tool_calls.get_mut(call.index) {
                Some(known) => known.function.arguments += &call.function.arguments,
                None => self.tool_calls.push(call),
            }
        }
    }
}

struct Floor {
    client: Client,
    url: Url,
    tools: Vec<Value>,
    job: Job,
}

impl Floor {
    async fn call(&self, messages: &[Message]) -> Result<Message> {
        let stream = self.job.stream;
        let stream_options = stream.then_some(StreamOptions { include_usage: true });
        let body = Request { model: MODEL, messages, tools: &self.tools, stream, stream_options };
        let request = self.client.post(self.url.clone()).bearer_auth(KEY).json(&body);
        let response = request.send().await?.error_for_status()?;
        let (message, usage) = if stream {
            read_stream(response).await?
        } else {
            let Completion { mut choices, usage } = response.json().await?;
            (choices.pop().context("no choices")?.message, usage)
        };
        ensure!(usage.is_some_and(|usage| usage.total_tokens > 0), "no usage");
        Ok(message)
    }
}

async fn read_stream(mut response: Response) -> Result<(Message, Option<Usage>)> {
    let (mut message, mut usage, mut unread) = (Message::default(), None, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        unread.extend_from_slice(&chunk);
        let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let lines = str::from_utf8(&unread[..whole])?.lines();
        for data in lines.filter_map(|line| line.strip_prefix("data: ")) {
            if data != "[DONE]" {
                let event: Completion = serde_json::from_str(data)?;
                event.choices.into_iter().for_each(|choice| message.extend(choice.message));
                usage = event.usage.or(usage);
            }
        }
        unread.drain(..whole);
    }
    Ok((message, usage))
}

fn run_tool(call: &ToolCall) -> Result<Message> {
    ensure!(call.function.name == TOOL, "no such tool");
    let Terms { a, b } = serde_json::from_str(&call.function.arguments)?;
    Ok(Message { tool_call_id: Some(call.id.clone()), ..Message::new("tool", (a + b).to_string()) })
}

impl Side for Floor {
    async fn converse(&self, _: usize) -> Result<String> {
        let mut messages = vec![Message::new("system", SYSTEM.to_owned())];
        for _ in 0..self.job.turns {
            messages.push(Message::new("user", QUESTION.to_owned()));
            loop {
                let reply = self.call(&messages).await?;
                let results = reply.tool_calls.iter().map(run_tool).collect::<Result<Vec<_>>>()?;
                messages.push(reply);
                if results.is_empty() {
                    break;
                }
                messages.extend(results);
            }
        }
        messages.pop().and_then(|answer| answer.content).context("no answer")
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let job = Job::from_args()?;
    folkmoot_bench::use_ring();
    let tool = || {
        json!({"type": "function", "function": {
            "name": TOOL,
            "description": TOOL_DESCRIPTION,
            "parameters": {
                "type": "object",
                "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
                "required": ["a", "b"],
            },
        }})
    };
    let floor = Floor {
        client: Client::new(),
        url: format!("{}/chat/completions", job.url).parse()?,
        tools: job.tool.then(tool).into_iter().collect(),
        job: job.clone(),
    };
    folkmoot_bench::converse(&Arc::new(floor), &job).await?.report()
}
