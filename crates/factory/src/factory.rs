//! A plan, who carries it out, and where.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_channel::MemoryBackend;
use folkmoot_core::{Env, Error, Result, Secret};
use folkmoot_process::Sandbox;
use folkmoot_runtime::{Agent, Pool};
use folkmoot_tasks::Hub;
use serde::{Deserialize, Serialize};

use crate::run::FactoryRun;
use crate::{FactoryReport, Plan};

/// Makes the agents that a plan names.
pub trait Crew: Send + Sync + 'static {
    /// The agent called `name`, with its file tools and commands rooted in `workdir`. That folder
    /// may not exist yet, and in a replay it never does.
    ///
    /// # Errors
    /// When there is no such agent.
    fn agent(&self, name: &str, workdir: &Path) -> Result<Agent>;

    /// The agents that a planner may give tasks to.
    fn roster(&self) -> Vec<CrewMember>;
}

/// An agent as a planner is told of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrewMember {
    pub(crate) name: String,
    pub(crate) description: String,
}

impl CrewMember {
    /// The agent called `name`. The `description` says what it is good for, and may be empty.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into() }
    }
}

/// Runs a [`Plan`] with a [`Crew`].
#[derive(Clone)]
#[must_use]
pub struct Factory {
    pub(crate) plan: Plan,
    pub(crate) crew: Arc<dyn Crew>,
    pub(crate) dir: PathBuf,
    pub(crate) state_dir: PathBuf,
    pub(crate) hub: Hub,
    pub(crate) env: Env,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) planner: Option<String>,
    pub(crate) sandbox: Option<Sandbox>,
}

impl Factory {
    /// A factory that works on the current folder.
    pub fn new(plan: Plan, crew: impl Crew) -> Self {
        Self {
            plan,
            crew: Arc::new(crew),
            dir: PathBuf::from("."),
            state_dir: std::env::temp_dir(),
            hub: Hub::new(Arc::new(MemoryBackend::new())),
            env: Env::from_process(),
            secrets: Vec::new(),
            planner: None,
            sandbox: None,
        }
    }

    /// Sets the folder to work on. In a git repository, work starts from `HEAD` and goes to the
    /// branch `folkmoot/RUN_ID`; anywhere else the folder itself is changed.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), ..self }
    }

    /// Sets where each run keeps its worktrees until it completes. A resume needs the same folder.
    /// The default is among the system's temporary files.
    pub fn state_dir(self, state_dir: impl Into<PathBuf>) -> Self {
        Self { state_dir: state_dir.into(), ..self }
    }

    /// Sets the hub that lists the attempts and carries the files of remote agents. The default
    /// is in memory.
    pub fn hub(self, hub: Hub) -> Self {
        Self { hub, ..self }
    }

    /// Sets the environment, which is otherwise this process's. Either way git and verify commands
    /// get it [without keys](Env::without_keys).
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Adds keys that commands must not see under any name, and that are taken out of their output.
    pub fn secrets(mut self, secrets: impl IntoIterator<Item = Secret>) -> Self {
        self.secrets.extend(secrets);
        self
    }

    /// Confines the verify commands. The folder that each runs in takes the place of the sandbox's
    /// own root.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Names the agent that drafts the tasks of a plan that has none.
    pub fn planner(self, agent: impl Into<String>) -> Self {
        Self { planner: Some(agent.into()), ..self }
    }

    /// Its plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Runs the plan under the budget of `pool`. A failed gate, the budget's end, a wait for
    /// approval and a cancellation are in the report, and a pool that resumes goes on from there.
    ///
    /// Safe to cancel, though [`Pool::cancel`] also gives the partial result.
    ///
    /// # Errors
    /// As for [`check`](Self::check). Nothing has been spent then.
    pub async fn run(&self, pool: &Pool) -> Result<FactoryReport> {
        self.validate()?;
        FactoryRun::execute(self, pool).await
    }

    /// Checks all that [`run`](Self::run) checks before it spends, by adding the agents to `pool`.
    /// It changes no file. Safe to cancel.
    ///
    /// # Errors
    /// When the plan is not valid, an agent cannot be added, or the folder cannot be worked on.
    pub async fn check(&self, pool: &Pool) -> Result<()> {
        self.validate()?;
        FactoryRun::dry_run(self, pool).await
    }

    fn validate(&self) -> Result<()> {
        if self.plan.waves()?.is_empty() && self.planner.is_none() {
            let problem = "the plan has no tasks; add some, or name a `planner` to draft them";
            return Err(Error::Invalid(problem.to_owned()));
        }
        Ok(())
    }
}

impl fmt::Debug for Factory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Factory")
            .field("plan", &self.plan)
            .field("dir", &self.dir)
            .finish_non_exhaustive()
    }
}
