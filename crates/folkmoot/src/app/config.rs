//! The settings folder and the environment.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use etcetera::BaseStrategy;
use folkmoot_a2a::Cancellations;
use folkmoot_cognition::memory::Memory;
use folkmoot_core::remote;
use folkmoot_core::{Env, ModelError, Secret};
use folkmoot_meter::{Meter, OuterMeter};
use folkmoot_providers::http::{HttpProvider, HttpProviderBuilder, SharedLimits, named_providers};
use folkmoot_providers::mock::Mock;
use folkmoot_runtime::{Runtime, RuntimeBuilder};
use folkmoot_tasks::Hub;
use folkmoot_trace::TraceDir;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::document::{Document, Fault};
use super::privacy::Privacy;
use super::providers::{ProviderTables, Unusable, above_zero, with};
use super::team_file::Texts;
use super::{AppError, History, Launcher, Profiles, Threads};

pub(super) const EMBEDDED_MODEL: &str = "local/default";

/// What a user has set up: the environment, and `FOLKMOOT_HOME` with its `config.toml`, profiles
/// and traces.
#[derive(Clone)]
pub struct Config {
    env: Env,
    home: PathBuf,
    model: Option<String>,
    providers: ProviderTables,
    /// One count for all runs of this process.
    limits: SharedLimits,
    hub: Arc<OnceCell<Hub>>,
    history: History,
    privacy: Privacy,
    keep_traces_for: Option<Duration>,
    foreign_cancellations: Cancellations,
    /// Whether this system can confine programs, once that has been tried.
    sandbox: Arc<OnceLock<Result<(), AppError>>>,
    sandbox_helper: Option<PathBuf>,
    /// The embedded models, if they outlast a run.
    #[cfg(feature = "local")]
    kept_local: Option<folkmoot_local::LocalProvider>,
    #[cfg(feature = "local")]
    on_local_progress: Option<Arc<dyn Fn(folkmoot_local::Progress) + Send + Sync>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    version: Option<u32>,
    model: Option<String>,
    providers: ProviderTables,
    secret_env: Texts,
    redact: Texts,
    traces: TracesTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TracesTable {
    keep_days: Option<u32>,
}

/// Refuses a file that says it needs a later release. A file with no `version` is of the first.
pub(super) fn check_version(version: Option<u32>) -> Result<(), Fault> {
    match version {
        None | Some(1) => Ok(()),
        Some(other) => Err(Fault::at(
            "version",
            format!("this release reads `version = 1`, not {other}; upgrade folkmoot"),
        )),
    }
}

impl Config {
    /// Reads `config.toml` in `FOLKMOOT_HOME`, if there is one. The home defaults to `folkmoot` in
    /// the platform's data folder.
    ///
    /// # Errors
    /// When that file is wrong, or there is no home.
    pub fn load(env: Env) -> Result<Self, AppError> {
        let home = match env.get("FOLKMOOT_HOME") {
            Some(home) => PathBuf::from(home),
            None => etcetera::base_strategy::choose_native_strategy()
                .map_err(|_| {
                    AppError::BadInput("this user has no home folder; set FOLKMOOT_HOME".into())
                })?
                .data_dir()
                .join("folkmoot"),
        };
        let home = std::path::absolute(&home).unwrap_or(home);
        let mut config = Self {
            env,
            history: History::new(&home),
            home,
            privacy: Privacy::default(),
            keep_traces_for: None,
            foreign_cancellations: Cancellations::default(),
            model: None,
            providers: ProviderTables::new(),
            limits: SharedLimits::default(),
            hub: Arc::default(),
            sandbox: Arc::default(),
            sandbox_helper: None,
            #[cfg(feature = "local")]
            kept_local: None,
            #[cfg(feature = "local")]
            on_local_progress: None,
        };
        let path = config.home.join("config.toml");
        if path.exists() {
            let document = Document::read(&path)?;
            let file: ConfigFile = document.parse()?;
            let checked =
                check_version(file.version).and_then(|()| config.check_providers(&file.providers));
            checked.map_err(|fault| document.locate(fault))?;
            if let Some(model) =
                file.model.as_ref().filter(|it| !it.trim_matches('/').contains('/'))
            {
                let problem = format!("`{model}` is not a model; write it as provider/model");
                return Err(document.locate(Fault::at("model", problem)));
            }
            let keep_days = file.traces.keep_days;
            above_zero("keep_days", keep_days).map_err(|it| document.locate(it.under("traces")))?;
            config.keep_traces_for = keep_days.map(|days| Duration::from_hours(24) * days);
            config.privacy = Privacy::new(&file.secret_env, &file.redact, &config.env)
                .map_err(|fault| document.locate(fault))?;
            (config.model, config.providers) = (file.model, file.providers);
            config.providers.values_mut().for_each(|table| table.home.clone_from(&config.home));
        }
        Ok(config)
    }

    /// Sets what is told of the embedded model's download and loading.
    #[cfg(feature = "local")]
    #[must_use]
    pub fn on_local_progress(
        mut self,
        report: impl Fn(folkmoot_local::Progress) + Send + Sync + 'static,
    ) -> Self {
        self.on_local_progress = Some(Arc::new(report));
        self
    }

    /// Has all its runs share one copy of each embedded model, which then stays in memory.
    #[doc(hidden)]
    #[must_use]
    pub fn keeping_local_models(self) -> Self {
        Self {
            #[cfg(feature = "local")]
            kept_local: Some(folkmoot_local::LocalProvider::new(&self.env)),
            ..self
        }
    }

    /// Names the `folkmoot` command, through which a metered program in a sandbox reaches the meter.
    #[must_use]
    pub fn sandbox_helper(self, command: impl Into<PathBuf>) -> Self {
        Self { sandbox_helper: Some(command.into()), ..self }
    }

    /// Keeps this key from models, tools and traces too.
    #[must_use]
    pub fn secret(mut self, secret: Secret) -> Self {
        self.privacy.add_secret(secret);
        self
    }

    pub(super) fn check_sandbox(&self) -> Result<(), AppError> {
        let check = || folkmoot_tools::Sandbox::check(self.env.get("PATH").unwrap_or_default());
        self.sandbox
            .get_or_init(|| check().map_err(|error| AppError::BadInput(error.to_string())))
            .clone()
    }

    /// The settings folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub(super) fn env(&self) -> &Env {
        &self.env
    }

    pub(super) fn hub_cell(&self) -> &OnceCell<Hub> {
        &self.hub
    }

    /// Where runs are recorded.
    pub fn traces(&self) -> TraceDir {
        TraceDir::new(self.home.join("traces"))
    }

    /// The runs that are recorded here, and what they cost.
    #[doc(hidden)]
    pub fn history(&self) -> History {
        self.history.clone()
    }

    pub(super) fn privacy(&self) -> &Privacy {
        &self.privacy
    }

    pub(super) fn keep_traces_for(&self) -> Option<Duration> {
        self.keep_traces_for
    }

    pub(super) fn foreign_cancellations(&self) -> &Cancellations {
        &self.foreign_cancellations
    }

    /// The user's profiles.
    pub fn profiles(&self) -> Profiles {
        Profiles::new(self.home.join("profiles"))
    }

    /// The user's threads.
    pub fn threads(&self) -> Threads {
        Threads::new(self.home.join("threads"), self.is_on_nats().then(|| self.clone()))
    }

    /// The notes that are kept under `name`. `memory = true` in a team file means `TEAM/AGENT`.
    pub fn memory(&self, name: impl Into<String>) -> Memory {
        Memory::new(self.home.join("memory"), name)
    }

    /// The names under which notes are kept. Safe to cancel.
    pub async fn memory_names(&self) -> Result<Vec<String>, AppError> {
        Ok(Memory::names(self.home.join("memory")).await?)
    }

    /// The model of agents that name none: `FOLKMOOT_MODEL`, else the `model` of `config.toml`, else
    /// that of the first provider whose usual key variable is set, else the embedded one. Nothing
    /// is probed.
    pub fn default_model(&self) -> String {
        let keyed = || {
            let has_key = |variables: &[&str]| {
                variables.iter().any(|variable| self.env.get(variable).is_some())
            };
            let provider =
                named_providers().iter().find(|provider| has_key(provider.key_variables()))?;
            Some(format!("{}/{}", provider.name(), provider.default_model()))
        };
        self.env
            .get("FOLKMOOT_MODEL")
            .map(str::to_owned)
            .or_else(|| self.model.clone())
            .or_else(keyed)
            .unwrap_or_else(|| EMBEDDED_MODEL.to_owned())
    }

    /// A runtime with every provider and the default model, which records each run in the home.
    pub fn runtime(&self) -> RuntimeBuilder {
        self.runtime_with(&ProviderTables::new(), Path::new(""))
    }

    /// Starts to set up a run of a team file or of a recording.
    pub fn launcher(&self) -> Launcher {
        Launcher::new(self.clone())
    }

    /// The same with a team's own providers, and its folder for the paths of local models.
    pub(super) fn runtime_with(&self, own: &ProviderTables, dir: &Path) -> RuntimeBuilder {
        let no_hub = ModelError::setup(
            "a remote agent needs the hub; give the runtime the provider `remote`, from `Hub::remote`",
        );
        let mut runtime = Runtime::builder()
            .default_model(self.default_model())
            .recorder(self.traces())
            .provider("mock", Mock::new().keep_requests(false))
            .provider("local", self.local_provider(dir))
            .provider(remote::PROVIDER, Unusable(no_hub));
        for name in self.provider_names(own) {
            runtime = match self.http_provider(name, own).and_then(HttpProviderBuilder::build) {
                Ok(provider) => runtime.provider(name, provider),
                Err(error) => runtime.provider(name, Unusable(error)),
            };
        }
        // Keys that this run does not use are keys all the same.
        let usual = named_providers()
            .iter()
            .flat_map(|provider| provider.key_variables())
            .map(|it| (*it).to_owned());
        let variables = usual.chain(["HF_TOKEN".to_owned()]).chain(self.profiles().key_variables());
        variables
            .filter_map(|variable| self.env.get(&variable))
            .map(Secret::new)
            .chain(self.hub_secrets())
            .fold(self.privacy.apply(runtime), RuntimeBuilder::secret)
    }

    /// A meter with every provider that takes a key.
    pub(super) fn meter(&self, own: &ProviderTables) -> Meter {
        // Who uses only `codex` has their key for OpenAI under its name.
        let codex_key = self.env.get("CODEX_API_KEY").map(Secret::new);
        let provider = |name: &str| {
            let builder = self.http_provider(name, own)?;
            let lacks_key = name == "openai" && builder.clone().build()?.relay("any").is_err();
            with(builder, codex_key.clone().filter(|_| lacks_key), HttpProviderBuilder::api_key)
                .build()
        };
        let meter = with(Meter::new(), self.sandbox_helper.as_ref(), Meter::sandbox_helper);
        self.provider_names(own)
            .into_iter()
            .fold(meter, |meter, name| meter.try_provider(name, provider(name)))
    }

    pub(super) fn provider_names<'a>(&'a self, own: &'a ProviderTables) -> Vec<&'a str> {
        let declared = self.providers.keys().chain(own.keys()).map(String::as_str);
        let mut seen = BTreeSet::new();
        named_providers()
            .iter()
            .map(|it| it.name())
            .chain(declared)
            .filter(|name| seen.insert(*name))
            .collect()
    }

    /// What `name` means: the provider known by it, then `config.toml`, then the team's table.
    pub(super) fn http_provider(
        &self,
        name: &str,
        own: &ProviderTables,
    ) -> Result<HttpProviderBuilder, ModelError> {
        let tables = || [self.providers.get(name), own.get(name)].into_iter().flatten();
        let outer_meter = OuterMeter::of(&self.env);
        if let Some((what, variable)) = tables()
            .find_map(|table| table.unset_variable(&self.env))
            .filter(|_| outer_meter.is_none())
        {
            return Err(ModelError::setup(format!(
                "the provider `{name}` takes {what} from {variable}; set that variable"
            )));
        }
        match self.layered(name, own) {
            Ok(Some(builder)) => {
                let builder = builder.shared_limits(self.limits.clone());
                match outer_meter {
                    Some(meter) => meter.redirect(name, builder),
                    None => Ok(builder),
                }
            }
            Ok(None) => Err(ModelError::setup(format!(
                "`{name}` is no provider that takes a key; declare it under [providers.{name}]"
            ))),
            Err(fault) => Err(ModelError::setup(fault.to_string())),
        }
    }

    fn layered(
        &self,
        name: &str,
        own: &ProviderTables,
    ) -> Result<Option<HttpProviderBuilder>, Fault> {
        let mut tables = [&self.providers, own]
            .into_iter()
            .filter_map(|tables: &BTreeMap<_, _>| tables.get(name));
        tables.try_fold(HttpProvider::named(name, &self.env), |base, table| {
            table.apply(name, base, &self.env).map(Some)
        })
    }

    pub(super) fn check_providers(&self, own: &ProviderTables) -> Result<(), Fault> {
        for name in own.keys() {
            let fault = |message: String| Fault::at(name, message).under("providers");
            if matches!(name.as_str(), "local" | "mock" | remote::PROVIDER)
                || name.is_empty()
                || name.contains(['/', '@'])
            {
                return Err(fault(format!(
                    "a provider cannot be called `{name}`; choose another name, without / or @"
                )));
            }
            let builder =
                self.layered(name, own).map_err(|fault| fault.under(name).under("providers"))?;
            builder
                .map(HttpProviderBuilder::build)
                .transpose()
                .map_err(|error| fault(error.to_string()))?;
        }
        Ok(())
    }

    #[cfg(feature = "local")]
    fn local_provider(&self, dir: &Path) -> folkmoot_local::LocalProvider {
        let new = || folkmoot_local::LocalProvider::new(&self.env);
        let provider = self.kept_local.clone().unwrap_or_else(new).base_dir(dir);
        with(provider, self.on_local_progress.clone(), |provider, report| {
            provider.on_progress(move |progress| report(progress))
        })
    }

    #[cfg(not(feature = "local"))]
    fn local_provider(&self, _: &Path) -> Unusable {
        Unusable(ModelError::setup(
            "this build has no embedded model; name another model, set a provider's key, or build with the `local` feature",
        ))
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("home", &self.home).finish_non_exhaustive()
    }
}
