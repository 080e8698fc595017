//! Setting the server up, and stopping it.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::{Router, middleware};
use folkmoot::app::{AppError, Config};
use tokio::net::TcpListener;

use crate::api::{self, App};
use crate::assets;
use crate::guard::{self, Guard};

/// How long a stopping server waits for a browser that has stopped reading.
const GRACE: Duration = Duration::from_secs(1);

/// The settings of a dashboard.
#[derive(Debug, Clone)]
#[must_use]
pub struct Dashboard {
    config: Config,
    teams_dir: PathBuf,
}

impl Dashboard {
    /// A dashboard of the runs, profiles and tasks that `config` leads to.
    pub fn new(config: Config) -> Self {
        Self { teams_dir: config.home().join("teams"), config }
    }

    /// Sets the folder of team files. The default is `teams` in the home.
    pub fn teams_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { teams_dir: dir.into(), ..self }
    }

    /// Listens on `address`, with a new token. Port 0 takes any free one. Safe to cancel.
    ///
    /// # Errors
    /// When the address is taken or is not this machine's, or the folder of teams is a file.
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
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let guard = Arc::new(Guard::new(address.ip())?);
        Ok(Server { listener, address, guard, app: Arc::new(App::new(self.config, dir)) })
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
        let Self { listener, guard, app, .. } = self;
        let stopping = app.active_runs.stopping().clone();
        let _on_drop = stopping.clone().drop_guard();
        let routes = api::routes(Arc::clone(&app))
            .layer(middleware::from_fn_with_state(Arc::clone(&guard), guard::require_token));
        let router = Router::new()
            .nest("/api", routes)
            .fallback(assets::serve)
            .layer(middleware::from_fn_with_state(guard, guard::require_own_site));
        let serving = axum::serve(listener, router)
            .with_graceful_shutdown(stopping.clone().cancelled_owned());
        let deadline = async {
            stop.await;
            stopping.cancel();
            tokio::time::sleep(GRACE).await;
            Ok(())
        };
        let served = tokio::select! {
            served = serving => served,
            forced = deadline => forced,
        };
        app.active_runs.drain().await;
        served.map_err(|error| AppError::System(format!("the server stopped: {error}")))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
