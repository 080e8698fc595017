//! `[providers.NAME]` tables, and the providers that they set up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::model::ExtraBody;
use folkmoot_core::{Env, Model, ModelError, Money, Price, Provider, Secret};
use folkmoot_providers::http::{Api, HttpProvider, HttpProviderBuilder, ModelFacts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::document::Fault;
use super::key_command::KeyCommand;
use super::words::Word;
use crate::app::unset::is_unset;

pub(super) type ProviderTables = BTreeMap<String, ProviderTable>;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProviderTable {
    /// The dialect that it speaks. The default is `openai-chat`.
    api: Option<Word<Api>>,
    /// Its address, with the API's version segment or as a bare host.
    base_url: Option<String>,
    /// The variable that holds its key.
    api_key_env: Option<String>,
    /// A program, with its arguments, that prints a key which expires.
    api_key_command: Option<Vec<String>>,
    /// The header that carries its key, in place of the dialect's own.
    api_key_header: Option<String>,
    /// The most tokens of input plus output in one call.
    context_window: Option<u64>,
    /// Whether replies are streamed. The default is true.
    stream: Option<bool>,
    /// US dollars per million tokens.
    price: Option<PriceTable>,
    /// Headers to send.
    #[serde(skip_serializing_if = "is_unset")]
    headers: BTreeMap<String, String>,
    /// Headers to send, each with the variable that holds its value.
    #[serde(skip_serializing_if = "is_unset")]
    headers_env: BTreeMap<String, String>,
    /// The proxy to reach it through.
    proxy: Option<String>,
    /// The variable that holds the address of the proxy, for one with a login.
    proxy_env: Option<String>,
    /// Fields to merge into each request.
    body: Option<Body>,
    /// Whether its models take images.
    images: Option<bool>,
    /// Whether its models take PDFs.
    pdfs: Option<bool>,
    /// Whether to ask for its prompt cache.
    prompt_caching: Option<bool>,
    /// How long connecting may take.
    connect_timeout_seconds: Option<f64>,
    /// How long it may be silent.
    idle_timeout_seconds: Option<f64>,
    /// The most requests at once.
    max_concurrency: Option<u32>,
    /// The most requests in a minute.
    requests_per_minute: Option<u32>,
    /// The most tokens in a minute.
    tokens_per_minute: Option<u32>,
    /// Facts about single models.
    #[serde(skip_serializing_if = "is_unset")]
    models: BTreeMap<String, ModelTable>,
    /// What its paths are relative to.
    #[serde(skip)]
    pub(super) home: PathBuf,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ModelTable {
    /// US dollars per million tokens.
    price: Option<PriceTable>,
    /// The most tokens of input plus output in one call.
    context_window: Option<u64>,
    /// The highest output limit that it accepts.
    max_output_tokens: Option<u64>,
    /// The listed model whose price, window and quirks it has, as provider/model.
    like: Option<String>,
    /// Fields to merge into each request.
    body: Option<Body>,
    /// Whether it takes images.
    images: Option<bool>,
    /// Whether it takes PDFs.
    pdfs: Option<bool>,
}

/// The table of a `body` key.
pub(super) type Body = Map<String, Value>;

pub(super) fn extra_body(body: Option<&Body>) -> Result<Option<ExtraBody>, Fault> {
    let checked = body.map(|fields| ExtraBody::new(Value::Object(fields.clone())));
    checked.transpose().map_err(|error| Fault::at("body", error))
}

fn media_facts(images: Option<bool>, pdfs: Option<bool>) -> ModelFacts {
    with(
        with(ModelFacts::default(), images, ModelFacts::takes_images),
        pdfs,
        ModelFacts::takes_pdfs,
    )
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PriceTable {
    /// For input.
    input: f64,
    /// For output, reasoning included.
    output: f64,
    /// For input that is read from the cache. The default is `input`.
    cached_input: Option<f64>,
    /// For input that is written to the cache. The default is `input`.
    cache_write: Option<f64>,
}

impl PriceTable {
    pub(super) fn price(self) -> Result<Price, Fault> {
        let rate =
            |key, usd| Money::from_usd(usd).map_err(|error| Fault::at(key, error).under("price"));
        Ok(Price::new(rate("input", self.input)?, rate("output", self.output)?)
            .cached_input(rate("cached_input", self.cached_input.unwrap_or(self.input))?)
            .cache_write(rate("cache_write", self.cache_write.unwrap_or(self.input))?))
    }
}

/// `builder` with `set` applied, if there is a value.
pub(super) fn with<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

pub(super) fn seconds(key: &str, value: Option<f64>) -> Result<Option<Duration>, Fault> {
    let convert =
        |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
    let fault = || Fault::at(key, format!("`{key}` must be a number of seconds above 0"));
    value.map(|seconds| convert(seconds).ok_or_else(fault)).transpose()
}

pub(super) fn above_zero(key: &str, value: Option<impl Into<u64>>) -> Result<(), Fault> {
    match value.map(Into::into) {
        Some(0) => {
            Err(Fault::at(key, format!("`{key}` is 0; make it at least 1, or leave it out")))
        }
        _ => Ok(()),
    }
}

/// Refuses what is likely a key that was pasted in place of its variable's name.
pub(super) fn variable_name(key: &str, name: &str) -> Result<(), Fault> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let looks_random = name.len() > 24
        && name.bytes().any(|byte| byte.is_ascii_lowercase())
        && name.bytes().any(|byte| byte.is_ascii_digit());
    if is_word && !name.is_empty() && !looks_random {
        return Ok(());
    }
    Err(Fault::at(
        key,
        format!(
            "`{key}` takes the name of an environment variable, such as LAB_KEY, and never the key itself"
        ),
    ))
}

/// Whether a header's or a variable's name says that it holds one.
pub(super) fn is_credential(name: &str) -> bool {
    let words = ["authorization", "auth", "key", "apikey", "token", "secret", "password", "cookie"];
    name.to_ascii_lowercase().split(['-', '_']).any(|word| words.contains(&word))
}

/// Refuses a credential in a file that is copied into every trace.
pub(super) fn no_secrets(
    key: &str,
    values: &BTreeMap<String, String>,
    instead: &str,
) -> Result<(), Fault> {
    match values.keys().find(|name| is_credential(name)) {
        Some(name) => Err(Fault::at(
            name,
            format!(
                "`{name}` looks like a credential, and this file is copied into traces; {instead}"
            ),
        )
        .under(key)),
        None => Ok(()),
    }
}

pub(super) fn no_secrets_in_url(key: &str, url: Option<&str>) -> Result<(), Fault> {
    let rest =
        url.map(|url| url.split_once("://").map_or(url, |(_, rest)| rest)).unwrap_or_default();
    let has_login = rest.split(['/', '?']).next().is_some_and(|host| host.contains('@'));
    let query =
        rest.split_once('?').map(|(_, query)| query.to_ascii_lowercase()).unwrap_or_default();
    if has_login || query.contains("key=") || query.contains("token=") {
        let instead = match key {
            "proxy" => "put the address in a variable, and name that in `proxy_env`",
            _ => "give it through an environment variable",
        };
        return Err(Fault::at(
            key,
            format!("`{key}` holds a credential, and this file is copied into traces; {instead}"),
        ));
    }
    Ok(())
}

impl ProviderTable {
    /// Lays this table over `base`, which is what the name means so far, if anything.
    pub(super) fn apply(
        &self,
        name: &str,
        base: Option<HttpProviderBuilder>,
        env: &Env,
    ) -> Result<HttpProviderBuilder, Fault> {
        use HttpProviderBuilder as Builder;
        self.validate()?;
        let mut builder = match (base, &self.base_url) {
            (Some(base), url) => with(base, url.as_ref(), Builder::base_url),
            (None, Some(url)) => HttpProvider::builder(name, Api::OpenAiChat, url).env(env),
            (None, None) => {
                return Err(Fault::at(
                    "base_url",
                    format!("the provider `{name}` needs a `base_url`; add it"),
                ));
            }
        };
        builder = with(builder, self.api.map(|api| api.0), Builder::api);
        builder =
            with(builder, self.api_key_env.as_ref(), |it, variable| it.api_key_env(variable, env));
        let command =
            self.api_key_command.as_ref().map(|words| KeyCommand::new(words, &self.home, env));
        builder = with(builder, command.transpose()?, Builder::api_key_source);
        builder = with(builder, self.api_key_header.as_ref(), Builder::api_key_header);
        builder = with(builder, extra_body(self.body.as_ref())?, Builder::body);
        builder = builder.facts(media_facts(self.images, self.pdfs));
        builder = with(builder, self.context_window, Builder::context_window);
        builder = with(builder, self.stream, Builder::stream);
        builder = with(builder, self.price.map(PriceTable::price).transpose()?, Builder::price);
        builder = with(builder, self.proxy.as_ref(), Builder::proxy);
        builder =
            with(builder, self.proxy_env.as_ref().and_then(|name| env.get(name)), Builder::proxy);
        builder = with(builder, self.prompt_caching, Builder::prompt_caching);
        builder = with(
            builder,
            seconds("connect_timeout_seconds", self.connect_timeout_seconds)?,
            Builder::connect_timeout,
        );
        builder = with(
            builder,
            seconds("idle_timeout_seconds", self.idle_timeout_seconds)?,
            Builder::idle_timeout,
        );
        builder = with(builder, self.max_concurrency, Builder::max_concurrency);
        builder = with(builder, self.requests_per_minute, Builder::requests_per_minute);
        builder = with(builder, self.tokens_per_minute, Builder::tokens_per_minute);
        for (header, value) in &self.headers {
            builder = builder.header(header, value);
        }
        for (header, variable) in &self.headers_env {
            builder = with(builder, env.get(variable), |it, value| {
                it.secret_header(header, Secret::new(value))
            });
        }
        for (model, table) in &self.models {
            builder =
                table.apply(model, builder).map_err(|fault| fault.under(model).under("models"))?;
        }
        Ok(builder)
    }

    /// The first variable that it needs and that is not set, after what it is for.
    pub(super) fn unset_variable(&self, env: &Env) -> Option<(&str, &String)> {
        let headers = self.headers_env.values().map(|variable| ("a header", variable));
        let mut all = headers.chain(self.proxy_env.iter().map(|variable| ("its proxy", variable)));
        all.find(|(_, variable)| env.get(variable).is_none())
    }

    fn validate(&self) -> Result<(), Fault> {
        self.api_key_env.iter().try_for_each(|name| variable_name("api_key_env", name))?;
        self.proxy_env.iter().try_for_each(|name| variable_name("proxy_env", name))?;
        for (key, other, has_both) in [
            (
                "api_key_command",
                "api_key_env",
                self.api_key_command.is_some() && self.api_key_env.is_some(),
            ),
            ("proxy_env", "proxy", self.proxy_env.is_some() && self.proxy.is_some()),
        ] {
            if has_both {
                return Err(Fault::at(
                    key,
                    format!("`{key}` and `{other}` are both set; keep one"),
                ));
            }
        }
        self.headers_env.values().try_for_each(|name| variable_name("headers_env", name))?;
        no_secrets("headers", &self.headers, "name its variable under `headers_env`")?;
        no_secrets_in_url("base_url", self.base_url.as_deref())?;
        no_secrets_in_url("proxy", self.proxy.as_deref())?;
        above_zero("context_window", self.context_window)?;
        above_zero("max_concurrency", self.max_concurrency)?;
        above_zero("requests_per_minute", self.requests_per_minute)?;
        above_zero("tokens_per_minute", self.tokens_per_minute)
    }
}

impl ModelTable {
    fn apply(
        &self,
        name: &str,
        builder: HttpProviderBuilder,
    ) -> Result<HttpProviderBuilder, Fault> {
        above_zero("context_window", self.context_window)?;
        above_zero("max_output_tokens", self.max_output_tokens)?;
        let facts = with(
            media_facts(self.images, self.pdfs),
            self.price.map(PriceTable::price).transpose()?,
            ModelFacts::price,
        );
        let facts = with(facts, self.context_window, ModelFacts::context_window);
        let builder =
            builder.model(name, with(facts, self.max_output_tokens, ModelFacts::max_output_tokens));
        let builder = with(builder, self.like.as_ref(), |it, like| it.model_like(name, like));
        Ok(with(builder, extra_body(self.body.as_ref())?, |it, body| it.model_body(name, body)))
    }
}

/// A provider that is not set up. It fails only for those who use it.
pub(super) struct Unusable(pub(super) ModelError);

impl Provider for Unusable {
    fn model(&self, _: &str) -> Result<Arc<dyn Model>, ModelError> {
        Err(self.0.clone())
    }
}
