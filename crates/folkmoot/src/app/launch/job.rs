//! All that a team's run starts from. The trace holds it, so the files may be gone later.

use std::collections::BTreeMap;
use std::path::PathBuf;

use folkmoot_core::Secret;
use folkmoot_core::event::RunStarted;
use folkmoot_runtime::{Runtime, RuntimeBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::app::document::Fault;
use crate::app::team_file::{Assembly, McpListing, Reach, TeamTable, Toolbox};
use crate::app::{AppError, Config, Profile, TeamFile};

/// The key under which a job is stored in a run's input.
const KEY: &str = "team_run";

pub(super) struct Job {
    pub(super) file: TeamFile,
    pub(super) request: String,
    setting: Setting,
}

/// What the run took from outside its team file.
#[derive(Clone, Serialize, Deserialize)]
struct Setting {
    forced_model: Option<String>,
    default_model: String,
    #[serde(default)]
    profiles: BTreeMap<String, Profile>,
    /// Where the command was started, which is where coding CLIs work.
    workdir: String,
    #[serde(default)]
    mcp_tools: McpListing,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    team: TeamTable,
    dir: String,
    request: String,
    #[serde(flatten)]
    setting: Setting,
}

impl Job {
    pub(super) fn new(config: &Config, file: TeamFile, request: String) -> Result<Self, AppError> {
        let workdir = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let setting = Setting {
            forced_model: None,
            default_model: config.default_model(),
            profiles: BTreeMap::new(),
            mcp_tools: McpListing::new(),
            workdir,
        };
        Self { file, request, setting }.with_profiles(config)
    }

    pub(super) fn recorded(started: &RunStarted) -> Result<Self, AppError> {
        let Some(stored) = started.input.get(KEY) else {
            return Err(AppError::BadInput(format!(
                "the run {} was orchestrated by a program of its own, so only that program can run it again, \
                 on a tape from `folkmoot::trace::Trace`; `folkmoot trace` can inspect it",
                started.run_id
            )));
        };
        let Stored { team, dir, request, setting } =
            Stored::deserialize(stored).map_err(|error| {
                AppError::BadInput(format!(
                    "cannot read the team in this trace ({error}); upgrade folkmoot"
                ))
            })?;
        Ok(Self { file: TeamFile::recorded(team, PathBuf::from(dir)), request, setting })
    }

    pub(super) fn with_team(
        self,
        config: &Config,
        file: Option<TeamFile>,
    ) -> Result<Self, AppError> {
        match file {
            Some(file) => Self { file, ..self }.with_profiles(config),
            None => Ok(self),
        }
    }

    pub(super) fn forcing(mut self, model: Option<String>) -> Self {
        self.setting.forced_model = model.or(self.setting.forced_model);
        self
    }

    fn with_profiles(mut self, config: &Config) -> Result<Self, AppError> {
        for (position, name) in self.file.table.profiles() {
            if !self.setting.profiles.contains_key(name) {
                let located = |error| {
                    self.file.locate(Fault::at("profile", error).under(position).under("agents"))
                };
                self.setting
                    .profiles
                    .insert(name.to_owned(), config.profiles().get(name).map_err(located)?);
            }
        }
        Ok(self)
    }

    pub(super) fn to_input(&self, runtime: &Runtime, toolbox: &Toolbox) -> Value {
        let mut stored = json!(Stored {
            team: self.file.table.clone(),
            dir: self.file.dir.to_string_lossy().into_owned(),
            request: self.request.clone(),
            setting: Setting { mcp_tools: McpListing::new(), ..self.setting.clone() },
        });
        tidy(&mut stored, runtime);
        stored["mcp_tools"] = json!(toolbox.listing);
        json!({ KEY: stored })
    }

    pub(super) fn runtime(
        &self,
        config: &Config,
        is_live: bool,
    ) -> Result<RuntimeBuilder, AppError> {
        let own = &self.file.table.providers;
        if is_live {
            config.check_providers(own).map_err(|fault| self.file.locate(fault))?;
        }
        let runtime =
            config.runtime_with(own, &self.file.dir).default_model(&self.setting.default_model);
        let passed = self.file.table.secret_variables().filter_map(|name| config.env().get(name));
        let runtime = passed.map(Secret::new).fold(runtime, RuntimeBuilder::secret);
        let mut profiles = self.setting.profiles.iter().filter(|_| is_live);
        profiles.try_fold(runtime, |runtime, (name, profile)| {
            profile.install(name, config, own, self.setting.workdir.as_ref(), runtime)
        })
    }

    pub(super) async fn toolbox(
        &self,
        config: &Config,
        runtime: &Runtime,
        reach: Reach,
    ) -> Result<Toolbox, AppError> {
        let (folders, outside) =
            ((&*self.file.dir, self.setting.workdir.as_ref()), (config.env(), runtime.secrets()));
        let filled =
            Toolbox::fill(&self.file.table, folders, outside, reach, &self.setting.mcp_tools).await;
        filled.map_err(|fault| {
            AppError::BadInput(runtime.redact(&self.file.locate(fault).to_string()).into_owned())
        })
    }

    pub(super) fn assembly<'a>(
        &'a self,
        config: &'a Config,
        runtime: &'a Runtime,
        toolbox: &'a Toolbox,
        reach: Reach,
    ) -> Assembly<'a> {
        Assembly {
            table: &self.file.table,
            dir: &self.file.dir,
            config,
            profiles: &self.setting.profiles,
            forced_model: self.setting.forced_model.as_deref(),
            default_model: &self.setting.default_model,
            runtime,
            toolbox,
            reach,
        }
    }
}

/// Takes out keys, and the settings that were not made. TOML has no null, so none is the user's.
fn tidy(value: &mut Value, runtime: &Runtime) {
    match value {
        Value::String(text) => *text = runtime.redact(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(item, runtime)),
        Value::Object(fields) => fields.retain(|_, field| {
            tidy(field, runtime);
            !field.is_null()
        }),
        _ => {}
    }
}
