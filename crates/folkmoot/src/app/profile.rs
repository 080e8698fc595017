//! Named agent identities.

mod equipment;
mod provider;
mod store;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use folkmoot_coding_cli::{Access, Program};
use folkmoot_core::{Enforcement, Reasoning};
use serde::{Deserialize, Serialize};

pub use self::store::Profiles;
use super::config::check_version;
use super::document::Fault;
use super::providers::{Body, PriceTable, seconds, variable_name};
use super::sandbox::SandboxMode;
use super::team_file::{HookTable, McpTable, Texts, ToolTable};
use super::unset::is_unset;
use super::words::{Vocabulary, Word};

/// A named identity for agents: a model or a coding CLI, how it signs in, its tools, and how
/// strictly its hooks apply. It displays as the `profile.toml` that stores it, and never holds a key.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Profile {
    version: Option<u32>,
    tool: Option<Word<Program>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Vec<String>>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<Word<SandboxMode>>,
    #[serde(skip_serializing_if = "is_unset")]
    sandbox_read: Texts,
    #[serde(skip_serializing_if = "is_unset")]
    sandbox_write: Texts,
    #[serde(skip_serializing_if = "is_unset")]
    sandbox_network: bool,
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

    /// Makes it any program that takes a prompt: on stdin, or in place of an argument `{prompt}`.
    pub fn command(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Some(words.into_iter().map(Into::into).collect()), ..self }
    }

    /// Confines its `shell`, its command tools and its [command](Self::command).
    pub fn sandbox(self, mode: SandboxMode) -> Self {
        Self { sandbox: Some(Word(mode)), ..self }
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
        if let Some(words) = &self.command {
            return format!("the program `{}`", words.join(" "));
        }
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
        self.tool.is_some() || self.command.is_some()
    }

    fn validate(&self) -> Result<(), Fault> {
        check_version(self.version)?;
        self.key_env.iter().try_for_each(|name| variable_name("key_env", name))?;
        seconds("timeout_seconds", self.timeout_seconds)?;
        self.price.map(PriceTable::price).transpose()?;
        self.validate_equipment()?;
        if let Some(words) = &self.command {
            let others = [
                ("tool", self.tool.is_some()),
                ("model", self.model.is_some()),
                ("auth", self.auth.is_some()),
                ("key_env", self.key_env.is_some()),
                ("access", self.access.is_some()),
            ];
            return match others.iter().find(|(_, is_set)| *is_set) {
                Some((key, _)) => Err(Fault::at(
                    key,
                    format!("a profile with a `command` takes no `{key}`; leave one of them out"),
                )),
                None if words.first().is_none_or(|it| it.trim().is_empty()) => Err(Fault::at(
                    "command",
                    "`command` names no program; write one such as [\"python3\", \"agent.py\"]",
                )),
                None => Ok(()),
            };
        }
        let for_tools = [
            ("auth", self.sign_in() == SignIn::OAuth),
            ("access", self.access.is_some()),
            ("timeout_seconds", self.timeout_seconds.is_some()),
            ("price", self.price.is_some()),
        ];
        match (self.tool, &self.model, for_tools.iter().find(|(_, is_set)| *is_set)) {
            (None, None, _) => Err(Fault::at(
                "model",
                "a profile needs a model or a tool, or else a command; give it one",
            )),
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
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&toml::to_string(self).map_err(|_| fmt::Error)?)
    }
}
