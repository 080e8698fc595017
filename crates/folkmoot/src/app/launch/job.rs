//! All that a run starts from. The trace holds it, so the files may be gone later.

mod identities;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use folkmoot_core::event::RunStarted;
use folkmoot_core::remote::PROVIDER;
use folkmoot_core::{Media, Message, Reasoning, Secret};
use folkmoot_mcp::McpClient;
use folkmoot_patterns::Thread;
use folkmoot_runtime::{Runtime, RuntimeBuilder};
use folkmoot_tasks::{RemoteAgent, RemoteProvider};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::attribution::Attribution;
use super::condition::Condition;
use super::links::Storage;
use crate::app::document::Fault;
use crate::app::plan_file::WorkTable;
use crate::app::providers::with;
use crate::app::sandbox::Confinement;
use crate::app::team_file::{Assembly, Connectivity, McpListing, TeamTable, Toolbox, Vars};
use crate::app::{AppError, Config, Exec, Launcher, Profile, TeamFile};

/// The key under which a job is stored in a run's input.
const KEY: &str = "team_run";

#[derive(Clone)]
pub(super) struct Job {
    pub(super) file: TeamFile,
    /// A factory's plan, whose agents are then those of `file`.
    pub(super) work: Option<WorkTable>,
    pub(super) request: String,
    pub(super) attachments: Vec<Media>,
    /// The thread as it was before this message; `None` until a new run has read it.
    pub(super) thread: Option<Thread>,
    pub(super) context: RunContext,
}

/// What the run took from outside its file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RunContext {
    forced_model: Option<String>,
    forced_reasoning: Option<Reasoning>,
    default_model: String,
    profiles: BTreeMap<String, Profile>,
    /// Where the command was started, which is where coding CLIs work.
    workdir: String,
    mcp_tools: McpListing,
    /// `None` until the run has been opened.
    pub(super) storage: Option<Storage>,
    /// The task that a worker ran this for.
    pub(super) task: Option<String>,
    /// The run that joins this one's records to its own, and so shows the same spend.
    pub(super) part_of: Option<String>,
    /// Whether a flag, and not the default, set its token cap.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_own_token_cap: bool,
    /// The conversation that came with that task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) history: Vec<Message>,
    #[serde(skip_serializing_if = "Vars::is_empty")]
    vars: Vars,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) conditions: Vec<Condition>,
    /// The thread that the request is a message of.
    pub(super) thread: Option<String>,
    /// Whether it is a fork, which starts from that thread and is not added to it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_beside_thread: bool,
    #[serde(flatten)]
    pub(super) attribution: Attribution,
    /// What stands for the API token that started it.
    pub(super) owner: Option<String>,
    /// The output limit that its caller asked for.
    pub(super) reply_tokens: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    team: TeamTable,
    factory: Option<WorkTable>,
    dir: String,
    request: String,
    /// The thread's images and PDFs are this many of the run's attachments, at their end.
    thread_before: Option<(Thread, usize)>,
    #[serde(flatten)]
    context: RunContext,
}

impl Job {
    pub(super) async fn new(
        config: &Config,
        file: TeamFile,
        work: Option<WorkTable>,
        request: String,
    ) -> Result<Self, AppError> {
        let workdir = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let context =
            RunContext { default_model: config.default_model(), workdir, ..RunContext::default() };
        Self { file, work, request, attachments: Vec::new(), thread: None, context }
            .with_profiles(config)
            .await
    }

    pub(super) fn recorded(started: &RunStarted) -> Result<Self, AppError> {
        if folkmoot_eval::JobRecording::is_job(started) {
            return Err(AppError::BadInput(format!(
                "{0} is a job of many runs; `folkmoot resume {0}` goes on with it, and `folkmoot fork {0}-1` forks its first run",
                started.run_id
            )));
        }
        if let Some(exec) = Exec::of(started) {
            let (id, line) = (&started.run_id, exec.command_line());
            return Err(AppError::BadInput(format!(
                "the run {id} is of a program of its own; `folkmoot exec --replay {id} -- {line}` replays it"
            )));
        }
        if started.input.get(KEY).is_none() {
            return Err(AppError::BadInput(format!(
                "the run {} was orchestrated by a program of its own, so only that program can run it again, \
                 on a tape from `folkmoot::trace::Trace`; `folkmoot trace` can inspect it",
                started.run_id
            )));
        }
        let mut job = Self::from_input(&started.input, &started.attachments)?;
        job.context.storage.get_or_insert_default();
        Ok(job)
    }

    /// The opposite of [`to_input`](Self::to_input) and [`files`](Self::files).
    pub(super) fn from_input(input: &Value, files: &[Media]) -> Result<Self, AppError> {
        let Stored { team, factory, dir, request, thread_before, context } =
            Stored::deserialize(&input[KEY]).map_err(|error| {
                AppError::BadInput(format!(
                    "cannot read the team in this trace ({error}); upgrade folkmoot"
                ))
            })?;
        let mut attachments = files.to_vec();
        let thread = thread_before.map(|(mut thread, files)| {
            *thread.files_mut() = attachments.split_off(attachments.len().saturating_sub(files));
            thread
        });
        Ok(Self {
            file: TeamFile::recorded(team, PathBuf::from(dir)),
            work: factory,
            attachments,
            thread,
            request,
            context,
        })
    }

    /// The job with another team file, or with another plan and its agents.
    pub(super) async fn with_files(
        self,
        config: &Config,
        files: Option<(TeamFile, Option<WorkTable>)>,
    ) -> Result<Self, AppError> {
        let Some((file, work)) = files else { return Ok(self) };
        let problem = match (&self.work, &work) {
            (Some(_), None) => {
                "this is a factory's run; resume it with its plan in `--team`, or leave that out"
            }
            (None, Some(_)) => "this is a team's run; give `--team` a team file, and not a plan",
            _ => {
                let request = work.as_ref().map_or(self.request, |work| work.goal.clone());
                return Self { file, work, request, ..self }.with_profiles(config).await;
            }
        };
        Err(AppError::BadInput(problem.to_owned()))
    }

    pub(super) fn has_other_work_than(&self, other: &Self) -> bool {
        json!(self.work) != json!(other.work)
    }

    pub(super) fn forcing(mut self, launcher: &Launcher) -> Self {
        self.context.forced_model = launcher.model.clone().or(self.context.forced_model);
        self.context.forced_reasoning = launcher.reasoning.or(self.context.forced_reasoning);
        let blanked = |(name, value): (&String, &String)| {
            (name.clone(), launcher.config.privacy().blanked(value))
        };
        self.context.vars.extend(launcher.vars.iter().map(blanked));
        self.context.attribution.extend(&launcher.attribution);
        if !launcher.conditions.is_empty() {
            self.context.conditions.clone_from(&launcher.conditions);
        }
        self
    }

    pub(super) fn workdir(&self) -> &Path {
        self.context.workdir.as_ref()
    }

    /// All images and PDFs that its trace must hold.
    pub(super) fn files(&mut self) -> Vec<Media> {
        let of_thread = self.thread.iter_mut().flat_map(|thread| thread.files_mut().iter());
        self.attachments.iter().chain(of_thread).cloned().collect()
    }

    pub(super) fn to_input(&self, assembly: &Assembly) -> Value {
        let stored = json!(Stored {
            team: self.file.table.clone(),
            factory: self.work.clone(),
            dir: self.file.dir.to_string_lossy().into_owned(),
            request: assembly.runtime.redact_content(&self.request).into_owned(),
            thread_before: None,
            context: RunContext { mcp_tools: McpListing::new(), ..self.context.clone() },
        });
        let mut stored = assembly.runtime.redact_json(stored);
        drop_nulls(&mut stored);
        stored["mcp_tools"] = json!(assembly.toolbox.listing);
        if let Some(mut thread) = self.thread.clone() {
            let files = std::mem::take(thread.files_mut()).len();
            stored["thread_before"] = assembly.runtime.redact_json(json!((thread, files)));
        }
        json!({ KEY: stored })
    }

    pub(super) fn runtime(
        &self,
        (config, table): (&Config, &TeamTable),
        remote: Option<RemoteProvider>,
        connectivity: Connectivity,
    ) -> Result<RuntimeBuilder, AppError> {
        let (own, is_live) = (&table.providers, connectivity != Connectivity::Offline);
        if is_live {
            let check = |table: &TeamTable| config.check_providers(&table.providers);
            self.file.table.check_tree(&check).map_err(|fault| self.file.locate(fault))?;
        }
        let runtime =
            config.runtime_with(own, &self.file.dir).default_model(&self.context.default_model);
        let runtime = with(runtime, remote, |runtime, remote| runtime.provider(PROVIDER, remote));
        let passed = table
            .tree()
            .into_iter()
            .flat_map(TeamTable::secret_variables)
            .filter_map(|name| config.env().get(name));
        let runtime = passed.map(Secret::new).fold(runtime, RuntimeBuilder::secret);
        let is_foreign_called = is_live && self.context.forced_model.is_none();
        let runtime = if is_foreign_called {
            table.install_foreign_agents(config, runtime)?
        } else {
            runtime
        };
        let mut profiles = self.context.profiles.iter().filter(|_| is_live);
        profiles.try_fold(runtime, |runtime, (name, profile)| {
            let sandbox = table.sandbox_keys().confinement(&self.file.dir, config);
            profile.install(name, (config, own), (self.workdir(), sandbox), runtime)
        })
    }

    /// Makes the tools, and starts the MCP servers, which end when their clients are dropped.
    pub(super) async fn assemble(
        &self,
        (config, table): (&Config, TeamTable),
        (runtime, delegates): (Runtime, Vec<RemoteAgent>),
        connectivity: Connectivity,
    ) -> Result<(Assembly, Vec<McpClient>), AppError> {
        let RunContext { profiles, forced_model, default_model, history, thread, .. } =
            self.context.clone();
        let outermost = Assembly {
            meter: table
                .tree()
                .iter()
                .any(|it| it.has_metered_tools())
                .then(|| config.meter(&table.providers)),
            confinement: None,
            table,
            dir: self.file.dir.clone(),
            config: config.clone(),
            profiles,
            forced_model,
            default_model,
            runtime: runtime.clone(),
            toolbox: Toolbox::default(),
            connectivity,
            delegates,
            history,
            thread_memory: thread.map(|name| config.threads().memory_dir(&name)).transpose()?,
            nested: BTreeMap::new(),
        };
        self.equip(outermost, self.context.mcp_tools.clone()).await.map_err(|fault| {
            AppError::BadInput(runtime.redact(&self.file.locate(fault).to_string()).into_owned())
        })
    }

    /// Gives `assembly` its tools, and the assemblies of the teams within it.
    fn equip(
        &self,
        mut assembly: Assembly,
        recorded: McpListing,
    ) -> BoxFuture<'_, Result<(Assembly, Vec<McpClient>), Fault>> {
        Box::pin(async move {
            let own = assembly.table.sandbox_keys().confinement(&assembly.dir, &assembly.config);
            assembly.confinement = Confinement::strictest(assembly.confinement.take(), own);
            let Assembly { table, dir, config, runtime, connectivity, meter, .. } = &assembly;
            let (folders, outside) =
                ((&**dir, self.workdir()), (config.env(), runtime.secrets(), meter.as_ref()));
            let (mut toolbox, mut servers) =
                Toolbox::fill(table, folders, outside, *connectivity, &recorded).await?;
            let mut nested = BTreeMap::new();
            for (member, file) in &table.included.teams {
                let inner = Assembly {
                    table: file.table.clone(),
                    dir: file.dir.clone().into(),
                    ..assembly.clone()
                };
                let own = |(server, specs): (&String, &Vec<_>)| {
                    Some((
                        server.strip_prefix(member)?.strip_prefix('/')?.to_owned(),
                        specs.clone(),
                    ))
                };
                let recorded = recorded.iter().filter_map(own).collect();
                let (inner, its_servers) =
                    self.equip(inner, recorded).await.map_err(|fault| file.outward(fault))?;
                toolbox.absorb(member, &inner.toolbox).map_err(|fault| file.outward(fault))?;
                servers.extend(its_servers);
                nested.insert(member.clone(), inner);
            }
            (assembly.toolbox, assembly.nested) = (toolbox, nested);
            Ok((assembly, servers))
        })
    }
}

/// The task that a worker did this run for, if one did.
pub(in crate::app) fn task_of(started: &RunStarted) -> Option<String> {
    started.input[KEY]["task"].as_str().map(str::to_owned)
}

/// Takes out the settings that were not made. TOML has no null, so none is the user's.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        _ => {}
    }
}
