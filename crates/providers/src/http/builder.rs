//! Setting up a provider.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use folkmoot_core::model::ExtraBody;
use folkmoot_core::text::excerpt;
use folkmoot_core::{Env, ModelError, Price, Secret};
use folkmoot_tls::address::Proxy;
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT,
};

use super::client::LazyClient;
use super::endpoint::{Endpoint, secrets_in};
use super::key::{Key, KeyHeader, KeySource};
use super::limits::SharedLimits;
use super::provider::{ModelSettings, Settings};
use super::{Api, HttpProvider, ModelFacts, NamedProvider, dialect};

/// Longer time-outs are cut to this, which keeps deadlines from overflowing.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The settings of an [`HttpProvider`]. A later call overrides an earlier one, and only
/// [`build`](Self::build) checks them.
#[derive(Clone)]
#[must_use]
pub struct HttpProviderBuilder {
    name: String,
    named: Option<&'static NamedProvider>,
    /// `None` leaves it to the named provider and its address.
    api: Option<Api>,
    base_url: String,
    base_url_is_from_variable: bool,
    key: Key,
    key_header: Option<String>,
    headers: Vec<(String, HeaderText)>,
    proxy: Option<String>,
    env: Env,
    stream: bool,
    prompt_caching: bool,
    facts: ModelFacts,
    body: Option<ExtraBody>,
    models: BTreeMap<String, ModelSettings>,
    connect_timeout: Duration,
    idle_timeout: Duration,
    shared_limits: SharedLimits,
    max_concurrency: Option<u32>,
    requests_per_minute: Option<u32>,
    tokens_per_minute: Option<u32>,
}

// The public API promises this, and a function that gives keys does not imply it.
impl std::panic::UnwindSafe for HttpProviderBuilder {}
impl std::panic::RefUnwindSafe for HttpProviderBuilder {}

#[derive(Clone)]
enum HeaderText {
    Plain(String),
    Secret(Secret),
}

impl HttpProviderBuilder {
    pub(super) fn new(name: String, api: Api, base_url: String) -> Self {
        Self {
            name,
            named: None,
            api: Some(api),
            base_url,
            base_url_is_from_variable: false,
            key: Key::default(),
            key_header: None,
            headers: Vec::new(),
            proxy: None,
            env: Env::empty(),
            stream: true,
            prompt_caching: true,
            facts: ModelFacts::default(),
            body: None,
            models: BTreeMap::new(),
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(300),
            shared_limits: SharedLimits::default(),
            max_concurrency: None,
            requests_per_minute: None,
            tokens_per_minute: None,
        }
    }

    pub(super) fn named(named: &'static NamedProvider, env: &Env) -> Self {
        let moved = env.get(named.base_url_variable);
        let base_url = moved.unwrap_or(named.base_url).to_owned();
        let variables = named.key_variables();
        let variable = variables.iter().find(|name| env.get(name).is_some()).or(variables.first());
        Self {
            named: Some(named),
            api: None,
            base_url_is_from_variable: moved.is_some(),
            key: variable.map(|variable| Key::from_env(variable, env)).unwrap_or_default(),
            env: env.clone(),
            ..Self::new(named.name().to_owned(), named.api, base_url)
        }
    }

    /// Sets the wire format.
    pub fn api(self, api: Api) -> Self {
        Self { api: Some(api), ..self }
    }

    /// Sets the address: with the API's version segment, a gateway's own path, or a bare host.
    pub fn base_url(self, base_url: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), base_url_is_from_variable: false, ..self }
    }

    /// Sets the key. Without one, none is sent.
    pub fn api_key(self, key: Secret) -> Self {
        let value = Some(key).filter(|key| !key.expose().is_empty());
        Self { key: Key { value, ..Key::default() }, ..self }
    }

    /// Takes the key from a variable. If that is unset the provider still builds, and asking it for
    /// a model fails.
    pub fn api_key_env(self, variable: impl AsRef<str>, env: &Env) -> Self {
        Self { key: Key::from_env(variable.as_ref().trim(), env), ..self }
    }

    /// Takes the key from `source`, for one that expires.
    pub fn api_key_source(self, source: impl KeySource) -> Self {
        Self { key: Key::from_source(source), ..self }
    }

    /// Sends the key in this header, in place of the dialect's own. In `Authorization` it goes as a
    /// bearer token.
    pub fn api_key_header(self, name: impl Into<String>) -> Self {
        Self { key_header: Some(name.into()), ..self }
    }

    /// Sends a header with every request, in place of any other of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), HeaderText::Plain(value.into())));
        self
    }

    /// Sends a header whose value is guarded like a key.
    pub fn secret_header(mut self, name: impl Into<String>, value: Secret) -> Self {
        self.headers.push((name.into(), HeaderText::Secret(value)));
        self
    }

    /// Sends every request through this HTTP, HTTPS or SOCKS5 proxy, whatever the variables say.
    pub fn proxy(self, url: impl Into<String>) -> Self {
        Self { proxy: Some(url.into()), ..self }
    }

    /// Obeys `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` in `env`, in upper or lower
    /// case. They never apply to a loopback address.
    pub fn env(self, env: &Env) -> Self {
        Self { env: env.clone(), ..self }
    }

    /// Sets whether replies are streamed, as they are by default.
    pub fn stream(self, stream: bool) -> Self {
        Self { stream, ..self }
    }

    /// Sets the context window of all its models.
    pub fn context_window(self, tokens: u64) -> Self {
        Self { facts: self.facts.context_window(tokens), ..self }
    }

    /// Sets the price of all its models.
    pub fn price(self, price: Price) -> Self {
        Self { facts: self.facts.price(price), ..self }
    }

    /// Sets facts of one model, which override those of the provider and the built-in table.
    pub fn model(mut self, name: impl Into<String>, facts: ModelFacts) -> Self {
        let known = &mut self.models.entry(name.into()).or_default().facts;
        *known = facts.or(*known);
        self
    }

    /// Sets facts of all its models.
    pub fn facts(self, facts: ModelFacts) -> Self {
        Self { facts: facts.or(self.facts), ..self }
    }

    /// Says that its model `name` is the `provider/model` of the built-in table, as a cloud's
    /// deployment is. It then has that model's price, window and quirks.
    pub fn model_like(mut self, name: impl Into<String>, original: impl AsRef<str>) -> Self {
        self.models.entry(name.into()).or_default().like =
            Some(original.as_ref().trim().to_owned());
        self
    }

    /// Merges `body` into every request.
    pub fn body(self, body: ExtraBody) -> Self {
        Self {
            body: Some(self.body.map_or_else(|| body.clone(), |known| known.and(&body))),
            ..self
        }
    }

    /// Merges `body` into every request to its model `name`, over the provider's own.
    pub fn model_body(mut self, name: impl Into<String>, body: ExtraBody) -> Self {
        let known = &mut self.models.entry(name.into()).or_default().body;
        *known = Some(known.take().map_or_else(|| body.clone(), |known| known.and(&body)));
        self
    }

    /// Sets whether requests ask for their prompts to be cached, as they do by default: with
    /// breakpoints for Anthropic, and a cache key for OpenAI.
    pub fn prompt_caching(self, prompt_caching: bool) -> Self {
        Self { prompt_caching, ..self }
    }

    /// Sets how long making a connection may take: 10 seconds by default.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// Sets how long a call may go without new output: 5 minutes by default. Keep-alives are not
    /// output, and a reply that is not streamed must be whole within this time.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// Limits the calls in flight, over all its models.
    pub fn max_concurrency(self, calls: u32) -> Self {
        Self { max_concurrency: Some(calls), ..self }
    }

    /// Limits the rate of calls, over all its models. A minute's allowance may be used at once.
    pub fn requests_per_minute(self, requests: u32) -> Self {
        Self { requests_per_minute: Some(requests), ..self }
    }

    /// Limits the rate of tokens, over all its models. A call counts as its worst case.
    pub fn tokens_per_minute(self, tokens: u32) -> Self {
        Self { tokens_per_minute: Some(tokens), ..self }
    }

    /// Keeps its limits on concurrency and rate in `limits`, and not by itself.
    pub fn shared_limits(self, limits: SharedLimits) -> Self {
        Self { shared_limits: limits, ..self }
    }

    /// Sends to a meter on loopback, which knows the provider's key header and proxy itself.
    #[doc(hidden)]
    pub fn through_meter(self, api: Api, url: String, key: Secret) -> Self {
        Self { key_header: None, proxy: None, ..self }.api(api).base_url(url).api_key(key)
    }

    /// Checks the settings. It sends nothing and reads no file.
    ///
    /// # Errors
    /// When the name, an address or a header is malformed, a limit or time-out is zero, or a model
    /// is [like](Self::model_like) one that is not listed.
    pub fn build(self) -> Result<HttpProvider, ModelError> {
        let name = excerpt(&self.name, 80).escape_debug().to_string();
        let invalid = |problem| ModelError::setup(format!("provider `{name}`: {problem}"));
        self.settings().map(HttpProvider::new).map_err(invalid)
    }

    fn settings(self) -> Result<Settings, String> {
        if self.name.trim().is_empty() || self.name.contains('/') {
            return Err("a provider's name must not be blank or hold a `/`".to_owned());
        }
        if let Some(setting) = self.zero_setting() {
            return Err(format!("`{setting}` must be more than 0; leave it out for the default"));
        }
        self.models.values().try_for_each(|model| model.original().map(drop))?;
        let api = self.api.or(self.named.map(|named| named.api)).unwrap_or(Api::OpenAiChat);
        let endpoint = match self.named.filter(|_| self.base_url_is_from_variable) {
            Some(named) => Endpoint::parse_variable(&self.base_url, named).map_err(|problem| {
                format!("in {}, the base URL {problem}", named.base_url_variable)
            }),
            None => Endpoint::parse(&self.base_url, api)
                .map_err(|problem| format!("the base URL {problem}")),
        }?;
        let api = if self.api.is_none() && api == Api::OpenAiChat && endpoint.is_openai() {
            Api::OpenAiResponses
        } else {
            api
        };
        let key_header = self.key_header(api, &endpoint)?;
        let proxy = Proxy::choose(self.proxy.as_deref(), &self.env, endpoint.url())?;
        let vendor = endpoint.vendor().or(self.named);
        let at_least_one = |limit: Option<u32>| limit.and_then(NonZeroU32::new);
        Ok(Settings {
            headers: self.header_map(api, &key_header)?,
            key_header,
            secrets: self.secrets(&endpoint, proxy.as_ref()),
            client: LazyClient::new(&endpoint, proxy, self.connect_timeout),
            limits: self.shared_limits.of((
                self.name.clone(),
                endpoint.url().to_string(),
                [self.max_concurrency, self.requests_per_minute, self.tokens_per_minute]
                    .map(at_least_one),
            )),
            vendor,
            endpoint,
            name: self.name,
            api,
            key: self.key,
            stream: self.stream,
            prompt_caching: self.prompt_caching,
            idle_timeout: self.idle_timeout,
            facts: self.facts,
            body: self.body,
            models: self.models,
        })
    }

    fn zero_setting(&self) -> Option<&'static str> {
        let own = [
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("idle_timeout", self.idle_timeout.is_zero()),
            ("max_concurrency", self.max_concurrency == Some(0)),
            ("requests_per_minute", self.requests_per_minute == Some(0)),
            ("tokens_per_minute", self.tokens_per_minute == Some(0)),
        ];
        let own = own.into_iter().find_map(|(name, is_zero)| is_zero.then_some(name));
        let facts = self.models.values().map(|model| &model.facts);
        own.or_else(|| facts.chain([&self.facts]).find_map(ModelFacts::zero_setting))
    }

    fn key_header(&self, api: Api, endpoint: &Endpoint) -> Result<KeyHeader, String> {
        let is_access_token = self.key.expiring.is_some()
            || self.key.value.as_ref().is_some_and(|key| key.expose().starts_with("ya29."));
        let name = match &self.key_header {
            Some(name) => name.trim(),
            None if endpoint.is_vertex() && (is_access_token || api == Api::Anthropic) => {
                "authorization"
            }
            None => dialect::of(api).key_header(),
        };
        let name = HeaderName::try_from(name).map_err(|_| {
            "`api_key_header` is no header's name; use one such as `api-key`".to_owned()
        })?;
        let prefix = if name == AUTHORIZATION { "Bearer " } else { "" };
        Ok(KeyHeader(name, prefix))
    }

    fn header_map(&self, api: Api, key_header: &KeyHeader) -> Result<HeaderMap, String> {
        let dialect = dialect::of(api);
        let mut map = HeaderMap::new();
        map.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let agent = concat!("folkmoot/", env!("CARGO_PKG_VERSION"));
        map.insert(USER_AGENT, HeaderValue::from_static(agent));
        for &(name, value) in dialect.headers() {
            map.insert(name, HeaderValue::from_static(value));
        }
        if let Some(value) = self.key.value.as_ref().and_then(|key| key_header.value(key)) {
            map.insert(&key_header.0, value);
        }

        for (name, text) in &self.headers {
            // Only up to a colon: a whole header line may have been given as the name.
            let shown = name.split(':').next().unwrap_or_default().escape_debug();
            let name = HeaderName::try_from(name.trim()).map_err(|_| {
                format!("the header `{shown}` has a malformed name; use letters, digits and `-`")
            })?;
            if ["content-length", "transfer-encoding"].contains(&name.as_str()) {
                return Err(format!("the header `{shown}` is set for each request; leave it out"));
            }
            let mut value = HeaderValue::try_from(text.as_str().trim()).map_err(|_| {
                format!("the header `{shown}` holds a line break or control character; remove it")
            })?;
            value.set_sensitive(text.secret(name.as_str()).is_some());
            map.try_insert(name, value).map_err(|_| "there are too many headers".to_owned())?;
        }
        Ok(map)
    }

    fn secrets(&self, endpoint: &Endpoint, proxy: Option<&Proxy>) -> Vec<Secret> {
        let mut found: Vec<Secret> = self.key.value.iter().cloned().collect();
        for secret in self.headers.iter().filter_map(|(name, text)| text.secret(name)) {
            // A server that echoes `Bearer KEY` tends to leave out the scheme.
            let bare = secret.expose().split_once(' ').map(|(_, key)| Secret::new(key));
            found.extend([secret].into_iter().chain(bare));
        }
        found.extend(secrets_in(endpoint.url()));
        found.extend(proxy.into_iter().flat_map(|proxy| secrets_in(proxy.url())));
        found.retain(|secret| !secret.expose().is_empty());
        found.dedup();
        found
    }
}

impl HeaderText {
    fn as_str(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Secret(secret) => secret.expose(),
        }
    }

    /// The value, if it was declared secret or its header's `name` says that it is.
    fn secret(&self, name: &str) -> Option<Secret> {
        let name = name.trim().to_ascii_lowercase();
        let endings = ["authorization", "key", "token", "secret"];
        let is_secret =
            matches!(self, Self::Secret(_)) || endings.iter().any(|end| name.ends_with(end));
        is_secret.then(|| Secret::new(self.as_str()))
    }
}

/// Leaves out addresses and headers, which may hold keys.
impl fmt::Debug for HttpProviderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpProviderBuilder")
            .field("name", &self.name)
            .field("api", &self.api)
            .finish_non_exhaustive()
    }
}
