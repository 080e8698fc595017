//! Starting an eval, and reading what it has found so far.

use axum::Json;
use axum::extract::State;
use folkmoot::app::{AppError, JobRequest, JobSettings, OpenJob, Slot};
use folkmoot::eval::{CaseReader, EvalReport};
use folkmoot::trace::{Listing, RunState};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::control::{Accepted, Overrides};
use super::start::File;
use super::{App, Shared};
use crate::caller::Caller;
use crate::problem::{Body, Id, Problem, Result, blocking};

/// How many of each comparison's flipped cases are given.
const MAX_FLIPS: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct NewEval {
    /// CSV, JSON or JSON Lines, as its name says.
    cases: File,
    /// The first is the one that is asked about.
    teams: Vec<String>,
    /// As for `folkmoot eval --score`.
    score: String,
    /// The field that has the request. The default is `input`.
    input: Option<String>,
    /// The field that has the right answer. The default is `target`.
    target: Option<String>,
    rivals: Option<bool>,
    ablate: Option<bool>,
    limit: Option<std::num::NonZeroUsize>,
    repeat: Option<std::num::NonZeroU32>,
    #[serde(flatten)]
    overrides: Overrides,
}

pub(super) async fn start(State(app): Shared, Body(new): Body<NewEval>) -> Result<Accepted> {
    let mut teams = Vec::new();
    for name in &new.teams {
        teams.push(app.team(&Caller::Operator, name).await?.1);
    }
    let reader = new.input.iter().fold(CaseReader::new(), |reader, field| reader.input(field));
    let request = JobRequest {
        has_named_target: new.target.is_some(),
        cases: (
            new.cases.name.clone().unwrap_or_default().into(),
            new.target.into_iter().fold(reader, CaseReader::target),
        ),
        cases_bytes: Some(new.cases.bytes()?),
        limit: new.limit.map(Into::into),
        teams,
        score: Some(new.score),
        rivals: new.rivals == Some(true),
        ablate: new.ablate == Some(true),
        settings: JobSettings { repeat: new.repeat.map(Into::into), ..JobSettings::default() },
        ..JobRequest::default()
    };
    let (launcher, slot) = (new.overrides.apply(app.service.launcher())?, app.service.reserve()?);
    carry_out(&app, launcher.start_job(request).await?, slot).await
}

/// Sets `job` going, and waits until its trace says so or it has been refused.
pub(super) async fn carry_out(app: &App, job: OpenJob, slot: Slot) -> Result<Accepted> {
    let (id, (refusal, mut ended)) = (job.id(), watch::channel(None));
    let stop = app.service.stopping();
    app.service.spawn(async move {
        let report = job.complete_or(|_| (), stop).await;
        drop(slot);
        refusal.send_replace(Some(report.map(drop)));
    });
    let is_running = || {
        let listing = app.config().traces().entry(&id).and_then(|it| it.listing().ok()?);
        listing.is_some_and(|it| it.state == RunState::Running)
    };
    while !is_running() && !ended.has_changed().unwrap_or(true) {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    let outcome: Option<Result<(), AppError>> = ended.borrow_and_update().clone();
    Ok(outcome.unwrap_or(Ok(())).map(|()| Accepted { id })?)
}

pub(super) async fn show(State(app): Shared, Id(id): Id) -> Result<Json<Value>> {
    let trace = app.trace(&id).await?;
    blocking(move || {
        let state = Listing::of(trace.path())?.map(|listing| listing.state.to_string());
        let mut report = EvalReport::read(&trace).map_err(|error| Problem::conflict(error.to_string()))?;
        let flips = Vec::from_iter(report.comparisons.iter().map(|it| it.flipped.len()));
        report.comparisons.iter_mut().for_each(|it| it.flipped.truncate(MAX_FLIPS));
        let plan = &trace.started()?.input["job"];
        let count = |value: &Value| value.as_u64().unwrap_or(1);
        let planned = count(&plan["cases"]) * count(&plan["repeats"]) * report.arms.len() as u64;
        Ok(Json(json!({"state": state, "done": report.results.len(), "planned": planned, "flips": flips, "report": report})))
    })
    .await
}
