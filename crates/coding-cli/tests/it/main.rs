//! The adapter against scripts, and against the real programs on a loopback server.

#![cfg(unix)]

mod conversation;
mod failures;
mod fake;
mod real;
mod setup;

use folkmoot_core::model::Delta;
use folkmoot_core::{Message, Model, ModelError, Reply, Request};

const KEY: &str = "sk-made-up-0123456789";

/// One attempt, with what was streamed.
struct Heard {
    text: String,
    activity: Vec<String>,
    outcome: Result<Reply, ModelError>,
}

async fn listen(model: &dyn Model, request: Request<'_>) -> Heard {
    let (mut text, mut activity) = (String::new(), Vec::new());
    let mut sink = |delta: Delta<'_>| match delta {
        Delta::Text(more) => text.push_str(more),
        Delta::Activity(line) => activity.push(line.to_owned()),
        _ => {}
    };
    let outcome = model.generate(&request, &mut sink).await;
    Heard { text, activity, outcome }
}

async fn ask(model: &dyn Model, text: &str) -> Result<Reply, ModelError> {
    listen(model, Request::new(&[Message::user(text)])).await.outcome
}

/// Adds a turn to `history`.
async fn talk(model: &dyn Model, system: &str, history: &mut Vec<Message>, text: &str) -> Reply {
    history.push(Message::user(text));
    let reply = listen(model, Request::new(history).system(system)).await.outcome.unwrap();
    history.push(reply.message.clone());
    reply
}
