//! The tables that give agents tools and hooks.

use std::collections::BTreeMap;
use std::path::Path;

use folkmoot_core::hook::HookSpec;
use folkmoot_core::{Env, Secret, ToolSpec};
use folkmoot_hooks::{CommandHook, Guardrail, Point, Risk};
use folkmoot_mcp::McpServer;
use folkmoot_tools::CommandTool;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Texts;
use crate::app::document::Fault;
use crate::app::providers::{no_secrets, no_secrets_in_url, seconds, variable_name, with};
use crate::app::unset::is_unset;
use crate::app::words::Word;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::app) struct ToolTable {
    /// The program and its arguments. No shell reads them.
    command: Vec<String>,
    /// What the model is told of the tool.
    #[serde(default, skip_serializing_if = "is_unset")]
    description: String,
    /// The JSON Schema of its arguments.
    parameters: Option<Value>,
    /// Whether running it twice does no harm.
    #[serde(default, skip_serializing_if = "is_unset")]
    safe_to_repeat: bool,
    /// How long a call may take. The default is 300.
    timeout_seconds: Option<f64>,
    /// Variables to set for it.
    #[serde(default, skip_serializing_if = "is_unset")]
    env: BTreeMap<String, String>,
    /// Variables to pass on to it, though they hold keys.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) pass_env: Texts,
    /// Whether its own requests to models pass through the meter, on its caller's budget.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(super) metered: bool,
    /// Its risk class, in place of the one that is guessed.
    pub(super) risk: Option<Word<Risk>>,
    /// What its paths are relative to, if that is not its team file.
    #[serde(rename = "_home", default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    home: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::app) struct McpTable {
    /// The program and its arguments. No shell reads them.
    command: Option<Vec<String>>,
    /// The address of a server that speaks HTTP.
    pub(super) url: Option<String>,
    /// Put before each tool's name, for servers that have names in common.
    #[serde(skip_serializing_if = "is_unset")]
    prefix: String,
    /// The tools to take, by the names that the server gives them. The default is all.
    only: Option<Texts>,
    /// Variables to set for it.
    #[serde(skip_serializing_if = "is_unset")]
    env: BTreeMap<String, String>,
    /// Variables to pass on to it, though they hold keys.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) pass_env: Texts,
    /// Headers to send, each with the variable that holds its value.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) headers_env: BTreeMap<String, String>,
    /// How long the start and each call may take.
    timeout_seconds: Option<f64>,
    /// Whether its own requests to models pass through the meter, on its caller's budget.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) metered: bool,
    /// The risk class of all its tools.
    pub(super) risk: Option<Word<Risk>>,
    /// What its paths are relative to, if that is not its team file.
    #[serde(rename = "_home", default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    home: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::app) struct HookTable {
    /// The program and its arguments. No shell reads them.
    command: Vec<String>,
    /// When it runs. The default is at every point.
    on: Option<Vec<Word<Point>>>,
    /// Lower runs first. The default is 100.
    priority: Option<i32>,
    /// How long it may take. The default is 5.
    timeout_seconds: Option<f64>,
    /// What its paths are relative to, if that is not its team file.
    #[serde(rename = "_home", default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    home: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct GuardrailsTable {
    /// Rules for what the agent is sent.
    input: Option<Rules>,
    /// Rules for its answers.
    output: Option<Rules>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Rules {
    /// Regular expressions that must not match.
    #[serde(skip_serializing_if = "is_unset")]
    deny: Texts,
    /// Regular expressions that must match.
    #[serde(skip_serializing_if = "is_unset")]
    require: Texts,
    /// The most characters.
    max_chars: Option<usize>,
    /// A JSON Schema that the text must match.
    schema: Option<Value>,
}

/// What a child process is given beside the environment without its keys.
fn variables<'a>(
    set: &'a BTreeMap<String, String>,
    passed: &'a [String],
    env: &'a Env,
) -> Result<impl Iterator<Item = (&'a str, &'a str)>, Fault> {
    no_secrets("env", set, "set it in the environment, and list its name under `pass_env`")?;
    passed.iter().try_for_each(|name| variable_name("pass_env", name))?;
    let passed = passed.iter().filter_map(|name| Some((name.as_str(), env.get(name)?)));
    Ok(set.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(passed))
}

impl ToolTable {
    pub(in crate::app) fn kept_in(self, dir: &Path) -> Self {
        Self { home: self.home.or(Some(dir.to_string_lossy().into_owned())), ..self }
    }

    pub(super) fn tool(&self, name: &str, dir: &Path, env: &Env) -> Result<CommandTool, Fault> {
        let parameters =
            self.parameters.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        let spec =
            ToolSpec::new(name, &self.description, parameters).safe_to_repeat(self.safe_to_repeat);
        let spec = with(spec, seconds("timeout_seconds", self.timeout_seconds)?, ToolSpec::timeout);
        let key = if self.command.is_empty() { "command" } else { "parameters" };
        let tool = CommandTool::new(spec, &self.command).map_err(|error| Fault::at(key, error))?;
        let variables = variables(&self.env, &self.pass_env, env)?;
        Ok(variables.fold(
            tool.dir(self.home.as_deref().map_or(dir, Path::new)).env(env.clone()),
            |tool, (name, value)| tool.var(name, value),
        ))
    }
}

impl McpTable {
    pub(in crate::app) fn kept_in(self, dir: &Path) -> Self {
        Self { home: self.home.or(Some(dir.to_string_lossy().into_owned())), ..self }
    }

    pub(super) fn server(
        &self,
        name: &str,
        dir: &Path,
        env: &Env,
        secrets: &[Secret],
    ) -> Result<McpServer, Fault> {
        no_secrets_in_url("url", self.url.as_deref())?;
        if self.metered && self.url.is_some() {
            return Err(Fault::at(
                "metered",
                "only a server that folkmoot starts can be metered; give it a `command`, or leave this out",
            ));
        }
        let mut server = match (&self.command, &self.url) {
            (Some(command), None) => {
                McpServer::stdio(name, command).map_err(|error| Fault::at("command", error))?
            }
            (None, Some(url)) => {
                McpServer::http(name, url).map_err(|error| Fault::at("url", error))?
            }
            _ => {
                return Err(Fault::at(
                    "url",
                    format!(
                        "the MCP server `{name}` needs a `command` or a `url`; give it one of them"
                    ),
                ));
            }
        };
        server = with(server.prefix(&self.prefix), self.only.as_deref(), McpServer::only);
        if let Some(timeout) = seconds("timeout_seconds", self.timeout_seconds)? {
            server = server.startup_timeout(timeout).call_timeout(timeout);
        }
        for (header, variable) in &self.headers_env {
            variable_name("headers_env", variable)?;
            server = with(server, env.get(variable), |server, value| {
                server.secret_header(header, Secret::new(value))
            });
        }
        let variables = variables(&self.env, &self.pass_env, env)?;
        Ok(variables.fold(
            server.dir(self.home.as_deref().map_or(dir, Path::new)).env(env.without_keys(secrets)),
            |server, (name, value)| server.var(name, value),
        ))
    }
}

impl HookTable {
    pub(super) fn kept_in(self, dir: &Path) -> Self {
        Self { home: self.home.or(Some(dir.to_string_lossy().into_owned())), ..self }
    }

    pub(in crate::app) fn hook(
        &self,
        name: &str,
        dir: &Path,
        env: &Env,
    ) -> Result<CommandHook, Fault> {
        let spec = with(HookSpec::new(name), self.priority, HookSpec::priority);
        let spec = with(spec, seconds("timeout_seconds", self.timeout_seconds)?, HookSpec::timeout);
        let hook =
            CommandHook::new(spec, &self.command).map_err(|error| Fault::at("command", error))?;
        Ok(with(
            hook.dir(self.home.as_deref().map_or(dir, Path::new)).env(env.clone()),
            self.on.as_ref(),
            |hook, points| hook.on(points.iter().map(|it| it.0)),
        ))
    }
}

impl GuardrailsTable {
    pub(super) fn checks_answers(&self) -> bool {
        self.output.is_some()
    }

    pub(super) fn guardrails(&self) -> Result<Vec<Guardrail>, Fault> {
        let sides = [
            ("input", &self.input, Guardrail::input()),
            ("output", &self.output, Guardrail::output()),
        ];
        let build = |(key, rules, blank): (&str, &Option<Rules>, _)| {
            Some(rules.as_ref()?.apply(blank).map_err(|fault| fault.under(key).under("guardrails")))
        };
        sides.into_iter().filter_map(build).collect()
    }
}

impl Rules {
    fn apply(&self, guardrail: Guardrail) -> Result<Guardrail, Fault> {
        let guardrail = with(guardrail, self.max_chars, Guardrail::max_chars);
        let guardrail = self
            .deny
            .iter()
            .try_fold(guardrail, Guardrail::deny)
            .map_err(|error| Fault::at("deny", error))?;
        let guardrail = self
            .require
            .iter()
            .try_fold(guardrail, Guardrail::require)
            .map_err(|error| Fault::at("require", error))?;
        self.schema
            .iter()
            .cloned()
            .try_fold(guardrail, Guardrail::schema)
            .map_err(|error| Fault::at("schema", error))
    }
}
