//! Which providers, programs and profiles are usable, and why not.

mod live;

use std::path::Path;

use folkmoot_coding_cli::{Auth, CodingCli, Program};
use folkmoot_core::{Env, Provider};
use folkmoot_providers::http::HttpProviderBuilder;
use serde::Serialize;

pub use self::live::{Check, CheckState, Trial, TrialReport};
use super::config::EMBEDDED_MODEL;
use super::providers::ProviderTables;
use super::{AppError, Config};

/// The state of one provider, program or profile.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is.
    pub kind: FindingKind,
    /// Its name.
    pub name: String,
    /// Whether all that it needs is in place. No server is asked.
    pub usable: bool,
    /// What it is set to, or how to mend it.
    pub detail: String,
}

/// What a [`Finding`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A source of models.
    Provider,
    /// A coding CLI, or the sandbox.
    Program,
    /// A profile.
    Profile,
}

impl Finding {
    fn new(kind: FindingKind, name: impl Into<String>, state: Result<String, AppError>) -> Self {
        Self {
            kind,
            name: name.into(),
            usable: state.is_ok(),
            detail: state.unwrap_or_else(|error| error.to_string()),
        }
    }
}

impl Config {
    /// Looks at every provider, program and profile, and tries the sandbox. Nothing is sent.
    ///
    /// # Errors
    /// When the profiles cannot be listed.
    pub fn diagnose(&self) -> Result<Vec<Finding>, AppError> {
        let none = ProviderTables::new();
        let http = |name| {
            let provider = self.http_provider(name, &none).and_then(HttpProviderBuilder::build)?;
            provider.model("any")?;
            Ok(format!("{} at {}", provider.api(), provider.base_url()))
        };
        let mut findings: Vec<Finding> = self
            .provider_names(&none)
            .into_iter()
            .map(|name| Finding::new(FindingKind::Provider, name, http(name)))
            .collect();

        let local = self.runtime().build().model(EMBEDDED_MODEL).map_err(AppError::from);
        let local = local.map(|_| "a small model that is downloaded on first use".to_owned());
        findings.push(Finding::new(FindingKind::Provider, "local", local));
        findings.push(Finding::new(
            FindingKind::Provider,
            "mock",
            Ok("canned answers, for dry runs".to_owned()),
        ));
        for program in Program::ALL {
            findings.push(Finding::new(
                FindingKind::Program,
                program.to_string(),
                is_installed(*program, self.env()),
            ));
        }
        let sandbox =
            self.check_sandbox().map(|()| "bubblewrap can confine programs here".to_owned());
        findings.push(Finding::new(FindingKind::Program, "sandbox", sandbox));
        findings.extend(self.profiles().names()?.iter().map(|name| self.diagnose_profile(name)));
        Ok(findings)
    }

    /// Looks at one profile.
    pub fn diagnose_profile(&self, name: &str) -> Finding {
        let state = || {
            let profile = self.profiles().get(name)?;
            let runtime = profile.install(
                name,
                (self, &ProviderTables::new()),
                (Path::new("."), None),
                self.runtime(),
            )?;
            let model = profile.model_id(name);
            if folkmoot_core::remote::profile_of(&model).is_none() {
                runtime.build().model(&model)?;
            }
            Ok(profile.summary())
        };
        Finding::new(FindingKind::Profile, name, state())
    }
}

/// Signing in is a profile's matter, so the check is given a stand-in for the key.
fn is_installed(program: Program, env: &Env) -> Result<String, AppError> {
    let variable = program.key_variable();
    let cli = CodingCli::new(program, &env.clone().with(variable, "unused"));
    cli.auth(Auth::ApiKey { variable: variable.to_owned() }).check()?;
    Ok(format!("installed; use it with `folkmoot profile create NAME --tool {program}`"))
}
