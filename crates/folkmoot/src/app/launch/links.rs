//! What ties a run to the hub: remote agents, a shared budget, and a lasting channel and store.

use std::sync::Arc;

use folkmoot_channel::MemoryBackend;
use folkmoot_core::text::suggest;
use folkmoot_core::{Budget, Spend, Status};
use folkmoot_runtime::PoolBuilder;
use folkmoot_tasks::{Hub, RemoteAgent, RemoteProvider};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::attribution::{Attribution, SharedBudgets};
use super::job::Job;
use crate::app::providers::with;
use crate::app::team_file::{Connectivity, TeamTable};
use crate::app::{AppError, Config};

/// With its id, this names what a run has in the hub.
pub(in crate::app) const RUN_PREFIX: &str = "run-";

/// Where a run's channel and store are. A resume must find them there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Storage {
    #[default]
    Memory,
    Files,
    Nats,
}

#[derive(Debug, Clone, Default)]
pub(super) struct HubLinks {
    pub(super) budgets: SharedBudgets,
    attribution: Attribution,
    pub(super) hub: Option<Hub>,
    /// The hub's agents that the `delegate` tool can reach.
    pub(super) delegates: Vec<RemoteAgent>,
    pub(super) storage: Storage,
    has_remote_agents: bool,
    /// The name of what lasts only as long as the run: its budget, and by default its scope.
    own_name: String,
    scope: String,
}

impl HubLinks {
    /// A run that needs none of the hub does not open it.
    pub(super) async fn of(
        config: &Config,
        (job, table): (&Job, &TeamTable),
        run_id: &str,
        connectivity: Connectivity,
    ) -> Result<Self, AppError> {
        if connectivity == Connectivity::Offline {
            return Ok(Self::default());
        }
        let delegates = job.delegates(config, table).await?;
        let remote_profiles = job.models(table).remote_profiles();
        if !remote_profiles.is_empty() {
            require_agents(&config.remote_agents().await?, &remote_profiles)?;
        }
        let has_remote_agents = !remote_profiles.is_empty() || !delegates.is_empty();

        let on_hub = if config.is_on_nats() { Storage::Nats } else { Storage::Files };
        let wants_hub = has_remote_agents
            || table.share.is_some()
            || (config.is_on_nats() && table.uses_channel_or_store());
        let storage = match job.context.storage {
            None if wants_hub => on_hub,
            None | Some(Storage::Memory) => Storage::Memory,
            Some(earlier) if earlier == on_hub => earlier,
            Some(earlier) => {
                let step = if earlier == Storage::Nats { "set" } else { "unset" };
                return Err(AppError::BadInput(format!(
                    "this run keeps its channel and store on another hub; {step} FOLKMOOT_NATS_URL to resume it"
                )));
            }
        };
        let needs_hub = has_remote_agents
            || (connectivity == Connectivity::Live
                && (storage != Storage::Memory || job.work.is_some()));
        let hub = if needs_hub { Some(config.hub().await?) } else { None };
        let own_name = format!("{RUN_PREFIX}{run_id}");
        let scope = table.share.clone().unwrap_or_else(|| own_name.clone());
        let attribution = job.context.attribution.clone();
        let budgets = attribution.open(config).await?;
        Ok(Self {
            budgets,
            attribution,
            hub,
            delegates,
            storage,
            has_remote_agents,
            own_name,
            scope,
        })
    }

    /// Whether its channel and store are in the hub under a name that no other run has.
    pub(super) fn has_own_scope(&self) -> bool {
        self.storage != Storage::Memory && self.scope == self.own_name
    }

    pub(super) fn remote(&self) -> Option<RemoteProvider> {
        self.hub.as_ref().map(|hub| hub.remote().scope(&self.scope))
    }

    /// `pool` as [`attach`](Self::attach) would make it, but leaving nothing in the hub.
    pub(super) async fn dry_run(
        &self,
        pool: PoolBuilder,
        budget: Budget,
    ) -> Result<PoolBuilder, AppError> {
        self.share(&Hub::new(Arc::new(MemoryBackend::new())), pool, budget, Spend::default()).await
    }

    /// `spent` is what the run was charged before a resume.
    pub(super) async fn attach(
        &self,
        pool: PoolBuilder,
        budget: Budget,
        spent: Spend,
    ) -> Result<PoolBuilder, AppError> {
        let Some(hub) = &self.hub else { return Ok(self.budgets.attach(pool)) };
        let scope = Some(&self.scope).filter(|_| self.storage != Storage::Memory);
        let pool = with(pool, scope, |pool, scope| {
            pool.channel(hub.channel(scope)).store(hub.store(scope))
        });
        self.share(hub, pool, budget, spent).await
    }

    async fn share(
        &self,
        hub: &Hub,
        pool: PoolBuilder,
        budget: Budget,
        spent: Spend,
    ) -> Result<PoolBuilder, AppError> {
        if !self.has_remote_agents {
            return Ok(self.budgets.attach(pool));
        }
        let own = hub.share_budget(&self.own_name, budget, spent).await?;
        own.set_outer(&self.attribution.shared_budgets, &self.attribution.labels).await?;
        Ok(self.budgets.attach(pool.within_ledger(Arc::new(own))))
    }

    /// What a resume would need stays.
    pub(super) fn close(self, status: Status) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.budgets.settle().await;
            let Some(hub) = self.hub else { return };
            hub.settle().await;
            let tidy = async {
                if self.has_remote_agents {
                    hub.remove_budget(&self.own_name).await?;
                }
                if self.storage == Storage::Memory {
                    Ok(())
                } else {
                    hub.remove_scope(&self.own_name).await
                }
            };
            if status == Status::Completed
                && let Err(error) = tidy.await
            {
                tracing::warn!(%error, "the run's budget and store stay in the hub");
            }
        })
    }
}

fn require_agents(known: &[RemoteAgent], wanted: &[String]) -> Result<(), AppError> {
    let names = || known.iter().map(|agent| agent.name.as_str());
    match wanted.iter().find(|name| names().all(|known| known != *name)) {
        None => Ok(()),
        Some(name) => Err(AppError::BadInput(format!(
            "no remote agent is called `{name}` (`folkmoot worker {name}` or `folkmoot agents add {name}` \
             registers one); {}",
            suggest(name, names())
        ))),
    }
}
