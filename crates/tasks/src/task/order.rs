//! What a task asks for. It is written once and never changes.

use std::sync::atomic::{AtomicU64, Ordering};

use folkmoot_core::clock::since_epoch;
use folkmoot_core::{Budget, Media, Message, Reasoning};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Priority;
use crate::error::{Result, TaskError};
use crate::heartbeat::new_id;
use crate::limits::{MAX_TASK_BYTES, check_name, check_size};

/// What the assignee is told beside the description.
///
/// ```
/// # use folkmoot_tasks::{Briefing, NewTask};
/// let mut briefing = Briefing::default();
/// briefing.system = "Answer in French.".to_owned();
/// let task = NewTask::new("lead", "writer", "Greet the team.").briefing(briefing);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Briefing {
    /// The name that the agent has in the caller's pool.
    pub agent: Option<String>,
    /// The caller's system prompt for it; empty when there is none.
    pub system: String,
    /// The conversation before the description.
    pub history: Vec<Message>,
    /// The output limit of each call.
    pub max_output_tokens: Option<u64>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The profiles whose workers are waiting for this task, outermost first.
    pub chain: Vec<String>,
    /// Anything else that sender and assignee have agreed on.
    pub data: Value,
    /// The images and PDFs that go with the description.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Media>,
    /// How much the model should reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

/// A task to [delegate](crate::Hub::delegate).
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct NewTask(Order);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) id: String,
    pub(crate) created_unix_us: u64,
    pub(crate) sender: String,
    pub(crate) assignee: String,
    pub(crate) description: String,
    pub(crate) priority: Priority,
    pub(crate) budget: Option<String>,
    pub(crate) caps: Budget,
    pub(crate) scope: Option<String>,
    pub(crate) journal: Option<String>,
    pub(crate) briefing: Briefing,
}

impl NewTask {
    /// A task from the agent `from` for the workers of the profile `to`, with a random id.
    pub fn new(
        from: impl Into<String>,
        to: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        let (sender, assignee, description) = (from.into(), to.into(), description.into());
        Self(Order { id: new_id(), sender, assignee, description, ..Order::default() })
    }

    /// Sets the priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self(Order { priority, ..self.0 })
    }

    /// Sets the id. Delegating an id again gives the task that has it, and starts nothing.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self(Order { id: id.into(), ..self.0 })
    }

    /// Names the [shared budget](crate::Hub::share_budget) that the work draws on.
    pub fn budget(self, shared_name: impl Into<String>) -> Self {
        Self(Order { budget: Some(shared_name.into()), ..self.0 })
    }

    /// Sets the most that this task alone may spend.
    pub fn caps(self, caps: Budget) -> Self {
        Self(Order { caps, ..self.0 })
    }

    /// Names the [channel](crate::Hub::channel) and [store](crate::Hub::store) of the work.
    pub fn scope(self, scope: impl Into<String>) -> Self {
        Self(Order { scope: Some(scope.into()), ..self.0 })
    }

    /// Sets the key of its journal, which is otherwise its id. A task with the key of an ended
    /// one goes on from that one's records. Two open tasks must not share a key.
    pub fn journal(self, key: impl Into<String>) -> Self {
        Self(Order { journal: Some(key.into()), ..self.0 })
    }

    /// Sets the briefing.
    pub fn briefing(self, briefing: Briefing) -> Self {
        Self(Order { briefing, ..self.0 })
    }

    pub(crate) fn into_order(self) -> Result<Order> {
        let order = self.0;
        check_name("the task's id", &order.id)?;
        check_name("the sender's name", &order.sender)?;
        check_name("the assignee's name", &order.assignee)?;
        for (what, name) in [
            ("the budget's name", &order.budget),
            ("the scope", &order.scope),
            ("the journal's key", &order.journal),
        ] {
            name.as_ref().map_or(Ok(()), |name| check_name(what, name))?;
        }
        if order.sender == order.assignee {
            return Err(TaskError::Refused(format!(
                "`{}` cannot delegate a task to itself; name another assignee",
                order.sender
            )));
        }
        if order.description.trim().is_empty() {
            return Err(TaskError::Refused("the task is blank; say what is to be done".to_owned()));
        }
        check_size("the task", &order, MAX_TASK_BYTES)?;
        Ok(Order { created_unix_us: next_microsecond(), ..order })
    }
}

/// The time, but never the same twice, so that one process's tasks keep their order.
fn next_microsecond() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(u64::try_from(since_epoch().as_micros()).unwrap_or(0), Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}

impl Order {
    pub(crate) fn created_unix_ms(&self) -> u64 {
        self.created_unix_us / 1_000
    }

    pub(crate) fn journal_key(&self) -> &str {
        self.journal.as_deref().unwrap_or(&self.id)
    }

    /// The task's name in its queue. Tickets sort in the order in which tasks are taken.
    pub(crate) fn ticket(&self) -> String {
        let rank = match self.priority {
            Priority::Urgent => 2,
            Priority::High => 4,
            Priority::Normal => 6,
            Priority::Low => 8,
        };
        format!("{rank}-{:016x}-{}", self.created_unix_us, self.id)
    }

    pub(crate) fn id_on(ticket: &str) -> Option<&str> {
        ticket.splitn(3, '-').nth(2)
    }
}
