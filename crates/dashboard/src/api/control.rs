//! Starting, stopping, answering, resuming and forking runs.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use folkmoot::Money;
use folkmoot::app::{AppError, Launcher, Run};
use folkmoot::approval::{Question, Response};
use folkmoot::trace::{RunState, Trace};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::{App, Shared};
use crate::active_runs::PageApprover;
use crate::problem::{Body, Id, Problem, Result, blocking};

type Accepted = (StatusCode, Json<Value>);

/// What replaces a team's own model and caps, as the command's flags do.
#[derive(Default, Deserialize)]
struct Overrides {
    model: Option<String>,
    max_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    /// Kept to be refused: a misspelt cap must not pass for none.
    #[serde(flatten)]
    unknown: serde_json::Map<String, Value>,
}

impl Overrides {
    fn apply(self, launcher: Launcher) -> Result<Launcher> {
        if let Some(key) = self.unknown.keys().next() {
            let hint = folkmoot::text::suggest(key, ["model", "max_tokens", "max_cost_usd"]);
            return Err(Problem::bad_input(format!("`{key}` is not known here; {hint}")));
        }
        let max_cost = self.max_cost_usd.map(Money::from_usd).transpose();
        let max_cost = max_cost.map_err(|error| Problem::bad_input(error.to_string()))?;
        let launcher = self.model.into_iter().fold(launcher, Launcher::model);
        let launcher = self.max_tokens.into_iter().fold(launcher, Launcher::max_tokens);
        Ok(max_cost.into_iter().fold(launcher, Launcher::max_cost))
    }
}

#[derive(Deserialize)]
pub(super) struct Start {
    team: String,
    request: String,
    #[serde(flatten)]
    overrides: Overrides,
}

pub(super) async fn start(State(app): Shared, Body(start): Body<Start>) -> Result<Accepted> {
    blocking(move || {
        let team = app.teams.load(&start.team)?;
        launch(&app, start.overrides, PageApprover::default(), |it| it.start(team, start.request))
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct Resume {
    #[serde(flatten)]
    overrides: Overrides,
}

pub(super) async fn resume(
    State(app): Shared,
    Id(id): Id,
    Body(Resume { overrides }): Body<Resume>,
) -> Result<Accepted> {
    blocking(move || {
        let run = Found::of(&app, &id)?;
        if matches!(run.state, RunState::Running | RunState::Ended(folkmoot::Status::Completed)) {
            return Err(run.refusal("only a run that has stopped short can be resumed"));
        }
        launch(&app, overrides, PageApprover::default(), |it| it.resume(&run.trace, None))
    })
    .await
}

#[derive(Deserialize)]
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
    blocking(move || {
        let trace = app.view_cache.find(&id)?;
        let team = team.map(|team| app.teams.load(&team)).transpose()?;
        launch(&app, overrides, PageApprover::default(), |it| it.fork(&trace, step, team))
    })
    .await
}

pub(super) async fn cancel(State(app): Shared, Id(id): Id) -> Result<Accepted> {
    blocking(move || {
        let run = Found::of(&app, &id)?;
        match run.state {
            RunState::Running => run.trace.request_cancel()?,
            RunState::Ended(folkmoot::Status::Waiting) => {
                drop(Handle::current().block_on(app.config.cancel_run(&run.trace, false))?)
            }
            _ => return Err(run.refusal("there is nothing to cancel")),
        }
        Ok(accepted(&run.id))
    })
    .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Respond {
    pub(super) question: String,
    pub(super) response: Response,
}

pub(super) async fn respond(
    State(app): Shared,
    Id(id): Id,
    Body(Respond { question, response }): Body<Respond>,
) -> Result<Accepted> {
    blocking(move || {
        let run = Found::of(&app, &id)?;
        let not_asked = || run.refusal("it does not wait for a response to that question");
        expect_fit(
            run.questions.iter().find(|it| it.id == question).ok_or_else(not_asked)?,
            &response,
        )?;
        if run.state != RunState::Running {
            let approver = PageApprover::with_response(question, response);
            return launch(&app, Overrides::default(), approver, |it| it.resume(&run.trace, None));
        }
        let approver = app.active_runs.approver(&run.id).ok_or_else(|| {
            run.refusal("it is asking in the process that started it, so respond there")
        })?;
        approver.respond(&question, response).then(|| accepted(&run.id)).ok_or_else(not_asked)
    })
    .await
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
    fn of(app: &App, id: &str) -> Result<Self> {
        let trace = app.view_cache.find(id)?;
        app.view_cache.read(id, |view, state| Self {
            id: view.facts.id.clone(),
            trace,
            state,
            questions: view.questions().to_vec(),
        })
    }

    fn refusal(&self, why: &str) -> Problem {
        Problem::conflict(format!("the run {} is {}; {why}", self.id, self.state))
    }
}

/// Opens a run and sets it going. This blocks, since opening reads whole traces; it also goes on
/// if the client leaves, so that no run is left half opened.
fn launch<F: Future<Output = Result<Run, AppError>>>(
    app: &App,
    overrides: Overrides,
    approver: PageApprover,
    open: impl FnOnce(Launcher) -> F,
) -> Result<Accepted> {
    let approver = Arc::new(approver);
    let launcher = overrides.apply(app.config.launcher())?.approver(approver.clone());
    let run = Handle::current().block_on(open(launcher))?;
    let id = run.id().to_owned();
    app.active_runs.launch(run, approver);
    // Its first record is written in the background, and the client will ask for it next.
    for _ in 0..200 {
        if app.view_cache.find(&id).is_ok() {
            break;
        }
        std::thread::sleep(Duration::from_millis(25));
    }
    Ok(accepted(&id))
}

fn accepted(id: &str) -> Accepted {
    (StatusCode::ACCEPTED, Json(json!({"id": id})))
}
