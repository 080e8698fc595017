//! What is tried on the cases.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Budget, Error, Result, Spend, Status, async_trait};
use folkmoot_patterns::Team;
use folkmoot_runtime::{Agent, Outcome, Pool, PoolBuilder, Runtime};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::Case;

/// One way to answer a case: a team, an agent, or any async function.
#[derive(Clone)]
#[must_use]
pub struct Arm {
    pub(crate) name: String,
    pub(crate) budget: Budget,
    /// The member of the first arm that this one is without.
    pub(crate) without: Option<String>,
    /// `None` for an arm whose answers are only scored again.
    pub(crate) solver: Option<Arc<dyn Solver>>,
}

/// Opens, runs and finishes the pool of one case.
#[async_trait]
pub trait Solver: Send + Sync + 'static {
    /// An error is an outage.
    async fn solve(&self, case: &Case, run: CaseRun) -> Result<Solution>;

    /// Whether other processes spend for it, which cannot see the job's ledger.
    fn is_remote(&self) -> bool {
        false
    }
}

/// The place of one case's run in its job.
pub struct CaseRun {
    /// The run's id.
    pub id: String,
    /// Its own caps.
    pub budget: Budget,
    /// What it was charged before a resume.
    pub spent: Spend,
    /// Gives a pool that id, those caps, its trace and the job's ledger.
    pub join: Box<dyn FnOnce(PoolBuilder) -> PoolBuilder + Send>,
    /// Is cancelled when the job is.
    pub cancelled: CancellationToken,
}

/// What a case's run gave.
#[derive(Debug, Default)]
pub struct Solution {
    /// How it ended.
    pub status: Status,
    /// The answer, or the best that there was.
    pub output: String,
    /// The answer as JSON, if it is typed.
    pub data: Option<Value>,
    /// Why it did not complete.
    pub error: Option<String>,
    /// All that it was charged.
    pub spend: Spend,
}

type Work =
    dyn Fn(Arc<Pool>, Case) -> BoxFuture<'static, Result<(Solution, Outcome)>> + Send + Sync;

struct OnRuntime(Runtime, Box<Work>);

impl Arm {
    /// An arm that answers with `work`, which is given a new pool of `runtime` for each case. Only
    /// what it spends through that pool is capped and counted, and it must not keep the pool.
    ///
    /// An error of a provider is an [outage](crate::Ending::Outage), and any other is the arm's own
    /// failure.
    pub fn new<F>(
        name: impl Into<String>,
        runtime: &Runtime,
        work: impl Fn(Arc<Pool>, Case) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let answered = |output: String| {
            let outcome = Outcome::completed(&output);
            (Solution { status: Status::Completed, output, ..Solution::default() }, outcome)
        };
        let work =
            move |pool, case| work(pool, case).map(move |output| output.map(answered)).boxed();
        Self::solved_by(name, OnRuntime(runtime.clone(), Box::new(work)))
    }

    /// An arm that gives each case's input to `team`.
    pub fn team(name: impl Into<String>, runtime: &Runtime, team: Team) -> Self {
        let team = Arc::new(team);
        let work = move |pool: Arc<Pool>, case: Case| {
            let team = Arc::clone(&team);
            async move {
                let report = pool.drive(team.run(&pool, case.input())).await?;
                let (output, data, error) = (
                    report.output().to_owned(),
                    report.data().cloned(),
                    report.error().map(str::to_owned),
                );
                Ok((
                    Solution {
                        status: report.status(),
                        output,
                        data,
                        error,
                        spend: Spend::default(),
                    },
                    report.outcome(),
                ))
            }
            .boxed()
        };
        Self::solved_by(name, OnRuntime(runtime.clone(), Box::new(work)))
    }

    /// An arm of one agent, and named after it.
    pub fn agent(runtime: &Runtime, agent: Agent) -> Self {
        Self::team(
            agent.name().to_owned(),
            runtime,
            Team::new(folkmoot_patterns::Pattern::Sequential).member(agent),
        )
    }

    /// An arm that opens its pools itself.
    #[doc(hidden)]
    pub fn solved_by(name: impl Into<String>, solver: impl Solver) -> Self {
        Self { solver: Some(Arc::new(solver)), ..Self::recorded(name.into()) }
    }

    pub(crate) fn recorded(name: String) -> Self {
        Self { name, budget: Budget::tokens(Team::DEFAULT_MAX_TOKENS), without: None, solver: None }
    }

    /// Sets the caps of each case. The default is 300,000 tokens.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Says that it is the first arm without `member`, so that a report tells what that member adds.
    pub fn without(self, member: impl Into<String>) -> Self {
        Self { without: Some(member.into()), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Without it, work that is dropped between two sends would be recorded as complete.
struct CancelOnDrop<'a>(&'a Pool);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

#[async_trait]
impl Solver for OnRuntime {
    async fn solve(&self, case: &Case, run: CaseRun) -> Result<Solution> {
        let pool = Arc::new((run.join)(self.0.collaborate()).open()?);
        let worked = {
            let mut work = self.1(Arc::clone(&pool), case.clone());
            let _cancel = CancelOnDrop(&pool);
            run.cancelled.run_until_cancelled(&mut work).await
        };
        let (solution, outcome) = worked.unwrap_or(Err(Error::Cancelled)).unwrap_or_else(|error| {
            (
                Solution {
                    status: Status::of(&error),
                    error: Some(error.to_string()),
                    ..Solution::default()
                },
                Outcome::stopped(&error),
            )
        });
        let pool = Arc::into_inner(pool).ok_or_else(|| {
            Error::Invalid(
                "the arm kept its pool after it had answered; end all that uses the pool first"
                    .to_owned(),
            )
        })?;
        Ok(Solution { spend: pool.finish(outcome).await?.spend(), ..solution })
    }
}

impl fmt::Debug for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arm")
            .field("name", &self.name)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for CaseRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CaseRun").field("id", &self.id).finish_non_exhaustive()
    }
}
