//! The caps of a run, and those of one member.

use folkmoot_core::{Budget, Money};
use folkmoot_patterns::Team;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::document::Fault;
use crate::app::providers::{above_zero, seconds};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::app) struct BudgetTable {
    /// Input plus output tokens. The default is 300,000, and 0 is unlimited.
    max_tokens: Option<u64>,
    /// US dollars.
    max_cost_usd: Option<f64>,
    /// Model calls.
    max_calls: Option<u64>,
    /// Wall time.
    max_seconds: Option<f64>,
    /// How many members the team may have. The default is 12.
    pub(in crate::app) max_members: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct MemberBudget {
    /// Input plus output tokens.
    max_tokens: Option<u64>,
    /// US dollars.
    max_cost_usd: Option<f64>,
    /// Model calls.
    max_calls: Option<u64>,
}

impl BudgetTable {
    pub(in crate::app) fn has_token_cap(&self) -> bool {
        self.max_tokens.is_some()
    }

    /// What holds of it when its team is a member of another.
    pub(super) fn as_member(&self) -> MemberBudget {
        let Self { max_tokens, max_cost_usd, max_calls, .. } = *self;
        MemberBudget { max_tokens, max_cost_usd, max_calls }
    }

    pub(in crate::app) fn caps(&self) -> Result<Budget, Fault> {
        let max_tokens = self.max_tokens.or(Some(Team::DEFAULT_MAX_TOKENS));
        let caps = MemberBudget { max_tokens, ..self.as_member() }.caps()?;
        let time =
            seconds("max_seconds", self.max_seconds).map_err(|fault| fault.under("budget"))?;
        Ok(caps.unwrap_or(Budget::unlimited()).with_time(time))
    }
}

impl MemberBudget {
    /// `None` if it caps nothing.
    pub(super) fn caps(&self) -> Result<Option<Budget>, Fault> {
        above_zero("max_calls", self.max_calls).map_err(|fault| fault.under("budget"))?;
        let cost = self.max_cost_usd.map(Money::from_usd).transpose();
        let caps = Budget::unlimited()
            .with_tokens(self.max_tokens.filter(|max| *max > 0))
            .with_cost(cost.map_err(|error| Fault::at("max_cost_usd", error).under("budget"))?)
            .with_calls(self.max_calls);
        Ok(Some(caps).filter(|caps| *caps != Budget::unlimited()))
    }
}
