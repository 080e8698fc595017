//! The rules of the ledger, with no clock and no concurrency.

use std::collections::BTreeMap;

use super::{Ask, Budget, BudgetExhausted, Cap, Grant, Spend};
use crate::Money;

/// Accounts within each other. Whatever is held or spent in one counts once in each that it is in.
#[derive(Debug, Default)]
pub(super) struct Book {
    accounts: BTreeMap<usize, Account>,
    opened: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct AccountId(usize);

#[derive(Debug)]
struct Account {
    /// Those that it is in, directly or not, the nearest first.
    ancestors: Vec<AccountId>,
    budget: Budget,
    spent: Spend,
    held: Spend,
}

pub(super) enum Decision {
    Grant(Grant),
    /// These accounts have no room until their open holds settle.
    Wait(Vec<AccountId>),
    Refuse(BudgetExhausted),
}

impl Book {
    /// `spent` counts in the new account alone.
    pub(super) fn open(
        &mut self,
        parents: &[AccountId],
        budget: Budget,
        spent: Spend,
    ) -> AccountId {
        let mut ancestors: Vec<_> = parents.iter().flat_map(|parent| self.path(*parent)).collect();
        ancestors.sort_by_key(|id| std::cmp::Reverse(id.0));
        ancestors.dedup();
        self.opened += 1;
        self.accounts
            .insert(self.opened, Account { ancestors, budget, spent, held: Spend::default() });
        AccountId(self.opened)
    }

    /// Forgets an account that nothing refers to any more. Its spend stays in its ancestors.
    pub(super) fn close(&mut self, id: AccountId) {
        self.accounts.remove(&id.0);
    }

    pub(super) fn spent(&self, id: AccountId) -> Spend {
        self.accounts[&id.0].spent
    }

    pub(super) fn held(&self, id: AccountId) -> Spend {
        self.accounts[&id.0].held
    }

    /// The account and its ancestors.
    pub(super) fn path(&self, id: AccountId) -> impl Iterator<Item = AccountId> {
        [id].into_iter().chain(self.accounts[&id.0].ancestors.iter().copied())
    }

    pub(super) fn is_root(&self, id: AccountId) -> bool {
        self.accounts[&id.0].ancestors.is_empty()
    }

    pub(super) fn decide(&self, id: AccountId, ask: &Ask) -> Decision {
        let accounts = || self.path(id).map(|id| (id, &self.accounts[&id.0]));
        let dollars_left =
            accounts().filter_map(|(_, it)| it.dollars_left()).chain(ask.max_cost).min();
        let grant = |output_tokens| {
            let priced = ask.price.map(|price| price.worst_case(ask.input_tokens, output_tokens));
            let all_that_is_left = dollars_left.map(|left| left.max(Money::from_nanos(1)));
            Grant::new(ask.input_tokens, output_tokens, priced.or(all_that_is_left))
        };
        // Spend only grows, so what does not fit beside it alone will never fit.
        let refusal = |output_tokens| {
            accounts().find_map(|(_, account)| account.lack(account.spent, &grant(output_tokens)))
        };
        if let Some(refusal) = refusal(ask.min_output_tokens) {
            return Decision::Refuse(refusal);
        }

        // Accounts with nothing open lower the limit, since no waiting would make room in them.
        let idle_accounts_allow = |output_tokens| {
            accounts()
                .filter(|(_, account)| account.held.calls == 0)
                .all(|(_, account)| account.lack(account.spent, &grant(output_tokens)).is_none())
        };
        let allowed = highest(ask.min_output_tokens, ask.output_tokens, idle_accounts_allow);
        let lowered_by = (allowed < ask.output_tokens).then(|| refusal(allowed + 1)).flatten();
        let grant = Grant { lowered_by, ..grant(allowed) };
        let full: Vec<AccountId> = accounts()
            .filter(|(_, account)| account.lack(account.spent + account.held, &grant).is_some())
            .map(|(id, _)| id)
            .collect();
        if full.is_empty() { Decision::Grant(grant) } else { Decision::Wait(full) }
    }

    pub(super) fn reserve(&mut self, id: AccountId, grant: &Grant) {
        self.update(id, |account| account.held += grant.in_full());
    }

    pub(super) fn unreserve(&mut self, id: AccountId, grant: &Grant) {
        self.update(id, |account| account.held = account.held.since(grant.in_full()));
    }

    pub(super) fn charge(&mut self, id: AccountId, charge: Spend) {
        self.update(id, |account| account.spent += charge);
    }

    fn update(&mut self, id: AccountId, change: impl Fn(&mut Account)) {
        self.accounts.entry(id.0).and_modify(&change);
        for position in 0..self.accounts[&id.0].ancestors.len() {
            let ancestor = self.accounts[&id.0].ancestors[position];
            self.accounts.entry(ancestor.0).and_modify(&change);
        }
    }
}

impl Budget {
    /// The rule of [`Ledger::hold`](super::Ledger::hold), for a ledger that keeps the figures of one
    /// account itself: the grant, `None` to wait for open holds to settle, or the refusal.
    pub fn admit(
        &self,
        spent: Spend,
        held: Spend,
        ask: &Ask,
    ) -> Result<Option<Grant>, BudgetExhausted> {
        let account = Account { ancestors: Vec::new(), budget: *self, spent, held };
        let book = Book { accounts: [(0, account)].into(), opened: 0 };
        match book.decide(AccountId(0), ask) {
            Decision::Grant(grant) => Ok(Some(grant)),
            Decision::Wait(_) => Ok(None),
            Decision::Refuse(refusal) => Err(refusal),
        }
    }
}

impl Account {
    fn dollars_left(&self) -> Option<Money> {
        let cap = self.budget.max_cost()?;
        Some(Money::from_nanos(cap.nanos().saturating_sub(self.spent.priced.nanos())))
    }

    /// The first cap that `grant` would pass on top of `used`.
    fn lack(&self, used: Spend, grant: &Grant) -> Option<BudgetExhausted> {
        let need = grant.in_full();
        let max_cost = self.budget.max_cost().map(Money::nanos);
        [
            (Cap::Calls, self.budget.max_calls(), used.calls, need.calls),
            (Cap::Tokens, self.budget.max_tokens(), used.total_tokens(), need.total_tokens()),
            (Cap::Cost, max_cost, used.priced.nanos(), need.priced.nanos()),
        ]
        .into_iter()
        .find_map(|(cap, limit, used, need)| {
            let limit = limit?;
            let fits = used.checked_add(need).is_some_and(|total| total <= limit);
            (!fits).then(|| BudgetExhausted::new(cap, limit, used, need))
        })
    }
}

/// The highest number from `low` to `high` that is allowed, given that `low` is.
fn highest(mut low: u64, mut high: u64, allowed: impl Fn(u64) -> bool) -> u64 {
    if allowed(high) {
        return high;
    }
    while high.saturating_sub(low) > 1 {
        let middle = low.midpoint(high);
        if allowed(middle) { low = middle } else { high = middle }
    }
    low
}
