//! The `usage` of a Chat Completions reply.

use folkmoot_core::{Money, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::http::dialect::count;

/// A field of the wrong type counts as absent, and does not spoil the others.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Bill {
    prompt_tokens: Value,
    completion_tokens: Value,
    total_tokens: Value,
    prompt_tokens_details: Value,
    completion_tokens_details: Value,
    prompt_cache_hit_tokens: Value,
    cost: Value,
    cost_details: Value,
    is_byok: Value,
}

impl Bill {
    pub(super) fn usage(&self) -> Option<Usage> {
        let input = count(&self.prompt_tokens)?;
        // Some servers count reasoning in the total only.
        let rest = count(&self.total_tokens).unwrap_or(0).saturating_sub(input);
        let output = count(&self.completion_tokens)?.max(rest);
        let details = &self.prompt_tokens_details;
        let cached = count(&details["cached_tokens"]).max(count(&self.prompt_cache_hit_tokens));
        let reasoning = count(&self.completion_tokens_details["reasoning_tokens"]);
        Some(
            Usage::new(input, output)
                .cached(cached.unwrap_or(0).min(input))
                .cache_written(count(&details["cache_write_tokens"]).unwrap_or(0).min(input))
                .reasoning(reasoning.unwrap_or(0).min(output)),
        )
    }

    pub(super) fn cost(&self) -> Option<Money> {
        // With the user's own key upstream, `cost` is only OpenRouter's fee.
        let upstream = match self.is_byok == true {
            true => self.cost_details["upstream_inference_cost"].as_f64()?,
            false => 0.0,
        };
        Money::from_usd(self.cost.as_f64()? + upstream).ok()
    }
}
