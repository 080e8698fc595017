//! Agents that another process runs.
//!
//! To a pool, such an agent is a [`Model`](crate::Model) whose one call is a whole turn elsewhere,
//! with tools and holds of its own. What happens there joins the pool's trace, so the run replays
//! in one place.

use async_trait::async_trait;
use serde_json::Value;

use crate::approval::{Question, Response};
use crate::model::Delta;
use crate::{Budget, Record, Reply, Request, Result};

/// The provider of remote agents, whose models are `remote/PROFILE`.
pub const PROVIDER: &str = "remote";

/// The model that stands for the workers of `profile`.
pub fn model_of(profile: &str) -> String {
    format!("{PROVIDER}/{profile}")
}

/// The profile that `model` stands for, if it is a remote agent.
///
/// ```
/// use folkmoot_core::remote::{model_of, profile_of};
/// assert_eq!(profile_of(&model_of("critic")), Some("critic"));
/// assert_eq!(profile_of("remotely/critic"), None);
/// ```
pub fn profile_of(model: &str) -> Option<&str> {
    model.strip_prefix(PROVIDER)?.strip_prefix('/')
}

/// Something that has another process answer a request.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Has the errand done. Given the same [`Errand::key`] again, it goes on with the earlier work
    /// and does not pay for it twice. Dropping the future must stop the work.
    async fn run(&self, errand: &Errand<'_>, caller: &dyn Caller) -> Result<Reply>;

    /// Whether it is somebody else's agent, which takes no holds and reports no cost. Each of its
    /// turns then counts as one call without a price.
    fn is_foreign(&self) -> bool {
        false
    }
}

/// One turn of a remote agent.
#[derive(Debug, Clone, Copy, derive_new::new)]
#[non_exhaustive]
pub struct Errand<'a> {
    /// The same whenever a resumed run comes to this very call, and for no other.
    pub key: &'a str,
    /// The run that asks.
    pub run_id: &'a str,
    /// The conversation.
    pub request: Request<'a>,
    /// The most that the errand may spend, over all its tries.
    pub caps: Budget,
    /// The [shared account](crate::Ledger::shared_name) in which it must take its holds.
    pub shared_budget: Option<&'a str>,
    /// What the orchestrating code has for the worker; often null.
    pub data: &'a Value,
}

/// The pool, as a [`Remote`] sees it.
#[async_trait]
pub trait Caller: Send + Sync {
    /// Takes the next record of the worker's journal. Give it all of them, from the first: it
    /// drops those that it has from before a resume.
    fn record(&self, record: Record);

    /// Puts the worker's question to the pool's approver. Pass on an
    /// [`Error::Waiting`](crate::Error::Waiting), and leave the work waiting. Safe to cancel.
    async fn ask(&self, question: &Question) -> Result<Response>;

    /// Shows a part of the answer as it arrives.
    fn stream(&self, delta: Delta<'_>) {
        let _ = delta;
    }
}
