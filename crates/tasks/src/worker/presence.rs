//! A worker's heartbeat, and its answers to health checks.

use std::convert::Infallible;

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::Hub;
use crate::background::Cleanup;
use crate::error::Result;
use crate::folders::{self, WORKERS};
use crate::heartbeat::Heartbeat;
use crate::hub::{Check, WorkerRow};

/// A worker's entry in the registry. Dropped, it is removed in the background.
pub(super) struct Presence {
    identity: Identity,
    beating: AbortOnDropHandle<Infallible>,
    unregister: Cleanup,
}

#[derive(Clone)]
pub(super) struct Identity {
    pub(super) hub: Hub,
    pub(super) id: String,
    pub(super) profile: String,
    pub(super) detail: String,
}

impl Presence {
    pub(super) async fn announce(identity: Identity) -> Result<Self> {
        let hub = &identity.hub;
        let unregister = hub.shared.background.on_drop(identity.clone().unregister());
        identity.beat().await?;
        let beating = AbortOnDropHandle::new(tokio::spawn(identity.clone().keep_alive()));
        Ok(Self { identity, beating, unregister })
    }

    pub(super) async fn leave(self) -> Result<()> {
        self.beating.abort();
        let _ = self.beating.await;
        let left = self.identity.unregister().await;
        self.unregister.disarm();
        left
    }
}

impl Identity {
    fn row(&self) -> WorkerRow {
        WorkerRow {
            profile: self.profile.clone(),
            pid: std::process::id(),
            detail: self.detail.clone(),
            beat: Heartbeat::new(self.hub.lease),
        }
    }

    async fn beat(&self) -> Result<()> {
        let now = self.row();
        let beat = |row: &mut Option<WorkerRow>| Ok(row.replace(now.clone()).is_none());
        let was_missing = self.hub.rows.update(WORKERS, &self.id, beat).await?;
        if was_missing {
            // It is new, or it was taken for dead and its agent may have been removed with it.
            self.hub.add_agent(&self.profile, "").await?;
        }
        Ok(())
    }

    async fn unregister(self) -> Result<()> {
        self.hub.rows.remove(WORKERS, &self.id).await
    }

    async fn keep_alive(self) -> Infallible {
        let folder = folders::checks(&self.profile);
        let checks = self.hub.listen(&folder, None);
        let beating = async {
            loop {
                sleep(self.hub.renewal_interval()).await;
                if let Err(error) = self.beat().await {
                    tracing::debug!(%error, "a heartbeat was not stored");
                }
            }
        };
        let answering = async {
            loop {
                if let Err(error) = self.answer_checks(&folder).await {
                    tracing::debug!(%error, "a health check was not answered");
                }
                checks.changed().await;
            }
        };
        tokio::select! {
            never = beating => never,
            never = answering => never,
        }
    }

    async fn answer_checks(&self, folder: &str) -> Result<()> {
        for name in self.hub.rows.names(folder).await? {
            let answer = |row: &mut Option<Check>| {
                if let Some(check) = row {
                    check.answer.get_or_insert_with(|| (self.id.clone(), self.row()));
                }
                Ok(())
            };
            self.hub.rows.update(folder, &name, answer).await?;
        }
        Ok(())
    }
}
