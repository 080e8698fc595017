//! A provider that has been set up.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::{Env, Model, ModelError, Price, Provider, Secret};
use reqwest::header::HeaderMap;

use super::client::LazyClient;
use super::endpoint::Endpoint;
use super::limits::Limits;
use super::model::HttpModel;
use super::quirks::Quirks;
use super::{Api, HttpProviderBuilder, ModelFacts, NamedProvider, named_providers};

/// The models at one address. Its clones and its models share one connection pool and one set of
/// limits.
#[derive(Clone)]
pub struct HttpProvider(Arc<Settings>);

pub(super) struct Settings {
    pub name: String,
    pub api: Api,
    pub endpoint: Endpoint,
    pub quirks: Quirks,
    /// Whose prices apply.
    pub vendor: Option<&'static NamedProvider>,
    pub key: Key,
    pub headers: HeaderMap,
    pub secrets: Vec<Secret>,
    pub stream: bool,
    pub prompt_caching: bool,
    pub idle_timeout: Duration,
    pub facts: ModelFacts,
    pub models: BTreeMap<String, ModelFacts>,
    pub client: LazyClient,
    pub limits: Arc<Limits>,
}

impl HttpProvider {
    /// Starts on a provider of your own. One at a [named provider](named_providers)'s host gets
    /// that provider's prices.
    pub fn builder(
        name: impl Into<String>,
        api: Api,
        base_url: impl Into<String>,
    ) -> HttpProviderBuilder {
        HttpProviderBuilder::new(name.into(), api, base_url.into())
    }

    /// Starts on one of the [`named_providers`], with the key, address and proxy that `env` gives.
    pub fn named(name: &str, env: &Env) -> Option<HttpProviderBuilder> {
        let named = named_providers().iter().find(|named| named.name() == name)?;
        Some(HttpProviderBuilder::named(named, env))
    }

    pub(super) fn new(settings: Settings) -> Self {
        Self(Arc::new(settings))
    }

    /// Its wire format.
    pub fn api(&self) -> Api {
        self.0.api
    }

    /// Its address, without any login or query.
    pub fn base_url(&self) -> String {
        self.0.endpoint.to_string()
    }
}

impl Provider for HttpProvider {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let settings = &self.0;
        let provider = &settings.name;
        if let Some(problem) = settings.key.problem() {
            return Err(ModelError::setup(format!("provider `{provider}` {problem}")));
        }
        if name.trim().is_empty() {
            let message = format!("no model of `{provider}` is named; write `{provider}/MODEL`");
            return Err(ModelError::setup(message));
        }
        let listed = match settings.vendor {
            Some(vendor) if vendor.is_self_hosted() => ModelFacts::default().price(Price::FREE),
            Some(vendor) => ModelFacts::listed(vendor.name(), name.trim_start_matches("models/")),
            None => ModelFacts::default(),
        };
        let own = settings.models.get(name).copied().unwrap_or_default();
        let info = own.or(settings.facts).or(listed).describe(format!("{provider}/{name}"));
        Ok(Arc::new(HttpModel::new(Arc::clone(settings), name, info)))
    }

    fn secrets(&self) -> Vec<Secret> {
        self.0.secrets.clone()
    }
}

impl fmt::Debug for HttpProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpProvider")
            .field("name", &self.0.name)
            .field("api", &self.0.api)
            .field("base_url", &self.base_url())
            .finish_non_exhaustive()
    }
}

/// A key, and the variable that it was to come from.
#[derive(Clone, Default)]
pub(super) struct Key {
    pub value: Option<Secret>,
    pub variable: Option<String>,
}

impl Key {
    pub(super) fn from_env(variable: &str, env: &Env) -> Self {
        Self { value: env.get(variable).map(Secret::new), variable: Some(variable.to_owned()) }
    }

    /// What to do about a refusal.
    pub(super) fn advice(&self) -> String {
        match (&self.value, &self.variable) {
            (Some(_), Some(variable)) => format!("Check the key in {variable}."),
            (Some(_), None) => "Check the provider's key.".to_owned(),
            (None, _) => "No key is set: name its variable in `api_key_env`.".to_owned(),
        }
    }

    fn problem(&self) -> Option<String> {
        let is_sendable =
            |key: &Secret| key.expose().bytes().all(|byte| matches!(byte, b' '..=b'~'));
        match (&self.value, &self.variable) {
            (None, Some(variable)) if looks_like_a_name(variable) => {
                Some(format!("needs a key; set the variable {variable}"))
            }
            (None, Some(_)) => Some(
                "needs a key, and `api_key_env` names no variable that is set; give it the \
                 variable's name, not the key itself"
                    .to_owned(),
            ),
            (Some(key), _) if !is_sendable(key) => Some(format!(
                "has a key with a line break or a character that is not ASCII. {}",
                self.advice()
            )),
            _ => None,
        }
    }
}

/// People put the key where its variable's name belongs, and then it must not be shown.
fn looks_like_a_name(text: &str) -> bool {
    let is_word = |word: &str| word.len() <= 16 && word.bytes().all(|b| b.is_ascii_alphanumeric());
    !text.is_empty() && text.split('_').all(is_word)
}
