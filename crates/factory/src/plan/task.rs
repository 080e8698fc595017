//! One task of a plan.

use std::fmt;
use std::str::FromStr;

use folkmoot_core::Error;
use folkmoot_core::text::choose;
use serde::{Deserialize, Serialize};

/// A piece of work for one agent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct PlanTask {
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) description: String,
    pub(crate) depends_on: Vec<String>,
    pub(crate) verify: Vec<String>,
    pub(crate) risk: TaskRisk,
}

impl PlanTask {
    /// A task for the [crew](crate::Crew)'s `agent`. Its `id` is one line of up to 100 characters.
    pub fn new(
        id: impl Into<String>,
        agent: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            agent: agent.into(),
            description: description.into(),
            depends_on: Vec::new(),
            verify: Vec::new(),
            risk: TaskRisk::default(),
        }
    }

    /// Adds the ids of tasks that must be merged before this one starts.
    pub fn depends_on(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.depends_on.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Adds a command for `sh` that must succeed on this task's work, alone and once it is merged
    /// with the rest of its wave.
    pub fn verify(mut self, command: impl Into<String>) -> Self {
        self.verify.push(command.into());
        self
    }

    /// Sets the risk, which decides whether [a person must approve](crate::Gate::approval_from).
    pub fn risk(self, risk: TaskRisk) -> Self {
        Self { risk, ..self }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Who does it.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// What is to be done.
    pub fn description(&self) -> &str {
        &self.description
    }
}

/// How much harm a task could do if it were done badly.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskRisk {
    /// Easily undone.
    #[default]
    Low,
    /// It changes what others build on.
    Medium,
    /// It touches security, data or deployment.
    High,
    /// Its harm could not be undone.
    Critical,
}

impl TaskRisk {
    /// Every level, lowest first.
    pub const ALL: &[Self] = &[Self::Low, Self::Medium, Self::High, Self::Critical];

    fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

impl fmt::Display for TaskRisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for TaskRisk {
    type Err = Error;

    /// Takes any letter case.
    fn from_str(typed: &str) -> Result<Self, Error> {
        choose(typed, "risk", Self::ALL, Self::name)
    }
}
