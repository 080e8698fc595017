//! Saying what went wrong with an attempt, and what to do about it.

use std::error::Error;

use folkmoot_core::text::excerpt;
use folkmoot_core::{ModelError, ModelErrorKind, Request, Secret};
use reqwest::Response;
use reqwest::header::LOCATION;
use tokio::time::Instant;

use super::HttpModel;
use crate::http::endpoint::without_secrets;
use crate::http::provider::Settings;
use crate::http::{Api, failure, reader};

/// OpenAI takes no more tools than this, and other providers are near it.
const MANY_TOOLS: usize = 128;

impl HttpModel {
    pub(in crate::http) fn not_answered(&self, error: &reqwest::Error) -> ModelError {
        let (address, cause) = (&self.address, failure::root_cause(error));
        if error.is_builder() {
            return ModelError::setup(format!(
                "{address} is not usable ({cause}). Check the base URL."
            ));
        }
        if !error.is_connect() {
            let message = format!(
                "the connection to {address} ended before any reply ({cause}). If this lasts, \
                 check the server's log, and whether it speaks http or https."
            );
            return ModelError::new(ModelErrorKind::Interrupted, message);
        }
        let client = &self.provider.client;
        let proxy = client.proxy.as_ref().map(|proxy| without_secrets(proxy.url()));
        let proxy = proxy.map(|url| format!(", as is the proxy {url}")).unwrap_or_default();
        let is_tls = is_tls_failure(error);
        let message = if is_tls {
            format!(
                "no secure connection to {address} could be made ({cause}). {}",
                folkmoot_tls::advice(&cause)
            )
        } else {
            let cause = match error.is_timeout() {
                true => format!("no connection within {:?}", client.connect_timeout),
                false => cause,
            };
            format!(
                "cannot reach {address} ({cause}). Check that the server is running and that the \
                 base URL is right{proxy}."
            )
        };
        ModelError::new(ModelErrorKind::Unreachable, message).unbilled().with_transient(!is_tls)
    }

    pub(super) async fn refusal(&self, mut response: Response, deadline: Instant) -> ModelError {
        let status = response.status();
        if status.is_redirection() {
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let target = location.and_then(|location| self.address.url().join(location).ok());
            let message = format!(
                "{} redirects to {}. Redirects are not followed, so that the key goes nowhere \
                 else: set the base URL to the final address.",
                self.address,
                target.as_ref().map_or("another address".to_owned(), without_secrets),
            );
            return ModelError::new(ModelErrorKind::Setup, message).with_status(status.as_u16());
        }
        let body = reader::read_short_body(&mut response, deadline).await;
        failure::from_status(status.as_u16(), response.headers(), &body)
    }

    /// Names the model and the next step. Every error passes here, so this is where a server's
    /// words lose any key and anything that could steer a terminal.
    pub(in crate::http) fn explain(
        &self,
        error: ModelError,
        request: Option<&Request<'_>>,
        key: Option<&Secret>,
    ) -> ModelError {
        let cause = Secret::redact_all(error.message(), self.provider.secrets.iter().chain(key));
        let words = cause.split(|c: char| c.is_whitespace() || c.is_control());
        let cause = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let mut message = format!("`{}`: {}", self.info.id, excerpt(&cause, 700));
        if let Some(advice) = self.advice(&error, request.map_or(0, |it| it.tools.len())) {
            message += if message.ends_with(['.', '!', '?', '…']) { " " } else { ". " };
            message += &advice;
        }
        error.with_message(message)
    }

    fn advice(&self, error: &ModelError, tools: usize) -> Option<String> {
        let Settings { name, api, key, .. } = &*self.provider;
        if *api == Api::OpenAiChat && error.message().contains("v1/responses") {
            return Some(format!("Set `api = \"openai-responses\"` under [providers.{name}]."));
        }
        Some(match error.kind() {
            ModelErrorKind::InvalidRequest if tools > MANY_TOOLS => format!(
                "The agent has {tools} tools, and many providers take {MANY_TOOLS}: choose some of a \
                 server's with `only = [\"tool\", …]` under [mcp.NAME]."
            ),
            ModelErrorKind::InvalidRequest if matches!(error.status(), Some(413 | 429)) => {
                "The account's tokens a minute do not cover this request: send less, or raise that limit with the provider.".to_owned()
            }
            ModelErrorKind::Auth => key.advice(),
            ModelErrorKind::NotFound => {
                format!("Check the model's name, and that {} is the right address.", self.address)
            }
            ModelErrorKind::ContextOverflow => {
                "Send less, or set the provider's `context_window` to the server's.".to_owned()
            }
            ModelErrorKind::QuotaExhausted => {
                "Check the account's credit and limits, or use another provider.".to_owned()
            }
            ModelErrorKind::RateLimited => {
                "If this lasts, set the provider's `requests_per_minute` or `tokens_per_minute`."
                    .to_owned()
            }
            ModelErrorKind::Server => "Try again later, or give the agent a fallback.".to_owned(),
            ModelErrorKind::InvalidReply if !error.is_transient() => {
                format!("Check that {} speaks `{api}`.", self.address)
            }
            _ => return None,
        })
    }
}

fn is_tls_failure(error: &(dyn Error + 'static)) -> bool {
    // An I/O error hides what it wraps from `source`.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    };
    error.is::<folkmoot_tls::Error>() || inner.is_some_and(is_tls_failure)
}
