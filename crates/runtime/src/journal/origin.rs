//! Who causes an effect.

use std::sync::Arc;

use folkmoot_core::event::EffectId;
use folkmoot_core::{Error, Result};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

tokio::task_local! {
    /// The innermost tool call that the present task is running.
    static TOOL_CALL: Arc<ToolCall>;
}

#[derive(Debug)]
struct ToolCall {
    run_id: Arc<str>,
    id: EffectId,
    outer: Option<Arc<ToolCall>>,
}

/// An agent, or the orchestrating code, and the tool call that it acts in.
#[derive(Debug, Clone, Default)]
pub(crate) struct Origin {
    pub(crate) agent: Option<Arc<str>>,
    within: Option<Arc<ToolCall>>,
}

impl Origin {
    pub(crate) fn here(run_id: &Arc<str>, agent: Option<&Arc<str>>) -> Self {
        // A tool may open a pool of its own, to which its call means nothing.
        let within =
            TOOL_CALL.try_with(Arc::clone).ok().filter(|call| Arc::ptr_eq(&call.run_id, run_id));
        Self { agent: agent.cloned(), within }
    }

    pub(crate) fn of(agent: Arc<str>) -> Self {
        Self { agent: Some(agent), within: None }
    }

    pub(crate) fn within_effect(run_id: &Arc<str>, agent: Arc<str>, id: EffectId) -> Self {
        let call = ToolCall { run_id: Arc::clone(run_id), id, outer: None };
        Self { agent: Some(agent), within: Some(Arc::new(call)) }
    }

    /// Runs a tool's `work`, so that its use of the pool is recorded as part of `effect`.
    pub(crate) fn enter<F: Future>(
        &self,
        run_id: &Arc<str>,
        effect: u64,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let id = EffectId::new(self.agent.clone(), effect);
        let call = ToolCall { run_id: Arc::clone(run_id), id, outer: self.within.clone() };
        TOOL_CALL.scope(Arc::new(call), work)
    }

    pub(crate) fn within(&self) -> Option<EffectId> {
        self.within.as_ref().map(|call| call.id.clone())
    }

    pub(crate) fn is_nested(&self) -> bool {
        self.within.is_some()
    }

    /// The chain of agents, if it leads back to this one, which would then wait for itself.
    pub(crate) fn cycle(&self) -> Option<String> {
        let name = self.agent.as_deref()?;
        let calls = std::iter::successors(self.within.as_deref(), |call| call.outer.as_deref());
        let mut chain: Vec<&str> = calls.filter_map(|call| call.id.agent.as_deref()).collect();
        chain.reverse();
        chain.contains(&name).then(|| format!("{} → {name}", chain.join(" → ")))
    }
}

/// Runs `work` as part of the present tool call, but on a task of its own, so that nesting does not
/// deepen the stack. Dropping the result cancels it.
pub(crate) async fn on_own_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let work = work.in_current_span();
    let task = match TOOL_CALL.try_with(Arc::clone) {
        Ok(call) => tokio::spawn(TOOL_CALL.scope(call, work)),
        Err(_) => tokio::spawn(work),
    };
    AbortOnDropHandle::new(task).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(Error::Cancelled),
    })
}
