//! The HTTP providers against servers on loopback.

mod conformance;
mod failures;
mod limits;
mod llama;
mod media;
mod models;
mod quirks;
mod recorded;
mod schemas;
mod settings;
mod streams;

use std::sync::Arc;

use folkmoot_core::model::Delta;
use folkmoot_core::{Message, Model, ModelError, Provider, Reply, Request, ToolSpec};
use folkmoot_providers::http::{Api, HttpProvider, HttpProviderBuilder};
use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

const KEY: &str = "sk-planted-0123456789";

/// Every dialect, streamed and not.
fn modes() -> impl Iterator<Item = (Api, bool)> {
    Api::ALL.iter().flat_map(|&api| [(api, true), (api, false)])
}

fn provider(server: &FakeServer, api: Api) -> HttpProviderBuilder {
    HttpProvider::builder("lab", api, server.url())
}

fn model(builder: HttpProviderBuilder) -> Arc<dyn Model> {
    builder.build().unwrap().model("m").unwrap()
}

fn tool(name: &str) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": {"q": {"type": "string"}}});
    ToolSpec::new(name, "Looks something up.", parameters)
}

/// An attempt's outcome, and the text that it passed on as it went.
async fn watch(model: &dyn Model, request: Request<'_>) -> (Result<Reply, ModelError>, String) {
    let mut seen = String::new();
    let mut sink = |delta: Delta<'_>| {
        if let Delta::Text(text) = delta {
            seen += text;
        }
    };
    (model.generate(&request, &mut sink).await, seen)
}

async fn send(model: &dyn Model, request: Request<'_>) -> Result<Reply, ModelError> {
    watch(model, request).await.0
}

async fn greet(model: &dyn Model) -> Result<Reply, ModelError> {
    send(model, Request::new(&[Message::user("hi")])).await
}

/// What comes of a reply with exactly this body.
async fn decode(api: Api, body: impl Into<String>) -> Result<Reply, ModelError> {
    let body = body.into();
    let server = FakeServer::start(move |_| Answer::raw([body.clone()]));
    greet(&*model(provider(&server, api))).await
}

/// A stream with one event for each line of `data`.
fn events(data: &str) -> String {
    data.trim().lines().map(|line| format!("data: {}\n\n", line.trim())).collect()
}

fn calls(reply: &Reply) -> Vec<(&str, &str)> {
    reply.message.tool_calls().map(|call| (&*call.name, &*call.arguments)).collect()
}
