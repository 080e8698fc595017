//! Setting the server up, and stopping it.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use folkmoot::Secret;
use folkmoot::app::{AppError, Config, Launcher, RunFilter, Service};
use folkmoot::journal::StopRequest;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

use crate::api::{self, App, Shared};
use crate::guard::{self, Admitted, Guard};
use crate::problem::MAX_BODY_BYTES;
use crate::{a2a, assets, openai};

/// How long a stopping server waits for a browser that has stopped reading.
const GRACE: Duration = Duration::from_secs(1);

/// The settings of a dashboard.
#[derive(Debug, Clone)]
#[must_use]
pub struct Dashboard {
    config: Config,
    teams_dir: PathBuf,
    admitted: Admitted,
    max_runs: usize,
    labels: Vec<(String, String)>,
    budgets: Vec<String>,
}

impl Dashboard {
    /// A dashboard of the runs, profiles and tasks that `config` leads to.
    pub fn new(config: Config) -> Self {
        let (admitted, labels, budgets) = Default::default();
        let (teams_dir, max_runs) = (config.home().join("teams"), Service::DEFAULT_MAX_RUNS);
        Self { config, teams_dir, admitted, max_runs, labels, budgets }
    }

    /// Adds a token that can run the active teams and read what it started, and nothing else. It is kept
    /// from models and tools like any key.
    pub fn api_token(mut self, token: Secret) -> Self {
        self.admitted.api_tokens.push(token.clone());
        Self { config: self.config.secret(token), ..self }
    }

    /// Answers requests for this host name too, as a proxy passes them on.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.admitted.hosts.push(name.into());
        self
    }

    /// Sets how many runs go on at once; a request for another gets a 429. The default is 128.
    pub fn max_runs(self, max_runs: usize) -> Self {
        Self { max_runs, ..self }
    }

    /// Gives every run this label, which no request can change.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    /// Has every run draw on this shared budget.
    pub fn shared_budget(mut self, name: impl Into<String>) -> Self {
        self.budgets.push(name.into());
        self
    }

    /// Sets the folder of team files. The default is `teams` in the home.
    pub fn teams_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { teams_dir: dir.into(), ..self }
    }

    /// Listens on `address`, with a new token. Port 0 takes any free one. Safe to cancel.
    ///
    /// # Errors
    /// When the address is taken or is not this machine's, the folder of teams is a file, or a token, a
    /// host or a budget is wrong.
    pub async fn bind(self, address: SocketAddr) -> Result<Server, AppError> {
        let dir = std::path::absolute(&self.teams_dir).unwrap_or(self.teams_dir);
        if tokio::fs::metadata(&dir).await.is_ok_and(|found| !found.is_dir()) {
            return Err(AppError::BadInput(format!(
                "{} is a file; name the folder that holds the team files",
                dir.display()
            )));
        }
        let refused = |error| {
            AppError::BadInput(format!(
                "cannot listen on {address}: {error}; choose another port or address"
            ))
        };
        let guard = Arc::new(Guard::new(address.ip(), self.admitted)?);
        for name in &self.budgets {
            self.config.hub().await?.budget(name).await?;
        }
        let launcher =
            self.budgets.into_iter().fold(self.config.launcher(), Launcher::shared_budget);
        let launcher =
            self.labels.into_iter().fold(launcher, |it, (key, value)| it.label(key, value));
        let service = Service::new(launcher, self.max_runs);
        let listener = listen(address).map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        Ok(Server { listener, address, guard, app: Arc::new(App::new(service, dir)) })
    }
}

/// A dashboard that has its port.
#[must_use = "it answers nothing until it is served"]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    guard: Arc<Guard>,
    app: Arc<App>,
}

impl Server {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What every request to the API must carry. Whoever has it can run teams as this user.
    pub fn token(&self) -> &str {
        self.guard.token()
    }

    /// The address to open in a browser, with the token.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/?token={}", self.token())
    }

    /// Serves until `stop` resolves. It then cancels the runs that were started from the page,
    /// which can be resumed, and waits until their traces are whole.
    ///
    /// Dropping the future cancels those runs too, but does not wait.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), AppError> {
        let cancel = async {
            stop.await;
            StopRequest::Cancel
        };
        self.serve_until(cancel).await
    }

    /// The same, but `stop` says how its runs are stopped. In a drain their calls in flight finish at
    /// their real cost, for up to two minutes, and meanwhile a request for a run gets a 503.
    pub async fn serve_until(
        self,
        stop: impl Future<Output = StopRequest>,
    ) -> Result<(), AppError> {
        let Self { listener, guard, app, .. } = self;
        let (service, stopped) = (app.service.clone(), app.service.cancellation());
        let _on_drop = stopped.clone().drop_guard();
        // So that the first list does not wait for a look at every trace.
        let (history, none) =
            (app.config().history(), RunFilter { limit: Some(0), ..RunFilter::default() });
        std::thread::spawn(move || history.runs(&none));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, router(app, guard))
            .with_graceful_shutdown(stopped.cancelled_owned());
        let deadline = async {
            service.stop(stop.await).await;
            tokio::time::sleep(GRACE).await;
            Ok(())
        };
        let served = tokio::select! {
            served = serving => served,
            forced = deadline => forced,
            never = service.keep_up() => match never {},
        };
        service.stop(StopRequest::Cancel).await;
        served.map_err(|error| AppError::System(format!("the server stopped: {error}")))
    }
}

/// The usual backlog of 128 would have a burst of clients wait for a second try.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4_096)
}

fn router(app: Arc<App>, guard: Arc<Guard>) -> Router {
    let token = middleware::from_fn_with_state(Arc::clone(&guard), guard::require_token);
    // Another agent reads a card to learn which token it needs.
    let cards =
        if guard.has_api_tokens() { a2a::cards() } else { a2a::cards().layer(token.clone()) };
    let own_site = middleware::from_fn_with_state(guard, guard::require_own_site);
    let openai = openai::routes().layer(token.clone()).layer(own_site.clone());
    Router::new()
        .nest("/api", api::routes(Arc::clone(&app)).layer(token.clone()))
        .merge(a2a::routes().route_layer(token))
        .merge(cards)
        .fallback(assets::serve)
        .layer(own_site)
        .nest("/v1", openai.layer(middleware::map_response(openai::reshape)))
        // A proxy asks by address, and has no token.
        .route("/health", get(health))
        .route("/api/v1/health", get(health))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(app)
}

async fn health(State(app): Shared) -> (StatusCode, Json<Value>) {
    match app.service.is_stopping() {
        true => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "stopping"}))),
        false => (StatusCode::OK, Json(json!({"status": "ok"}))),
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
