//! What a pool and its sessions have in common.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use folkmoot_core::approval::{Approver, Response};
use folkmoot_core::event::Ending;
use folkmoot_core::{
    BackendError, Budget, Enforcement, Error, Hook, Ledger, Model, Result, Status,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use crate::seam::Seam;
use crate::shared::Backends;
use crate::toolkit::Catalogue;
use crate::{Account, Agent, Primitive, Runtime, lock};

pub(crate) struct Commons {
    pub(crate) runtime: Runtime,
    pub(crate) account: Account,
    pub(crate) defaults: Defaults,
    /// The agents that can be called as sub-agents by name.
    pub(crate) agents: Mutex<BTreeMap<Arc<str>, Arc<Agent>>>,
    pub(crate) catalogue: Catalogue,
    pub(crate) seam: Seam,
    pub(crate) backends: Backends,
    pub(crate) cancel: CancellationToken,
    /// Replaced at the end of the run, so that the span closes though sessions live on.
    pub(crate) span: Mutex<Span>,
    pub(crate) activity: watch::Sender<Activity>,
}

/// What holds for all agents of a pool, unless they say otherwise.
pub(crate) struct Defaults {
    pub(crate) model: Option<String>,
    pub(crate) cognition: Vec<Primitive>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) enforcement: Enforcement,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    /// Responses that a resume brings, by the question's id.
    pub(crate) responses: HashMap<String, Response>,
    pub(crate) max_depth: u32,
}

/// How the pool's turns are going.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Activity {
    pub(crate) running: usize,
    pub(crate) last_was_abandoned: bool,
    pub(crate) status: Status,
    setbacks: u64,
}

impl Commons {
    pub(crate) fn span(&self) -> Span {
        lock(&self.span).clone()
    }

    pub(crate) fn agent(&self, name: &str) -> Result<Arc<Agent>> {
        let agents = lock(&self.agents);
        let unknown =
            || BackendError::unknown_agent(name, agents.keys().map(|name| &**name)).into();
        agents.get(name).cloned().ok_or_else(unknown)
    }

    /// Returns the setbacks so far, to be given back when the turn ends.
    pub(crate) fn turn_started(&self) -> u64 {
        let mut setbacks = 0;
        self.activity.send_modify(|activity| {
            activity.running += 1;
            setbacks = activity.setbacks;
        });
        setbacks
    }

    /// A failure stands until a turn that started after it is answered. `ending` is `None` for a
    /// turn inside a tool call, which speaks through its caller's.
    pub(crate) fn turn_ended(&self, ending: Option<&Ending>, setbacks_at_start: u64) {
        self.activity.send_modify(|activity| {
            activity.running -= 1;
            let Some(ending) = ending else { return };
            activity.last_was_abandoned = *ending == Ending::Abandoned;
            activity.setbacks += u64::from(ending.error().is_some());
            let is_final = matches!(activity.status, Status::BudgetExhausted | Status::Waiting);
            let has_recovered =
                *ending == Ending::Answered && activity.setbacks == setbacks_at_start;
            if !is_final && (has_recovered || ending.error().is_some()) {
                activity.status = ending.status();
            }
        });
    }

    /// Resolves when work on `ledger` must stop, with the reason.
    pub(crate) async fn interruption(&self, ledger: &dyn Ledger) -> Error {
        // A replay runs out of time where its recording did, not by the clock.
        let deadline = ledger.deadline().filter(|_| !self.seam.is_replay());
        let out_of_time = async {
            let Some((at, error)) = deadline else { return std::future::pending().await };
            tokio::time::sleep_until(at).await;
            Error::Budget(error)
        };
        // Every poll locks the token, so each turn has its own.
        let cancel = self.cancel.child_token();
        cancel.run_until_cancelled(out_of_time).await.unwrap_or(Error::Cancelled)
    }

    /// The models called `ids`, if `ledger` can keep its caps on them. A replay needs none.
    pub(crate) fn models(
        &self,
        ids: &[String],
        ledger: &dyn Ledger,
    ) -> Result<Vec<Arc<dyn Model>>> {
        if self.seam.is_replay() {
            return Ok(Vec::new());
        }
        let has_dollar_cap = ledger.budget().max_cost().is_some();
        let resolve = |id: &String| {
            let model = self.runtime.model(id)?;
            if has_dollar_cap && model.info().price.is_none() && !model.info().meters_own_cost {
                let provider = id.split('/').next().unwrap_or_default();
                return Err(Error::Invalid(format!(
                    "a dollar cap cannot be kept on `{id}`, whose price is unknown; set \
                     `price = {{ input = …, output = … }}` (US dollars per million tokens) under \
                     [providers.{provider}], or cap tokens instead"
                )));
            }
            let has_caps = ledger.budget().with_time(None) != Budget::unlimited();
            if model.remote().is_some() && has_caps && ledger.shared_name().is_none() {
                return Err(Error::Invalid(format!(
                    "this pool's caps cannot be kept on `{id}`, which another process runs; open the \
                     pool `within_ledger` of a shared budget that has those caps"
                )));
            }
            Ok(model)
        };
        ids.iter().map(resolve).collect()
    }
}
