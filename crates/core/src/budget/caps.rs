//! Caps, and the error for reaching one.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::grouped;
use crate::{Money, Spend};

/// Caps on tokens, dollars, model calls and wall time. Each is optional.
///
/// ```
/// use folkmoot_core::Budget;
/// let budget = Budget::usd(2.0).with_tokens(300_000);
/// assert_eq!(budget.to_string(), "300,000 tokens, $2.00");
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none", rename = "max_cost_nanos")]
    max_cost: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_millis: Option<u64>,
}

impl Budget {
    /// No caps.
    pub fn unlimited() -> Self {
        Self::default()
    }

    /// A cap on input plus output tokens.
    pub fn tokens(max: u64) -> Self {
        Self::unlimited().with_tokens(max)
    }

    /// A cap in US dollars. A number that is no amount, such as a negative one, allows nothing.
    pub fn usd(max: f64) -> Self {
        Self::unlimited().with_cost(Money::from_usd(max.clamp(0.0, 1e9)).unwrap_or(Money::ZERO))
    }

    /// A cap on model calls.
    pub fn calls(max: u64) -> Self {
        Self::unlimited().with_calls(max)
    }

    /// A cap on wall time.
    pub fn time(max: Duration) -> Self {
        Self::unlimited().with_time(max)
    }

    /// Sets or lifts the token cap.
    #[must_use]
    pub fn with_tokens(self, max: impl Into<Option<u64>>) -> Self {
        Self { max_tokens: max.into(), ..self }
    }

    /// Sets or lifts the dollar cap.
    #[must_use]
    pub fn with_cost(self, max: impl Into<Option<Money>>) -> Self {
        Self { max_cost: max.into(), ..self }
    }

    /// Sets or lifts the cap on model calls. An attempt that is charged nothing is not counted.
    #[must_use]
    pub fn with_calls(self, max: impl Into<Option<u64>>) -> Self {
        Self { max_calls: max.into(), ..self }
    }

    /// Sets or lifts the cap on wall time, which runs from when the account is opened.
    #[must_use]
    pub fn with_time(self, max: impl Into<Option<Duration>>) -> Self {
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        Self { max_millis: max.into().map(millis), ..self }
    }

    /// The token cap.
    pub fn max_tokens(&self) -> Option<u64> {
        self.max_tokens
    }

    /// The dollar cap.
    pub fn max_cost(&self) -> Option<Money> {
        self.max_cost
    }

    /// The cap on model calls.
    pub fn max_calls(&self) -> Option<u64> {
        self.max_calls
    }

    /// The cap on wall time.
    pub fn max_time(&self) -> Option<Duration> {
        self.max_millis.map(Duration::from_millis)
    }

    /// The size of `cap`, in its unit.
    pub fn limit(&self, cap: Cap) -> Option<u64> {
        match cap {
            Cap::Tokens => self.max_tokens,
            Cap::Cost => self.max_cost.map(Money::nanos),
            Cap::Calls => self.max_calls,
            Cap::Time => self.max_millis,
            Cap::Other => None,
        }
    }

    /// What is left of each cap after `spent`. Wall time is unchanged.
    #[must_use]
    pub fn less(self, spent: Spend) -> Self {
        let left = |max: Money| Money::from_nanos(max.nanos().saturating_sub(spent.priced.nanos()));
        Self {
            max_tokens: self.max_tokens.map(|max| max.saturating_sub(spent.total_tokens())),
            max_cost: self.max_cost.map(left),
            max_calls: self.max_calls.map(|max| max.saturating_sub(spent.calls)),
            ..self
        }
    }

    /// The lower of each cap.
    #[must_use]
    pub fn tightest(self, other: Self) -> Self {
        fn lower<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
            one.into_iter().chain(other).min()
        }
        Self {
            max_tokens: lower(self.max_tokens, other.max_tokens),
            max_cost: lower(self.max_cost, other.max_cost),
            max_calls: lower(self.max_calls, other.max_calls),
            max_millis: lower(self.max_millis, other.max_millis),
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let caps = [Cap::Tokens, Cap::Cost, Cap::Calls, Cap::Time].into_iter();
        let set: Vec<String> = caps.filter_map(|cap| Some(cap.show(self.limit(cap)?))).collect();
        if set.is_empty() { f.write_str("unlimited") } else { f.write_str(&set.join(", ")) }
    }
}

/// One of the four things that a [`Budget`] caps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cap {
    /// Input plus output tokens.
    Tokens,
    /// Billionths of a US dollar.
    Cost,
    /// Model calls.
    Calls,
    /// Milliseconds of wall time.
    Time,
    /// A cap that only a later release knows.
    #[serde(other)]
    Other,
}

impl Cap {
    fn show(self, amount: u64) -> String {
        match self {
            Self::Tokens => format!("{} tokens", grouped(amount)),
            Self::Cost => Money::from_nanos(amount).to_string(),
            Self::Calls if amount == 1 => "1 call".to_owned(),
            Self::Calls => format!("{} calls", grouped(amount)),
            Self::Time => format!("{} s", amount as f64 / 1_000.0),
            Self::Other => grouped(amount),
        }
    }

    fn setting(self) -> &'static str {
        match self {
            Self::Tokens => "max_tokens",
            Self::Cost => "max_cost_usd",
            Self::Calls => "max_calls",
            Self::Time => "max_seconds",
            Self::Other => "budget",
        }
    }
}

/// A cap that left no room for the next call. The amounts are in the unit of the [`Cap`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, derive_new::new)]
#[non_exhaustive]
pub struct BudgetExhausted {
    /// Which cap.
    pub cap: Cap,
    /// Its size.
    pub limit: u64,
    /// How much of it is spent.
    pub spent: u64,
    /// The least that the call would have had to hold.
    pub needed: u64,
}

impl BudgetExhausted {
    /// If this is a refusal by `part`, the same as one by `whole`, of which only that part was left.
    /// The user set the whole, and would not know the part's figure.
    #[doc(hidden)]
    pub fn in_whole(&self, part: Budget, whole: Budget) -> Option<Self> {
        let limit = whole.limit(self.cap).filter(|_| part.limit(self.cap) == Some(self.limit))?;
        Some(Self {
            limit,
            spent: self.spent.saturating_add(limit.saturating_sub(self.limit)),
            ..*self
        })
    }

    /// The cap and the next step, for a sentence about something that the cap did.
    #[doc(hidden)]
    pub fn limit_and_advice(&self) -> String {
        format!(
            "the budget of {}; raise `{}` to go on",
            self.cap.show(self.limit),
            self.cap.setting()
        )
    }
}

impl fmt::Display for BudgetExhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cap, limit, spent, needed } = *self;
        write!(f, "the budget of {} ", cap.show(limit))?;
        match cap {
            Cap::Calls | Cap::Time | Cap::Other => f.write_str("is used up")?,
            Cap::Tokens | Cap::Cost => write!(
                f,
                "has {} left and the next call must hold {}",
                cap.show(limit.saturating_sub(spent)),
                cap.show(needed)
            )?,
        }
        write!(f, "; raise `{}` to go on", cap.setting())
    }
}

impl std::error::Error for BudgetExhausted {}
