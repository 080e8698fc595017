//! A worker revises until a critic approves.

use folkmoot_core::Result;
use folkmoot_runtime::{Answer, Session};
use schemars::JsonSchema;
use serde::Deserialize;

/// A critic's judgement of a draft.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Review {
    /// Whether the draft does what the task asks.
    pub approved: bool,
    /// What to change.
    #[serde(default)]
    pub feedback: String,
}

/// The last draft, and the review of every draft.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Reviewed {
    /// The last draft.
    pub draft: Answer,
    /// The reviews, in order. The last is of `draft`.
    pub reviews: Vec<Review>,
}

impl Reviewed {
    /// Whether the critic approved the last draft.
    pub fn is_approved(&self) -> bool {
        self.reviews.last().is_some_and(|review| review.approved)
    }
}

/// Has `worker` do `task`, and revise up to `max_revisions` times until `critic` approves.
/// Safe to cancel.
pub async fn critic_loop(
    worker: &Session,
    critic: &Session,
    task: &str,
    max_revisions: u32,
) -> Result<Reviewed> {
    revise(worker, critic, task, worker.send(task).await?, max_revisions).await
}

pub(crate) async fn revise(
    worker: &Session,
    critic: &Session,
    task: &str,
    mut draft: Answer,
    max_revisions: u32,
) -> Result<Reviewed> {
    let mut reviews = Vec::new();
    let mut question = format!("The task:\n{task}\n\nReview this draft:\n{draft}");
    loop {
        let review: Review =
            critic.keyed("critic/review", &(task, draft.text())).extract(question).await?;
        let is_last = review.approved || reviews.len() >= max_revisions as usize;
        let review = reviews.push_mut(review);
        if is_last {
            return Ok(Reviewed { draft, reviews });
        }
        draft = worker
            .keyed("critic/revise", &review.feedback)
            .send(format!("Revise your work, and give it whole:\n{}", review.feedback))
            .await?;
        question = format!("Review the revised draft:\n{draft}");
    }
}
