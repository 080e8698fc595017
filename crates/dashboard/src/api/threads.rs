//! Conversations. An API token sees only its own, under the names that it gave them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use folkmoot::app::{AppError, ThreadMessage, ThreadSummary};
use folkmoot::text::excerpt;
use schemars::JsonSchema;
use serde::Serialize;

use super::{List, Shared, Window};
use crate::caller::Caller;
use crate::markdown::Markdown;
use crate::problem::{Id, Params, Problem, Result};

pub(super) async fn list(
    State(app): Shared,
    caller: Caller,
    Params(window): Params<Window>,
) -> Result<Json<List<ThreadSummary>>> {
    let prefix = caller.scoped("");
    let own = |mut thread: ThreadSummary| {
        thread.name = thread.name.strip_prefix(&prefix)?.to_owned();
        Some(thread)
    };
    Ok(Json(window.list(app.config().threads().list().await?.into_iter().filter_map(own))))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Message {
    #[serde(flatten)]
    message: ThreadMessage,
    #[schemars(skip)]
    markdown: Markdown,
}

pub(super) async fn show(
    State(app): Shared,
    caller: Caller,
    Id(name): Id,
    Params(window): Params<Window>,
) -> Result<Json<List<Message>>> {
    let drawn =
        |message: ThreadMessage| Message { markdown: Markdown(message.output.clone()), message };
    let messages = app.config().threads().messages(&caller.scoped(&name)).await;
    Ok(Json(window.list(messages.map_err(|error| missing(&name, error))?.into_iter().map(drawn))))
}

pub(super) async fn remove(State(app): Shared, Id(name): Id) -> Result<StatusCode> {
    app.config().threads().remove(&name).await.map_err(|error| missing(&name, error))?;
    Ok(StatusCode::NO_CONTENT)
}

/// The error itself would name other people's threads.
fn missing(name: &str, error: AppError) -> Problem {
    match error {
        AppError::BadInput(_) => {
            Problem::not_found(format!("no readable thread is called `{}`", excerpt(name, 80)))
        }
        other => other.into(),
    }
}
