//! A share of a pool's budget.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Budget, Ledger, Spend};

/// A pool's budget, or a child carved from it. A clone is the same account.
#[derive(Clone)]
pub struct Account {
    pub(crate) ledger: Arc<dyn Ledger>,
    /// The account of the pool that this one belongs to.
    root: Arc<dyn Ledger>,
}

impl Account {
    pub(crate) fn root(ledger: Arc<dyn Ledger>) -> Self {
        Self { root: Arc::clone(&ledger), ledger }
    }

    pub(crate) fn is_in_same_pool(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.root, &other.root)
    }

    /// A child with caps of its own. What it holds and spends counts here too, and nothing is
    /// reserved for it: to set an amount aside, put everyone else under a lower cap.
    #[must_use]
    pub fn carve(&self, budget: Budget) -> Self {
        Self { ledger: self.ledger.carve(budget), root: Arc::clone(&self.root) }
    }

    /// A child of this account and of `other`, which has `spent` this much already.
    pub(crate) fn carve_joined(&self, budget: Budget, spent: Spend, other: &Self) -> Self {
        Self {
            ledger: self.ledger.carve_joined(budget, spent, &*other.ledger),
            root: Arc::clone(&self.root),
        }
    }

    /// The tightest caps between this account and its ancestors.
    pub fn budget(&self) -> Budget {
        self.ledger.budget()
    }

    /// What has been charged.
    pub fn spent(&self) -> Spend {
        self.ledger.spent()
    }

    /// The worst case of the calls that are under way.
    pub fn held(&self) -> Spend {
        self.ledger.held()
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account")
            .field("budget", &self.budget())
            .field("spent", &self.spent())
            .finish()
    }
}
