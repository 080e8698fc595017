//! One run of a plan, wave after wave.

mod draft;
mod gate;
mod job;
mod listing;
mod prompts;
mod wave;

use folkmoot_core::{Error, Result, Status};
use folkmoot_patterns::Step;
use folkmoot_runtime::{Agent, Pool, Session};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use self::job::Job;
use crate::text::bullets;
use crate::workspace::{WaveCommit, Workspace, WorktreeId};
use crate::{Factory, FactoryReport, Plan};

/// Why a run ends early.
enum Stop {
    Error(Error),
    /// Work failed its checks for the last time.
    Rejected(String),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// What all parts of a run share.
pub(crate) struct FactoryRun<'a> {
    factory: &'a Factory,
    pool: &'a Pool,
    workspace: Workspace<'a>,
}

/// What a run has got so far.
#[derive(Default)]
struct Progress {
    steps: Vec<Step>,
    /// The end of the branch.
    tip: WaveCommit,
    /// For each wave that passed, the id and the last report of each task.
    passed: Vec<Vec<(String, String)>>,
    waves: usize,
}

/// The agents that are added before anything is spent, so that one that cannot work is found then.
struct FirstAgents {
    work: Work,
    first_reviewers: Vec<Session>,
}

enum Work {
    Given(Vec<Vec<Job>>),
    ToDraft(Session),
}

impl<'a> FactoryRun<'a> {
    pub(crate) fn dry_run(factory: &'a Factory, pool: &'a Pool) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { Self::add_agents(factory, pool).await.map(drop) })
    }

    pub(crate) fn execute(
        factory: &'a Factory,
        pool: &'a Pool,
    ) -> BoxFuture<'a, Result<FactoryReport>> {
        Box::pin(async move {
            let (run, first_agents) = Self::add_agents(factory, pool).await?;
            run.workspace.open_branch().await?;
            let mut progress = Progress::default();
            progress.tip.commit = run.workspace.start().to_owned();
            let (status, error, cause) = match run.all_waves(first_agents, &mut progress).await {
                Ok(()) => (Status::Completed, None, None),
                Err(Stop::Error(error)) => {
                    (Status::of(&error), Some(error.to_string()), Some(error))
                }
                Err(Stop::Rejected(reason)) => (Status::Failed, Some(reason), None),
            };
            let (output, branch) = (run.output(&progress), run.workspace.branch());
            Ok(FactoryReport { status, output, error, cause, branch, steps: progress.steps })
        })
    }

    async fn add_agents(factory: &'a Factory, pool: &'a Pool) -> Result<(Self, FirstAgents)> {
        let run = Self { factory, pool, workspace: Workspace::inspect(factory, pool).await? };
        let work = match &factory.planner {
            Some(planner) if factory.plan.tasks.is_empty() => {
                Work::ToDraft(run.add_gate_agent(planner, "plan")?)
            }
            _ => Work::Given(run.jobs(&factory.plan)?),
        };
        let first_reviewers = run.reviewers(1)?;
        Ok((run, FirstAgents { work, first_reviewers }))
    }

    async fn all_waves(
        &self,
        first_agents: FirstAgents,
        progress: &mut Progress,
    ) -> Result<(), Stop> {
        let waves = match first_agents.work {
            Work::Given(waves) => waves,
            Work::ToDraft(planner) => {
                self.jobs(&self.draft(&planner, &mut progress.steps).await?)?
            }
        };
        self.note_plan(&waves);
        progress.waves = waves.len();
        let worktrees = waves.iter().map(Vec::len).sum();

        let mut first_reviewers = Some(first_agents.first_reviewers);
        for (number, jobs) in (1..).zip(waves) {
            let reviewers = first_reviewers.take().map_or_else(|| self.reviewers(number), Ok)?;
            self.wave(number, jobs, &reviewers, progress).await?;
        }
        Ok(self.workspace.clear(worktrees).await?)
    }

    fn jobs(&self, plan: &Plan) -> Result<Vec<Vec<Job>>> {
        let mut worktrees = (1..).map(WorktreeId);
        let mut waves = Vec::new();
        for (wave, tasks) in (1..).zip(plan.waves()?) {
            let add_agents = |(task, worktree_id)| Job::add_agents(self, task, wave, worktree_id);
            waves.push(
                tasks.into_iter().zip(&mut worktrees).map(add_agents).collect::<Result<_>>()?,
            );
        }
        Ok(waves)
    }

    /// Each wave has sessions of its own, so that no prompt carries the diffs of earlier ones.
    fn reviewers(&self, wave: usize) -> Result<Vec<Session>> {
        let names = self.factory.plan.gate.reviewers.iter();
        names.map(|name| self.add_gate_agent(name, &format!("gate {wave}"))).collect()
    }

    fn add_gate_agent(&self, name: &str, duty: &str) -> Result<Session> {
        self.pool.add(self.agent(name, WorktreeId::GATE)?.renamed(format!("{name} ({duty})")))
    }

    fn agent(&self, name: &str, worktree_id: WorktreeId) -> Result<Agent> {
        let workdir = self.workspace.workdir(worktree_id);
        Ok(self.factory.crew.agent(name, &workdir)?.workdir(workdir))
    }

    fn note_plan(&self, waves: &[Vec<Job>]) {
        let describe = |Job { task, .. }: &Job| {
            json!({
                "id": task.id, "agent": task.agent, "description": task.description,
                "depends_on": task.depends_on, "risk": task.risk,
            })
        };
        let waves: Vec<Value> =
            waves.iter().map(|jobs| jobs.iter().map(describe).collect()).collect();
        let (goal, branch) = (&self.factory.plan.goal, self.workspace.branch());
        self.pool.note("factory_plan", json!({"goal": goal, "branch": branch, "waves": waves}));
    }

    fn output(&self, progress: &Progress) -> String {
        let (passed, all) = (progress.passed.len(), progress.waves);
        let count = match passed {
            0 => "No wave has passed".to_owned(),
            _ => format!("{passed} of {all} {} passed", if all == 1 { "wave" } else { "waves" }),
        };
        let place = match self.workspace.branch() {
            Some(branch) if progress.tip.changes.is_empty() => {
                format!("The branch {branch} has no changes.")
            }
            Some(branch) => format!("The work is on the branch {branch}."),
            None => "The folder is not under git, so all work was done in it directly, whether it \
                     passed or not."
                .to_owned(),
        };
        let mut parts = vec![format!("{count}. {place}")];
        if self.workspace.was_dirty() {
            parts.push("It starts from HEAD, without your uncommitted changes.".to_owned());
        }
        for (number, tasks) in (1..).zip(&progress.passed) {
            let lines = tasks.iter().map(|(id, report)| prompts::headline(id, report));
            parts.push(format!("Wave {number}\n{}", bullets(lines)));
        }
        parts.extend(Some(progress.tip.changes.clone()).filter(|changes| !changes.is_empty()));
        parts.join("\n\n")
    }
}
