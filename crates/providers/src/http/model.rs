//! One attempt: send the request, and read the reply.

mod explain;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::model::{ExtraBody, MAX_REQUEST_BYTES, ModelInfo, Permit, Sink};
use folkmoot_core::text::grouped;
use folkmoot_core::{
    Finish, Media, Message, Model, ModelError, ModelErrorKind, Reply, Request, Secret, Usage,
    async_trait,
};
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::{Map, Value};

use super::adapt::{self, Fitted, Lesson};
use super::dialect::{self, Call};
use super::draft::Draft;
use super::effort::Effort;
use super::endpoint::Endpoint;
use super::idle_timeout::IdleTimeout;
use super::prefix_cache::{self, PrefixCache};
use super::provider::Settings;
use super::quirks::Quirks;
use super::{Api, cut_prompt, reader};

/// How many refusals one attempt learns from.
const MOST_LESSONS: usize = 6;
const COUNT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct HttpModel {
    pub(super) provider: Arc<Settings>,
    name: String,
    info: ModelInfo,
    address: Endpoint,
    /// Those that are known, and those that its refusals have shown.
    pub(super) quirks: Mutex<Quirks>,
    body: Option<ExtraBody>,
    /// Marks verbatim data. A signature holds for one model in one dialect, so it names both.
    origin: String,
    warnings: Mutex<HashSet<&'static str>>,
}

impl HttpModel {
    pub(super) fn new(
        provider: Arc<Settings>,
        name: &str,
        info: ModelInfo,
        quirks: Quirks,
        body: Option<ExtraBody>,
    ) -> Self {
        let route = dialect::of(provider.api).route(name, provider.stream, &quirks);
        Self {
            name: name.to_owned(),
            address: provider.endpoint.join(&route),
            quirks: Mutex::new(quirks),
            origin: format!("{}:{}", provider.api, info.id),
            warnings: Mutex::default(),
            body,
            info,
            provider,
        }
    }

    /// Sends `request` until it is taken, or is refused for a reason that no other form mends.
    async fn negotiate(
        &self,
        request: &Request<'_>,
        key: &mut Option<Secret>,
        sink: Sink<'_>,
    ) -> Result<Reply, ModelError> {
        let (api, mut lessons, mut has_renewed_key) = (self.provider.api, Vec::new(), false);
        *key = self.expiring_key(None).await?;
        loop {
            let quirks = *self.quirks.lock();
            let fitted = adapt::fit(request, api, &quirks);
            fitted.warnings.iter().for_each(|warning| self.warn_once(warning, warning));
            let error = match self.attempt(&fitted, &quirks, key.as_ref(), sink).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if error.status() == Some(401)
                && key.is_some()
                && !std::mem::replace(&mut has_renewed_key, true)
            {
                *key = self.expiring_key(key.as_ref()).await?;
                continue;
            }
            let lesson = Lesson::of(&error, &fitted, api, &quirks);
            let Some(lesson) =
                lesson.filter(|it| !lessons.contains(it) && lessons.len() < MOST_LESSONS)
            else {
                return Err(error);
            };
            lessons.push_mut(lesson).apply(&mut self.quirks.lock());
            // Only the caller can leave a file out.
            if matches!(lesson, Lesson::NoImages | Lesson::NoPdfs) {
                return Err(error.with_transient(true).with_retry_after(Duration::ZERO));
            }
        }
    }

    async fn attempt(
        &self,
        fitted: &Fitted<'_>,
        quirks: &Quirks,
        key: Option<&Secret>,
        sink: Sink<'_>,
    ) -> Result<Reply, ModelError> {
        let (provider, request) = (&*self.provider, &fitted.request);
        self.refuse_what_would_be_cut(request, quirks)?;
        let body = self.body(self.call(fitted, quirks))?;
        let sent_bytes = body.len() as u64;
        let post = self.post(&self.address, quirks, key).await?;

        let mut idle_timeout = IdleTimeout::new(provider.idle_timeout);
        let response = (idle_timeout.wait(post.body(body).send()).await)
            .ok_or_else(|| reader::silence(provider.idle_timeout))?
            .map_err(|error| self.not_answered(&error.without_url()))?;

        let quirks = quirks.for_server(provider.api, response.headers());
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
        if draft.is_regional || quirks.is_regional {
            let surcharged =
                self.info.price.zip(draft.usage).map(|(price, it)| price.surcharged_cost(&it));
            draft.cost = draft.cost.or(surcharged);
        }
        let reply = draft.into_reply(request.tools, &self.origin)?;
        // Counting words takes time, and a whole prompt has far fewer bytes for each token.
        if let Some(usage) = reply.usage.filter(|it| it.input_tokens < sent_bytes / 4) {
            self.warn_if_cut(request, usage.input_tokens);
        }
        Ok(reply)
    }

    fn call<'a>(&'a self, fitted: &'a Fitted<'a>, quirks: &'a Quirks) -> Call<'a> {
        // Stale thinking can be dropped by the server only while thinking is on.
        let sends_thinking = !(quirks.binds_thinking && fitted.effort == Some(Effort::None));
        Call {
            request: &fitted.request,
            effort: fitted.effort,
            earlier: &[],
            recent: fitted.request.messages,
            model: &self.name,
            origin: if sends_thinking { &self.origin } else { "" },
            quirks,
            stream: self.provider.stream,
            prompt_caching: self.provider.prompt_caching,
        }
    }

    pub(super) async fn expiring_key(
        &self,
        refused: Option<&Secret>,
    ) -> Result<Option<Secret>, ModelError> {
        match &self.provider.key.expiring {
            Some(key) => Box::pin(key.get(refused)).await.map(Some),
            None => Ok(None),
        }
    }

    async fn post(
        &self,
        to: &Endpoint,
        quirks: &Quirks,
        key: Option<&Secret>,
    ) -> Result<RequestBuilder, ModelError> {
        let mut headers = self.headers(key);
        dialect::of(self.provider.api).add_headers(quirks, &mut headers);
        Ok(self.provider.client.get().await?.post(to.url().clone()).headers(headers))
    }

    /// The provider's headers, with `key` if that is one which expires.
    pub(super) fn headers(&self, key: Option<&Secret>) -> HeaderMap {
        let Settings { headers, key_header, .. } = &*self.provider;
        let mut headers = headers.clone();
        if let Some(value) = key.and_then(|key| key_header.value(key)) {
            headers.insert(&key_header.0, value);
        }
        headers
    }

    fn body(&self, call: Call<'_>) -> Result<Vec<u8>, ModelError> {
        let body = match call.request.memo.zip(prefix_cache::count(call.recent)) {
            None => self.encode(&call, 0),
            Some((memo, count)) => memo.with(|prefix_cache: &mut PrefixCache| {
                let covered = prefix_cache.cover(call, count, dialect::of(self.provider.api));
                let (call, earlier_bytes) = covered.map_err(unwritable)?;
                self.encode(&call, earlier_bytes)
            }),
        }?;
        if self.body.is_none() && call.request.body.is_none() {
            return Ok(body);
        }
        let mut fields: Map<String, Value> = serde_json::from_slice(&body).map_err(unwritable)?;
        self.body.iter().chain(call.request.body).for_each(|extra| extra.merge_into(&mut fields));
        serde_json::to_vec(&fields).map_err(unwritable)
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
        let media = messages.iter().flat_map(Message::media).filter_map(Media::base64);
        let bytes = earlier_bytes + text + media.map(str::len).sum::<usize>();
        check(bytes)?;

        let framing = 256 + 96 * messages.len() + 384 * tools.len();
        let mut body = Vec::with_capacity(bytes + text / 16 + framing);
        dialect::of(self.provider.api).encode(call, &mut body).map_err(unwritable)?;
        check(body.len())?;
        Ok(body)
    }

    /// A bound from the provider's own count of a request with this `body` and these `headers`.
    pub(super) async fn count_body(
        &self,
        api: Api,
        body: Map<String, Value>,
        headers: HeaderMap,
    ) -> Option<u64> {
        let patience = COUNT_TIMEOUT.min(self.provider.idle_timeout);
        let count = tokio::time::timeout(patience, self.count(api, body, headers)).await.ok()??;
        // The vendors call their counts estimates.
        Some(count.saturating_add(count / 20 + 320))
    }

    /// `None` if the provider has no route for counting, or the route fails.
    async fn count(
        &self,
        api: Api,
        body: Map<String, Value>,
        mut headers: HeaderMap,
    ) -> Option<u64> {
        let (provider, quirks) =
            (&*self.provider, Some(*self.quirks.lock()).filter(|it| it.counts_tokens)?);
        let (route, body) = dialect::of(api).count(&self.name, body, &quirks)?;
        provider.headers.keys().for_each(|name| drop(headers.remove(name)));

        let key = self.expiring_key(None).await.ok()?;
        let post = self.post(&provider.endpoint.join(&route), &quirks, key.as_ref()).await.ok()?;
        let mut response = post.headers(headers).body(body.to_string()).send().await.ok()?;
        if matches!(response.status().as_u16(), 404 | 405 | 501) {
            self.quirks.lock().counts_tokens = false;
        }
        let is_success = response.status().is_success();
        let answer =
            reader::read_short_body(&mut response, tokio::time::Instant::now() + COUNT_TIMEOUT)
                .await;
        let answer: Value = serde_json::from_slice(&answer).ok().filter(|_| is_success)?;
        // Servers that do not count say zero.
        answer["input_tokens"]
            .as_u64()
            .or(answer["totalTokens"].as_u64())
            .filter(|count| *count > 0)
    }

    fn refuse_what_would_be_cut(
        &self,
        request: &Request<'_>,
        quirks: &Quirks,
    ) -> Result<(), ModelError> {
        let window = self.info.context_window.filter(|_| quirks.cuts_prompts);
        match window.and_then(|window| Some((window, cut_prompt::fewest_tokens(request)?))) {
            Some((window, fewest)) if fewest > window => {
                let message = format!(
                    "the prompt has at least {} tokens and the context window holds {}, so the server would cut it",
                    grouped(fewest),
                    grouped(window)
                );
                Err(ModelError::new(ModelErrorKind::ContextOverflow, message).unbilled())
            }
            _ => Ok(()),
        }
    }

    fn warn_if_cut(&self, request: &Request<'_>, counted: u64) {
        if let Some(fewest) =
            cut_prompt::fewest_tokens(request).filter(|fewest| counted < fewest / 10 * 9)
        {
            let warning = format!(
                "counted {} tokens of a prompt that has at least {}, so its server seems to have cut \
                 the prompt to its context window. Raise the window there (for Ollama with \
                 OLLAMA_CONTEXT_LENGTH), and set `context_window` under [providers.{}] to match",
                grouped(counted),
                grouped(fewest),
                self.provider.name
            );
            self.warn_once("cut", &warning);
        }
    }

    fn warn_once(&self, topic: &'static str, warning: &str) {
        if self.warnings.lock().insert(topic) {
            tracing::warn!("`{}` {warning}", self.info.id);
        }
    }
}

#[async_trait]
impl Model for HttpModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn count_tokens(&self, request: &Request<'_>) -> Option<u64> {
        let quirks = Some(*self.quirks.lock()).filter(|it| it.counts_tokens)?;
        let fitted = adapt::fit(request, self.provider.api, &quirks);
        let body = serde_json::from_slice(&self.body(self.call(&fitted, &quirks)).ok()?).ok()?;
        self.count_body(self.provider.api, body, HeaderMap::new()).await
    }

    fn media_tokens(&self, media: &Media) -> Result<u64, String> {
        self.quirks.lock().model.media_tokens(media)
    }

    async fn admit(&self, tokens: u64) -> Result<Permit, ModelError> {
        // A call that is cancelled while its key is fetched then costs nothing.
        self.expiring_key(None).await.map_err(|error| self.explain(error, None, None))?;
        Ok(self.provider.limits.admit(tokens).await)
    }

    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let mut key = None;
        let reply = self.negotiate(request, &mut key, sink).await;
        reply.map_err(|error| self.explain(error, Some(request), key.as_ref()))
    }
}

fn invalid(message: String) -> ModelError {
    ModelError::new(ModelErrorKind::InvalidRequest, message).unbilled()
}

fn unwritable(error: serde_json::Error) -> ModelError {
    invalid(format!("the request cannot be written as JSON: {error}"))
}
