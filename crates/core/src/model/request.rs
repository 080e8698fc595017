//! What a model is asked.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ExtraBody, Memo, Reasoning};
use crate::outside::Books;
use crate::{Message, Money, ToolSpec};

/// The most bytes of prompt that one request may carry: 32 MiB.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;

/// One request. It borrows the conversation, so a call copies no history.
///
/// The runtime keeps `messages` in the shape that the strictest APIs want: a user message comes
/// first, none is blank, an assistant message never follows another, every tool call has a unique
/// id, and its result is in the next message.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The agent that asks. Its name is free text.
    pub agent: &'a str,
    /// The system prompt; empty when there is none.
    pub system: &'a str,
    /// The conversation so far.
    pub messages: &'a [Message],
    /// The tools that the model may call.
    pub tools: &'a [ToolSpec],
    /// The shape that the answer must have. The prompt describes it too, so a model that cannot
    /// constrain its output may ignore this.
    pub schema: Option<&'a OutputSchema>,
    /// The output limit, reasoning included. The budget relies on it being sent.
    pub max_output_tokens: u64,
    /// The dollars held for this call, for a model that meters its own cost.
    pub max_cost: Option<Money>,
    /// The sampling temperature. `None` leaves it to the model.
    pub temperature: Option<f64>,
    /// Where the agent works, for a model that touches files itself. `None` leaves it to the model.
    pub workdir: Option<&'a Path>,
    /// How much to reason. `None` leaves it to the model.
    pub reasoning: Option<Reasoning>,
    /// The agent's own fields for the request, for a model behind an HTTP API.
    pub body: Option<&'a ExtraBody>,
    /// Whether it is one of several samples, which must differ. With no `temperature`, a model
    /// should then use [one that makes them](Self::SAMPLE_TEMPERATURE).
    pub is_sample: bool,
    /// The shape that the prompt asks for, also where the answer cannot be constrained to it.
    #[doc(hidden)]
    pub wanted_schema: Option<&'a OutputSchema>,
    /// Where the model may keep something for this conversation's next request.
    #[doc(hidden)]
    pub memo: Option<&'a Memo>,
    /// Where a metered program's own requests are held and recorded.
    #[doc(hidden)]
    pub books: Option<&'a Arc<dyn Books>>,
}

impl<'a> Request<'a> {
    /// The temperature of a [sample](Self::is_sample) whose agent sets none.
    pub const SAMPLE_TEMPERATURE: f64 = 0.8;

    /// The output limit where neither the agent, the model nor the budget asks for another.
    pub const DEFAULT_MAX_OUTPUT_TOKENS: u64 = 8_192;

    /// A request with nothing but a conversation.
    pub fn new(messages: &'a [Message]) -> Self {
        Self {
            agent: "",
            system: "",
            messages,
            tools: &[],
            schema: None,
            max_output_tokens: Self::DEFAULT_MAX_OUTPUT_TOKENS,
            max_cost: None,
            temperature: None,
            workdir: None,
            reasoning: None,
            body: None,
            is_sample: false,
            wanted_schema: None,
            memo: None,
            books: None,
        }
    }

    /// Sets the agent.
    #[must_use]
    pub fn agent(self, agent: &'a str) -> Self {
        Self { agent, ..self }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn system(self, system: &'a str) -> Self {
        Self { system, ..self }
    }

    /// Sets the tools.
    #[must_use]
    pub fn tools(self, tools: &'a [ToolSpec]) -> Self {
        Self { tools, ..self }
    }

    /// Sets the shape of the answer.
    #[must_use]
    pub fn schema(self, schema: impl Into<Option<&'a OutputSchema>>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// Sets the output limit.
    #[must_use]
    pub fn max_output_tokens(self, max_output_tokens: u64) -> Self {
        Self { max_output_tokens, ..self }
    }

    /// Sets the dollars that the call may spend.
    #[must_use]
    pub fn max_cost(self, max_cost: impl Into<Option<Money>>) -> Self {
        Self { max_cost: max_cost.into(), ..self }
    }

    /// Sets the temperature.
    #[must_use]
    pub fn temperature(self, temperature: impl Into<Option<f64>>) -> Self {
        Self { temperature: temperature.into(), ..self }
    }

    /// Its temperature, or else that of a sample.
    pub fn sampling_temperature(&self) -> Option<f64> {
        self.temperature.or(self.is_sample.then_some(Self::SAMPLE_TEMPERATURE))
    }

    /// Sets how much to reason.
    #[must_use]
    pub fn reasoning(self, reasoning: impl Into<Option<Reasoning>>) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// Sets the agent's own fields for the request.
    #[must_use]
    pub fn body(self, body: impl Into<Option<&'a ExtraBody>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets where the agent works.
    #[must_use]
    pub fn workdir(self, workdir: impl Into<Option<&'a Path>>) -> Self {
        Self { workdir: workdir.into(), ..self }
    }
}

/// A JSON Schema that an answer must match.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutputSchema {
    /// A name for the shape. It is free text.
    pub name: String,
    /// The schema.
    pub schema: Value,
}

impl OutputSchema {
    /// A schema written by hand, or made at run time.
    pub fn new(name: impl Into<String>, schema: Value) -> Self {
        Self { name: name.into(), schema }
    }

    /// The schema of `T`.
    pub fn of<T: JsonSchema>() -> Self {
        Self::new(T::schema_name(), crate::tool::schema_of::<T>())
    }
}
