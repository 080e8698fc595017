//! The routes. `docs/api.md` describes each, and they are kept for as long as `v1` is.

mod access;
mod agents;
mod control;
mod decisions;
mod evals;
mod events;
mod list;
mod openapi;
mod runs;
mod spend;
mod start;
mod tasks;
mod teams;
mod threads;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Json, Router};
use folkmoot::app::{Claim, Config, Service, TeamFile};
use folkmoot::tasks::Hub;
use folkmoot::text::excerpt;
use folkmoot::trace::Trace;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::openapi::Access::{Clients, Operator, RunOwner};
use self::openapi::Routes;
use crate::caller::Caller;
use crate::problem::{Problem, Result, blocking};
use crate::teams::Teams;
use crate::view_cache::ViewCache;

/// The page asks again soon, and a browser has few connections to wait with.
const HUB_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) type Shared = State<Arc<App>>;

pub(crate) struct App {
    pub(crate) service: Service,
    pub(crate) teams: Teams,
    view_cache: ViewCache,
    description: OnceLock<Value>,
    team_checks: teams::Checks,
}

impl App {
    pub(crate) fn new(service: Service, teams_dir: PathBuf) -> Self {
        let view_cache = ViewCache::new(service.config().traces());
        Self {
            service,
            teams: Teams::new(teams_dir),
            view_cache,
            description: OnceLock::new(),
            team_checks: teams::Checks::default(),
        }
    }

    pub(crate) fn config(&self) -> &Config {
        self.service.config()
    }

    /// The active team whose file or whose own name is `name`, with its id. A client is not told why
    /// another cannot be run, since that names the server's files.
    pub(crate) async fn team(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
    ) -> Result<(String, TeamFile)> {
        let (app, wanted) = (Arc::clone(self), name.to_owned());
        let find = move || match app.teams.load(&wanted) {
            Err(problem) if problem.status == StatusCode::NOT_FOUND => app
                .teams
                .active()?
                .into_iter()
                .find(|(_, team)| team.name() == wanted)
                .ok_or(problem),
            loaded => loaded.map(|team| (wanted, team)),
        };
        blocking(find).await.map_err(|problem| match caller {
            Caller::Operator => problem,
            Caller::Client(_) => Problem::not_found(format!(
                "no active team is called `{}`; /v1/models lists them",
                excerpt(name, 80)
            )),
        })
    }

    /// The trace of the run whose id is, or starts with, `id`.
    pub(crate) async fn trace(self: &Arc<Self>, id: &str) -> Result<Trace> {
        let (app, id) = (Arc::clone(self), id.to_owned());
        blocking(move || app.view_cache.find(&id)).await
    }

    pub(crate) async fn claim(&self, key: Option<&str>) -> Result<Option<Claim>> {
        let Some(key) = key else { return Ok(None) };
        Ok(Some(self.service.claim(key).await?))
    }

    /// It is opened when it is first needed, so that runs show while it cannot be reached.
    async fn hub(&self) -> Result<Hub> {
        Ok(self.config().hub().await?.patience(HUB_PATIENCE))
    }
}

#[rustfmt::skip]
pub(crate) fn routes(app: Arc<App>) -> Router<Arc<App>> {
    let (router, description) = Routes::new(Arc::clone(&app))
        .add(Clients, "GET /runs", "List runs, latest first.", list::runs)
        .add(Clients, "POST /runs", "Start a team.", start::start)
        .add(RunOwner, "GET /runs/{id}", "Show how a run stands.", runs::show)
        .add(Operator, "DELETE /runs/{id}", "Remove a run; its spend stays counted.", runs::remove)
        .add(RunOwner, "GET /runs/{id}/result", "Give what `folkmoot run --json` prints.", start::result)
        .add(RunOwner, "GET /runs/{id}/entries", "List a run's turns.", runs::entries)
        .add(Operator, "GET /runs/{id}/compare", "Compare a run with another.", runs::compare)
        .add(RunOwner, "GET /runs/{id}/prompts", "List the prompts of one turn.", runs::prompts)
        .add(RunOwner, "GET /runs/{id}/media", "Give the bytes of an image or a PDF.", runs::media)
        .add(RunOwner, "GET /runs/{id}/events", "Follow a run, as server-sent events.", events::stream)
        .add(RunOwner, "GET /runs/{id}/export", "Give a run as one HTML file.", runs::export)
        .add(RunOwner, "POST /runs/{id}/cancel", "Cancel a run.", control::cancel)
        .add(RunOwner, "POST /runs/{id}/respond", "Respond to a run's question.", control::respond)
        .add(Operator, "POST /runs/{id}/resume", "Go on with a run that stopped.", control::resume)
        .add(Operator, "POST /runs/{id}/fork", "Start a new run from one of a run's steps.", control::fork)
        .add(Operator, "POST /evals", "Start an eval.", evals::start)
        .add(Operator, "GET /evals/{id}", "Show what an eval has found.", evals::show)
        .add(Clients, "GET /threads", "List conversations, latest first.", threads::list)
        .add(Clients, "GET /threads/{id}", "List a conversation's messages.", threads::show)
        .add(Operator, "DELETE /threads/{id}", "Remove a conversation.", threads::remove)
        .add(Operator, "GET /spend", "Add up spend by day, team, model and label.", spend::show)
        .add(Operator, "GET /budgets", "List the shared budgets.", spend::budgets)
        .add(Operator, "GET /decisions", "List what hooks decided.", decisions::list)
        .add(Operator, "GET /teams", "List the team files.", teams::list)
        .add(Operator, "POST /teams", "Write a team file.", teams::create)
        .add(Operator, "GET /teams/{id}", "Show a team file.", teams::show)
        .add(Operator, "PATCH /teams/{id}", "Change a team file.", teams::change)
        .add(Operator, "DELETE /teams/{id}", "Remove a team file.", teams::remove)
        .add(Operator, "GET /profiles", "List the profiles.", agents::profiles)
        .add(Operator, "POST /profiles", "Add a profile.", agents::add_profile)
        .add(Operator, "DELETE /profiles/{id}", "Remove a profile.", agents::remove_profile)
        .add(Operator, "POST /profiles/{id}/check", "Check a profile.", agents::check_profile)
        .add(Operator, "GET /agents", "List the remote agents.", agents::list)
        .add(Operator, "POST /agents", "Add a remote agent.", agents::add)
        .add(Operator, "DELETE /agents/{id}", "Remove a remote agent.", agents::remove)
        .add(Operator, "POST /agents/{id}/check", "Ask a worker for a sign of life.", agents::check)
        .add(Operator, "GET /tasks", "List the workers' tasks.", tasks::list)
        .add(Operator, "GET /tasks/{id}", "Show a task.", tasks::show)
        .add(Operator, "POST /tasks/{id}/cancel", "Cancel a task.", tasks::cancel)
        .add(Operator, "POST /tasks/{id}/respond", "Respond to a task's question.", tasks::respond)
        .add(Clients, "GET /openapi.json", "Describe these routes.", describe)
        .finish();
    app.description.get_or_init(|| description);
    router
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .fallback(async || Problem::not_found("there is no such route; they start with /api/v1"))
}

async fn describe(State(app): Shared) -> Json<Value> {
    Json(app.description.get().cloned().unwrap_or_default())
}

/// Which part of a list is asked for.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
struct Window {
    #[serde(default)]
    offset: usize,
    /// The default is 50, and the most is 500.
    limit: Option<usize>,
}

/// The shape of every list.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
struct List<T> {
    items: Vec<T>,
    /// How many there are on all pages.
    total: u64,
}

impl Window {
    const USUAL: usize = 50;
    const MOST: usize = 500;

    fn limit(self) -> usize {
        self.limit.unwrap_or(Self::USUAL).min(Self::MOST)
    }

    fn list<T>(self, items: impl IntoIterator<Item = T>) -> List<T> {
        let items = Vec::from_iter(items);
        List {
            total: items.len() as u64,
            items: items.into_iter().skip(self.offset).take(self.limit()).collect(),
        }
    }

    fn of<T: Serialize>(self, items: impl IntoIterator<Item = T>) -> Value {
        json!(self.list(items))
    }
}

/// Whether `value` passes a filter that may not be set.
fn passes(filter: &Option<String>, value: Option<&str>) -> bool {
    filter.as_deref().is_none_or(|wanted| value == Some(wanted))
}
