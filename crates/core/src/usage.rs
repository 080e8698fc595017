//! Token counts.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

/// Tokens, counted the same way for every provider: the totals include their shares.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All input, cache reads and writes included.
    pub input_tokens: u64,
    /// The share of the input that was read from the provider's cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cached_input_tokens: u64,
    /// The share of the input that was written to the provider's cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// All output, reasoning included.
    pub output_tokens: u64,
    /// The share of the output that was reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning_tokens: u64,
}

pub(crate) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// Totals with no cached or reasoning share.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Sets the share of the input that was read from the cache.
    #[must_use]
    pub fn cached(self, cached_input_tokens: u64) -> Self {
        Self { cached_input_tokens, ..self }
    }

    /// Sets the share of the input that was written to the cache.
    #[must_use]
    pub fn cache_written(self, cache_write_tokens: u64) -> Self {
        Self { cache_write_tokens, ..self }
    }

    /// Sets the share of the output that was reasoning.
    #[must_use]
    pub fn reasoning(self, reasoning_tokens: u64) -> Self {
        Self { reasoning_tokens, ..self }
    }

    /// Input plus output: what a token cap counts.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: with(self.input_tokens, other.input_tokens),
            cached_input_tokens: with(self.cached_input_tokens, other.cached_input_tokens),
            cache_write_tokens: with(self.cache_write_tokens, other.cache_write_tokens),
            output_tokens: with(self.output_tokens, other.output_tokens),
            reasoning_tokens: with(self.reasoning_tokens, other.reasoning_tokens),
        }
    }

    /// What was used since `earlier`, for sources that report running totals.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

/// Saturates, since the counts come from outside.
impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
