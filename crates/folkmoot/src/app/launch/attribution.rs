//! Whom a run's spend is put down to: its labels, and the shared budgets that it draws on.

use std::collections::BTreeMap;
use std::sync::Arc;

use folkmoot_core::text::excerpt;
use folkmoot_core::{BudgetExhausted, Ledger};
use folkmoot_runtime::PoolBuilder;
use folkmoot_tasks::SharedBudget;
use serde::{Deserialize, Serialize};

use crate::app::{AppError, Config};

const MAX_LABELS: usize = 32;
const MAX_KEY_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 512;
const MAX_BUDGETS: usize = 8;

/// It is stored with the run, so a resume and a fork keep it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Attribution {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) labels: BTreeMap<String, String>,
    /// In order, so that no two runs each hold what the other waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) shared_budgets: Vec<String>,
}

/// The shared budgets of one run, open.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedBudgets(pub(super) Vec<SharedBudget>);

impl Attribution {
    /// Takes in `other`, whose labels replace those of the same key.
    pub(super) fn extend(&mut self, other: &Self) {
        self.labels.extend(other.labels.clone());
        self.shared_budgets.extend(other.shared_budgets.iter().cloned());
        self.shared_budgets.sort();
        self.shared_budgets.dedup();
    }

    /// Checks the labels too. A run with no shared budget does not open the hub.
    pub(super) async fn open(&self, config: &Config) -> Result<SharedBudgets, AppError> {
        self.check().map_err(AppError::BadInput)?;
        let mut budgets = Vec::new();
        for name in &self.shared_budgets {
            budgets.push(config.hub().await?.budget(name).await?.for_labels(&self.labels).await?);
        }
        Ok(SharedBudgets(budgets))
    }

    fn check(&self) -> Result<(), String> {
        if self.labels.len() > MAX_LABELS || self.shared_budgets.len() > MAX_BUDGETS {
            return Err(format!(
                "a run takes at most {MAX_LABELS} labels and {MAX_BUDGETS} shared budgets; give it fewer"
            ));
        }
        let is_plain =
            |text: &str, most: usize| text.len() <= most && !text.contains(char::is_control);
        let is_wrong = |(key, value): &(&String, &String)| {
            key.trim().is_empty()
                || key.contains('=')
                || !is_plain(key, MAX_KEY_BYTES)
                || !is_plain(value, MAX_VALUE_BYTES)
        };
        self.labels.iter().find(is_wrong).map_or(Ok(()), |(key, _)| {
            Err(format!(
                "the label `{}` is malformed; give it a key of 1 to {MAX_KEY_BYTES} bytes without `=`, and a value of up to {MAX_VALUE_BYTES}, each on one line",
                excerpt(key, 40).escape_debug()
            ))
        })
    }
}

impl SharedBudgets {
    pub(super) fn attach(&self, pool: PoolBuilder) -> PoolBuilder {
        self.0.iter().fold(pool, |pool, budget| pool.within_ledger(Arc::new(budget.clone())))
    }

    /// Waits until what the run was charged is stored.
    pub(super) async fn settle(&self) {
        for budget in &self.0 {
            budget.settle().await;
        }
    }

    /// What to add to `refusal`, if it is one of these that refused.
    pub(super) fn explain(&self, refusal: &BudgetExhausted) -> Option<String> {
        let budget =
            self.0.iter().find(|it| it.budget().limit(refusal.cap) == Some(refusal.limit))?;
        let renewal =
            budget.renewal().period().map(|it| format!(", which starts again each {it} (UTC)"));
        Some(format!(
            ". That is the shared budget `{}`{}; `folkmoot budget set` changes it",
            budget.name(),
            renewal.unwrap_or_default()
        ))
    }
}
