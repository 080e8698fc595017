//! A run that is ready to go.

use std::path::PathBuf;
use std::pin::pin;

use folkmoot_core::{Budget, Status};
use folkmoot_mcp::McpClient;
use folkmoot_patterns::{MemberRole, MostCalls, Pattern, Team};
use folkmoot_runtime::{Outcome, Pool};

use super::{RunReport, StepReport};
use crate::app::config::EMBEDDED_MODEL;

/// What a run will be, known before anything is spent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The team's name.
    pub name: String,
    /// Its pattern.
    pub pattern: Pattern,
    /// Its members.
    pub seats: Vec<Seat>,
    /// Its caps.
    pub budget: Budget,
    /// The most calls that it can make, the caps aside.
    pub most_calls: MostCalls,
}

impl Plan {
    /// Whether a member has the default embedded model, which is for trying things out only.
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

/// A run whose pool is open, and which has not spent anything yet.
#[derive(Debug)]
#[must_use = "nothing happens until it is completed"]
pub struct Run {
    pub(super) pool: Pool,
    pub(super) team: Team,
    pub(super) plan: Plan,
    pub(super) request: String,
    pub(super) trace: Option<PathBuf>,
    pub(super) servers: Vec<McpClient>,
}

impl Run {
    /// What it will be.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Runs it to its end. Cancelling this is like dropping a pool.
    pub async fn complete(self) -> RunReport {
        self.complete_or(std::future::pending()).await
    }

    /// The same, but when `stop` resolves the run is cancelled and gives its partial result.
    pub async fn complete_or(self, stop: impl Future<Output = ()>) -> RunReport {
        let Self { pool, team, request, trace, servers, .. } = self;
        let result = {
            let mut work = pin!(team.run(&pool, &request));
            tokio::select! {
                result = &mut work => result,
                () = stop => {
                    pool.cancel();
                    work.await
                }
            }
        };
        let mut report =
            RunReport { run_id: Some(pool.run_id().to_owned()), trace, ..RunReport::default() };
        let outcome = match result {
            Ok(done) => {
                report.status = done.status();
                report.output = done.output().to_owned();
                report.error = done.error().map(str::to_owned);
                report.steps = done.steps().iter().map(StepReport::from).collect();
                done.outcome()
            }
            Err(error) => {
                (report.status, report.error) = (Status::of(&error), Some(error.to_string()));
                Outcome::stopped(&error)
            }
        };
        let account = pool.account().clone();
        if let Err(error) = pool.finish(outcome).await {
            (report.status, report.error) = (Status::Failed, Some(error.to_string()));
        }
        for server in servers {
            server.close().await;
        }
        RunReport { usage: account.spent().into(), ..report }
    }
}
