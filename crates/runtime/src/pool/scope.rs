//! Parts of a pool with names and caps of their own.

use std::ops::Deref;
use std::sync::Arc;

use folkmoot_core::{Budget, Error, Message, Result};
use futures::FutureExt;

use super::Pool;
use crate::account::Account;
use crate::instance::{Callee, PoolState};

/// A part of a [`Pool`], and used like one: the same run, trace, channel and store, with an account
/// and agents' names of its own. In the trace its agent `a` is `SCOPE/a`.
///
/// This is how one team runs twice in a run, or inside another. Dropping it frees its agents and
/// ends nothing. Agents of one name share their inbox, whatever scopes they are in.
///
/// ```
/// use folkmoot_providers::mock::Mock;
/// use folkmoot_runtime::{Agent, Runtime};
///
/// # #[tokio::main] async fn main() -> folkmoot_core::Result<()> {
/// let pool = Runtime::new(Mock::new()).collaborate().open()?;
/// for chapter in ["one", "two"] {
///     let scope = pool.scope(chapter)?;
///     scope.add(Agent::new("writer"))?.send("Write.").await?;
///     assert_eq!(scope.spent().calls, 1);
/// }
/// assert_eq!(pool.spent().calls, 2);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Scope(Pool);

impl Scope {
    fn new(state: Arc<PoolState>) -> Self {
        Self(Pool { state, sessions: Default::default(), ended: true })
    }
}

impl Deref for Scope {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.0
    }
}

impl Pool {
    /// A scope with no caps of its own.
    ///
    /// # Errors
    /// When an agent or an earlier scope here has that name.
    pub fn scope(&self, name: &str) -> Result<Scope> {
        self.scope_within(name, self.account(), Budget::unlimited())
    }

    /// A scope that is charged to `account` too, and has caps of its own. They hold over all
    /// attempts of the run.
    ///
    /// # Errors
    /// Also when `account` is another pool's.
    pub fn scope_within(&self, name: &str, account: &Account, budget: Budget) -> Result<Scope> {
        let path = self.state.path_of(&name.into());
        if !account.is_in_same_pool(self.account()) {
            let problem = "has an account of another pool; carve it from this pool's";
            return Err(Error::Invalid(format!("the scope `{path}` {problem}")));
        }
        self.state.use_path(&path)?;
        Ok(Scope::new(self.state.nest(path, (account, budget), self.state.leader().cloned())))
    }

    /// Makes code of yours available as a [sub-agent by name](crate::Agent::subagent_named). Each
    /// call gives it the task and a new scope, within `budget` and its caller's budget and hooks.
    ///
    /// A resume runs an unfinished call again, and hands back what it had done through the scope. The
    /// caller's model is told of an [`Error::Invalid`] or an agent's own failure, and any other error
    /// stops the caller too.
    ///
    /// # Errors
    /// When the name is taken.
    pub fn define_routine<F>(
        &self,
        name: &str,
        budget: Budget,
        routine: impl Fn(Scope, Message) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let routine = move |state, task| routine(Scope::new(state), task).boxed();
        self.name_callee(name.into(), Callee::Routine(budget, Arc::new(routine)))
    }
}
