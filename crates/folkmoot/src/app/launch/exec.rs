//! Running anybody's program under a budget, with its requests to models recorded.

mod child;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_coding_cli::Program;
use folkmoot_core::event::RunStarted;
use folkmoot_core::journal::Mode;
use folkmoot_core::{Budget, BudgetExhausted, Error, Spend, Status, Tape};
use folkmoot_meter::{Endpoint, Playback};
use folkmoot_patterns::Team;
use folkmoot_process::Command;
use folkmoot_runtime::{Outcome, Pool};
use folkmoot_trace::{FileJournal, Trace};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc::Receiver;

use self::child::Child;
use super::Launcher;
use super::attribution::{Attribution, SharedBudgets};
use super::recording::Recording;
use crate::app::providers::{ProviderTables, variable_name, with};
use crate::app::sandbox::SandboxKeys;
use crate::app::team_file::Texts;
use crate::app::words::Word;
use crate::app::{AppError, Config, SandboxMode};

/// The key under which it is stored in a run's input.
const KEY: &str = "exec";

/// A program to run, and what it may do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exec {
    #[serde(skip)]
    exact_command: Vec<OsString>,
    command: Vec<String>,
    dir: String,
    sandbox: SandboxKeys,
    pass_env: Vec<String>,
    #[serde(flatten)]
    attribution: Attribution,
}

/// A program that is ready to start.
#[derive(Debug)]
pub struct OpenExec {
    name: String,
    child: Child,
    endpoint: Endpoint,
    playback: Arc<Playback>,
    /// `None` in a replay.
    pool: Option<Pool>,
    budgets: SharedBudgets,
    config: Config,
    /// Whether its token cap is the default, which nobody set.
    pub has_default_cap: bool,
    /// Whether it runs in a sandbox.
    pub is_confined: bool,
    /// The variables that look like keys, and that the program does not get.
    pub withheld: Vec<String>,
}

/// How a program's run ended.
#[derive(Debug, Default)]
pub struct ExecReport {
    /// The program's exit code, as a shell gives it; `None` if it did not end by itself.
    pub code: Option<u8>,
    /// How the run ended.
    pub status: Status,
    /// What went wrong, other than the program's own failure.
    pub error: Option<String>,
    /// What the run has been charged.
    pub spend: Spend,
    /// The cap whose lower output limit the last reply ran into, if it did.
    pub cut_by: Option<BudgetExhausted>,
    /// The recorded replies that a replay did not ask for.
    pub unused_replies: usize,
}

impl Exec {
    /// `command` in the current folder, with no sandbox.
    pub fn new(command: Vec<OsString>) -> Self {
        let dir = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        Self { exact_command: command, command: words, dir, ..Self::default() }
    }

    /// Confines it, but for these paths to read and to write, and perhaps the network.
    #[must_use]
    pub fn sandbox(
        self,
        mode: SandboxMode,
        [read, write]: [Vec<String>; 2],
        network: bool,
    ) -> Self {
        let sandbox = SandboxKeys {
            mode: Some(Word(mode)),
            read: Texts::Many(read),
            write: Texts::Many(write),
            network,
        };
        Self { sandbox, ..self }
    }

    /// Lets it have these variables, though they look like keys.
    #[must_use]
    pub fn pass_env(self, pass_env: Vec<String>) -> Self {
        Self { pass_env, ..self }
    }

    /// The program of a recorded run, if it is one of `exec`.
    pub fn of(started: &RunStarted) -> Option<Self> {
        let stored = Self::deserialize(started.input.get(KEY)?).ok()?;
        Some(Self { exact_command: stored.command.iter().map(OsString::from).collect(), ..stored })
    }

    /// Its command, as it would be typed.
    pub(crate) fn command_line(&self) -> String {
        shlex::try_join(self.command.iter().map(String::as_str))
            .unwrap_or_else(|_| self.command.join(" "))
    }

    fn name(&self) -> String {
        let program = self.command.first().map(Path::new).and_then(Path::file_stem);
        program.map_or("program".into(), |name| name.to_string_lossy()).into_owned()
    }
}

fn recorded_exec(started: &RunStarted) -> Result<Exec, AppError> {
    Exec::of(started).ok_or_else(|| {
        let id = &started.run_id;
        AppError::BadInput(format!(
            "the run {id} was not made by `folkmoot exec`; `folkmoot replay {id}` replays it"
        ))
    })
}

#[doc(hidden)]
impl Launcher {
    /// Opens a new run of a program. With no cap at all, it gets the token cap of a team.
    pub async fn exec(self, exec: Exec) -> Result<OpenExec, AppError> {
        let has_cap = self.max_tokens.is_some()
            || self.max_cost.is_some()
            || self.max_calls.is_some()
            || !self.attribution.shared_budgets.is_empty();
        let budget =
            if has_cap { Budget::unlimited() } else { Budget::tokens(Team::DEFAULT_MAX_TOKENS) };
        let opened = self
            .open_exec(exec, Playback::new(Mode::Record, &[]), Some((budget, Tape::default())))
            .await?;
        Ok(OpenExec { has_default_cap: !has_cap, ..opened })
    }

    /// Opens a run of a program against the replies in `trace`, which needs no key or network.
    pub async fn replay_exec(self, exec: Exec, trace: &Trace) -> Result<OpenExec, AppError> {
        let Recording { started, tape, .. } = Recording::read(trace, Trace::replay).await?;
        recorded_exec(&started)?;
        self.open_exec(exec, Playback::new(Mode::Replay, &tape.records), None).await
    }

    /// Starts the program of a stopped run again. What it asks for again is answered from the trace.
    pub async fn resume_exec(self, trace: &Trace) -> Result<OpenExec, AppError> {
        let Recording { started, status, tape, .. } = Recording::read(trace, Trace::resume).await?;
        let exec = recorded_exec(&started)?;
        if status == Some(Status::Completed) {
            let (id, line) = (&started.run_id, exec.command_line());
            return Err(AppError::BadInput(format!(
                "the run {id} has completed; `folkmoot exec --replay {id} -- {line}` replays it"
            )));
        }
        let playback = Playback::new(Mode::Resume, &tape.records);
        Self { trace: None, ..self }.open_exec(exec, playback, Some((started.budget, tape))).await
    }

    /// Opens a new run of a recorded program, which gets the recorded replies of the turns before `step`.
    pub async fn fork_exec(self, trace: &Trace, step: u32) -> Result<OpenExec, AppError> {
        let Recording { started, mut tape, .. } =
            Recording::read(trace, move |it| it.fork(step)).await?;
        let playback = Playback::new(tape.mode.clone(), &std::mem::take(&mut tape.records));
        self.open_exec(recorded_exec(&started)?, playback, Some((started.budget, tape))).await
    }

    async fn open_exec(
        self,
        mut exec: Exec,
        playback: Playback,
        run: Option<(Budget, Tape)>,
    ) -> Result<OpenExec, AppError> {
        let (config, name, playback) = (&self.config, exec.name(), Arc::new(playback));
        let runtime = config.runtime().build();
        let endpoint = config.meter(&ProviderTables::new()).open(Some(Arc::clone(&playback)))?;

        let mut env = endpoint.environment(config.env(), runtime.secrets());
        for variable in &exec.pass_env {
            variable_name("--pass-env", variable)?;
            let value = config.env().get(variable).unwrap_or_default();
            if runtime.secrets().iter().any(|key| key.expose() == value) {
                return Err(AppError::BadInput(format!(
                    "{variable} holds a provider's key, with which the program could pass the cap; leave it out of `--pass-env`"
                )));
            }
            env = with(env, config.env().get(variable), |env, value| env.with(variable, value));
        }
        let withheld = config
            .env()
            .iter()
            .map(|(name, _)| name)
            .filter(|it| it.ends_with("API_KEY") && env.get(it).is_none());
        let withheld = withheld.map(str::to_owned).collect();

        let dir = PathBuf::from(&exec.dir);
        let sandbox =
            exec.sandbox.confinement(&dir, config).map(|it| it.around(&dir).set_by_flags());
        sandbox.iter().try_for_each(|_| config.check_sandbox())?;
        let (program, arguments) = exec
            .exact_command
            .split_first()
            .ok_or_else(|| AppError::BadInput("name a program after `--`".into()))?;
        let pointed = name
            .parse::<Program>()
            .map(|it| it.meter_arguments(&endpoint.url("openai")))
            .unwrap_or_default();
        let command = Command::new(program)
            .args(pointed)
            .args(arguments)
            .dir(dir)
            .vars(env.iter())
            .sandbox(sandbox);
        command.locate().map_err(|error| AppError::BadInput(error.to_string()))?;
        let (is_confined, child) =
            (command.confinement().is_some(), Child::new(endpoint.tunnel(command)?));

        let (mut pool, mut budgets) = (None, SharedBudgets::default());
        if let Some((budget, mut tape)) = run {
            exec.attribution.extend(&self.attribution);
            exec.command.iter_mut().for_each(|word| *word = config.privacy().blanked(word));
            budgets = exec.attribution.open(config).await?;
            let builder =
                budgets.attach(runtime.collaborate().name(&name).budget(self.caps(budget)));
            if let Some(path) = &self.trace {
                tape = tape.journal(Arc::new(FileJournal::create(path)?));
            }
            let opened = pool.insert(
                self.attended(builder.input(runtime.redact_json(json!({KEY: exec}))).tape(tape))
                    .open()?,
            );
            // The trace is safe where it was asked for; only finding it by its id would fail.
            self.trace.iter().for_each(|path| drop(config.traces().link(opened.run_id(), path)));
        }
        Ok(OpenExec {
            name,
            child,
            endpoint,
            playback,
            pool,
            budgets,
            config: config.clone(),
            has_default_cap: false,
            is_confined,
            withheld,
        })
    }
}

impl OpenExec {
    /// The run's id and caps; `None` for a replay.
    pub fn run(&self) -> Option<(&str, Budget)> {
        self.pool.as_ref().map(|pool| (pool.run_id(), pool.account().budget()))
    }

    /// Runs the program to its end, and sends it the signals whose numbers arrive.
    pub async fn complete(self, mut signals: Receiver<i32>) -> ExecReport {
        let Self { name, mut child, endpoint, playback, pool, budgets, config, .. } = self;
        let Some(pool) = pool else {
            let ended = child.run(&mut signals).await;
            let problem = ended.as_ref().err().map(Error::to_string).or(playback.divergence());
            let (status, error) = match (problem, playback.refused_by()) {
                (Some(problem), _) => (Status::Failed, Some(problem)),
                (None, Some(refusal)) => (Status::BudgetExhausted, Some(refusal.to_string())),
                (None, None) => (Status::Completed, None),
            };
            return ExecReport {
                code: ended.ok(),
                status,
                error,
                unused_replies: playback.unused(),
                ..ExecReport::default()
            };
        };

        let (mut code, mut cut_by) = (None, None);
        let work = async {
            let outside = pool.outside_books(&name);
            let visit = endpoint.visit(outside.books());
            let exit = *code.insert(child.run(&mut signals).await?);
            visit.end().await;
            cut_by = outside.cut_by();
            match (outside.refused_by(), exit) {
                (Some(refusal), _) => Err(refusal.into()),
                (None, 0) => Ok(()),
                (None, code) if child::is_interruption(code) => Err(Error::Cancelled),
                (None, code) => Err(Error::Invalid(format!("`{name}` exited with {code}"))),
            }
        };
        let ended = pool.drive(pool.effect(KEY, json!(null), work)).await;
        drop(endpoint);
        child.stop().await;

        let outcome =
            ended.as_ref().map_or_else(Outcome::stopped, |()| Outcome::new(Status::Completed));
        let mut status = ended.as_ref().map_or_else(Status::of, |()| Status::Completed);
        let mut error = ended
            .err()
            .filter(|_| code.is_none() || status == Status::BudgetExhausted)
            .map(|it| it.to_string());
        let (account, trace) = (pool.account().clone(), pool.trace().map(PathBuf::from));
        if let Err(problem) = pool.finish(outcome).await {
            (status, error) = (Status::Failed, Some(problem.to_string()));
        }
        config.history().close_account(trace).await;
        budgets.settle().await;
        config.tidy().await;
        ExecReport { code, status, error, spend: account.spent(), cut_by, unused_replies: 0 }
    }
}
