//! Stopping, answering, resuming and forking runs.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use folkmoot::app::{AppError, Attendance, Launcher, RecordedJob, Run, TeamFile, Ticket};
use folkmoot::approval::{Question, Response};
use folkmoot::trace::{RunState, Trace};
use folkmoot::{Money, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{App, Shared, evals};
use crate::caller::Caller;
use crate::problem::{Body, Id, Problem, Result, blocking};

/// The run that a request has set going, or has reached.
#[derive(Serialize, JsonSchema)]
pub(super) struct Accepted {
    pub(super) id: String,
}

impl Accepted {
    /// A run's first record is written in the background, and the client will ask for it next.
    pub(super) async fn once_recorded(app: &App, ticket: &Ticket) -> Self {
        app.service.recorded(ticket).await;
        Self { id: ticket.id().to_owned() }
    }
}

impl IntoResponse for Accepted {
    fn into_response(self) -> axum::response::Response {
        (StatusCode::ACCEPTED, Json(self)).into_response()
    }
}

/// What replaces a team's own model and caps, as the command's flags do.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct Overrides {
    model: Option<String>,
    /// 0 lifts the cap.
    max_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    max_calls: Option<u64>,
    max_seconds: Option<f64>,
    /// Kept to be refused: a misspelt cap must not pass for none.
    #[serde(flatten)]
    #[schemars(skip)]
    unknown: serde_json::Map<String, Value>,
}

impl Overrides {
    pub(super) fn apply(self, launcher: Launcher) -> Result<Launcher> {
        if let Some(key) = self.unknown.keys().next() {
            let known = ["model", "max_tokens", "max_cost_usd", "max_calls", "max_seconds"];
            let hint = folkmoot::text::suggest(key, known);
            return Err(Problem::bad_input(format!("`{key}` is not known here; {hint}")));
        }
        let max_time =
            self.max_seconds.map(|it| Duration::try_from_secs_f64(it).unwrap_or_default());
        if self.max_calls == Some(0) || max_time == Some(Duration::ZERO) {
            return Err(Problem::bad_input("`max_calls` and `max_seconds` must be above 0"));
        }
        let max_cost = self.max_cost_usd.map(Money::from_usd).transpose();
        let max_cost = max_cost.map_err(|error| Problem::bad_input(error.to_string()))?;
        let launcher = self.model.into_iter().fold(launcher, Launcher::model);
        let launcher = self.max_tokens.into_iter().fold(launcher, Launcher::max_tokens);
        let launcher = self.max_calls.into_iter().fold(launcher, Launcher::max_calls);
        let launcher = max_time.into_iter().fold(launcher, Launcher::max_time);
        Ok(max_cost.into_iter().fold(launcher, Launcher::max_cost))
    }

    /// An API token may lower the caps of `team`, and no more.
    pub(super) fn refuse_beyond(&self, team: &TeamFile) -> Result<()> {
        let own = team.budget()?;
        let exceeds = |asked: Option<f64>, cap: Option<f64>| {
            asked.zip(cap).is_some_and(|(asked, cap)| asked > cap)
        };
        let count = |count: Option<u64>| count.map(|it| it as f64);
        let lifts = self.max_tokens == Some(0)
            || exceeds(count(self.max_tokens), count(own.max_tokens()))
            || exceeds(count(self.max_calls), count(own.max_calls()))
            || exceeds(self.max_cost_usd, own.max_cost().map(Money::usd))
            || exceeds(self.max_seconds, own.max_time().map(|it| it.as_secs_f64()));
        match self.model.is_some() || lifts {
            true => Err(Problem::forbidden(
                "an API token can lower a team's caps, but cannot raise them or choose a model",
            )),
            false => Ok(()),
        }
    }
}

pub(super) async fn resume(
    State(app): Shared,
    Id(id): Id,
    Body(overrides): Body<Overrides>,
) -> Result<Accepted> {
    let run = Found::of(&app, id).await?;
    if matches!(run.state, RunState::Running | RunState::Ended(Status::Completed)) {
        return Err(run.refusal("only a run that has stopped short can be resumed"));
    }
    if let Some(job) = RecordedJob::read(&run.trace).await? {
        let (launcher, slot) = (overrides.apply(app.service.launcher())?, app.service.reserve()?);
        return evals::carry_out(&app, launcher.resume_job(job, None).await?, slot).await;
    }
    launch(&app, overrides, Attendance::Page, |it| it.resume(&run.trace, None)).await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Fork {
    step: u32,
    /// The team that takes the place of the recorded one.
    team: Option<String>,
    #[serde(flatten)]
    overrides: Overrides,
}

pub(super) async fn fork(
    State(app): Shared,
    Id(id): Id,
    Body(Fork { step, team, overrides }): Body<Fork>,
) -> Result<Accepted> {
    let trace = app.trace(&id).await?;
    let team = match team {
        Some(name) => Some(app.team(&Caller::Operator, &name).await?.1),
        None => None,
    };
    launch(&app, overrides, Attendance::Page, |it| it.fork(&trace, step, team)).await
}

pub(super) async fn cancel(State(app): Shared, Id(id): Id) -> Result<Accepted> {
    let run = Found::of(&app, id).await?;
    match (run.state, app.service.follow(&run.id)) {
        (RunState::Running, Some(ticket)) => ticket.cancel(),
        (RunState::Running, None) => run.trace.request_cancel()?,
        (RunState::Interrupted | RunState::Ended(Status::Waiting), _) => {
            drop(app.config().cancel_run(&run.trace, false).await?)
        }
        _ => return Err(run.refusal("there is nothing to cancel")),
    }
    app.service.give_up(&run.id);
    Ok(Accepted { id: run.id })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Respond {
    pub(super) question: String,
    pub(super) response: Response,
}

pub(super) async fn respond(
    State(app): Shared,
    caller: Caller,
    Id(id): Id,
    Body(Respond { question, response }): Body<Respond>,
) -> Result<Accepted> {
    let run = Found::of(&app, id).await?;
    let not_asked = || run.refusal("it does not wait for a response to that question");
    let asked = run.questions.iter().find(|it| it.id == question).ok_or_else(not_asked)?;
    if asked.is_permission && caller.owner().is_some() {
        return Err(Problem::forbidden(
            "an API token cannot approve or deny; the server's operator does, or cancel the run",
        ));
    }
    expect_fit(asked, &response)?;
    if run.state != RunState::Running {
        // A client's run goes on as it began, whoever responds.
        let is_served = run.trace.started()?.input["team_run"]["owner"].is_string();
        let attendance = if is_served { Attendance::Durable } else { Attendance::Page };
        let resume = |it: Launcher| it.respond_to(question, response).resume(&run.trace, None);
        return launch(&app, Overrides::default(), attendance, resume).await;
    }
    match app.config().inbox(&run.id).respond(&question, &response).await {
        true => Ok(Accepted { id: run.id }),
        false => Err(run.refusal("that has had its response, or is asked only in the program that started it, so respond there")),
    }
}

pub(super) fn expect_fit(question: &Question, response: &Response) -> Result<()> {
    match (question.is_permission, response) {
        (_, Response::Unknown(_)) => Err(Problem::bad_input(
            r#"a response is "approve", {"deny": REASON} or {"text": ANSWER}"#,
        )),
        (true, Response::Text(_)) => Err(Problem::bad_input("this question wants a yes or a no")),
        (false, Response::Approve) => Err(Problem::bad_input("this question wants text")),
        _ => Ok(()),
    }
}

/// A run, as far as acting on it goes.
struct Found {
    id: String,
    trace: Trace,
    state: RunState,
    questions: Vec<Question>,
}

impl Found {
    async fn of(app: &Arc<App>, id: String) -> Result<Self> {
        let app = Arc::clone(app);
        blocking(move || {
            let trace = app.view_cache.find(&id)?;
            app.view_cache.read(&id, |view, state| Self {
                id: view.facts.id.clone(),
                trace,
                state,
                questions: view.questions().to_vec(),
            })
        })
        .await
    }

    fn refusal(&self, why: &str) -> Problem {
        Problem::conflict(format!("the run {} is {}; {why}", self.id, self.state))
    }
}

async fn launch<F: Future<Output = Result<Run, AppError>>>(
    app: &App,
    overrides: Overrides,
    attendance: Attendance,
    open: impl FnOnce(Launcher) -> F,
) -> Result<Accepted> {
    let (launcher, slot) = (overrides.apply(app.service.launcher())?, app.service.reserve()?);
    Ok(Accepted::once_recorded(app, &app.service.launch((slot, attendance), launcher, open).await?)
        .await)
}
