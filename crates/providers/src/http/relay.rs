//! Passing another program's request on to a provider, and reading the reply on its way back.

use std::fmt;

use folkmoot_core::model::{ModelInfo, Permit, Sink};
use folkmoot_core::{Media, Model, ModelError, ModelErrorKind, Price, Reply, Secret};
use reqwest::Method;
pub use reqwest::Response;
use reqwest::header::HeaderMap;
use serde_json::{Map, Value};

use super::dialect::{self, Flow};
use super::draft::Draft;
use super::endpoint::Route;
use super::model::HttpModel;
use super::reader::{Body, Limits};
use super::{Api, HttpProvider, failure};

/// A model as the meter uses it.
pub struct Relay(HttpModel);

/// A request as it is passed on. The provider's key and headers take the place of any of its own.
#[derive(Debug, Clone)]
pub struct Outgoing {
    /// Its method.
    pub method: Method,
    /// Its path after the provider's base address.
    pub segments: Vec<String>,
    /// Its query.
    pub query: Option<String>,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Vec<u8>,
}

impl HttpProvider {
    /// The model called `name`, for passing on the requests of another program.
    #[doc(hidden)]
    pub fn relay(&self, name: &str) -> Result<Relay, ModelError> {
        self.http_model(name).map(Relay)
    }
}

impl Relay {
    /// What is known about it.
    pub fn info(&self) -> &ModelInfo {
        self.0.info()
    }

    /// Whether Chat's output limit is `max_completion_tokens` for it, and not `max_tokens`.
    pub fn limits_completion_tokens(&self) -> bool {
        self.0.quirks.lock().limits_completion_tokens
    }

    /// Whether a request that names no service tier may get a dearer one.
    pub fn has_service_tiers(&self) -> bool {
        self.0.quirks.lock().has_service_tiers
    }

    /// Whether a stream of Chat must be asked for its usage.
    pub fn takes_stream_options(&self) -> bool {
        !self.0.quirks.lock().refuses_stream_options
    }

    /// The most tokens of `media`, at OpenAI's detail `high`.
    pub fn media_tokens(&self, media: &Media) -> Option<u64> {
        self.0.media_tokens(media).ok()
    }

    /// Waits for the provider's limits.
    pub async fn admit(&self, tokens: u64) -> Result<Permit, ModelError> {
        self.0.admit(tokens).await
    }

    /// A bound on the input of a request with this `body`, if the provider counts tokens.
    pub async fn count(
        &self,
        api: Api,
        body: Map<String, Value>,
        headers: HeaderMap,
    ) -> Option<u64> {
        self.0.count_body(api, body, headers).await
    }

    /// Sends `request`, and gives the reply once its head has come. Nothing is timed, since the
    /// program has time-outs of its own.
    pub async fn send(&self, request: Outgoing) -> Result<Response, ModelError> {
        let (model, provider) = (&self.0, &self.0.provider);
        let mut url = provider
            .endpoint
            .join(&Route { segments: request.segments, query: None })
            .url()
            .clone();
        let query: Vec<&str> = url.query().into_iter().chain(request.query.as_deref()).collect();
        let query = query.join("&");
        url.set_query(Some(&*query).filter(|it| !it.is_empty()));

        let key = model.expiring_key(None).await?;
        let (mut headers, mut own) = (request.headers, model.headers(key.as_ref()));
        // These say what the body is and which version of the API it is written for.
        for name in ["content-type", "accept", "user-agent", "anthropic-version", "anthropic-beta"]
        {
            if headers.contains_key(name) {
                own.remove(name);
            }
        }
        headers.extend(own);
        let sending = provider
            .client
            .get()
            .await?
            .request(request.method, url)
            .headers(headers)
            .body(request.body);
        let failed = |error: reqwest::Error| {
            model.explain(model.not_answered(&error.without_url()), None, key.as_ref())
        };
        let response = sending.send().await.map_err(failed)?;
        if model.quirks.lock().for_server(provider.api, response.headers()).drops_connections {
            provider.client.stop_pooling();
        }
        Ok(response)
    }

    /// The body of a reply with an error status, without any key, and what it means.
    pub async fn refusal(&self, mut response: Response) -> (String, ModelError) {
        let body = super::reader::read_short_body(
            &mut response,
            tokio::time::Instant::now() + self.0.provider.idle_timeout,
        )
        .await;
        let key = self.0.expiring_key(None).await.ok().flatten();
        let error = failure::from_status(response.status().as_u16(), response.headers(), &body);
        let text = Secret::redact_all(
            String::from_utf8_lossy(&body),
            self.0.provider.secrets.iter().chain(&key),
        );
        (text.into_owned(), self.0.explain(error, None, key.as_ref()))
    }

    /// Starts to read a reply in the dialect `api`.
    pub fn reader<'a>(&self, api: Api, max_output_tokens: u64, sink: Sink<'a>) -> ReplyReader<'a> {
        let quirks = *self.0.quirks.lock();
        let body = Body::new(dialect::of(api).decoder(&quirks), Limits::new(max_output_tokens));
        let draft = Draft::new(sink);
        ReplyReader { body: Ok(Some(body)), draft, is_regional: quirks.is_regional }
    }
}

/// Follows a reply that is being passed on. One that it cannot read is passed on all the same.
pub struct ReplyReader<'a> {
    /// `None` after its last event.
    body: Result<Option<Body>, ModelError>,
    draft: Draft<'a>,
    is_regional: bool,
}

impl ReplyReader<'_> {
    /// Takes the next bytes, and says whether the reply's last event has come.
    pub fn feed(&mut self, chunk: &[u8]) -> bool {
        if let Ok(Some(body)) = &mut self.body {
            match body.feed(chunk, &mut self.draft) {
                Ok(Flow::More) => {}
                Ok(Flow::Done) => self.body = Ok(None),
                Err(error) => self.body = Err(error),
            }
        }
        matches!(self.body, Ok(None))
    }

    /// Whether all that can still be missing is the usage.
    pub fn has_finish(&self) -> bool {
        self.draft.finish.is_some()
    }

    /// The reply, with the surcharge on `price` if it bears one.
    pub fn end(mut self, price: Option<Price>) -> Result<Reply, ModelError> {
        self.body?.map_or(Ok(()), |body| body.end(&mut self.draft)).map_err(|error| match error
            .kind()
        {
            ModelErrorKind::InvalidReply => self.draft.bill(error),
            _ => error,
        })?;
        if self.is_regional || self.draft.is_regional {
            let surcharged =
                price.zip(self.draft.usage).map(|(price, usage)| price.surcharged_cost(&usage));
            self.draft.cost = self.draft.cost.or(surcharged);
        }
        self.draft.into_reply(&[], "")
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Relay").field(&self.info().id).finish()
    }
}

impl fmt::Debug for ReplyReader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyReader").finish_non_exhaustive()
    }
}
