//! The part of a shared budget that a hold is taken from.
//!
//! Each allowance is an account in a row of its own, so spend only ever grows within one. A hold is
//! settled in the allowance that granted it, whenever that is.

use std::collections::BTreeMap;
use std::sync::Arc;

use folkmoot_core::budget::{Ask, Hold};
use folkmoot_core::{Budget, Spend};

use super::account::Account;
use super::client::BudgetClient;
use super::{Renewal, SharedBudget};
use crate::error::{Result, TaskError};
use crate::folders::allowances;
use crate::rows::read_each;

/// What one value of a budget's label has used in the present period.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allowance {
    /// The label's value; empty if the budget has no label.
    pub value: String,
    /// What it has been charged.
    pub spent: Spend,
    /// The worst case of its calls in flight.
    pub held: Spend,
}

impl SharedBudget {
    /// How it is divided.
    pub fn renewal(&self) -> Renewal {
        self.client.account().renewal
    }

    /// The budget as a run with these labels draws on it. Safe to cancel.
    ///
    /// # Errors
    /// When its caps are for each value of a label that is not among them.
    pub async fn for_labels(&self, labels: &BTreeMap<String, String>) -> Result<Self> {
        let labels = Arc::new(labels.clone());
        let budget = Self { labels, allowances: Arc::default(), ..self.clone() };
        budget.read_allowance().await.map(|()| budget)
    }

    /// The allowances that have been drawn on in the present period. Safe to cancel.
    pub async fn allowances(&self) -> Result<Vec<Allowance>> {
        let (rows, folder) = (&self.client.hub.rows, &allowances(self.name()));
        let prefix = &self.renewal().prefix_at(self.client.hub.now());
        let names = rows.names(folder).await?.into_iter().filter(|it| it.starts_with(prefix));
        let read = |name: String| async move {
            let value = name[prefix.len()..].to_owned();
            let account: Option<Account> = rows.get(folder, &name).await?;
            Ok(account.map(|it| Allowance { value, spent: it.spent, held: it.held() }))
        };
        read_each(names.collect(), read).await
    }

    /// The account that counts, as last seen.
    pub(super) fn counted(&self) -> Account {
        let (whole, name) = (self.client.account(), self.allowance_name());
        if whole.renewal.is_none() {
            return whole;
        }
        let allowances = self.allowances.lock();
        let present = allowances.iter().find(|it| name.as_ref().is_ok_and(|name| *name == it.name));
        present.map(|it| it.account()).unwrap_or_default()
    }

    pub(super) async fn read_allowance(&self) -> Result<()> {
        if !self.renewal().is_none() {
            self.allowance(&self.allowance_name()?).round().await?;
        }
        Ok(())
    }

    pub(super) async fn hold_in_allowance(
        &self,
        ask: Ask,
        on_wait: &(dyn Fn() + Sync),
    ) -> folkmoot_core::Result<Hold> {
        loop {
            let name = self.allowance_name()?;
            let allowance = self.allowance(&name);
            self.copy_caps(&allowance, self.client.account().caps).await?;
            let verdict = allowance.hold(ask, on_wait).await;
            if self.allowance_name()? == name {
                return verdict;
            }
            // The period ended while it waited, and the call would be made in the next.
            verdict.into_iter().for_each(Hold::release);
        }
    }

    async fn copy_caps(&self, allowance: &BudgetClient, caps: Budget) -> Result<()> {
        let copy = |row: &mut Option<Account>| {
            row.get_or_insert_default().caps = caps;
            Ok(())
        };
        self.client.hub.rows.update(&allowance.folder, &allowance.name, copy).await
    }

    fn allowance(&self, name: &str) -> Arc<BudgetClient> {
        let client = self.client.hub.budget_client(&allowances(self.name()), name);
        let mut known = self.allowances.lock();
        // One of an earlier period lives on for as long as it has claims.
        known.retain(|it| it.name != name && Arc::strong_count(it) > 1);
        known.push(Arc::clone(&client));
        client
    }

    fn allowance_name(&self) -> Result<String> {
        let renewal = self.renewal();
        let value = match renewal.label() {
            None => "",
            Some(label) => self.labels.get(label).ok_or_else(|| {
                TaskError::Refused(format!(
                    "the shared budget `{}` has caps for each `{label}`; give the run that label",
                    self.name()
                ))
            })?,
        };
        Ok(renewal.prefix_at(self.client.hub.now()) + value)
    }
}
