//! Profiles on this machine, and the remote agents of the hub.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use folkmoot::Enforcement;
use folkmoot::app::{Profile, TeamFile};
use folkmoot::coding_cli::Program;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Shared, Window, teams};
use crate::problem::{Body, Id, Params, Problem, Result, blocking};

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn profiles(
    State(app): Shared,
    Params(window): Params<Window>,
) -> Result<Json<Value>> {
    blocking(move || {
        let profiles = app.config().profiles();
        let describe = |name: String| match profiles.get(&name) {
            Ok(it) => {
                let enforcement = &json!(it)["enforcement"];
                json!({"name": name, "summary": it.summary(), "enforcement": enforcement})
            }
            Err(error) => json!({"name": name, "error": error.to_string()}),
        };
        Ok(Json(window.of(profiles.names()?.into_iter().map(describe))))
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewProfile {
    name: String,
    model: Option<String>,
    tool: Option<String>,
    key_env: Option<String>,
    #[schemars(with = "Option<String>")]
    enforcement: Option<Enforcement>,
}

pub(super) async fn add_profile(
    State(app): Shared,
    Body(new): Body<NewProfile>,
) -> Result<(StatusCode, Json<Value>)> {
    let tool = new.tool.map(|tool| tool.parse::<Program>()).transpose();
    let tool = tool.map_err(|error| Problem::bad_input(error.to_string()))?;
    let profile = tool.into_iter().fold(Profile::new(), Profile::program);
    let profile = new.model.into_iter().fold(profile, Profile::model);
    let profile = new.key_env.into_iter().fold(profile, Profile::key_env);
    let profile = new.enforcement.into_iter().fold(profile, Profile::enforcement);
    blocking(move || {
        app.config().profiles().create(&new.name, &profile)?;
        Ok(created(&new.name))
    })
    .await
}

pub(super) async fn remove_profile(State(app): Shared, Id(name): Id) -> Result<StatusCode> {
    blocking(move || Ok(app.config().profiles().remove(&name)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn check_profile(State(app): Shared, Id(name): Id) -> Result<Json<Value>> {
    blocking(move || {
        let error = teams::check(&app, TeamFile::solo(None, Some(name))).err().map(|it| it.message);
        Ok(Json(json!({"is_healthy": error.is_none(), "error": error})))
    })
    .await
}

pub(super) async fn list(
    State(app): Shared,
    Params(window): Params<Window>,
) -> Result<Json<Value>> {
    let hub = app.hub().await?;
    let mut list = window.of(hub.agents().await?);
    list["hub"] = hub.backend().location().into();
    Ok(Json(list))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewAgent {
    name: String,
    #[serde(default)]
    description: String,
}

pub(super) async fn add(
    State(app): Shared,
    Body(NewAgent { name, description }): Body<NewAgent>,
) -> Result<(StatusCode, Json<Value>)> {
    let hub = app.hub().await?;
    if hub.agents().await?.iter().any(|agent| agent.name == name) {
        return Err(Problem::conflict(format!(
            "a remote agent is called `{name}` already; remove it first, or choose another name"
        )));
    }
    hub.add_agent(&name, &description).await?;
    Ok(created(&name))
}

pub(super) async fn remove(State(app): Shared, Id(name): Id) -> Result<StatusCode> {
    app.hub().await?.remove_agent(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn check(State(app): Shared, Id(name): Id) -> Result<Json<Value>> {
    Ok(Json(json!(app.hub().await?.check_agent(&name, CHECK_TIMEOUT).await?)))
}

fn created(name: &str) -> (StatusCode, Json<Value>) {
    (StatusCode::CREATED, Json(json!({"name": name})))
}
