//! Named agent identities.

mod equipment;
mod store;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use folkmoot_coding_cli::{Access, Auth, CodingCli, Program};
use folkmoot_core::{Enforcement, ModelError, Reasoning};
use folkmoot_runtime::RuntimeBuilder;
use serde::{Deserialize, Serialize};

pub use self::store::Profiles;
use super::config::check_version;
use super::document::Fault;
use super::providers::{Body, PriceTable, ProviderTables, Unusable, seconds, variable_name, with};
use super::team_file::{HookTable, McpTable, Texts, ToolTable};
use super::words::{Vocabulary, Word};
use super::{AppError, Config};

/// A named identity for agents: a model or a coding CLI, how it signs in, its tools, and how
/// strictly its hooks apply. It displays as the `profile.toml` that stores it, and never holds a key.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Profile {
    version: Option<u32>,
    tool: Option<Word<Program>>,
    model: Option<String>,
    auth: Option<Word<SignIn>>,
    key_env: Option<String>,
    access: Option<Word<Access>>,
    timeout_seconds: Option<f64>,
    price: Option<PriceTable>,
    pub(super) enforcement: Option<Word<Enforcement>>,
    system: Option<String>,
    pub(super) tools: Option<Texts>,
    ask_before: Option<Texts>,
    root: Option<String>,
    allow_hosts: Option<Texts>,
    max_steps: Option<u32>,
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Word<Reasoning>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Body>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    commands: BTreeMap<String, ToolTable>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    mcp: BTreeMap<String, McpTable>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) hooks: BTreeMap<String, HookTable>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SignIn {
    ApiKey,
    OAuth,
}

impl Vocabulary for SignIn {
    const ALL: &[Self] = &[Self::ApiKey, Self::OAuth];
}

impl fmt::Display for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::ApiKey { "api-key" } else { "oauth" })
    }
}

impl Profile {
    /// A profile that has yet to be given a model or a tool.
    pub fn new() -> Self {
        Self { version: Some(1), ..Self::default() }
    }

    /// Sets the model: `provider/model`, or beside a tool the name that the tool knows it by.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Makes it a coding CLI.
    pub fn program(self, program: Program) -> Self {
        Self { tool: Some(Word(program)), ..self }
    }

    /// Signs in with a key from the environment. That is the default for a model.
    pub fn api_key(self) -> Self {
        Self { auth: Some(Word(SignIn::ApiKey)), ..self }
    }

    /// Signs in with the tool's own login, kept in the profile's folder. That is the default for a
    /// tool with no [`key_env`](Self::key_env), though [`Profiles::create`] gives `gemini` a key.
    pub fn oauth(self) -> Self {
        Self { auth: Some(Word(SignIn::OAuth)), ..self }
    }

    /// Names the variable that holds the key, in place of the usual one.
    pub fn key_env(self, variable: impl Into<String>) -> Self {
        Self { key_env: Some(variable.into()), ..self }
    }

    /// Sets what a tool may do. The default is to read only.
    pub fn access(self, access: Access) -> Self {
        Self { access: Some(Word(access)), ..self }
    }

    /// Sets what follows from a hook's objection.
    pub fn enforcement(self, enforcement: Enforcement) -> Self {
        Self { enforcement: Some(Word(enforcement)), ..self }
    }

    /// Sets how much the model of its agents reasons, unless they say otherwise.
    pub fn reasoning(self, reasoning: Reasoning) -> Self {
        Self { reasoning: Some(Word(reasoning)), ..self }
    }

    /// Sets what comes first in the system prompt of every agent with this profile.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// Sets the tools of its workers, and of agents that list none, by their names.
    pub fn tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(Texts::Many(names.into_iter().map(Into::into).collect())), ..self }
    }

    /// Sets where its workers' tools work. The default is the folder that they are started in.
    pub fn root(self, dir: impl AsRef<Path>) -> Self {
        Self { root: Some(dir.as_ref().to_string_lossy().into_owned()), ..self }
    }

    /// The model or tool, in a few words.
    pub fn summary(&self) -> String {
        let model = self.model.as_deref();
        let Some(Word(tool)) = self.tool else { return model.unwrap_or_default().to_owned() };
        let access = self.access.unwrap_or_default().0;
        format!("{tool} ({}, {}, {access})", model.unwrap_or("its default model"), self.sign_in())
    }

    fn sign_in(&self) -> SignIn {
        let has_login = self.tool.is_some() && self.key_env.is_none();
        self.auth.map_or(if has_login { SignIn::OAuth } else { SignIn::ApiKey }, |auth| auth.0)
    }

    /// Google's login is closed to individuals. The choice is written down, so that the profiles
    /// from before that keep theirs.
    fn as_created(&self) -> Self {
        let is_open = self.tool == Some(Word(Program::Gemini)) && self.auth.is_none();
        if is_open { self.clone().api_key() } else { self.clone() }
    }

    pub(super) fn is_tool(&self) -> bool {
        self.tool.is_some()
    }

    fn validate(&self) -> Result<(), Fault> {
        check_version(self.version)?;
        self.key_env.iter().try_for_each(|name| variable_name("key_env", name))?;
        seconds("timeout_seconds", self.timeout_seconds)?;
        self.price.map(PriceTable::price).transpose()?;
        self.validate_equipment()?;
        let for_tools = [
            ("auth", self.sign_in() == SignIn::OAuth),
            ("access", self.access.is_some()),
            ("timeout_seconds", self.timeout_seconds.is_some()),
            ("price", self.price.is_some()),
        ];
        match (self.tool, &self.model, for_tools.iter().find(|(_, is_set)| *is_set)) {
            (None, None, _) => {
                Err(Fault::at("model", "a profile needs a model or a tool; give it one"))
            }
            (None, _, Some((key, _))) => Err(Fault::at(
                key,
                format!("this `{key}` is for a profile with a tool; add one, or leave it out"),
            )),
            (None, Some(model), _) if !model.trim_matches('/').contains('/') => Err(Fault::at(
                "model",
                format!("`{model}` is not a model; write it as provider/model"),
            )),
            _ if self.sign_in() == SignIn::OAuth && self.key_env.is_some() => Err(Fault::at(
                "key_env",
                "a profile that signs in with `oauth` takes no key; leave one of them out",
            )),
            _ => Ok(()),
        }
    }

    /// The id of its model. A tool or a key of its own makes it a provider of its own.
    pub(super) fn model_id(&self, name: &str) -> String {
        let model = self.model.as_deref().unwrap_or("default");
        match (self.tool, model.split_once('/')) {
            (Some(Word(tool)), _) => format!("{tool}@{name}/{model}"),
            (None, Some((provider, model))) if self.key_env.is_some() => {
                format!("{provider}@{name}/{model}")
            }
            _ => model.to_owned(),
        }
    }

    /// Adds the provider that [`model_id`](Self::model_id) names, if it is the profile's own.
    pub(super) fn install(
        &self,
        name: &str,
        config: &Config,
        own: &ProviderTables,
        workdir: &Path,
        runtime: RuntimeBuilder,
    ) -> Result<RuntimeBuilder, AppError> {
        let id = self.model_id(name);
        let provider = id.split('/').next().unwrap_or_default();
        let unusable =
            |error: ModelError| Unusable(ModelError::setup(format!("profile `{name}`: {error}")));
        if let Some(cli) = self.coding_cli(name, config)? {
            return Ok(match cli.check() {
                Ok(()) => runtime.provider(provider, cli.workdir(workdir)),
                Err(error) => runtime.provider(provider, unusable(error)),
            });
        }
        let (Some(variable), Some((base, _))) = (&self.key_env, provider.split_once('@')) else {
            return Ok(runtime);
        };
        Ok(
            match config
                .http_provider(base, own)
                .and_then(|it| it.api_key_env(variable, config.env()).build())
            {
                Ok(keyed) => runtime.provider(provider, keyed),
                Err(error) => runtime.provider(provider, unusable(error)),
            },
        )
    }

    fn coding_cli(&self, name: &str, config: &Config) -> Result<Option<CodingCli>, AppError> {
        let Some(Word(tool)) = self.tool else { return Ok(None) };
        let auth = match self.sign_in() {
            SignIn::OAuth => Auth::OAuth,
            SignIn::ApiKey => Auth::ApiKey {
                variable: self.key_env.clone().unwrap_or_else(|| tool.key_variable().into()),
            },
        };
        let cli = CodingCli::new(tool, config.env())
            .config_dir(config.profiles().dir(name)?.join("config"))
            .auth(auth)
            .access(self.access.unwrap_or_default().0);
        let cli = with(cli, seconds("timeout_seconds", self.timeout_seconds)?, CodingCli::timeout);
        Ok(Some(with(cli, self.price.map(PriceTable::price).transpose()?, CodingCli::price)))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&toml::to_string(self).map_err(|_| fmt::Error)?)
    }
}
