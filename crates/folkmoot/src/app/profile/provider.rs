//! The provider that a profile is of its own: a program, or a provider with another key.

use std::path::Path;

use folkmoot_coding_cli::{Auth, CodingCli};
use folkmoot_core::{ModelError, Provider};
use folkmoot_meter::{Meter, MeteredCli, ProgramAgent};
use folkmoot_providers::http::HttpProvider;
use folkmoot_runtime::RuntimeBuilder;

use super::{Profile, SignIn};
use crate::app::providers::{PriceTable, ProviderTables, Unusable, seconds, with};
use crate::app::sandbox::Confinement;
use crate::app::words::Word;
use crate::app::{AppError, Config};

impl Profile {
    /// The id of its model. A program or a key of its own makes it a provider of its own.
    pub(in crate::app) fn model_id(&self, name: &str) -> String {
        let model = self.model.as_deref().unwrap_or("default");
        match (self.tool, model.split_once('/')) {
            _ if self.command.is_some() => format!("program@{name}/{model}"),
            (Some(Word(tool)), _) => format!("{tool}@{name}/{model}"),
            (None, Some((provider, model))) if self.key_env.is_some() => {
                format!("{provider}@{name}/{model}")
            }
            _ => model.to_owned(),
        }
    }

    /// Adds the provider that [`model_id`](Self::model_id) names, if it is the profile's own.
    /// `outer` is the sandbox of the team.
    pub(in crate::app) fn install(
        &self,
        name: &str,
        (config, own): (&Config, &ProviderTables),
        (workdir, outer): (&Path, Option<Confinement>),
        runtime: RuntimeBuilder,
    ) -> Result<RuntimeBuilder, AppError> {
        let id = self.model_id(name);
        let target = (runtime, id.split('/').next().unwrap_or_default(), name);
        let timeout = seconds("timeout_seconds", self.timeout_seconds)?;
        let price = self.price.map(PriceTable::price).transpose()?;
        if let Some(words) = &self.command {
            let program = config.meter(own).program(&id, words, config.env())?.workdir(workdir);
            let program =
                with(with(program, timeout, ProgramAgent::timeout), price, ProgramAgent::price);
            let Some(confinement) = Confinement::strictest(outer, self.confinement(name, config))
            else {
                return Ok(add(target, Ok(program)));
            };
            let checked =
                config.check_sandbox().map_err(|error| ModelError::setup(error.to_string()));
            return Ok(add(target, checked.map(|()| program.sandbox(confinement.around(workdir)))));
        }
        if let Some(cli) = self.coding_cli(name, config)? {
            let cli = with(
                with(cli.workdir(workdir), timeout, CodingCli::timeout),
                price,
                CodingCli::price,
            );
            return Ok(add(target, metered(cli, config, own)));
        }
        let (Some(variable), Some((base, _))) = (&self.key_env, target.1.split_once('@')) else {
            return Ok(target.0);
        };
        Ok(add(
            target,
            config
                .http_provider(base, own)
                .and_then(|it| it.api_key_env(variable, config.env()).build()),
        ))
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
            .config_dir(config.profiles().dir(name)?.join("config"));
        Ok(Some(cli.auth(auth).access(self.access.unwrap_or_default().0)))
    }
}

/// A provider that cannot be used fails only for those who use it.
fn add(
    (runtime, name, profile): (RuntimeBuilder, &str, &str),
    provider: Result<impl Provider, ModelError>,
) -> RuntimeBuilder {
    match provider {
        Ok(provider) => runtime.provider(name, provider),
        Err(error) => runtime
            .provider(name, Unusable(ModelError::setup(format!("profile `{profile}`: {error}")))),
    }
}

/// Its key goes where the program's own settings would send it, and else to the provider of that name.
fn metered(
    cli: CodingCli,
    config: &Config,
    own: &ProviderTables,
) -> Result<MeteredCli, ModelError> {
    cli.check()?;
    let (name, env) = (cli.provider_name(), config.env());
    let Some(variable) = cli.key_variable() else { return Ok(Meter::new().coding_cli(cli)) };
    let provider = match cli.own_base_url().zip(HttpProvider::named(name, env)) {
        Some((url, usual)) => usual.base_url(url),
        None => config.http_provider(name, own)?,
    };
    Ok(Meter::new().provider(name, provider.api_key_env(variable, env).build()?).coding_cli(cli))
}
