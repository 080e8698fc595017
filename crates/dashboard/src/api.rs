//! The routes. `docs/dashboard.md` describes each, and they are kept for as long as `v1` is.

mod agents;
mod control;
mod decisions;
mod events;
mod runs;
mod spend;
mod tasks;
mod teams;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use folkmoot::app::Config;
use folkmoot::tasks::Hub;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::active_runs::ActiveRuns;
use crate::catalog::Catalog;
use crate::problem::{MAX_BODY_BYTES, Problem, Result};
use crate::teams::Teams;
use crate::view_cache::ViewCache;

/// The page asks again soon, and a browser has few connections to wait with.
const HUB_PATIENCE: Duration = Duration::from_secs(2);

type Shared = State<Arc<App>>;

pub(crate) struct App {
    config: Config,
    catalog: Catalog,
    view_cache: ViewCache,
    teams: Teams,
    pub(crate) active_runs: ActiveRuns,
}

impl App {
    pub(crate) fn new(config: Config, teams_dir: PathBuf) -> Self {
        Self {
            catalog: Catalog::new(config.traces()),
            view_cache: ViewCache::new(config.traces()),
            teams: Teams::new(teams_dir),
            active_runs: ActiveRuns::default(),
            config,
        }
    }

    /// It is opened when it is first needed, so that runs show while it cannot be reached.
    async fn hub(&self) -> Result<Hub> {
        Ok(self.config.hub().await?.patience(HUB_PATIENCE))
    }
}

pub(crate) fn routes(app: Arc<App>) -> Router {
    Router::new()
        .route("/v1/runs", get(runs::list).post(control::start))
        .route("/v1/runs/{id}", get(runs::show))
        .route("/v1/runs/{id}/entries", get(runs::entries))
        .route("/v1/runs/{id}/prompts", get(runs::prompts))
        .route("/v1/runs/{id}/media", get(runs::media))
        .route("/v1/runs/{id}/events", get(events::stream))
        .route("/v1/runs/{id}/export", get(runs::export))
        .route("/v1/runs/{id}/cancel", post(control::cancel))
        .route("/v1/runs/{id}/respond", post(control::respond))
        .route("/v1/runs/{id}/resume", post(control::resume))
        .route("/v1/runs/{id}/fork", post(control::fork))
        .route("/v1/spend", get(spend::show))
        .route("/v1/decisions", get(decisions::list))
        .route("/v1/teams", get(teams::list).post(teams::create))
        .route("/v1/teams/{id}", get(teams::show).patch(teams::change).delete(teams::remove))
        .route("/v1/profiles", get(agents::profiles).post(agents::add_profile))
        .route("/v1/profiles/{id}", delete(agents::remove_profile))
        .route("/v1/profiles/{id}/check", post(agents::check_profile))
        .route("/v1/agents", get(agents::list).post(agents::add))
        .route("/v1/agents/{id}", delete(agents::remove))
        .route("/v1/agents/{id}/check", post(agents::check))
        .route("/v1/tasks", get(tasks::list))
        .route("/v1/tasks/{id}/cancel", post(tasks::cancel))
        .route("/v1/tasks/{id}/respond", post(tasks::respond))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .fallback(async || Problem::not_found("there is no such route; they start with /api/v1"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(app)
}

/// Which part of a list is asked for.
#[derive(Debug, Clone, Copy, Deserialize)]
struct Window {
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

impl Window {
    const USUAL: usize = 50;
    const MOST: usize = 500;

    /// `{"items": […], "total": N}`, the shape of every list.
    fn of<T: Serialize>(self, items: impl IntoIterator<Item = T>) -> Value {
        let mut items: Vec<T> = items.into_iter().collect();
        let total = items.len();
        let limit = self.limit.unwrap_or(Self::USUAL).min(Self::MOST);
        items.truncate(self.offset.saturating_add(limit));
        json!({"items": items.get(self.offset..).unwrap_or_default(), "total": total})
    }
}

/// Whether `value` passes a filter that may not be set.
fn passes(filter: &Option<String>, value: Option<&str>) -> bool {
    filter.as_deref().is_none_or(|wanted| value == Some(wanted))
}
