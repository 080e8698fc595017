//! Where this user's processes meet: a folder in the home, or a NATS server.

use std::sync::Arc;
use std::time::Duration;

use folkmoot_channel::FileBackend;
use folkmoot_core::backend::Backend;
use folkmoot_core::{BackendError, Secret};
use folkmoot_tasks::{Hub, RemoteAgent};
use futures::future::BoxFuture;

use super::{AppError, Config};

impl Config {
    /// The hub of tasks, workers and shared budgets: on NATS if `FOLKMOOT_NATS_URL` is set, else
    /// in the home's `hub` folder. `FOLKMOOT_LEASE_SECONDS` sets its lease. All clones of this
    /// configuration share one connection. Safe to cancel.
    pub async fn hub(&self) -> Result<Hub, AppError> {
        let open = async || {
            let lease = self.lease()?;
            let backend = match self.nats().await? {
                Some(nats) => nats,
                None => Arc::new(FileBackend::open(self.home().join("hub"))?),
            };
            Ok(Hub::new(backend).lease(lease).secrets(self.runtime().build().secrets()))
        };
        self.hub_cell().get_or_try_init(open).await.cloned()
    }

    pub(super) fn is_on_nats(&self) -> bool {
        self.env().get("FOLKMOOT_NATS_URL").is_some()
    }

    /// Whether there is a hub to open.
    pub(super) fn has_hub(&self) -> bool {
        self.is_on_nats() || self.home().join("hub").exists()
    }

    /// A hub that does not exist yet is not made just to learn that it is empty.
    pub(super) async fn existing_hub(&self) -> Result<Option<Hub>, AppError> {
        if self.has_hub() { self.hub().await.map(Some) } else { Ok(None) }
    }

    pub(super) fn remote_agents(&self) -> BoxFuture<'_, Result<Vec<RemoteAgent>, AppError>> {
        Box::pin(async move {
            let Some(hub) = self.existing_hub().await? else { return Ok(Vec::new()) };
            Ok(hub.agents().await?)
        })
    }

    fn lease(&self) -> Result<Duration, AppError> {
        let Some(text) = self.env().get("FOLKMOOT_LEASE_SECONDS") else {
            return Ok(Hub::DEFAULT_LEASE);
        };
        let seconds = text.parse().ok().filter(|seconds| (0.1..=86_400.0).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or_else(|| {
            AppError::BadInput(format!(
                "FOLKMOOT_LEASE_SECONDS is `{text}`; use a number from 0.1 to 86400"
            ))
        })
    }

    #[cfg(feature = "nats")]
    async fn nats(&self) -> Result<Option<Arc<dyn Backend>>, BackendError> {
        let backend = folkmoot_nats::NatsBackend::from_env(self.env()).await?;
        Ok(backend.map(|backend| Arc::new(backend) as _))
    }

    #[cfg(not(feature = "nats"))]
    async fn nats(&self) -> Result<Option<Arc<dyn Backend>>, BackendError> {
        let problem = "FOLKMOOT_NATS_URL is set, and this build has no NATS; unset it, or build with the `nats` feature";
        if self.is_on_nats() { Err(BackendError::Failed(problem.to_owned())) } else { Ok(None) }
    }

    pub(super) fn hub_secrets(&self) -> Vec<Secret> {
        #[cfg(feature = "nats")]
        return folkmoot_nats::secrets(self.env());
        #[cfg(not(feature = "nats"))]
        Vec::new()
    }
}
