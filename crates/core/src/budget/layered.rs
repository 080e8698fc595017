//! An account within another ledger's.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Ask, Budget, BudgetExhausted, Grant, Hold, Ledger, MemoryLedger, Spend};
use crate::Error;

/// A [`Ledger`] that takes each hold in its own account and then in an outer one, which may be
/// shared with other processes.
///
/// Its figures are its own account's. [Restored](Ledger::restore) spend counts only there, since
/// the outer account was charged when it happened.
#[derive(Clone)]
pub struct Layered {
    own: Arc<dyn Ledger>,
    outer: Arc<dyn Ledger>,
    shared_name: Option<Arc<str>>,
}

impl Layered {
    /// `own` within `outer`.
    pub fn new(own: Arc<dyn Ledger>, outer: Arc<dyn Ledger>) -> Self {
        // Other processes see only the outer caps, so those must be the ones that bind.
        let caps = outer.budget().with_time(None);
        let binds = caps.tightest(own.budget().with_time(None)) == caps;
        let shared_name = own.shared_name().or(outer.shared_name().filter(|_| binds));
        Self { shared_name: shared_name.map(Arc::from), own, outer }
    }
}

/// A hold on which nothing was sent, and which so costs nothing if it is dropped.
struct Unused(Option<Hold>);

impl Drop for Unused {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Hold::release);
    }
}

#[async_trait]
impl Ledger for Layered {
    async fn hold(&self, mut ask: Ask, on_wait: &(dyn Fn() + Sync)) -> Result<Hold, Error> {
        // An attempt without a price holds all that is left, which is the least of the two.
        ask.max_cost = ask.max_cost.into_iter().chain(self.outer.budget().max_cost()).min();
        let own = self.own.hold(ask, on_wait).await?;
        let (allowed, mut own) = (own.grant(), Unused(Some(own)));
        (ask.output_tokens, ask.max_cost) = (allowed.output_tokens, allowed.cost);
        let outer = self.outer.hold(ask, on_wait).await?;

        let cost = allowed.cost.into_iter().chain(outer.grant().cost).min();
        let lowered_by = outer.grant().lowered_by.or(allowed.lowered_by);
        let grant = Grant { cost, lowered_by, ..outer.grant() };
        let holds = own.0.take().into_iter().chain([outer]);
        Ok(Hold::new(&ask, grant, move |charge| holds.for_each(|hold| hold.settle(charge))))
    }

    fn has_room_for(&self, ask: &Ask) -> bool {
        self.own.has_room_for(ask) && self.outer.has_room_for(ask)
    }

    fn carve(&self, budget: Budget) -> Arc<dyn Ledger> {
        Arc::new(Self { own: self.own.carve(budget), ..self.clone() })
    }

    fn carve_joined(&self, budget: Budget, spent: Spend, other: &dyn Ledger) -> Arc<dyn Ledger> {
        Arc::new(Self { own: self.own.carve_joined(budget, spent, other), ..self.clone() })
    }

    fn in_memory(&self) -> Option<&MemoryLedger> {
        self.own.in_memory()
    }

    fn restore(&self, spend: Spend) {
        self.own.restore(spend);
    }

    fn budget(&self) -> Budget {
        self.own.budget().tightest(self.outer.budget())
    }

    fn spent(&self) -> Spend {
        self.own.spent()
    }

    fn held(&self) -> Spend {
        self.own.held()
    }

    fn deadline(&self) -> Option<(Instant, BudgetExhausted)> {
        self.own.deadline().into_iter().chain(self.outer.deadline()).min_by_key(|(at, _)| *at)
    }

    fn shared_name(&self) -> Option<&str> {
        self.shared_name.as_deref()
    }
}

impl fmt::Debug for Layered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layered").field("budget", &self.budget()).finish_non_exhaustive()
    }
}
