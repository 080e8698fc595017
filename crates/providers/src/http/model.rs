//! One attempt: send the request, read the reply, and say what went wrong.

use std::error::Error;
use std::sync::Arc;

use folkmoot_core::model::{MAX_REQUEST_BYTES, ModelInfo, Permit, Sink};
use folkmoot_core::text::{excerpt, grouped};
use folkmoot_core::{
    Finish, Message, Model, ModelError, ModelErrorKind, Reply, Request, Usage, async_trait,
};
use reqwest::Response;
use reqwest::header::LOCATION;
use tokio::time::Instant;

use super::dialect::{self, Call};
use super::draft::Draft;
use super::endpoint::{Endpoint, without_secrets};
use super::idle_timeout::IdleTimeout;
use super::prefix_cache::{self, PrefixCache};
use super::provider::Settings;
use super::quirks::Quirks;
use super::{Api, failure, reader};

pub(super) struct HttpModel {
    provider: Arc<Settings>,
    name: String,
    info: ModelInfo,
    address: Endpoint,
    quirks: Quirks,
    /// Marks verbatim data. A signature holds for one model in one dialect, so it names both.
    origin: String,
}

impl HttpModel {
    pub(super) fn new(provider: Arc<Settings>, name: &str, info: ModelInfo) -> Self {
        Self {
            name: name.to_owned(),
            address: provider
                .endpoint
                .join(&dialect::of(provider.api).route(name, provider.stream)),
            quirks: provider.quirks.for_model(provider.endpoint.host(), name),
            origin: format!("{}:{}", provider.api, info.id),
            info,
            provider,
        }
    }

    async fn attempt(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let provider = &*self.provider;
        let call = Call {
            request,
            earlier: &[],
            recent: request.messages,
            model: &self.name,
            origin: &self.origin,
            quirks: &self.quirks,
            stream: provider.stream,
            prompt_caching: provider.prompt_caching,
        };
        let body = self.body(call)?;
        let client = provider.client.get().await?;
        let mut idle_timeout = IdleTimeout::new(provider.idle_timeout);
        let post = client.post(self.address.url().clone()).headers(provider.headers.clone());
        let sending = post.body(body).send();
        let response = (idle_timeout.wait(sending).await)
            .ok_or_else(|| reader::silence(provider.idle_timeout))?
            .map_err(|error| self.not_answered(&error.without_url()))?;
        let quirks = self.quirks.for_server(provider.api, response.headers());
        if quirks.drops_connections {
            provider.client.stop_pooling();
        }
        if !response.status().is_success() {
            return Err(Box::pin(self.refusal(response, idle_timeout.deadline())).await);
        }
        let decoder = dialect::of(provider.api).decoder(&quirks);
        let mut draft = Draft::new(sink);
        let limits = reader::Limits::new(request.max_output_tokens);
        let read = reader::read(response, decoder, &mut draft, limits, idle_timeout).await;
        read.map_err(|error| match error.kind() {
            // Some servers send status 200 before they look at the account's limits.
            ModelErrorKind::RateLimited | ModelErrorKind::QuotaExhausted
                if draft.bytes() == 0 && error.bill().is_none() =>
            {
                error.unbilled()
            }
            _ => error,
        })?;
        let is_at_limit = |usage: Usage| usage.output_tokens >= request.max_output_tokens;
        if quirks.hides_truncation && draft.usage.is_some_and(is_at_limit) {
            draft.finish = Some(Finish::Truncated);
        }
        draft.into_reply(request.tools, &self.origin)
    }

    fn body(&self, call: Call<'_>) -> Result<Vec<u8>, ModelError> {
        let Some((memo, count)) = call.request.memo.zip(prefix_cache::count(call.recent)) else {
            return self.encode(&call, 0);
        };
        memo.with(|prefix_cache: &mut PrefixCache| {
            let covered = prefix_cache.cover(call, count, dialect::of(self.provider.api));
            let (call, earlier_bytes) = covered.map_err(unwritable)?;
            self.encode(&call, earlier_bytes)
        })
    }

    fn encode(&self, call: &Call<'_>, earlier_bytes: usize) -> Result<Vec<u8>, ModelError> {
        let check = |bytes: usize| match bytes {
            ..=MAX_REQUEST_BYTES => Ok(()),
            _ => Err(invalid(format!(
                "the request has {} bytes, over the limit of {} MiB. Send less text.",
                grouped(bytes as u64),
                MAX_REQUEST_BYTES >> 20
            ))),
        };
        let (Request { system, tools, .. }, messages) = (call.request, call.recent);
        let text = system.len() + messages.iter().map(Message::byte_len).sum::<usize>();
        check(earlier_bytes + text)?;
        let framing = 256 + 96 * messages.len() + 384 * tools.len();
        let mut body = Vec::with_capacity(earlier_bytes + text + text / 16 + framing);
        dialect::of(self.provider.api).encode(call, &mut body).map_err(unwritable)?;
        check(body.len())?;
        Ok(body)
    }

    fn not_answered(&self, error: &reqwest::Error) -> ModelError {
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
                "no secure connection to {address} could be made ({cause}). Check that the server \
                 speaks https, and that the system trusts its certificate."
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

    async fn refusal(&self, mut response: Response, deadline: Instant) -> ModelError {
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
        let body = reader::read_error_body(&mut response, deadline).await;
        failure::from_status(status.as_u16(), response.headers(), &body)
    }

    /// Names the model and the next step. Every error passes here, so this is where a server's
    /// words lose any key and anything that could steer a terminal.
    fn explain(&self, error: ModelError) -> ModelError {
        let cause = folkmoot_core::Secret::redact_all(error.message(), &self.provider.secrets);
        let words = cause.split(|c: char| c.is_whitespace() || c.is_control());
        let cause = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let mut message = format!("`{}`: {}", self.info.id, excerpt(&cause, 700));
        if let Some(advice) = self.advice(&error) {
            message += if message.ends_with(['.', '!', '?', '…']) { " " } else { ". " };
            message += &advice;
        }
        error.with_message(message)
    }

    fn advice(&self, error: &ModelError) -> Option<String> {
        let Settings { name, api, key, .. } = &*self.provider;
        if *api == Api::OpenAiChat && error.message().contains("v1/responses") {
            return Some(format!("Set `api = \"openai-responses\"` under [providers.{name}]."));
        }
        Some(match error.kind() {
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

#[async_trait]
impl Model for HttpModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn admit(&self, tokens: u64) -> Result<Permit, ModelError> {
        Ok(self.provider.limits.admit(tokens).await)
    }

    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        self.attempt(request, sink).await.map_err(|error| self.explain(error))
    }
}

fn invalid(message: String) -> ModelError {
    ModelError::new(ModelErrorKind::InvalidRequest, message).unbilled()
}

fn unwritable(error: serde_json::Error) -> ModelError {
    invalid(format!("the request cannot be written as JSON: {error}"))
}

fn is_tls_failure(error: &(dyn Error + 'static)) -> bool {
    // An I/O error hides what it wraps from `source`.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    };
    error.is::<folkmoot_tls::Error>() || inner.is_some_and(is_tls_failure)
}
