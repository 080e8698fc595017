//! Collaborations, which are the team files of one folder.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use folkmoot::app::TeamFile;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::runtime::Handle;

use super::{App, Shared, Window};
use crate::problem::{Body, Id, Params, Problem, Result, blocking};
use crate::teams::{Edit, Settings, Team};

/// A check may read a team's knowledge, and the page asks for the list every two seconds.
const CHECK_LASTS: Duration = Duration::from_secs(5);

/// When a team was checked, and why it could not run.
type Check = (Instant, Option<String>);

/// The latest checks, by each team's id and revision.
#[derive(Default)]
pub(super) struct Checks(Mutex<HashMap<(String, String), Check>>);

pub(super) async fn list(
    State(app): Shared,
    Params(window): Params<Window>,
) -> Result<Json<Value>> {
    blocking(move || {
        let mut list = window.of(app.teams.list()?.into_iter().map(|team| checked(&app, team)));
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
    let dry_run = || {
        TeamFile::load(&team.path).ok().and_then(|file| check(app, file).err()).map(|it| it.message)
    };
    let key = (team.id.clone(), team.revision.clone());
    let known = {
        let mut checks = app.team_checks.0.lock();
        checks.retain(|_, (then, _)| then.elapsed() < CHECK_LASTS);
        checks.get(&key).cloned()
    };
    let (then, error) =
        known.unwrap_or_else(|| (Instant::now(), team.error.clone().or_else(dry_run)));
    app.team_checks.0.lock().insert(key, (then, error.clone()));
    team.error = team.error.or(error);
    team
}

/// All that a run would check, with nothing sent or started. This blocks.
pub(super) fn check(app: &App, team: TeamFile) -> Result<()> {
    Handle::current().block_on(app.config().launcher().check(team))?;
    Ok(())
}
