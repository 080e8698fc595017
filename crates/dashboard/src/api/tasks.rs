//! The hub's tasks.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use folkmoot::tasks::{Task, TaskError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::control::{Respond, expect_fit};
use super::{Shared, Window, passes};
use crate::problem::{Body, Id, Params, Problem, Result};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Filter {
    status: Option<String>,
}

pub(super) async fn list(
    State(app): Shared,
    Params(window): Params<Window>,
    Params(Filter { status }): Params<Filter>,
) -> Result<Json<Value>> {
    let tasks = app.hub().await?.tasks().await?;
    let mut counts = BTreeMap::<String, u64>::new();
    tasks.iter().for_each(|task| *counts.entry(task.status().to_string()).or_default() += 1);
    let is_wanted = |task: &&Task| passes(&status, Some(&task.status().to_string()));
    let mut list = window.of(tasks.iter().filter(is_wanted).map(Shown::of));
    list["counts"] = json!(counts);
    Ok(Json(list))
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    task: &'a Task,
    /// Whether its worker has gone silent, so that it waits for another.
    is_abandoned: bool,
}

impl<'a> Shown<'a> {
    fn of(task: &'a Task) -> Self {
        Self { task, is_abandoned: task.is_abandoned() }
    }
}

pub(super) async fn show(State(app): Shared, Id(id): Id) -> Result<Json<Value>> {
    Ok(Json(json!(Shown::of(&app.hub().await?.task(&id).await?))))
}

pub(super) async fn cancel(State(app): Shared, Id(id): Id) -> Result<Json<Value>> {
    Ok(Json(json!(app.config().cancel_task(&id).await?)))
}

pub(super) async fn respond(
    State(app): Shared,
    Id(id): Id,
    Body(Respond { question, response }): Body<Respond>,
) -> Result<Json<Value>> {
    let hub = app.hub().await?;
    let task = hub.task(&id).await?;
    let asked = task.question().filter(|asked| asked.id == question).ok_or_else(|| {
        Problem::conflict(format!("the task {id} does not wait for a response to that question"))
    })?;
    expect_fit(asked, &response)?;
    Ok(Json(json!(hub.answer(&id, response).await?)))
}

impl From<TaskError> for Problem {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Refused(message) => Self::bad_input(message),
            other => Self::system(other.to_string()),
        }
    }
}
