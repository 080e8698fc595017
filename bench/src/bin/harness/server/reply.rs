//! Replies in the shape of OpenAI's.

use std::convert::Infallible;

use anyhow::Result;
use folkmoot_bench::{ANSWER, MODEL, TOOL};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::Response;
use hyper::body::{Bytes, Frame};
use hyper::header::CONTENT_TYPE;
use serde_json::{Value, json};

pub type Body = BoxBody<Bytes, Infallible>;

pub const SUM: &str = "42";
const ARGUMENTS: [&str; 4] = ["{\"a\":", "17", ",\"b\":", "25}"];

pub struct Reply {
    pub number: usize,
    pub calls_tool: bool,
    pub prompt_tokens: usize,
}

impl Reply {
    pub fn response(&self, stream: bool) -> Result<Response<Body>> {
        let (content_type, body) = if stream {
            let events = self.chunks().into_iter().chain(["[DONE]".to_owned()]);
            let frames = events.map(|data| Ok(Frame::data(format!("data: {data}\n\n").into())));
            ("text/event-stream", StreamBody::new(futures::stream::iter(frames)).boxed())
        } else {
            ("application/json", Full::from(self.whole()).boxed())
        };
        Ok(Response::builder().header(CONTENT_TYPE, content_type).body(body)?)
    }

    fn whole(&self) -> String {
        let message = if self.calls_tool {
            json!({"role": "assistant", "content": null, "tool_calls": [self.call(&ARGUMENTS.concat())]})
        } else {
            json!({"role": "assistant", "content": ANSWER})
        };
        let choice = json!({"index": 0, "message": message, "finish_reason": self.finish()});
        self.envelope("chat.completion", &choice.to_string(), &self.usage())
    }

    /// An event for each word or piece of the arguments, then the finish, then the usage.
    fn chunks(&self) -> Vec<String> {
        let mut deltas = Vec::new();
        if self.calls_tool {
            let mut call = self.call("");
            call["index"] = 0.into();
            deltas.push(json!({"role": "assistant", "content": null, "tool_calls": [call]}));
            let piece =
                |text| json!({"tool_calls": [{"index": 0, "function": {"arguments": text}}]});
            deltas.extend(ARGUMENTS.map(piece));
        } else {
            deltas.push(json!({"role": "assistant", "content": ""}));
            deltas.extend(words().map(|word| json!({"content": word})));
        }
        let chunk = |choice: &str, usage| self.envelope("chat.completion.chunk", choice, usage);
        let choice = |delta: &Value, finish: Value| {
            chunk(&format!(r#"{{"index":0,"delta":{delta},"finish_reason":{finish}}}"#), "null")
        };
        let usage = self.usage();
        let end = [choice(&json!({}), self.finish().into()), chunk("", &usage)];
        deltas.iter().map(|delta| choice(delta, Value::Null)).chain(end).collect()
    }

    fn envelope(&self, object: &str, choice: &str, usage: &str) -> String {
        let id = format!("chatcmpl-{:08}", self.number);
        format!(
            r#"{{"id":"{id}","object":"{object}","created":1700000000,"model":"{MODEL}","choices":[{choice}],"usage":{usage}}}"#
        )
    }

    fn call(&self, arguments: &str) -> Value {
        let id = format!("call_{:08}", self.number);
        json!({"id": id, "type": "function", "function": {"name": TOOL, "arguments": arguments}})
    }

    fn finish(&self) -> &'static str {
        if self.calls_tool { "tool_calls" } else { "stop" }
    }

    fn usage(&self) -> String {
        let input = self.prompt_tokens;
        let output = if self.calls_tool { ARGUMENTS.len() } else { words().count() };
        json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output})
            .to_string()
    }
}

fn words() -> impl Iterator<Item = &'static str> {
    ANSWER.split_inclusive(' ')
}
