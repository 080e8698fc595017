//! Collaborations, which are the team files of one folder.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use folkmoot::app::TeamFile;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::runtime::Handle;

use super::{App, Shared, Window};
use crate::problem::{Body, Id, Params, Problem, Result, blocking};
use crate::teams::{Edit, Settings, Team};

pub(super) async fn list(
    State(app): Shared,
    Params(window): Params<Window>,
) -> Result<Json<Value>> {
    blocking(move || {
        let mut list = window.of(app.teams.list()?);
        list["dir"] = app.teams.dir().to_string_lossy().into();
        list["default_model"] = app.config().default_model().into();
        Ok(Json(list))
    })
    .await
}

pub(super) async fn show(State(app): Shared, Id(id): Id) -> Result<Json<Team>> {
    blocking(move || Ok(Json(checked(&app, app.teams.get(&id)?)))).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    settings: Settings,
}

pub(super) async fn create(
    State(app): Shared,
    Body(Create { settings }): Body<Create>,
) -> Result<(StatusCode, Json<Team>)> {
    blocking(move || Ok((StatusCode::CREATED, Json(save(&app, &Edit::create(&settings)?)?)))).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    revision: String,
    settings: Settings,
}

pub(super) async fn change(
    State(app): Shared,
    Id(id): Id,
    Body(Change { revision, settings }): Body<Change>,
) -> Result<Json<Team>> {
    blocking(move || Ok(Json(save(&app, &app.teams.open(&id)?.change(&revision, &settings)?)?)))
        .await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Revision {
    revision: String,
}

pub(super) async fn remove(
    State(app): Shared,
    Id(id): Id,
    Params(Revision { revision }): Params<Revision>,
) -> Result<StatusCode> {
    blocking(move || app.teams.remove(&id, &revision).map(|()| StatusCode::NO_CONTENT)).await
}

/// A draft may be unfinished. An active team must be sound, and is activated only if it could run.
fn save(app: &App, edit: &Edit) -> Result<Team> {
    if !edit.is_draft() {
        let team = edit.team(app.teams.dir()).map_err(without_place)?;
        if edit.activates() {
            check(app, team).map_err(without_place)?;
        }
    }
    Ok(checked(app, app.teams.save(edit)?))
}

/// A line and column mean nothing in a text that was never written.
fn without_place(mut problem: Problem) -> Problem {
    let place = problem.message.strip_prefix("the team:").and_then(|rest| rest.split_once(": "));
    if let Some((_, cause)) = place {
        problem.message = cause.to_owned();
    }
    problem
}

/// Adds what this machine lacks to run `team`, such as a key or a profile.
fn checked(app: &App, mut team: Team) -> Team {
    let dry_run = || check(app, TeamFile::load(&team.path)?);
    team.error = team.error.or_else(|| dry_run().err().map(|problem| problem.message));
    team
}

/// All that a run would check, with nothing sent or started. This blocks.
pub(super) fn check(app: &App, team: TeamFile) -> Result<()> {
    Handle::current().block_on(app.config().launcher().check(team))?;
    Ok(())
}
