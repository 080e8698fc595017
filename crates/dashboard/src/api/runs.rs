//! Reading runs.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use folkmoot::trace::RunState;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Shared, Window, passes};
use crate::comparison::{Aligned, Marked};
use crate::export::export_html;
use crate::problem::{Id, Params, Problem, Result, blocking};
use crate::run_view::{Entry, Summary};

pub(super) async fn show(State(app): Shared, Id(id): Id) -> Result<Json<Summary>> {
    blocking(move || {
        app.view_cache.read(&id, |view, state| {
            let mut summary = view.summary(state);
            let inbox = app.config().inbox(&view.facts.id);
            let ids = summary.questions.iter().map(|it| it.id.clone());
            summary.open_questions =
                ids.filter(|id| state == RunState::Running && inbox.is_open(id)).collect();
            summary.is_own = app.service.follow(&view.facts.id).is_some();
            // The trace also shows questions that are still with a leader.
            summary.questions.retain(|it| {
                !summary.is_own
                    || state != RunState::Running
                    || summary.open_questions.contains(&it.id)
            });
            Json(summary)
        })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct AgentFilter {
    /// Only those of this agent, or of this group.
    agent: Option<String>,
    /// Whether the first entry of each group stands for all of it.
    #[serde(default)]
    folded: bool,
}

pub(super) async fn entries(
    State(app): Shared,
    Id(id): Id,
    Params(window): Params<Window>,
    Params(AgentFilter { agent, folded }): Params<AgentFilter>,
) -> Result<Json<Value>> {
    blocking(move || {
        app.view_cache.read(&id, |view, _| {
            let is_wanted = |it: &&Entry| {
                passes(&agent, it.agent.as_deref()) || passes(&agent, it.group.as_deref())
            };
            Json(match folded && agent.is_none() {
                true => window.of(view.folded_entries()),
                false => window.of(view.entries().iter().filter(is_wanted)),
            })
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

#[derive(Deserialize, JsonSchema)]
pub(super) struct Other {
    /// The other run.
    with: String,
}

pub(super) async fn compare(
    State(app): Shared,
    Id(id): Id,
    Params(window): Params<Window>,
    Params(Other { with }): Params<Other>,
) -> Result<Json<Value>> {
    blocking(move || {
        let side = |id| app.view_cache.read(id, |view, _| view.side());
        let (left, right) = (side(&id)?, side(&with)?);
        let rows = left.align(&right);
        let differing = rows.iter().filter(|row| matches!(row, Aligned::Different(..))).count();
        let rows = window.list(rows);
        Ok(Json(json!({
            "changes": left.changes(&right),
            "result": Marked::of(&left.result, &right.result),
            "differing": differing,
            "total": rows.total,
            "items": Vec::from_iter(rows.items.into_iter().map(Aligned::marked)),
        })))
    })
    .await
}
