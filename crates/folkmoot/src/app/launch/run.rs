//! A run that is ready to go.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use folkmoot_core::budget::Cap;
use folkmoot_core::{Budget, Error, Media, Message, Result, Status};
use folkmoot_factory::Factory;
use folkmoot_mcp::McpClient;
use folkmoot_patterns::{MemberRole, MostCalls, Pattern, Team, Thread};
use folkmoot_runtime::{Outcome, Pool};
use serde_json::Value;

use super::RunReport;
use super::condition::Condition;
use super::job::Job;
use super::links::HubLinks;
use crate::app::config::EMBEDDED_MODEL;
use crate::app::team_file::Assembly;
use crate::app::threads::ThreadLock;
use crate::app::{Config, ThreadMessage};

/// What a run will be, known before anything is spent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preview {
    /// The name of the team or the plan.
    pub name: String,
    /// Its pattern; `None` for a factory.
    pub pattern: Option<Pattern>,
    /// Its members.
    pub seats: Vec<Seat>,
    /// Its caps.
    pub budget: Budget,
    /// Whether its token cap is the default, which nobody set and which a dollar cap does not lift.
    pub has_default_token_cap: bool,
    /// The most calls that it can make, the caps aside; `None` for a factory.
    pub most_calls: Option<MostCalls>,
    /// The ids of a factory's tasks, wave by wave; empty if a planner drafts them.
    pub waves: Vec<Vec<String>>,
    /// What will not work as its user may expect, such as files that a search leaves out.
    pub warnings: Vec<String>,
}

impl Preview {
    /// Whether a member has the default embedded model, which is for trying things out only.
    #[doc(hidden)]
    pub fn uses_trial_model(&self) -> bool {
        self.seats.iter().any(|seat| seat.model == EMBEDDED_MODEL)
    }
}

/// A member, and the model that was chosen for it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seat {
    /// Its name.
    pub agent: String,
    /// Its role; `None` if it runs only as a sub-agent.
    pub role: Option<MemberRole>,
    /// Its model.
    pub model: String,
}

#[derive(Debug, Clone)]
pub(super) enum Orchestrator {
    Team(Team),
    Factory(Arc<Factory>),
}

impl Orchestrator {
    pub(super) async fn check(&self, pool: &Pool, attachments: &[Media]) -> Result<()> {
        match self {
            Self::Team(team) => team.check_with(pool, attachments),
            Self::Factory(factory) => factory.check(pool).await,
        }
    }

    pub(super) fn answer_schema(&self) -> Option<Value> {
        match self {
            Self::Team(team) => team.answer_schema(),
            Self::Factory(_) => None,
        }
    }

    /// The report, what to record, and the error that stopped the run.
    async fn run(
        &self,
        pool: &Pool,
        request: Message,
        thread: Option<&mut Thread>,
    ) -> Result<(RunReport, Outcome, Option<Error>)> {
        Ok(match self {
            Self::Team(team) => {
                let done = match thread {
                    Some(thread) => team.run_in(pool, thread, request).await?,
                    None => team.run_with(pool, request).await?,
                };
                let report =
                    RunReport::of(done.status(), done.output(), done.error(), done.steps());
                (
                    RunReport {
                        consensus: done.consensus(),
                        agreement: done.agreement(),
                        data: done.data().cloned(),
                        ..report
                    },
                    done.outcome(),
                    done.cause().cloned(),
                )
            }
            Self::Factory(factory) => {
                let done = factory.run(pool).await?;
                let report =
                    RunReport::of(done.status(), done.output(), done.error(), done.steps());
                (
                    RunReport { branch: done.branch().map(str::to_owned), ..report },
                    done.outcome(),
                    done.cause().cloned(),
                )
            }
        })
    }
}

/// A run whose pool is open, and which has not spent anything yet.
#[derive(Debug)]
#[must_use = "nothing happens until it is completed"]
pub struct Run {
    pub(super) pool: Pool,
    pub(super) orchestrator: Orchestrator,
    pub(super) preview: Preview,
    pub(super) request: Message,
    pub(super) thread: Option<Thread>,
    /// Held while the answer is to be added to the thread.
    pub(super) thread_lock: Option<ThreadLock>,
    pub(super) conditions: Vec<Condition>,
    pub(super) trace: Option<PathBuf>,
    pub(super) servers: Vec<McpClient>,
    pub(super) links: HubLinks,
    pub(super) config: Config,
    pub(super) is_live: bool,
    pub(in crate::app) answer_speakers: Vec<(String, bool)>,
}

impl Run {
    pub(super) fn new(
        config: &Config,
        pool: Pool,
        (job, assembly): (&Job, &Assembly),
        orchestrator: Orchestrator,
        preview: Preview,
    ) -> Self {
        let request = assembly.runtime.redact_content(&job.request);
        Self {
            pool,
            orchestrator,
            preview,
            request: Message::user(request).with_media(job.attachments.clone()),
            thread: None,
            thread_lock: None,
            conditions: Vec::new(),
            trace: None,
            servers: Vec::new(),
            links: HubLinks::default(),
            config: config.clone(),
            is_live: true,
            answer_speakers: assembly.table.answer_speakers(),
        }
    }

    pub(in crate::app) fn trace(&self) -> Option<&Path> {
        self.trace.as_deref()
    }

    /// Its id.
    pub fn id(&self) -> &str {
        self.pool.run_id()
    }

    /// What it will be.
    pub fn preview(&self) -> &Preview {
        &self.preview
    }

    /// Runs it to its end. Cancelling this is like dropping a pool.
    pub async fn complete(self) -> RunReport {
        self.complete_or(std::future::pending()).await
    }

    /// The same, but when `stop` resolves the run is cancelled and gives its partial result.
    pub async fn complete_or(self, stop: impl Future<Output = ()>) -> RunReport {
        self.complete_unless(std::future::pending(), stop).await
    }

    /// The same, and when `drain` resolves it starts nothing new and ends once its calls in flight have.
    pub(in crate::app) async fn complete_unless(
        self,
        drain: impl Future<Output = ()>,
        stop: impl Future<Output = ()>,
    ) -> RunReport {
        let Self {
            pool,
            orchestrator,
            preview,
            request,
            mut thread,
            mut thread_lock,
            conditions,
            trace,
            servers,
            links,
            config,
            is_live,
            ..
        } = self;
        let result = {
            let mut work =
                pin!(pool.drive(orchestrator.run(&pool, request.clone(), thread.as_mut())));
            let draining = async {
                drain.await;
                pool.drain();
                std::future::pending().await
            };
            tokio::select! {
                result = &mut work => result,
                result = draining => result,
                () = stop => {
                    pool.cancel();
                    work.await
                }
            }
        };
        let (mut report, mut outcome, cause) = result.unwrap_or_else(|error| {
            let report = RunReport::of(Status::of(&error), "", Some(&error.to_string()), &[]);
            (report, Outcome::stopped(&error), Some(error))
        });
        let is_by_default = |it: &Error| matches!(it, Error::Budget(it) if (it.cap, it.limit) == (Cap::Tokens, Team::DEFAULT_MAX_TOKENS));
        let advice = match &cause {
            Some(cause) if preview.has_default_token_cap && is_by_default(cause) => Some(
                ". That cap is the default, which a dollar cap does not lift; `--max-tokens 0` does".to_owned(),
            ),
            Some(Error::Budget(refusal)) if preview.budget.limit(refusal.cap) != Some(refusal.limit) => {
                links.budgets.explain(refusal)
            }
            _ => None,
        };
        if let (Some(error), Some(advice)) = (&mut report.error, advice) {
            error.push_str(&advice);
            outcome = outcome.error(&*error);
        }
        // Before the run's end is recorded, since a resume of a completed run only replays it.
        if let Some(thread) = thread.filter(|_| report.status == Status::Completed)
            && let Some(lock) = thread_lock.take()
        {
            let message = ThreadMessage {
                run_id: pool.run_id().to_owned(),
                unix_ms: folkmoot_core::clock::unix_ms(),
                request: request.text().into_owned(),
                speaker: thread.last_speaker().unwrap_or(&preview.name).to_owned(),
                output: report.output.clone(),
            };
            if let Err(error) = lock.add(&preview.name, message, thread).await {
                (report.status, report.error) = (Status::Failed, Some(error.to_string()));
                outcome =
                    Outcome::new(Status::Failed).output(&report.output).error(error.to_string());
            }
        }
        if let Some(lock) = thread_lock {
            lock.release().await;
        }
        let own_trace = pool.trace().filter(|_| is_live).map(Path::to_owned);
        (report.run_id, report.trace) = (Some(pool.run_id().to_owned()), trace);
        let account = pool.account().clone();
        if let Err(error) = pool.finish(outcome).await {
            (report.status, report.error) = (Status::Failed, Some(error.to_string()));
        }
        config.history().close_account(own_trace).await;
        links.close(report.status).await;
        config.foreign_cancellations().settle().await;
        // A job's cases have no trace of their own in the home, and leave this to later runs.
        if is_live && report.trace.is_some() {
            config.tidy().await;
        }
        for server in servers {
            server.close().await;
        }
        let is_met = |it: &&Condition| {
            report.status == Status::Completed && it.is_met_by(report.data.as_ref())
        };
        let failed_on = conditions.iter().find(is_met).map(Condition::to_string);
        RunReport { usage: account.spent().into(), failed_on, ..report }
    }
}
