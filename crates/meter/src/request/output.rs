//! A request's output limit: what it asks for, and writing what it is granted.

use folkmoot_core::Request;
use folkmoot_core::budget::Ask;
use folkmoot_providers::http::Api;
use folkmoot_providers::http::relay::Relay;
use serde_json::{Map, Value, json};

use super::snake_case;

/// The limit of a request that sets none, to a model that is known to take it.
const USUAL_LIMIT: u64 = 32_000;
/// Anthropic refuses a lower budget for thinking, and a limit that is not above the budget.
const LEAST_THINKING: u64 = 1_024;
const MOST_CHOICES: u64 = 128;
const CHAT_LIMITS: [&str; 2] = ["max_completion_tokens", "max_tokens"];

#[derive(Debug, Clone, Copy)]
pub(crate) struct OutputLimit {
    api: Api,
    /// For each of its choices.
    wanted: u64,
    least: u64,
    choices: u64,
}

impl OutputLimit {
    /// Reads the limit of `body`, which has about `input_tokens`. An error completes "the request".
    pub(crate) fn of(
        api: Api,
        body: &mut Map<String, Value>,
        relay: &Relay,
        input_tokens: u64,
    ) -> Result<Self, String> {
        let info = relay.info();
        let (own, choices) = match api {
            Api::Gemini => {
                let config = gemini_config(body)?;
                (number(config, "maxOutputTokens")?, number(config, "candidateCount")?)
            }
            Api::OpenAiResponses => (number(body, "max_output_tokens")?, None),
            Api::Anthropic => (number(body, "max_tokens")?, None),
            _ => (
                number(body, CHAT_LIMITS[0])?.or(number(body, CHAT_LIMITS[1])?),
                number(body, "n")?,
            ),
        };
        let choices = choices.unwrap_or(1).max(1);
        if choices > MOST_CHOICES {
            return Err(format!("asks for over {MOST_CHOICES} choices; ask for fewer"));
        }
        let usual = info
            .max_output_tokens
            .map_or(Request::DEFAULT_MAX_OUTPUT_TOKENS, |most| most.min(USUAL_LIMIT));
        let room =
            info.context_window.map(|window| window.saturating_sub(input_tokens).max(window / 16));
        let wanted = own.unwrap_or(room.map_or(usual, |room| room.min(usual))).min(u32::MAX.into());
        let has_budget = body.get("thinking").is_some_and(|it| it["budget_tokens"].is_number());
        let least = Ask::USEFUL_OUTPUT_TOKENS + if has_budget { LEAST_THINKING } else { 0 };
        Ok(Self { api, wanted, least: least.min(wanted), choices })
    }

    pub(crate) fn ask(&self, input_tokens: u64) -> Ask {
        let mut ask = Ask::new(input_tokens, self.wanted * self.choices);
        ask.min_output_tokens = self.least * self.choices;
        ask
    }

    /// Makes `body` keep to `granted` tokens in all. Says whether its stream will end in a report of
    /// usage that its client did not ask for.
    pub(crate) fn apply(&self, granted: u64, body: &mut Map<String, Value>, relay: &Relay) -> bool {
        let limit = granted / self.choices;
        // The account's own tier may cost double.
        if relay.has_service_tiers()
            && body.get("service_tier").is_none_or(|it| it.is_null() || it == "auto")
        {
            body.insert("service_tier".to_owned(), json!("default"));
        }
        match self.api {
            Api::Gemini => drop(
                gemini_config(body).map(|it| it.insert("maxOutputTokens".to_owned(), limit.into())),
            ),
            Api::OpenAiResponses => drop(body.insert("max_output_tokens".to_owned(), limit.into())),
            Api::Anthropic => {
                body.insert("max_tokens".to_owned(), limit.into());
                let budget = body.get_mut("thinking").and_then(|it| it.get_mut("budget_tokens"));
                if let Some(budget) =
                    budget.filter(|it| limit < self.wanted && it.as_u64() >= Some(limit))
                {
                    *budget = (limit / 2).max(LEAST_THINKING).into();
                }
            }
            _ => return limit_chat(limit, body, relay),
        }
        false
    }
}

fn limit_chat(limit: u64, body: &mut Map<String, Value>, relay: &Relay) -> bool {
    CHAT_LIMITS.iter().for_each(|name| drop(body.shift_remove(*name)));
    // A server ignores the name that it does not know, or refuses it.
    body.insert(
        CHAT_LIMITS[usize::from(!relay.limits_completion_tokens())].to_owned(),
        limit.into(),
    );

    let asks_for_usage = body.get("stream_options").is_some_and(|it| it["include_usage"] == true);
    if body.get("stream") != Some(&Value::Bool(true))
        || asks_for_usage
        || !relay.takes_stream_options()
    {
        return false;
    }
    match body.entry("stream_options").or_insert(Value::Null) {
        Value::Object(options) => drop(options.insert("include_usage".to_owned(), true.into())),
        options => *options = json!({"include_usage": true}),
    }
    true
}

/// `generationConfig`, with one spelling of it and of its limits.
fn gemini_config(body: &mut Map<String, Value>) -> Result<&mut Map<String, Value>, String> {
    let respell = |fields: &mut Map<String, Value>, name: &str| {
        if let Some(value) = fields.shift_remove(&snake_case(name)) {
            fields.entry(name).or_insert(value);
        }
    };
    respell(body, "generationConfig");
    let config = body.entry("generationConfig").or_insert(Value::Null);
    if config.is_null() {
        *config = json!({});
    }
    let config = config.as_object_mut().ok_or("has a `generationConfig` that is no object")?;
    ["maxOutputTokens", "candidateCount"].iter().for_each(|name| respell(config, name));
    Ok(config)
}

/// Servers take `7.0` and `"7"` too, and some take a negative number for no limit.
fn number(fields: &Map<String, Value>, name: &str) -> Result<Option<u64>, String> {
    let Some(value) = fields.get(name).filter(|it| !it.is_null()) else { return Ok(None) };
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    let number = number.ok_or_else(|| format!("has a `{name}` that is no number"))?;
    Ok((number >= 0.0).then_some(number.ceil() as u64))
}
