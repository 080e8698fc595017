//! Facts about a model.

use crate::Price;

/// What is known about a model without asking it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its name, as `provider/model`.
    pub id: String,
    /// The most tokens of input plus output in one call.
    pub context_window: Option<u64>,
    /// The highest output limit that it accepts.
    pub max_output_tokens: Option<u64>,
    /// What it costs.
    pub price: Option<Price>,
    /// Whether it reports what each call cost and obeys
    /// [`Request::max_cost`](super::Request::max_cost), so that a dollar cap needs no price.
    pub meters_own_cost: bool,
    /// The output limit of an agent that sets none, where the usual one does not suit the model.
    pub default_output_tokens: Option<u64>,
    /// The lowest output limit that it accepts.
    pub min_output_tokens: u64,
    /// Whether it reasons unless it is told not to, and so needs more room to answer.
    pub reasons_unasked: bool,
    /// The most tokens that it adds to the input of every request.
    pub added_input_tokens: u64,
    /// The day on which its price was last checked, if that is too long ago to rely on.
    pub stale_price_date: Option<String>,
    /// Whether it is a program whose own requests are held, through [`Request::books`](super::Request).
    #[doc(hidden)]
    pub is_metered_program: bool,
}

impl ModelInfo {
    /// A model of which only the name is known.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            context_window: None,
            max_output_tokens: None,
            price: None,
            meters_own_cost: false,
            default_output_tokens: None,
            min_output_tokens: 1,
            reasons_unasked: false,
            added_input_tokens: 0,
            stale_price_date: None,
            is_metered_program: false,
        }
    }

    /// Sets the context window.
    #[must_use]
    pub fn context_window(self, tokens: impl Into<Option<u64>>) -> Self {
        Self { context_window: tokens.into(), ..self }
    }

    /// Sets the highest output limit.
    #[must_use]
    pub fn max_output_tokens(self, tokens: impl Into<Option<u64>>) -> Self {
        Self { max_output_tokens: tokens.into(), ..self }
    }

    /// Sets the price.
    #[must_use]
    pub fn price(self, price: impl Into<Option<Price>>) -> Self {
        Self { price: price.into(), ..self }
    }

    /// Sets whether the model meters its own cost.
    #[must_use]
    pub fn meters_own_cost(self, meters_own_cost: bool) -> Self {
        Self { meters_own_cost, ..self }
    }
}

/// The exact size of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Measure {
    /// The tokens that the call will report as input.
    pub input_tokens: u64,
    /// The context window, for a model that learns it only when it loads.
    pub context_window: Option<u64>,
}

impl Measure {
    /// A request of `input_tokens`.
    pub fn new(input_tokens: u64) -> Self {
        Self { input_tokens, context_window: None }
    }

    /// Sets the context window.
    #[must_use]
    pub fn context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }
}
