//! A process that does one profile's tasks.

mod journal;
mod refusals;
mod task_run;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::budget::MemoryLedger;
use folkmoot_core::{Budget, Ledger};
use folkmoot_mcp::McpClient;
use folkmoot_tasks::{Hub, Lease, Task, WorkerSummary};
use folkmoot_trace::{FileJournal, MemoryJournal};
use parking_lot::Mutex;

use super::Launcher;
use super::job::Job;
use crate::app::team_file::{Assembly, Connectivity};
use crate::app::{AppError, TeamFile};

const LOOK_AT_WAITING_EVERY: Duration = Duration::from_secs(2);

/// A worker that has passed its checks, and has not announced itself yet. [`Launcher::worker`]
/// makes one.
///
/// Each task is a run of its own, with the profile's model, tools, hooks and enforcement. The
/// launcher's caps bound all that the worker spends.
#[must_use = "nothing happens until it is run"]
pub struct Worker {
    launcher: Launcher,
    profile: String,
    model: String,
    hub: Hub,
    job: Job,
    assembly: Assembly,
    servers: Vec<McpClient>,
    /// The accounts that every task of this worker draws on.
    ledgers: Vec<Arc<dyn Ledger>>,
    concurrency: usize,
    once: bool,
    on_event: Box<dyn Fn(WorkerEvent<'_>) + Send + Sync>,
    /// The tasks whose runs it has left waiting for a response.
    waiting: Mutex<Vec<String>>,
    /// Why it gave up before it was stopped.
    retirement: Mutex<Option<Retirement>>,
}

/// What a [`Worker`] tells of its work.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum WorkerEvent<'a> {
    /// It took this task.
    Took(&'a Task),
    /// It is done with this task, and says what became of it in a few words.
    Left(&'a Task, &'a str),
}

/// Why a [`Worker`] gave up. Its task went back to the queue.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retirement {
    /// Its own budget is used up.
    Budget(folkmoot_core::BudgetExhausted),
    /// Its machine refused, as with a full disk.
    System(AppError),
}

impl Launcher {
    /// Sets up a worker for `profile`, and starts that profile's MCP servers.
    pub async fn worker(self, profile: &str) -> Result<Worker, AppError> {
        let config = &self.config;
        drop(config.profiles().get(profile)?);
        self.trace.iter().try_for_each(|path| FileJournal::create(path).map(drop))?;
        let hub = config.hub().await?;
        let file = TeamFile::solo(None, Some(profile.to_owned()));
        let job = Job::new(config, file, None, String::new()).await?.forcing(&self);
        let table = job.table(config)?;
        let runtime = job.runtime((config, &table), Some(hub.remote()), Connectivity::Live)?;
        let runtime = runtime.content_in_spans(self.content_in_spans).build();
        let (assembly, servers) =
            job.assemble((config, table), (runtime, Vec::new()), Connectivity::Live).await?;

        let caps = self.caps(Budget::unlimited());
        let shared =
            job.context.attribution.open(config).await?.0.into_iter().map(|it| Arc::new(it) as _);
        let model = assembly.seats()?.remove(0).model;
        if assembly.models().remote_profiles().is_empty() {
            let dry_run = assembly.pool().budget(caps).tape(MemoryJournal::new().tape());
            dry_run.open()?.add(assembly.standalone(0, None)?)?;
        }
        Ok(Worker {
            profile: profile.to_owned(),
            ledgers: [Arc::new(MemoryLedger::new(caps)) as _].into_iter().chain(shared).collect(),
            concurrency: 1,
            once: false,
            on_event: Box::new(|_| ()),
            waiting: Mutex::default(),
            retirement: Mutex::default(),
            launcher: self,
            model,
            hub,
            job,
            assembly,
            servers,
        })
    }
}

impl Worker {
    /// Sets how many tasks it does at once. The default is 1.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Makes it finish the waiting tasks, and then return.
    pub fn once(self, once: bool) -> Self {
        Self { once, ..self }
    }

    /// Takes every hold in `ledger` too, such as a budget that it shares with other workers.
    pub fn within_ledger(mut self, ledger: Arc<dyn Ledger>) -> Self {
        self.ledgers.push(ledger);
        self
    }

    /// Sets what is told of each task.
    pub fn on_event(self, on_event: impl Fn(WorkerEvent<'_>) + Send + Sync + 'static) -> Self {
        Self { on_event: Box::new(on_event), ..self }
    }

    /// Its model, as `provider/model`.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Works until `stop` resolves, which puts unfinished tasks back in the queue. Cancelling this
    /// does too, but leaves the worker in the registry until its lease ends.
    pub async fn run(
        self,
        stop: impl Future<Output = ()>,
    ) -> Result<(WorkerSummary, Option<Retirement>), AppError> {
        let handle = async |lease: Lease| {
            (self.on_event)(WorkerEvent::Took(lease.task()));
            let (work, account) = self.do_task(&lease).await;
            (self.on_event)(WorkerEvent::Left(lease.task(), &account));
            work
        };
        let worker = folkmoot_tasks::Worker::new(self.hub.clone(), &self.profile);
        let worker = worker.concurrency(self.concurrency).once(self.once).detail(&self.model);
        let summary = tokio::select! {
            summary = worker.run(|lease| Box::pin(handle(lease)), stop) => summary,
            never = self.end_cancelled_runs() => match never {},
        };
        self.hub.settle().await;
        for server in self.servers {
            server.close().await;
        }
        Ok((summary?, self.retirement.into_inner()))
    }

    /// A task may be cancelled from another machine while its run waits on this one.
    async fn end_cancelled_runs(&self) -> Infallible {
        loop {
            tokio::time::sleep(LOOK_AT_WAITING_EVERY).await;
            let waiting = std::mem::take(&mut *self.waiting.lock());
            for id in waiting {
                match self.hub.task(&id).await {
                    Ok(task) if task.status().is_ended() => {
                        self.launcher.config.end_run_of(&task).await
                    }
                    Ok(_) => self.waiting.lock().push(id),
                    Err(_) => {}
                }
            }
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("profile", &self.profile).finish_non_exhaustive()
    }
}
