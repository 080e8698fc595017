//! What was charged.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use crate::text::grouped;
use crate::usage::is_zero;
use crate::{Money, Usage};

/// The charge for one attempt, or the sum of many.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(default)]
#[non_exhaustive]
pub struct Spend {
    /// The tokens.
    #[serde(flatten)]
    pub usage: Usage,
    /// The cost of the calls that have a price. [`cost`](Self::cost) is the whole, if known.
    #[serde(rename = "cost_nanos")]
    pub priced: Money,
    /// The attempts that were charged.
    pub calls: u64,
    /// Those of them on a model with no known price.
    #[serde(skip_serializing_if = "is_zero")]
    pub unpriced_calls: u64,
    /// The tokens that are whole holds, charged because no usage was reported.
    #[serde(skip_serializing_if = "is_zero")]
    pub estimated_tokens: u64,
    /// The attempts that their provider billed past their hold.
    #[serde(skip_serializing_if = "is_zero")]
    pub overruns: u64,
}

impl Spend {
    /// The charge for one call.
    pub fn call(usage: Usage, cost: Option<Money>) -> Self {
        Self {
            usage,
            priced: cost.unwrap_or_default(),
            calls: 1,
            unpriced_calls: u64::from(cost.is_none()),
            ..Self::default()
        }
    }

    /// Input plus output tokens.
    pub fn total_tokens(&self) -> u64 {
        self.usage.total_tokens()
    }

    /// The whole cost; `None` if any call had no price.
    pub fn cost(&self) -> Option<Money> {
        (self.unpriced_calls == 0).then_some(self.priced)
    }

    /// Whether any of it is a whole hold and not a provider's figure.
    pub fn is_estimated(&self) -> bool {
        self.estimated_tokens > 0
    }

    /// What was charged since `earlier`.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, self.usage.since(earlier.usage), u64::saturating_sub)
    }

    /// Its figures as the commands print them in JSON, with totals and dollars.
    #[doc(hidden)]
    pub fn report(&self) -> serde_json::Value {
        serde_json::json!({
            "input_tokens": self.usage.input_tokens,
            "cached_input_tokens": self.usage.cached_input_tokens,
            "output_tokens": self.usage.output_tokens,
            "total_tokens": self.total_tokens(),
            "cost_usd": self.cost().filter(|_| self.calls > 0).map(Money::usd),
            "calls": self.calls,
            "estimated": self.is_estimated(),
        })
    }

    fn combine(self, other: Self, usage: Usage, with: fn(u64, u64) -> u64) -> Self {
        Self {
            usage,
            priced: Money::from_nanos(with(self.priced.nanos(), other.priced.nanos())),
            calls: with(self.calls, other.calls),
            unpriced_calls: with(self.unpriced_calls, other.unpriced_calls),
            estimated_tokens: with(self.estimated_tokens, other.estimated_tokens),
            overruns: with(self.overruns, other.overruns),
        }
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, self.usage + other.usage, u64::saturating_add)
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(spends: I) -> Self {
        spends.fold(Self::default(), Add::add)
    }
}

/// Such as `1,200 tokens (300 estimated), $0.02, 3 calls`.
impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", grouped(self.total_tokens()))?;
        if self.is_estimated() {
            write!(f, " ({} estimated)", grouped(self.estimated_tokens))?;
        }
        match self.cost() {
            _ if self.priced == Money::ZERO => {}
            Some(cost) => write!(f, ", {cost}")?,
            None => write!(f, ", at least {}", self.priced)?,
        }
        write!(f, ", {} call{}", grouped(self.calls), if self.calls == 1 { "" } else { "s" })
    }
}
