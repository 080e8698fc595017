//! Pointing a program at a meter in place of its provider.

use std::fs;

use folkmoot_core::{Env, Secret};
use folkmoot_process::Command;
use serde_json::json;

use crate::{Auth, CodingCli, Program};

/// The name of the provider that `codex` is given, unless it has one of its own.
const CODEX_PROVIDER: &str = "folkmoot";

#[doc(hidden)]
impl Program {
    /// The arguments that send its requests to `url`, for a program that no variable points there.
    pub fn meter_arguments(self, url: &str) -> Vec<String> {
        if self == Self::Codex { codex_arguments(None, url) } else { Vec::new() }
    }
}

#[doc(hidden)]
impl CodingCli {
    /// The provider whose models it asks.
    pub fn provider_name(&self) -> &'static str {
        self.program.dialect().provider
    }

    /// The variable that holds its key; `None` if it signs in with a login.
    pub fn key_variable(&self) -> Option<&str> {
        if let Auth::ApiKey { variable } = &self.auth { Some(variable) } else { None }
    }

    /// The environment that it was made with.
    pub fn environment(&self) -> &Env {
        &self.env
    }

    /// The address that its own settings send its requests to, if they name one.
    pub fn own_base_url(&self) -> Option<String> {
        Some(self.own_provider()?.1)
    }

    /// The same program, which sends its requests to `url` with `key`.
    #[must_use]
    pub fn through_meter(mut self, url: String, key: Secret) -> Self {
        self.meter = Some((url, key));
        self
    }

    /// The provider that the settings of `codex` choose, by its name if it has one, and its address.
    fn own_provider(&self) -> Option<(Option<String>, String)> {
        let home = self.home().filter(|_| self.program == Program::Codex)?;
        let settings: toml::Table =
            fs::read_to_string(home.join("config.toml")).ok()?.parse().ok()?;
        let own = || {
            let name = settings.get("model_provider")?.as_str()?;
            let url = settings.get("model_providers")?.get(name)?.get("base_url")?.as_str()?;
            Some((Some(name.to_owned()), url.to_owned()))
        };
        own().or_else(|| Some((None, settings.get("openai_base_url")?.as_str()?.to_owned())))
    }

    /// `command`, pointed at the meter if there is one.
    pub(crate) fn metered(&self, command: Command) -> Command {
        let Some((url, key)) = &self.meter else { return command };
        let command = command.var(self.program.key_variable(), key.expose());
        match self.program.dialect().base_url_variable {
            Some(variable) => command.var(variable, url),
            None => command.args(codex_arguments(self.own_provider().and_then(|it| it.0), url)),
        }
    }
}

fn codex_arguments(own_provider: Option<String>, url: &str) -> Vec<String> {
    let name = own_provider.as_deref().unwrap_or(CODEX_PROVIDER);
    let of_provider = [
        ("name", name),
        ("base_url", url),
        ("wire_api", "responses"),
        ("env_key", "CODEX_API_KEY"),
    ];
    let of_provider =
        of_provider.map(|(key, value)| format!("model_providers.{name}.{key}={}", json!(value)));
    // The meter cannot read a compressed request, or bound the cost of a search.
    let others =
        ["features.enable_request_compression=false", "web_search=\"disabled\""].map(str::to_owned);
    let settings =
        [format!("model_provider={}", json!(name))].into_iter().chain(of_provider).chain(others);
    settings.map(|setting| format!("--config={setting}")).collect()
}
