//! Money as an integer, and what tokens cost.

use std::fmt;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Usage;

const NANOS_PER_USD: u64 = 1_000_000_000;
const TOKENS_PER_RATE: u128 = 1_000_000;

/// An amount of US dollars, as a whole number of billionths.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Money(u64);

impl Money {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// An amount in billionths of a dollar.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// An amount in dollars, rounded to the nearest billionth.
    ///
    /// # Errors
    /// When it is negative, not a number, or over a billion dollars.
    pub fn from_usd(usd: f64) -> Result<Self, InvalidMoney> {
        if (0.0..=1e9).contains(&usd) {
            Ok(Self((usd * NANOS_PER_USD as f64).round() as u64))
        } else {
            Err(InvalidMoney(usd.to_string()))
        }
    }

    /// The amount in billionths of a dollar.
    pub const fn nanos(self) -> u64 {
        self.0
    }

    /// The amount in dollars, for display.
    pub fn usd(self) -> f64 {
        self.0 as f64 / NANOS_PER_USD as f64
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Shows cents at least, and up to six decimals where they are not zero.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = self.0.div_ceil(1_000);
        let decimals = format!("{:06}", micros % 1_000_000);
        f.pad(&format!("${}.{:0<2}", micros / 1_000_000, decimals.trim_end_matches('0')))
    }
}

/// Reads `2`, `0.50` or `$0.50`.
impl FromStr for Money {
    type Err = InvalidMoney;

    fn from_str(text: &str) -> Result<Self, InvalidMoney> {
        let digits = text.trim().trim_start_matches('$');
        Self::from_usd(digits.parse().map_err(|_| InvalidMoney(text.to_owned()))?)
    }
}

/// A number that is no amount of dollars.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an amount of US dollars; write a number from 0 to a billion, such as 0.50")]
pub struct InvalidMoney(String);

/// What a model charges, per million tokens. Reasoning is priced as output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    base: Rates,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    long_context: Option<(u64, Rates)>,
    #[serde(default, skip_serializing_if = "crate::usage::is_zero")]
    surcharge_percent: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Rates {
    input: Money,
    cached_input: Money,
    cache_write: Money,
    output: Money,
}

impl Price {
    /// The price of a model that costs nothing.
    pub const FREE: Self = Self::new(Money::ZERO, Money::ZERO);

    /// Rates per million tokens. Cache reads and writes cost as much as other input until set.
    pub const fn new(input: Money, output: Money) -> Self {
        let base = Rates { input, cached_input: input, cache_write: input, output };
        Self { base, long_context: None, surcharge_percent: 0 }
    }

    /// Sets the rate for input that is read from the cache.
    #[must_use]
    pub const fn cached_input(mut self, rate: Money) -> Self {
        self.base.cached_input = rate;
        self
    }

    /// Sets the rate for input that is written to the cache.
    #[must_use]
    pub const fn cache_write(mut self, rate: Money) -> Self {
        self.base.cache_write = rate;
        self
    }

    /// Prices the whole call by `price` when its input is over `input_tokens`.
    #[must_use]
    pub const fn above(mut self, input_tokens: u64, price: Self) -> Self {
        self.long_context = Some((input_tokens, price.base));
        self
    }

    /// Allows for a surcharge that the provider may add to a call, as some do for a region. It
    /// counts in the [worst case](Self::worst_case), and in a cost only once it is reported.
    #[must_use]
    pub const fn possible_surcharge(mut self, percent: u64) -> Self {
        self.surcharge_percent = percent;
        self
    }

    /// The price when what is written to the cache is kept for an hour, at twice the input rate.
    #[doc(hidden)]
    #[must_use]
    pub fn with_hour_cache(mut self) -> Self {
        for rates in
            [&mut self.base].into_iter().chain(self.long_context.as_mut().map(|it| &mut it.1))
        {
            rates.cache_write = rates.cache_write.max(rates.input + rates.input);
        }
        self
    }

    /// What one call with this usage costs if it bears the [surcharge](Self::possible_surcharge).
    pub fn surcharged_cost(&self, usage: &Usage) -> Money {
        self.surcharged(self.cost(usage))
    }

    fn surcharged(&self, cost: Money) -> Money {
        cost + Money(cost.0.saturating_mul(self.surcharge_percent).div_ceil(100))
    }

    /// What one call with this usage costs, rounded up.
    pub fn cost(&self, usage: &Usage) -> Money {
        let rates = self.long_context_rates(usage.input_tokens).unwrap_or(self.base);
        let cached = usage.cached_input_tokens.min(usage.input_tokens);
        let written = usage.cache_write_tokens.min(usage.input_tokens - cached);
        total(&[
            (usage.input_tokens - cached - written, rates.input),
            (cached, rates.cached_input),
            (written, rates.cache_write),
            (usage.output_tokens, rates.output),
        ])
    }

    /// The most that a call within these bounds can cost, whatever the cache does.
    pub fn worst_case(&self, input_tokens: u64, output_tokens: u64) -> Money {
        let at = |rates: Rates| {
            let input = rates.input.max(rates.cached_input).max(rates.cache_write);
            total(&[(input_tokens, input), (output_tokens, rates.output)])
        };
        let long = self.long_context_rates(input_tokens).map_or(Money::ZERO, at);
        self.surcharged(at(self.base).max(long))
    }

    fn long_context_rates(&self, input_tokens: u64) -> Option<Rates> {
        self.long_context.filter(|(above, _)| input_tokens > *above).map(|(_, rates)| rates)
    }
}

fn total(lines: &[(u64, Money)]) -> Money {
    let sum = lines.iter().fold(0u128, |sum, (tokens, rate)| {
        sum.saturating_add(u128::from(*tokens) * u128::from(rate.0))
    });
    Money(u64::try_from(sum.div_ceil(TOKENS_PER_RATE)).unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usd(text: &str) -> Money {
        text.parse().unwrap()
    }

    #[test]
    fn amounts_read_and_print() {
        assert_eq!(usd("$0.5").to_string(), "$0.50");
        assert_eq!(usd("2").to_string(), "$2.00");
        assert_eq!(Money::from_nanos(1).to_string(), "$0.000001");
        for bad in ["-1", "NaN", "inf", "1,50", ""] {
            assert!(bad.parse::<Money>().is_err(), "{bad}");
        }
    }

    #[test]
    fn cached_and_written_tokens_have_their_own_rates() {
        let price =
            Price::new(usd("3"), usd("15")).cached_input(usd("0.3")).cache_write(usd("3.75"));
        let usage = Usage::new(3_000_000, 1_000_000).cached(1_000_000).cache_written(1_000_000);
        assert_eq!(price.cost(&usage), usd("22.05"));
        assert_eq!(price.worst_case(3_000_000, 1_000_000), usd("26.25"));
    }

    #[test]
    fn a_long_prompt_prices_the_whole_call_higher() {
        let price = Price::new(usd("1"), usd("2")).above(1_000, Price::new(usd("2"), usd("4")));
        assert_eq!(price.cost(&Usage::new(1_000, 1_000)), usd("0.003"));
        assert_eq!(price.cost(&Usage::new(2_000, 1_000)), usd("0.008"));
    }

    #[test]
    fn absurd_counts_saturate() {
        let price = Price::new(usd("1000000"), usd("1000000"));
        let usage = Usage::new(u64::MAX, u64::MAX).cached(u64::MAX).cache_written(u64::MAX);
        assert_eq!(price.cost(&usage).nanos(), u64::MAX);
    }
}
