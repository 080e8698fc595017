//! Reading runs.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use serde::Deserialize;
use serde_json::Value;

use super::{Shared, Window, passes};
use crate::catalog::Row;
use crate::export::export_html;
use crate::problem::{Id, Params, Problem, Result, blocking};
use crate::run_view::{Kind, Summary};

#[derive(Deserialize)]
pub(super) struct Filter {
    /// One state, or several with commas between them.
    state: Option<String>,
    kind: Option<Kind>,
    search: Option<String>,
}

impl Filter {
    fn admits(&self, row: &Row) -> bool {
        let is_found = |search: &str| {
            let search = search.trim().to_lowercase();
            let mut texts = [&row.name, &row.request].into_iter().flatten();
            row.id.starts_with(&search) || texts.any(|text| text.to_lowercase().contains(&search))
        };
        let is_in = |states: &str| states.split(',').any(|state| state == row.state.to_string());
        self.kind.is_none_or(|kind| kind == row.kind)
            && self.state.as_deref().is_none_or(is_in)
            && self.search.as_deref().is_none_or(is_found)
    }
}

pub(super) async fn list(
    State(app): Shared,
    Params(window): Params<Window>,
    Params(filter): Params<Filter>,
) -> Result<Json<Value>> {
    blocking(move || {
        let runs = app.catalog.runs(&app.view_cache)?;
        let mut list = window.of(runs.rows.iter().filter(|row| filter.admits(row)));
        list["unreadable"] = runs.unreadable.into_iter().take(Window::USUAL).collect();
        Ok(Json(list))
    })
    .await
}

pub(super) async fn show(State(app): Shared, Id(id): Id) -> Result<Json<Summary>> {
    blocking(move || {
        app.view_cache.read(&id, |view, state| {
            let mut summary = view.summary(state);
            // The trace also shows questions that are still with a leader.
            if let Some(approver) = app.active_runs.approver(&view.facts.id) {
                (summary.is_own, summary.questions) = (true, approver.questions());
            }
            Json(summary)
        })
    })
    .await
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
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

#[derive(Deserialize)]
pub(super) struct WhichFile {
    sha256: String,
}

/// The bytes go out untyped, so that no browser runs what a trace holds.
pub(super) async fn media(
    State(app): Shared,
    Id(id): Id,
    Params(WhichFile { sha256 }): Params<WhichFile>,
) -> Result<Vec<u8>> {
    let bytes = blocking(move || Ok(app.view_cache.find(&id)?.media(&sha256)?.bytes())).await?;
    bytes.ok_or_else(|| Problem::not_found("the trace has lost the data of this file"))
}

pub(super) async fn export(State(app): Shared, Id(id): Id) -> Result<impl IntoResponse> {
    let page = blocking(move || Ok(export_html(&app.view_cache.find(&id)?)?)).await?;
    Ok(([(header::CONTENT_DISPOSITION, "attachment; filename=\"run.html\"")], Html(page)))
}
