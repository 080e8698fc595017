//! One attempt's claim on the budget.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{BudgetExhausted, Spend};
use crate::{Money, Price, Usage};

/// The worst case that an attempt asks to hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ask {
    /// An upper bound on its input.
    pub input_tokens: u64,
    /// The output limit that it would like.
    pub output_tokens: u64,
    /// The lowest output limit that is worth a call.
    pub min_output_tokens: u64,
    /// The model's price. Without one, the attempt holds all the dollars that are left.
    pub price: Option<Price>,
    /// The most dollars that an attempt without a price may hold, where another account limits it.
    pub max_cost: Option<Money>,
}

impl Ask {
    /// The lowest output limit that is worth a call, unless the call itself asks for less.
    pub const USEFUL_OUTPUT_TOKENS: u64 = 64;

    /// An attempt on a model with no known price.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        let min_output_tokens = output_tokens.min(Self::USEFUL_OUTPUT_TOKENS);
        Self { input_tokens, output_tokens, min_output_tokens, price: None, max_cost: None }
    }

    /// Sets the price.
    #[must_use]
    pub fn price(self, price: impl Into<Option<Price>>) -> Self {
        Self { price: price.into(), ..self }
    }
}

/// What a ledger set aside for an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, derive_new::new)]
#[non_exhaustive]
pub struct Grant {
    /// The bound on its input.
    pub input_tokens: u64,
    /// The output limit that it must send.
    pub output_tokens: u64,
    /// The dollars; `None` where there is neither a price nor a dollar cap.
    #[serde(default, rename = "cost_nanos", skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    /// The cap that left less output than was asked for, if one did.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lowered_by: Option<BudgetExhausted>,
}

impl Grant {
    /// The charge for an attempt whose bill is unknown: all of the grant, marked estimated.
    pub fn in_full(&self) -> Spend {
        let usage = Usage::new(self.input_tokens, self.output_tokens);
        Spend { estimated_tokens: usage.total_tokens(), ..Spend::call(usage, self.cost) }
    }
}

/// An open hold. Dropping it unsettled charges all of it, since the request may have gone out.
#[must_use = "a dropped hold is charged in full"]
pub struct Hold {
    grant: Grant,
    price: Option<Price>,
    close: Option<Box<dyn FnOnce(Spend) + Send + Sync>>,
}

impl Hold {
    /// For a [`Ledger`](super::Ledger): a hold that calls `close` with its charge, exactly once.
    pub fn new(ask: &Ask, grant: Grant, close: impl FnOnce(Spend) + Send + Sync + 'static) -> Self {
        Self { grant, price: ask.price, close: Some(Box::new(close)) }
    }

    /// What is set aside.
    pub fn grant(&self) -> Grant {
        self.grant
    }

    /// The charge for what the provider reported: in full, even past the hold. A reported `cost`
    /// takes the place of the price.
    pub fn charge_for(&self, usage: Usage, cost: Option<Money>) -> Spend {
        let priced = self.price.map(|price| price.cost(&usage));
        let mut charge = Spend::call(usage, cost.or(priced).or(self.grant.cost));
        let held = self.grant.in_full();
        let past_cost = self.grant.cost.is_some_and(|held| charge.priced > held);
        charge.overruns = u64::from(past_cost || charge.total_tokens() > held.total_tokens());
        charge
    }

    /// Closes the hold and charges `charge`.
    pub fn settle(mut self, charge: Spend) {
        if let Some(close) = self.close.take() {
            close(charge);
        }
    }

    /// Charges nothing, for a request that was not sent or was refused.
    pub fn release(self) {
        self.settle(Spend::default());
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(close) = self.close.take() {
            close(self.grant.in_full());
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hold").field(&self.grant).finish()
    }
}
