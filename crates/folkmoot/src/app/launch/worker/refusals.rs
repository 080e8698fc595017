//! A worker's own budgets, as one task draws on them.

use std::sync::Arc;

use folkmoot_core::budget::{Ask, Hold};
use folkmoot_core::{Budget, BudgetExhausted, Error, Ledger, Spend, async_trait};
use parking_lot::Mutex;
use tokio::time::Instant;

/// What the worker's budgets have refused. A refusal by the task's own budget may look the same,
/// but only after one of these could another worker go on.
#[derive(Clone, Default)]
pub(super) struct Refusals(Arc<Mutex<Vec<BudgetExhausted>>>);

impl Refusals {
    /// `ledger`, with its refusals noted here.
    pub(super) fn of(&self, ledger: Arc<dyn Ledger>) -> Arc<dyn Ledger> {
        Arc::new(NotingLedger { ledger, refusals: self.clone() })
    }

    pub(super) fn contains(&self, refusal: &BudgetExhausted) -> bool {
        self.0.lock().contains(refusal)
    }
}

struct NotingLedger {
    ledger: Arc<dyn Ledger>,
    refusals: Refusals,
}

#[async_trait]
impl Ledger for NotingLedger {
    async fn hold(&self, ask: Ask, on_wait: &(dyn Fn() + Sync)) -> Result<Hold, Error> {
        let held = self.ledger.hold(ask, on_wait).await;
        self.refusals.0.lock().extend(match &held {
            Err(Error::Budget(refusal)) => Some(*refusal),
            other => other.as_ref().ok().and_then(|hold| hold.grant().lowered_by),
        });
        held
    }

    fn carve(&self, budget: Budget) -> Arc<dyn Ledger> {
        self.refusals.of(self.ledger.carve(budget))
    }

    fn restore(&self, spend: Spend) {
        self.ledger.restore(spend);
    }

    fn budget(&self) -> Budget {
        self.ledger.budget()
    }

    fn spent(&self) -> Spend {
        self.ledger.spent()
    }

    fn held(&self) -> Spend {
        self.ledger.held()
    }

    fn deadline(&self) -> Option<(Instant, BudgetExhausted)> {
        self.ledger.deadline()
    }

    fn shared_name(&self) -> Option<&str> {
        self.ledger.shared_name()
    }
}
