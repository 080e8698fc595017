//! A provider that has been set up.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::model::ExtraBody;
use folkmoot_core::text::{excerpt, nearest};
use folkmoot_core::{Env, Model, ModelError, Price, Provider, Secret};
use jiff::Timestamp;
use reqwest::header::HeaderMap;

use super::abilities::Note;
use super::client::LazyClient;
use super::endpoint::Endpoint;
use super::key::{Key, KeyHeader};
use super::limits::Limits;
use super::model::HttpModel;
use super::quirks::Quirks;
use super::{Api, HttpProviderBuilder, ModelFacts, NamedProvider, named_providers};

/// What Anthropic, OpenAI and Google add for keeping a call within a region.
const REGIONAL_PERCENT: u64 = 10;
/// The lowest output limit that OpenAI's Responses takes.
const LEAST_RESPONSES_OUTPUT: u64 = 16;

/// The models at one address. Its clones and its models share one connection pool and one set of
/// limits.
#[derive(Clone)]
pub struct HttpProvider(Arc<Settings>);

pub(super) struct Settings {
    pub name: String,
    pub api: Api,
    pub endpoint: Endpoint,
    /// Whose prices and quirks apply.
    pub vendor: Option<&'static NamedProvider>,
    pub key: Key,
    pub key_header: KeyHeader,
    pub headers: HeaderMap,
    pub secrets: Vec<Secret>,
    pub stream: bool,
    pub prompt_caching: bool,
    pub idle_timeout: Duration,
    pub facts: ModelFacts,
    pub body: Option<ExtraBody>,
    pub models: BTreeMap<String, ModelSettings>,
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
        Some(HttpProviderBuilder::named(named_provider(name)?, env))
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

    pub(super) fn http_model(&self, name: &str) -> Result<HttpModel, ModelError> {
        let settings = &self.0;
        let provider = &settings.name;
        if let Some(problem) = settings.key.problem() {
            return Err(ModelError::setup(format!("provider `{provider}` {problem}")));
        }
        if name.trim().is_empty() {
            let message = format!("no model of `{provider}` is named; write `{provider}/MODEL`");
            return Err(ModelError::setup(message));
        }
        let own = settings.models.get(name).cloned().unwrap_or_default();
        let (vendor, listed_name) = match own.original().map_err(ModelError::setup)? {
            Some((vendor, original)) => (Some(vendor), original),
            None => (settings.vendor, name.trim_start_matches("models/")),
        };
        let listed = match vendor {
            Some(vendor) if vendor.is_self_hosted() => ModelFacts::default().price(Price::FREE),
            Some(vendor) => ModelFacts::listed(vendor.name(), listed_name),
            None => ModelFacts::default(),
        };
        // `like` is said of this model, so it goes before what is said of all the provider's.
        let (facts, is_listed_price) = match own.like {
            Some(_) => (own.facts.or(listed).or(settings.facts), !own.facts.has_price()),
            None => {
                (own.facts.or(settings.facts).or(listed), !own.facts.or(settings.facts).has_price())
            }
        };

        let quirks = settings.vendor.or(vendor).map_or(Quirks::NONE, |vendor| vendor.quirks);
        let mut quirks = quirks.for_model(settings.api, &settings.endpoint, listed_name);
        quirks.model.takes_images = facts.takes_images.unwrap_or(quirks.model.takes_images);
        quirks.model.max_pages = match (facts.takes_pdfs, quirks.model.max_pages) {
            (Some(false), _) => 0,
            (Some(true), 0) => u32::MAX,
            (_, pages) => pages,
        };
        let body = [settings.body.clone(), own.body.clone()]
            .into_iter()
            .flatten()
            .reduce(|all, it| all.and(&it));

        let mut info = facts.describe(format!("{provider}/{name}"));
        (info.default_output_tokens, info.reasons_unasked) =
            (quirks.default_output_tokens, quirks.model.reasons_unasked);
        info.added_input_tokens = body.as_ref().map_or(0, |body| body.byte_len() as u64);
        if settings.api == Api::OpenAiResponses && settings.endpoint.is_openai() {
            info.min_output_tokens = LEAST_RESPONSES_OUTPUT;
        }
        if is_listed_price && info.price.is_some_and(|price| price != Price::FREE) {
            info.stale_price_date = ModelFacts::stale_date(Timestamp::now());
            if quirks.is_regional
                || (settings.api == Api::Anthropic && quirks.model.has(Note::Regional))
            {
                info.price = info.price.map(|price| price.possible_surcharge(REGIONAL_PERCENT));
            }
        }
        Ok(HttpModel::new(Arc::clone(settings), name, info, quirks, body))
    }
}

impl Provider for HttpProvider {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(self.http_model(name)?))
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

/// What has been set for one model.
#[derive(Clone, Default)]
pub(super) struct ModelSettings {
    pub facts: ModelFacts,
    /// The listed model that it is under another name, as `provider/model`.
    pub like: Option<String>,
    pub body: Option<ExtraBody>,
}

impl ModelSettings {
    /// The vendor and the name of the model that it is like.
    pub(super) fn original(&self) -> Result<Option<(&'static NamedProvider, &str)>, String> {
        let Some(like) = self.like.as_deref() else { return Ok(None) };
        let original =
            like.split_once('/').filter(|_| ModelFacts::listed_names().any(|it| it == like));
        let original = original.and_then(|(vendor, name)| Some((named_provider(vendor)?, name)));
        original.map(Some).ok_or_else(|| {
            let named = ModelFacts::listed_names()
                .find(|it| it.split_once('/').is_some_and(|it| it.1 == like));
            let hint = named.or_else(|| nearest(like, ModelFacts::listed_names()));
            let hint = hint.map_or("give the model its own `price`".to_owned(), |it| {
                format!("did you mean `{it}`?")
            });
            format!(
                "`like` names `{}`, which is not in the price table; {hint}",
                excerpt(like, 100)
            )
        })
    }
}

fn named_provider(name: &str) -> Option<&'static NamedProvider> {
    named_providers().iter().find(|named| named.name() == name)
}
