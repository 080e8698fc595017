//! Providers and defaults.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_cognition::context::Primitive;
use folkmoot_core::journal::Recorder;
use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Model, Provider, Result, Secret};
use parking_lot::Mutex;
use serde_json::Value;

use crate::retry::Backoff;

/// The providers and defaults that pools are opened with. A clone is the same runtime.
#[derive(Debug, Clone)]
pub struct Runtime(pub(crate) Arc<Settings>);

/// Sets up a [`Runtime`].
#[derive(Debug, Default)]
#[must_use]
pub struct RuntimeBuilder(Settings);

type Filter = dyn Fn(&str) -> Cow<'_, str> + Send + Sync;

#[derive(Default)]
pub(crate) struct Settings {
    providers: BTreeMap<String, Arc<dyn Provider>>,
    models: Mutex<HashMap<String, Arc<dyn Model>>>,
    pub(crate) default_model: Option<String>,
    pub(crate) recorder: Option<Arc<dyn Recorder>>,
    pub(crate) secrets: Vec<Secret>,
    filters: Vec<Box<Filter>>,
    pub(crate) cognition: Vec<Primitive>,
    pub(crate) backoff: Backoff,
    pub(crate) content_in_spans: bool,
}

impl Runtime {
    /// A runtime with one model, which records nothing unless a pool is given a tape.
    pub fn new(model: impl Model) -> Self {
        Self::builder().model(model).build()
    }

    /// A runtime with no providers yet.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// The model of agents that name none, unless their pool does.
    pub fn default_model(&self) -> Option<&str> {
        self.0.default_model.as_deref()
    }

    /// The model called `provider/model`. All who ask for it share one instance.
    ///
    /// # Errors
    /// When there is no such provider, or it is not set up.
    pub fn model(&self, id: &str) -> Result<Arc<dyn Model>> {
        let mut models = self.0.models.lock();
        if let Some(model) = models.get(id) {
            return Ok(Arc::clone(model));
        }
        let providers = || self.0.providers.keys().map(String::as_str);
        let (provider, name) = id.split_once('/').unwrap_or((id, ""));
        let model = match self.0.providers.get(provider) {
            Some(provider) if !name.is_empty() => provider.model(name)?,
            None if !name.is_empty() => {
                let hint = suggest(provider, providers());
                return Err(Error::Invalid(format!(
                    "the model `{id}` names the unknown provider `{provider}`; {hint}"
                )));
            }
            _ => {
                let known = providers().collect::<Vec<_>>().join(", ");
                return Err(Error::Invalid(format!(
                    "`{id}` is not a model; write it as provider/model (providers: {known})"
                )));
            }
        };
        models.insert(id.to_owned(), Arc::clone(&model));
        Ok(model)
    }

    /// The keys that it holds, for [`Env::without_keys`](folkmoot_core::Env::without_keys).
    pub fn secrets(&self) -> &[Secret] {
        &self.0.secrets
    }

    /// `text` without any key that this runtime holds.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        Secret::redact_all(text, &self.0.secrets)
    }

    /// A request, a response or a tool's result, without keys and through the
    /// [filters](RuntimeBuilder::content_filter).
    pub fn redact_content<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.filters.iter().fold(self.redact(text), |text, filter| match filter(&text) {
            Cow::Owned(filtered) => filtered.into(),
            Cow::Borrowed(kept) if kept.len() < text.len() => kept.to_owned().into(),
            Cow::Borrowed(_) => text,
        })
    }

    /// `value` without the keys that this runtime knows.
    #[doc(hidden)]
    pub fn redact_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => Secret::redact_all(text, &self.0.secrets).into(),
            Value::Array(items) => items.into_iter().map(|item| self.redact_json(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, it)| (key, self.redact_json(it))).collect()
            }
            other => other,
        }
    }

    /// `error` without the keys that this runtime knows.
    pub(crate) fn redact_error(&self, error: Error) -> Error {
        let (stored, redacted) =
            (serde_json::json!(error), self.redact_json(serde_json::json!(error)));
        if redacted == stored {
            error
        } else {
            serde_json::from_value(redacted).unwrap_or(Error::Cancelled)
        }
    }
}

impl RuntimeBuilder {
    /// Adds a provider, or replaces the one of that name.
    pub fn provider(mut self, name: impl Into<String>, provider: impl Provider) -> Self {
        self.0.secrets.extend(provider.secrets());
        self.0.providers.insert(name.into(), Arc::new(provider));
        self
    }

    /// Adds one model under its own id. It becomes the default if there is none yet.
    pub fn model(mut self, model: impl Model) -> Self {
        let id = model.info().id.clone();
        self.0.default_model.get_or_insert_with(|| id.clone());
        self.0.models.lock().insert(id, Arc::new(model));
        self
    }

    /// Sets the model of agents that name none, as `provider/model`.
    pub fn default_model(mut self, model: impl Into<String>) -> Self {
        self.0.default_model = Some(model.into());
        self
    }

    /// Sets what models may do with their own context, where neither their agent nor their pool
    /// says. The default is nothing.
    pub fn cognition(mut self, primitives: impl IntoIterator<Item = Primitive>) -> Self {
        self.0.cognition = crate::agent::distinct(primitives);
        self
    }

    /// Sets what gives each run its journal.
    pub fn recorder(mut self, recorder: impl Recorder) -> Self {
        self.0.recorder = Some(Arc::new(recorder));
        self
    }

    /// Adds a key to keep out of prompts, traces and tools, beside those of the providers.
    pub fn secret(mut self, secret: Secret) -> Self {
        self.0.secrets.push(secret);
        self
    }

    /// Adds something that rewrites what agents are sent, what people respond and what tools give,
    /// before a hook, a model or a trace gets it. It must leave its own output as it is.
    pub fn content_filter(
        mut self,
        filter: impl Fn(&str) -> Cow<'_, str> + Send + Sync + 'static,
    ) -> Self {
        self.0.filters.push(Box::new(filter));
        self
    }

    /// Sets the wait before a retry, which doubles from `first` (200 ms) to `longest` (2 s), plus
    /// up to as much again at random. A provider's `Retry-After` takes its place.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.0.backoff = Backoff { first, longest };
        self
    }

    /// Puts prompts, replies and tool results into `tracing` spans. They are left out by default.
    pub fn content_in_spans(mut self, include: bool) -> Self {
        self.0.content_in_spans = include;
        self
    }

    /// The runtime.
    pub fn build(self) -> Runtime {
        Runtime(Arc::new(self.0))
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("providers", &self.providers.keys())
            .field("default_model", &self.default_model)
            .finish_non_exhaustive()
    }
}
