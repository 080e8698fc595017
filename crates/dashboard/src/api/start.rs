//! Starting a run, and getting its result.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use folkmoot::app::{Attendance, Launcher, Remembered, RunReport, TeamFile, short_digest};
use folkmoot::trace::{Listing, RunState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Shared;
use super::control::{Accepted, Overrides};
use crate::caller::{Caller, IdempotencyKey};
use crate::problem::{Body, Id, Params, Problem, Result, blocking};
use crate::submission::{Content, Submission, decode, earlier};

const LONGEST_WAIT_SECONDS: u16 = 600;
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Start {
    /// The name of a team's file, less `.toml`.
    team: String,
    request: String,
    /// The conversation that this is the next message of.
    thread: Option<String>,
    /// Values for the variables that the team declares.
    #[serde(default)]
    vars: BTreeMap<String, Value>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// A shared budget to draw on, beside the server's own.
    budget: Option<String>,
    #[serde(default)]
    files: Vec<File>,
    #[serde(flatten)]
    overrides: Overrides,
}

/// A text file, an image or a PDF, with either `text` or `data`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a file with `name`, and `text` or `data`")]
pub(super) struct File {
    pub(super) name: Option<String>,
    text: Option<String>,
    /// Its bytes, in base64.
    data: Option<String>,
}

impl File {
    pub(super) fn bytes(&self) -> Result<Vec<u8>> {
        match (&self.text, &self.data) {
            (Some(text), None) => Ok(text.clone().into_bytes()),
            (None, Some(data)) => decode(data),
            _ => Err(Problem::bad_input(
                "give each file either `text` or `data`; a path is not read",
            )),
        }
    }
}

impl Start {
    fn apply(
        self,
        launcher: Launcher,
        caller: &Caller,
        team: &TeamFile,
    ) -> Result<(Launcher, Submission)> {
        let launcher = self.budget.into_iter().fold(launcher, Launcher::shared_budget);
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let launcher =
            self.vars.into_iter().fold(launcher, |it, (name, value)| it.var(name, text(value)));
        if caller.owner().is_some() {
            self.overrides.refuse_beyond(team)?;
        }
        let mut content = Content::default();
        content.add_text(&self.request);
        for file in &self.files {
            content.add_file(file.name.as_deref(), &file.bytes()?)?;
        }
        Ok((
            self.overrides.apply(launcher)?,
            Submission { content, thread: self.thread, labels: self.labels },
        ))
    }
}

pub(super) async fn start(
    State(app): Shared,
    caller: Caller,
    IdempotencyKey(key): IdempotencyKey,
    Body(start): Body<Start>,
) -> Result<Accepted> {
    let digest = key.as_ref().map(|_| short_digest(&json!(start).to_string())).unwrap_or_default();
    let repeated = match &key {
        Some(key) => app.service.recall(key).await?.filter(|it| it.digest == digest),
        None => None,
    };
    if let Some(Remembered { run_id, .. }) = repeated {
        return Ok(Accepted { id: run_id });
    }
    let slot = app.service.reserve()?;
    // It goes on if the client leaves, so that no run is started whose key is not noted.
    let start = async move {
        let claim = app.claim(key.as_deref()).await?;
        if let Some(Remembered { run_id, .. }) = earlier(claim.as_ref(), &digest)? {
            return Ok(Accepted { id: run_id.clone() });
        }
        let team = app.team(&caller, &start.team).await?.1;
        let (launcher, submission) = start.apply(app.service.launcher(), &caller, &team)?;
        let attendance =
            if caller.owner().is_some() { Attendance::Durable } else { Attendance::Page };
        let ticket = app.submit((&caller, team), submission, launcher, (slot, attendance)).await?;
        let accepted = Accepted::once_recorded(&app, &ticket).await;
        if let Some(claim) = claim {
            claim
                .remember(Remembered {
                    digest,
                    run_id: ticket.id().to_owned(),
                    ..Remembered::default()
                })
                .await?;
            claim.release().await;
        }
        Ok(accepted)
    };
    tokio::spawn(start).await.map_err(|error| Problem::system(error.to_string()))?
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Patience {
    /// How many seconds to wait for the run to end, up to 600.
    #[serde(default)]
    wait: u16,
}

/// The result is not stored. A replay, which spends nothing, gives it as the run itself did.
pub(super) async fn result(
    State(app): Shared,
    caller: Caller,
    Id(id): Id,
    Params(Patience { wait }): Params<Patience>,
) -> Result<Json<RunReport>> {
    let deadline = Instant::now() + Duration::from_secs(wait.min(LONGEST_WAIT_SECONDS).into());
    let trace = app.trace(&id).await?;
    loop {
        let path = trace.path().to_owned();
        let listing = blocking(move || Ok(Listing::of(&path)?)).await?;
        let is_going = |it: Listing| {
            it.state == RunState::Running
                || app.service.follow(&it.run_id).is_some()
                || app.service.is_seen_through(&it.run_id)
        };
        if !listing.is_some_and(is_going) {
            break;
        }
        if Instant::now() >= deadline || app.service.is_stopping() {
            return Err(Problem::conflict(format!(
                "the run {id} has not ended yet; ask again, with `wait` if you like"
            )));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    let mut report = app.config().launcher().replay(&trace, None).await?.complete().await;
    report.trace = report.trace.filter(|_| caller.owner().is_none());
    Ok(Json(report))
}
