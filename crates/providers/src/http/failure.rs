//! What a server's error means. Gateways pass on one vendor's errors in another's dialect, so one
//! reader knows them all.

use std::error::Error;
use std::time::{Duration, SystemTime};

use folkmoot_core::{ModelError, ModelErrorKind as Kind};
use jiff::SignedDuration;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// An HTTP error status, which costs nothing.
pub(super) fn from_status(status: u16, headers: &HeaderMap, body: &[u8]) -> ModelError {
    let text = String::from_utf8_lossy(body);
    let body = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(text.trim()));
    let error = ErrorBody::read(&body).into_error(Some(status)).with_status(status);
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let transient = match header("x-should-retry") {
        Some("true") => error.kind() != Kind::QuotaExhausted,
        Some("false") => false,
        _ => error.is_transient(),
    };
    let in_milliseconds = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1_000);
    let wait = in_milliseconds.or_else(|| retry_after(header("retry-after")?));
    let is_rate_limit = error.kind() == Kind::RateLimited;
    let wait = wait.or(error.retry_after()).or_else(|| reset(header).filter(|_| is_rate_limit));
    error.with_transient(transient).with_retry_after(wait)
}

/// An error inside a reply that began with status 200, which may have been billed.
pub(super) fn from_body(body: &Value) -> ModelError {
    ErrorBody::read(body).into_error(None)
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn retry_after(text: &str) -> Option<Duration> {
    seconds(text).or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

/// A time such as `6m0s`, `20ms` or `30 seconds`.
fn duration(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

/// When the allowance that ran out is whole again. A later time is that of a daily allowance, which
/// need not be the one at fault.
fn reset<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<Duration> {
    let mut names = ["x-ratelimit-reset-tokens", "x-ratelimit-reset-requests"];
    if header("x-ratelimit-remaining-requests") == Some("0") {
        names.reverse();
    }
    let text = names.into_iter().find_map(header)?;
    seconds(text).or_else(|| duration(text)).filter(|wait| wait.as_secs() <= 60)
}

/// The wait that a message such as "Please try again in 1.5s." asks for.
fn wait_in(message: &str) -> Option<Duration> {
    let message = message.to_ascii_lowercase();
    let phrases = ["try again in ", "retry in ", "retry after "];
    let (_, rest) = phrases.into_iter().find_map(|phrase| message.split_once(phrase))?;
    let words: Vec<&str> = rest.split_whitespace().take(4).collect();
    (1..=words.len()).rev().find_map(|count| {
        duration(words[..count].join(" ").trim_end_matches(|it: char| it.is_ascii_punctuation()))
    })
}

struct ErrorBody {
    message: String,
    /// Its codes, types and reasons, in lower case.
    labels: Vec<String>,
    /// The HTTP status that it gives as its code.
    status: Option<u16>,
    retry_after: Option<Duration>,
}

impl ErrorBody {
    fn read(body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let said = ["message", "detail", "error"].into_iter().map(|field| &error[field]);
        let mut message = match said.chain([error]).find(|said| !said.is_null()) {
            Some(Value::String(text)) => text.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        };
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        if let Some(field) = error["param"].as_str().filter(|field| !message.contains(field)) {
            message = format!("{message} ({field})");
        }
        let details = items(&error["details"]);
        let quotas = details.iter().flat_map(|detail| items(&detail["violations"]));
        let labels =
            [&error["code"], &error["type"], &error["status"], &error["details"]["error_code"]]
                .into_iter()
                .chain(details.iter().map(|detail| &detail["reason"]))
                .chain(quotas.map(|quota| &quota["quotaId"]));
        let status = |field: &str| match &error[field] {
            Value::String(code) => code.parse().ok(),
            code => u16::try_from(code.as_u64()?).ok(),
        };
        let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str());
        let delay = delay.and_then(duration).or_else(|| wait_in(&message));
        Self {
            message,
            labels: labels.filter_map(Value::as_str).map(str::to_ascii_lowercase).collect(),
            status: (["status_code", "code"].into_iter().filter_map(status))
                .find(|status| (400..600).contains(status)),
            retry_after: delay,
        }
    }

    fn into_error(self, status: Option<u16>) -> ModelError {
        let kind = self.kind(status.or(self.status));
        let what = match kind {
            Kind::Auth => "access was refused",
            Kind::NotFound => "no such model or address was found",
            Kind::ContextOverflow => "the prompt does not fit the context window",
            Kind::RateLimited => "the rate limit was reached",
            Kind::QuotaExhausted => "the quota is exhausted",
            Kind::Server => "the server failed",
            Kind::InvalidReply => "the model made a malformed reply",
            _ => "the request was refused",
        };
        let when = status.map_or("during the reply".to_owned(), |status| format!("HTTP {status}"));
        let colon = if self.message.is_empty() { "" } else { ": " };
        let error = ModelError::new(kind, format!("{what} ({when}){colon}{}", self.message));
        let transient = error.is_transient() || kind == Kind::InvalidReply;
        error.with_transient(transient).with_retry_after(self.retry_after)
    }

    fn kind(&self, status: Option<u16>) -> Kind {
        let message = self.message.to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let is = |words: &[&str]| {
            self.labels.iter().any(|label| words.iter().any(|word| label.contains(word)))
        };
        // Not the word "quota" alone: Gemini uses it for a limit per minute.
        let is_exhausted = is(&["insufficient_quota", "billing", "perday", "daily", "spend_limit"])
            || says(&[
                "credit balance is too low",
                "insufficient balance",
                "insufficient credits",
                "api usage limits",
            ]);
        let overflows = is(&["context_length", "context_size", "context_window"])
            || says(&[
                "context length",
                "context size",
                "context window",
                "context limit",
                "prompt is too long",
                "input is too long",
                "exceeds the maximum number of tokens",
                "maximum prompt length",
                "maximum input length",
                "too many input tokens",
                "prompt has too many tokens",
                "input tokens exceed",
                "`inputs` tokens + `max_new_tokens`",
                "reduce the length of the messages",
                "too much media",
                "too many images",
            ])
            // With this status Groq also refuses an output limit that is above a rate limit.
            || (status == Some(413) && !is(&["rate_limit"]) && !says(&["per minute"]));
        match status {
            _ if is_exhausted => Kind::QuotaExhausted,
            Some(402) => Kind::QuotaExhausted,
            // No wait makes room for a request that is above the whole allowance.
            Some(429) if says(&["request too large"]) => Kind::InvalidRequest,
            Some(429) => Kind::RateLimited,
            Some(401 | 403) => Kind::Auth,
            _ if is(&["api_key_invalid", "invalid_api_key", "authentication", "permission"]) => {
                Kind::Auth
            }
            _ if overflows => Kind::ContextOverflow,
            _ if is(&["tool_use_failed", "json_validate_failed"]) => Kind::InvalidReply,
            // llama.cpp's status for these is 500, but no retry will change how it was started.
            _ if says(&["--jinja", "mmproj"]) => Kind::InvalidRequest,
            Some(404 | 405) => Kind::NotFound,
            Some(501) => Kind::InvalidRequest,
            Some(408 | 409 | 500..) => Kind::Server,
            _ if is(&["not_found", "invalid_model", "model_decommissioned"]) => Kind::NotFound,
            _ if says(&["model not exist", "not a valid model"]) => Kind::NotFound,
            Some(_) => Kind::InvalidRequest,
            None if is(&["rate_limit", "resource_exhausted"]) => Kind::RateLimited,
            None if is(&["invalid", "too_large"]) => Kind::InvalidRequest,
            None => Kind::Server,
        }
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
