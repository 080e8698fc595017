//! Reading runs.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Shared, Window, passes};
use crate::export::export_html;
use crate::problem::{Id, Params, Problem, Result, blocking};
use crate::run_view::Summary;

pub(super) async fn show(State(app): Shared, Id(id): Id) -> Result<Json<Summary>> {
    blocking(move || {
        app.view_cache.read(&id, |view, state| {
            let mut summary = view.summary(state);
            // The trace also shows questions that are still with a leader.
            if let Some(questions) = app.service.questions(&view.facts.id) {
                (summary.is_own, summary.questions) = (true, questions);
            }
            Json(summary)
        })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct AgentFilter {
    agent: Option<String>,
}

pub(super) async fn entries(
    State(app): Shared,
    Id(id): Id,
    Params(window): Params<Window>,
    Params(AgentFilter { agent }): Params<AgentFilter>,
) -> Result<Json<Value>> {
    blocking(move || {
        app.view_cache.read(&id, |view, _| {
            Json(window.of(view.entries().iter().filter(|it| passes(&agent, it.agent.as_deref()))))
        })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WhichTurn {
    agent: String,
    turn: u32,
}

pub(super) async fn prompts(
    State(app): Shared,
    Id(id): Id,
    Params(window): Params<Window>,
    Params(WhichTurn { agent, turn }): Params<WhichTurn>,
) -> Result<Json<Value>> {
    blocking(move || Ok(Json(window.of(app.view_cache.find(&id)?.prompts(&agent, turn)?)))).await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WhichFile {
    sha256: String,
}

/// The bytes go out untyped, so that no browser runs what a trace holds.
pub(super) async fn media(
    State(app): Shared,
    Id(id): Id,
    Params(WhichFile { sha256 }): Params<WhichFile>,
) -> Result<Response> {
    let bytes = blocking(move || Ok(app.view_cache.find(&id)?.media(&sha256)?.bytes())).await?;
    bytes
        .map(Vec::into_response)
        .ok_or_else(|| Problem::not_found("the trace has lost the data of this file"))
}

pub(super) async fn export(State(app): Shared, Id(id): Id) -> Result<Response> {
    let page = blocking(move || Ok(export_html(&app.view_cache.find(&id)?)?)).await?;
    Ok(([(header::CONTENT_DISPOSITION, "attachment; filename=\"run.html\"")], Html(page))
        .into_response())
}

pub(super) async fn remove(State(app): Shared, Id(id): Id) -> Result<StatusCode> {
    let removed = app.config().remove_run(&app.trace(&id).await?).await;
    app.view_cache.forget(&removed.map_err(|error| Problem::conflict(error.to_string()))?);
    Ok(StatusCode::NO_CONTENT)
}
