//! What the agents of a pool, or of one of its scopes, have in common.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use folkmoot_cognition::context::Primitive;
use folkmoot_core::{Budget, Enforcement, Error, Hook, Message, Result};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::AgentInstance;
use crate::account::Account;
use crate::agent::{Agent, SpecCache};
use crate::run::RunState;
use crate::shared::Shared;

pub(crate) struct PoolState {
    pub(crate) run: Arc<RunState>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) defaults: Arc<Defaults>,
    pub(crate) specs: Arc<SpecCache>,
    pub(crate) account: Account,
    /// `None` for the pool itself.
    pub(crate) nesting: Option<Nesting>,
    /// What can be called as a sub-agent by name.
    pub(crate) callees: Mutex<BTreeMap<Arc<str>, Callee>>,
    /// The paths of its scopes and of its sessions' copies, none of which may be used again.
    pub(crate) used_paths: Mutex<HashSet<Arc<str>>>,
}

/// What holds for all agents of a pool, unless they say otherwise.
pub(crate) struct Defaults {
    pub(crate) model: Option<String>,
    pub(crate) cognition: Vec<Primitive>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) enforcement: Enforcement,
    pub(crate) max_depth: u32,
}

/// Where a scope is.
pub(crate) struct Nesting {
    pub(crate) path: Arc<str>,
    outer: Arc<PoolState>,
    /// The agent in whose tool call it is, if any.
    pub(crate) leader: Option<Arc<AgentInstance>>,
}

#[derive(Clone)]
pub(crate) enum Callee {
    Agent(Arc<Agent>),
    /// Code that answers in a scope of its own, with these caps.
    Routine(Budget, Arc<Routine>),
}

pub(crate) type Routine =
    dyn Fn(Arc<PoolState>, Message) -> BoxFuture<'static, Result<String>> + Send + Sync;

impl PoolState {
    /// What `name` is called in the trace.
    pub(crate) fn path_of(&self, name: &Arc<str>) -> Arc<str> {
        self.nesting
            .as_ref()
            .map_or_else(|| Arc::clone(name), |it| format!("{}/{name}", it.path).into())
    }

    pub(crate) fn leader(&self) -> Option<&Arc<AgentInstance>> {
        self.nesting.as_ref()?.leader.as_ref()
    }

    /// A scope at `path`, with caps of its own in `account` that hold over all attempts of the run.
    pub(crate) fn nest(
        self: &Arc<Self>,
        path: Arc<str>,
        (account, budget): (&Account, Budget),
        leader: Option<Arc<AgentInstance>>,
    ) -> Arc<Self> {
        let replayer = self.run.replayer.as_ref();
        let spent = replayer.map(|replayer| replayer.spent_under(&path)).unwrap_or_default();
        let account = self.account.carve_joined(budget, spent, account);
        if let Some(replayer) = replayer {
            replayer.enrol(&path, &account.ledger);
        }
        Arc::new(Self {
            run: Arc::clone(&self.run),
            shared: Arc::clone(&self.shared),
            defaults: Arc::clone(&self.defaults),
            specs: Arc::clone(&self.specs),
            account,
            nesting: Some(Nesting { path, outer: Arc::clone(self), leader }),
            callees: Mutex::default(),
            used_paths: Mutex::default(),
        })
    }

    /// A recording tells agents apart by their paths alone.
    pub(crate) fn use_path(&self, path: &Arc<str>) -> Result<()> {
        let is_an_agents = |(name, callee): (&Arc<str>, &Callee)| {
            matches!(callee, Callee::Agent(_)) && self.path_of(name) == *path
        };
        let is_taken = self.callees.lock().iter().any(is_an_agents);
        match !is_taken && self.used_paths.lock().insert(Arc::clone(path)) {
            true => Ok(()),
            false => Err(Error::Invalid(format!(
                "`{path}` has been used in this run; choose another name"
            ))),
        }
    }

    /// What is called `name` here, or else further out.
    pub(crate) fn callee(&self, name: &str) -> Option<Callee> {
        self.and_outer().find_map(|state| state.callees.lock().get(name).cloned())
    }

    /// The names of all that can be called from here.
    pub(crate) fn names(&self) -> Vec<String> {
        let own =
            |state: &Self| state.callees.lock().keys().map(|it| it.to_string()).collect::<Vec<_>>();
        self.and_outer().flat_map(own).collect()
    }

    fn and_outer(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |state| Some(&*state.nesting.as_ref()?.outer))
    }
}
