//! A task as it stood when it was read.

mod order;
mod state;
mod status;
mod work;

use std::sync::Arc;

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::{Budget, Error, Finish, Spend};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

pub(crate) use self::order::Order;
pub use self::order::{Briefing, NewTask};
pub use self::state::Transition;
pub(crate) use self::state::{Refusal, State, Step};
pub use self::status::{Priority, TaskStatus};
pub use self::work::Work;
pub(crate) use self::work::{Outcome, agents_own};

/// A task as it stood when it was read.
#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    pub(crate) order: Arc<Order>,
    pub(crate) state: Arc<State>,
}

impl Task {
    /// A task whose state is not stored yet is `created`.
    pub(crate) fn new(order: Arc<Order>, state: Option<State>) -> Self {
        let state = Arc::new(state.unwrap_or_else(|| State::new(order.created_unix_ms())));
        Self { order, state }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.order.id
    }

    /// Where it stands.
    pub fn status(&self) -> TaskStatus {
        self.state.status()
    }

    /// Who delegated it.
    pub fn sender(&self) -> &str {
        &self.order.sender
    }

    /// The profile whose workers do it.
    pub fn assignee(&self) -> &str {
        &self.order.assignee
    }

    /// What is to be done.
    pub fn description(&self) -> &str {
        &self.order.description
    }

    /// Its priority.
    pub fn priority(&self) -> Priority {
        self.order.priority
    }

    /// The result, once it has completed.
    pub fn output(&self) -> Option<&str> {
        self.state.output.as_deref()
    }

    /// Why the output ended.
    pub fn finish(&self) -> Finish {
        self.state.finish
    }

    /// The cause, once it has failed.
    pub fn error(&self) -> Option<&Error> {
        self.state.error.as_ref()
    }

    /// The assignee's latest question. It is open while the status is `input-required`.
    pub fn question(&self) -> Option<&Question> {
        self.state.question.as_ref()
    }

    /// The response to the latest question.
    pub fn response(&self) -> Option<&Response> {
        self.state.response.as_ref()
    }

    /// What it has cost, as a worker last reported.
    pub fn spend(&self) -> Spend {
        self.state.spend
    }

    /// The run that did the work, as a worker last reported.
    pub fn run_id(&self) -> Option<&str> {
        self.state.run_id.as_deref()
    }

    /// The id of the worker that holds it, or that held it last.
    pub fn worker(&self) -> Option<&str> {
        self.state.worker.as_deref()
    }

    /// How often a worker has taken it: at first, after a response, and after another worker.
    pub fn attempts(&self) -> u32 {
        self.state.attempts
    }

    /// The name of the shared budget that it draws on.
    pub fn budget(&self) -> Option<&str> {
        self.order.budget.as_deref()
    }

    /// The name under which its worker may share its caps with the agents that it calls in turn.
    /// A budget of that name is [pruned](crate::Hub::prune) with the task.
    pub fn own_budget_name(&self) -> String {
        format!("task-{}", self.id())
    }

    /// The most that it alone may spend.
    pub fn caps(&self) -> Budget {
        self.order.caps
    }

    /// The scope of its channel and store.
    pub fn scope(&self) -> Option<&str> {
        self.order.scope.as_deref()
    }

    /// What the assignee is told beside the description.
    pub fn briefing(&self) -> &Briefing {
        &self.order.briefing
    }

    /// The briefing's chain and then the assignee: what a worker on this task passes to
    /// [`RemoteProvider::chain`](crate::RemoteProvider::chain).
    pub fn chain(&self) -> Vec<String> {
        self.order.briefing.chain.iter().chain([&self.order.assignee]).cloned().collect()
    }

    /// Every status that it has had, from `created` on.
    pub fn history(&self) -> &[Transition] {
        &self.state.history
    }

    /// When it was delegated, in milliseconds since the Unix epoch.
    pub fn created_unix_ms(&self) -> u64 {
        self.order.created_unix_ms()
    }

    /// When its status last changed, in milliseconds since the Unix epoch.
    pub fn updated_unix_ms(&self) -> u64 {
        self.history().last().map_or(self.created_unix_ms(), |last| last.unix_ms)
    }

    /// Whether a worker holds it and, going by this machine's clock, has let its lease run out.
    #[doc(hidden)]
    pub fn is_abandoned(&self) -> bool {
        self.state.holder.as_ref().is_some_and(|holder| holder.beat.time_left_by_clock().is_zero())
    }
}

/// The form for scripts, which is not the stored one. It leaves out the briefing.
impl Serialize for Task {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let spend = self.spend();
        let usage = json!({
            "input_tokens": spend.usage.input_tokens,
            "cached_input_tokens": spend.usage.cached_input_tokens,
            "output_tokens": spend.usage.output_tokens,
            "total_tokens": spend.total_tokens(),
            "cost_usd": spend.cost().filter(|_| spend.calls > 0).map(|cost| cost.usd()),
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", self.id())?;
        map.serialize_entry("status", &self.status())?;
        map.serialize_entry("output", &self.output())?;
        map.serialize_entry("error", &self.error().map(Error::to_string))?;
        map.serialize_entry("from", self.sender())?;
        map.serialize_entry("to", self.assignee())?;
        map.serialize_entry("description", self.description())?;
        map.serialize_entry("priority", &self.priority())?;
        map.serialize_entry("question", &self.question())?;
        map.serialize_entry("response", &self.response())?;
        map.serialize_entry("worker", &self.worker())?;
        map.serialize_entry("attempts", &self.attempts())?;
        map.serialize_entry("run_id", &self.run_id())?;
        map.serialize_entry("budget", &self.budget())?;
        map.serialize_entry("usage", &usage)?;
        map.serialize_entry("created_unix_ms", &self.created_unix_ms())?;
        map.serialize_entry("updated_unix_ms", &self.updated_unix_ms())?;
        map.serialize_entry("history", self.history())?;
        map.end()
    }
}
