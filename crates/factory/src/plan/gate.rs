//! Who judges a wave.

use crate::TaskRisk;

/// The judgement that a wave must pass, after its verify commands.
///
/// The reviewers hold a roundtable on the wave's changes, and then vote. The wave passes if the
/// consensus score reaches the threshold and more than half of them approve. A lone reviewer only
/// votes.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Gate {
    pub(crate) reviewers: Vec<String>,
    pub(crate) threshold: f64,
    pub(crate) rounds: u32,
    pub(crate) approval_from: TaskRisk,
}

impl Gate {
    /// A gate with up to 10 of the [crew](crate::Crew)'s agents as reviewers, in speaking order.
    pub fn new(reviewers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { reviewers: reviewers.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Sets the least consensus score that passes, from 0 to 1. The default is 0.7.
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// Sets how often each reviewer speaks. The default is 1.
    pub fn rounds(self, rounds: u32) -> Self {
        Self { rounds, ..self }
    }

    /// Has a person approve every wave that holds a task of this risk or a higher one. The default
    /// is [`TaskRisk::High`].
    pub fn approval_from(self, approval_from: TaskRisk) -> Self {
        Self { approval_from, ..self }
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self { reviewers: Vec::new(), threshold: 0.7, rounds: 1, approval_from: TaskRisk::High }
    }
}
