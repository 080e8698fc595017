//! The registry of agents and their workers.

use std::collections::BTreeMap;
use std::time::Duration;

use folkmoot_core::clock::unix_ms;
use folkmoot_core::text::suggest;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Hub;
use crate::error::{Result, TaskError};
use crate::folders::{self, AGENTS, WORKERS};
use crate::heartbeat::{Heartbeat, new_id};
use crate::limits::{MAX_RESULT_BYTES, check_name, check_size};
use crate::rows::read_each;

/// A profile whose tasks are done by workers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RemoteAgent {
    /// The profile's name.
    pub name: String,
    /// What it is for; it may be empty.
    pub description: String,
    /// Its workers, with those that died and were not pruned yet.
    pub workers: Vec<WorkerInfo>,
}

/// A worker, as it last announced itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkerInfo {
    /// Its id, as in [`Task::worker`](crate::Task::worker).
    pub id: String,
    /// Its machine.
    pub host: String,
    /// Its process.
    pub pid: u32,
    /// What it says of itself, such as its model.
    pub detail: String,
    /// Its last heartbeat by its own clock, in milliseconds since the Unix epoch.
    pub last_seen_unix_ms: u64,
    /// Whether that was less than a lease ago by this machine's clock.
    pub is_online: bool,
}

/// The result of [`Hub::check_agent`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// The agent.
    pub name: String,
    /// Whether a worker answered in time.
    pub is_healthy: bool,
    /// The worker that answered first.
    pub worker: Option<WorkerInfo>,
    /// How many milliseconds that took.
    pub round_trip_ms: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Registration {
    description: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkerRow {
    pub(crate) profile: String,
    pub(crate) pid: u32,
    pub(crate) detail: String,
    pub(crate) beat: Heartbeat,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub(crate) unix_ms: u64,
    /// The id and row of the worker that answered.
    pub(crate) answer: Option<(String, WorkerRow)>,
}

impl RemoteAgent {
    /// Whether any of its workers is online.
    pub fn is_online(&self) -> bool {
        self.workers.iter().any(|worker| worker.is_online)
    }
}

impl WorkerInfo {
    fn new(id: String, WorkerRow { pid, detail, beat, .. }: WorkerRow) -> Self {
        let is_online = !beat.time_left_by_clock().is_zero();
        Self { id, host: beat.host, pid, detail, last_seen_unix_ms: beat.unix_ms, is_online }
    }
}

impl Hub {
    /// Every registered agent with its workers, by name.
    pub async fn agents(&self) -> Result<Vec<RemoteAgent>> {
        let mut workers: BTreeMap<String, Vec<WorkerInfo>> = BTreeMap::new();
        for (id, row) in self.worker_rows().await? {
            let profile = row.profile.clone();
            workers.entry(profile).or_default().push(WorkerInfo::new(id, row));
        }
        let read = |name: String| async move {
            Ok(self.rows.get(AGENTS, &name).await?.map(|row: Registration| (name, row)))
        };
        let registered = read_each(self.rows.names(AGENTS).await?, read).await?;
        let agent = |(name, Registration { description }): (String, Registration)| {
            let workers = workers.remove(&name).unwrap_or_default();
            RemoteAgent { name, description, workers }
        };
        Ok(registered.into_iter().map(agent).collect())
    }

    /// Registers an agent, so that it can be called before its first worker starts. For one that
    /// is registered, a description that is not empty replaces the earlier one.
    pub async fn add_agent(&self, name: &str, description: &str) -> Result<()> {
        check_name("the agent's name", name)?;
        check_size("the description", &description, MAX_RESULT_BYTES)?;
        let register = |row: &mut Option<Registration>| {
            if row.is_none() || !description.is_empty() {
                *row = Some(Registration { description: description.to_owned() });
            }
            Ok(())
        };
        self.rows.update(AGENTS, name, register).await
    }

    /// Removes an agent that has no worker online. Its tasks stay.
    pub async fn remove_agent(&self, name: &str) -> Result<()> {
        self.require_agent(name).await?;
        let mut workers = self.worker_rows().await?;
        workers.retain(|(_, row)| row.profile == name);
        let is_online = |worker: &&WorkerRow| !worker.beat.time_left_by_clock().is_zero();
        if let Some(worker) = workers.iter().map(|(_, row)| row).find(is_online) {
            return Err(TaskError::Refused(format!(
                "`{name}` has a worker online (process {} on {}); stop it first",
                worker.pid, worker.beat.host
            )));
        }
        for (id, _) in workers {
            self.rows.remove(WORKERS, &id).await?;
        }
        self.rows.clear(&folders::checks(name)).await?;
        self.rows.remove(AGENTS, name).await
    }

    /// Asks the agent's workers for a sign of life, and waits up to `timeout` for the first.
    pub async fn check_agent(&self, name: &str, timeout: Duration) -> Result<Health> {
        self.require_agent(name).await?;
        let (folder, id) = (folders::checks(name), new_id());
        let withdraw = self.shared.background.on_drop({
            let (rows, folder, id) = (self.rows.clone(), folder.clone(), id.clone());
            async move { rows.remove(&folder, &id).await }
        });
        let listener = self.listen(&folder, Some(&id));
        let started = Instant::now();
        self.rows.create(&folder, &id, &Check { unix_ms: unix_ms(), answer: None }).await?;
        let answered = async {
            loop {
                listener.changed().await;
                let check: Option<Check> = self.rows.get(&folder, &id).await?;
                if let Some((id, row)) = check.and_then(|check| check.answer) {
                    return Result::Ok(WorkerInfo { is_online: true, ..WorkerInfo::new(id, row) });
                }
            }
        };
        let worker = tokio::time::timeout(timeout, answered).await.ok().transpose()?;
        let took = u64::try_from(started.elapsed().as_millis()).ok();
        self.rows.remove(&folder, &id).await?;
        withdraw.disarm();
        let is_healthy = worker.is_some();
        let round_trip_ms = took.filter(|_| is_healthy);
        Ok(Health { name: name.to_owned(), is_healthy, worker, round_trip_ms })
    }

    pub(crate) async fn require_agent(&self, name: &str) -> Result<()> {
        check_name("the agent's name", name)?;
        if self.rows.get::<Registration>(AGENTS, name).await?.is_some() {
            return Ok(());
        }
        let known = self.rows.names(AGENTS).await?;
        Err(TaskError::Refused(format!(
            "no remote agent is called `{name}` (a worker or `folkmoot agents add` registers one); {}",
            suggest(name, known.iter().map(String::as_str))
        )))
    }

    pub(super) async fn worker_rows(&self) -> Result<Vec<(String, WorkerRow)>> {
        let read =
            |id: String| async move { Ok(self.rows.get(WORKERS, &id).await?.map(|row| (id, row))) };
        read_each(self.rows.names(WORKERS).await?, read).await
    }
}
