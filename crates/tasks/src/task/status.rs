//! A task's status and priority.

use std::fmt;
use std::str::FromStr;

use folkmoot_core::Error;
use folkmoot_core::text::choose;
use serde::{Deserialize, Serialize};

use crate::TaskError;

/// Where a task stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It is stored, and not yet in its assignee's queue.
    Created,
    /// It waits for a worker.
    Assigned,
    /// A worker has begun it. If that worker stops or dies, it waits for another.
    Working,
    /// It waits for the response to a question.
    InputRequired,
    /// It has its output.
    Completed,
    /// It has its error.
    Failed,
    /// It was called off.
    Cancelled,
}

impl TaskStatus {
    /// Every status.
    pub const ALL: &[Self] = &[
        Self::Created,
        Self::Assigned,
        Self::Working,
        Self::InputRequired,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
    ];

    /// Whether nothing can follow it.
    pub fn is_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    /// Whether a task may go from this status to `next`.
    pub fn can_become(self, next: Self) -> bool {
        match (self, next) {
            (Self::Created, Self::Assigned)
            | (Self::Assigned | Self::InputRequired, Self::Working)
            | (Self::Working, Self::InputRequired | Self::Completed | Self::Failed) => true,
            (_, Self::Cancelled) => !self.is_ended(),
            _ => false,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Assigned => "assigned",
            Self::Working => "working",
            Self::InputRequired => "input-required",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// Which task a free worker takes first. Among equals it takes the oldest.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Priority {
    /// After all others.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Before normal ones.
    High,
    /// Before all others. It does not interrupt work that has begun.
    Urgent,
}

impl Priority {
    /// Every priority, the lowest first.
    pub const ALL: &[Self] = &[Self::Low, Self::Normal, Self::High, Self::Urgent];

    fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
            Self::Urgent => "urgent",
        }
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// In any letter case.
impl FromStr for TaskStatus {
    type Err = TaskError;

    fn from_str(text: &str) -> Result<Self, TaskError> {
        choose(text, "status", Self::ALL, Self::name).map_err(refused)
    }
}

/// In any letter case.
impl FromStr for Priority {
    type Err = TaskError;

    fn from_str(text: &str) -> Result<Self, TaskError> {
        choose(text, "priority", Self::ALL, Self::name).map_err(refused)
    }
}

fn refused(error: Error) -> TaskError {
    TaskError::Refused(error.to_string())
}
