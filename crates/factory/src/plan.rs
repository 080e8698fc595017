//! What to build, and what it must pass.

mod check;
mod gate;
mod task;

use std::time::Duration;

pub use self::check::PlanError;
pub use self::gate::Gate;
pub use self::task::{PlanTask, TaskRisk};

/// A goal, the tasks that reach it, and the checks on each wave of them.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Plan {
    pub(crate) goal: String,
    pub(crate) tasks: Vec<PlanTask>,
    pub(crate) verify: Vec<String>,
    pub(crate) verify_timeout: Duration,
    pub(crate) gate: Gate,
    pub(crate) max_reworks: u32,
    pub(crate) max_parallel: usize,
}

impl Plan {
    /// The most tasks in a plan.
    pub const MAX_TASKS: usize = 1_000;
    /// The highest [`max_reworks`](Self::max_reworks).
    pub const MAX_REWORKS: u32 = 100;

    /// A plan with no tasks. If it gets none, a [planner](crate::Factory::planner) drafts them.
    pub fn new(goal: impl Into<String>) -> Self {
        Self {
            goal: goal.into(),
            tasks: Vec::new(),
            verify: Vec::new(),
            verify_timeout: Duration::from_secs(600),
            gate: Gate::default(),
            max_reworks: 2,
            max_parallel: 4,
        }
    }

    /// Adds a task. Within a wave, tasks are merged in this order.
    pub fn task(mut self, task: PlanTask) -> Self {
        self.tasks.push(task);
        self
    }

    /// Adds a command for `sh` that must succeed on the merged result of every wave.
    pub fn verify(mut self, command: impl Into<String>) -> Self {
        self.verify.push(command.into());
        self
    }

    /// Sets how long any one verify command may run. The default is 10 minutes.
    pub fn verify_timeout(self, verify_timeout: Duration) -> Self {
        Self { verify_timeout, ..self }
    }

    /// Sets the gate that follows every wave. The default has no reviewers.
    pub fn gate(self, gate: Gate) -> Self {
        Self { gate, ..self }
    }

    /// Sets how often each task may be sent back, for whatever reason. The default is 2.
    pub fn max_reworks(self, max_reworks: u32) -> Self {
        Self { max_reworks, ..self }
    }

    /// Sets how many tasks of a wave run at once. The default is 4.
    pub fn max_parallel(self, max_parallel: usize) -> Self {
        Self { max_parallel, ..self }
    }

    /// Its goal.
    pub fn goal(&self) -> &str {
        &self.goal
    }

    /// Its tasks, in the order in which they were added.
    pub fn tasks(&self) -> &[PlanTask] {
        &self.tasks
    }

    /// Checks the plan, and puts each task in the first wave after all that it depends on.
    ///
    /// # Errors
    /// With the first fault, such as a cycle, and how to mend it.
    pub fn waves(&self) -> Result<Vec<Vec<&PlanTask>>, PlanError> {
        check::settings(self)?;
        check::waves(&self.tasks)
    }
}
