//! Running one side once, and checking that it did the work.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use folkmoot_bench::{Cost, Job, KEY, MODEL, QUESTION, Work, cpu_us};
use nix::sys::resource::UsageWho;
use tempfile::TempDir;
use tokio::process::Command;

use crate::measures::Measure;
use crate::server::{Counters, Script, Server};
use crate::{Options, ROOT, chosen};

const LONGEST_RUN: Duration = Duration::from_secs(900);
const NO_TELEMETRY: [(&str, &str); 5] = [
    ("DO_NOT_TRACK", "1"),
    ("LANGSMITH_TRACING", "false"),
    ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
    ("OTEL_SDK_DISABLED", "true"),
    ("PYDANTIC_AI_NO_VERSION_CHECK", "1"),
];
const SYSTEM_ROOTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Side {
    Floor,
    /// The library
    Folkmoot,
    /// `folkmoot ask`
    Command,
    Rig,
    Langgraph,
    OpenaiAgents,
    PydanticAi,
}

impl Side {
    pub fn label(self) -> &'static str {
        match self {
            Self::Floor => "floor (reqwest)",
            Self::Folkmoot => "folkmoot",
            Self::Command => "`folkmoot ask`",
            Self::Rig => "rig",
            Self::Langgraph => "LangGraph",
            Self::OpenaiAgents => "OpenAI Agents SDK",
            Self::PydanticAi => "pydantic-ai",
        }
    }

    pub fn script(self) -> Option<&'static str> {
        match self {
            Self::Floor | Self::Folkmoot | Self::Command | Self::Rig => None,
            Self::Langgraph => Some("side_langgraph.py"),
            Self::OpenaiAgents => Some("side_openai_agents.py"),
            Self::PydanticAi => Some("side_pydantic_ai.py"),
        }
    }
}

/// The server, and the programs that are measured.
pub struct Bench {
    pub sides: Vec<Side>,
    pub repeats: usize,
    pub python_repeats: usize,
    server: Server,
    /// Where the Rust sides are.
    built: PathBuf,
    command: PathBuf,
    python: PathBuf,
}

/// One run of one side.
pub struct Run {
    /// From the start of the process to its end.
    pub whole_cpu_us: f64,
    pub counters: Counters,
    stdout: Vec<u8>,
}

impl Run {
    pub fn cost(&self) -> Result<Cost> {
        serde_json::from_slice(&self.stdout).context("the side printed no cost")
    }
}

impl Bench {
    /// Builds and installs what `measures` need.
    pub async fn prepare(options: &Options, measures: &[Measure]) -> Result<Self> {
        let sides = chosen(&options.sides);
        let built = std::env::current_exe()?.parent().context("no folder")?.to_owned();
        let needs_command = [
            Measure::Embedded,
            Measure::Cases,
            Measure::Teams,
            Measure::Meter,
            Measure::Server,
            Measure::Home,
        ]
        .iter()
        .any(|it| measures.contains(it))
            || (measures.contains(&Measure::Start) && sides.contains(&Side::Command));
        if needs_command && options.command.is_none() {
            build_command(built.parent().context("no target folder")?).await?;
        }
        let command = options.command.clone().unwrap_or_else(|| built.join("folkmoot"));
        let needs_python = measures.iter().any(|measure| measure.has_peers())
            && sides.iter().any(|side| side.script().is_some());
        let python = if needs_python { install("peers").await?.pop() } else { None };
        Ok(Self {
            sides,
            repeats: options.repeats.into(),
            python_repeats: options.python_repeats.into(),
            server: Server::start()?,
            command: std::path::absolute(command)?,
            python: python.unwrap_or_default(),
            built,
        })
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}/v1", self.server.port)
    }

    pub fn command(&self, home: &TempDir) -> Command {
        let mut command = isolated(&self.command, home);
        command.env("FOLKMOOT_HOME", home.path());
        command
    }

    pub async fn run(&self, side: Side, job: &Job, script: Script) -> Result<Run> {
        let home = TempDir::new()?;
        let mut program = self.program(side, job, &home)?;
        if job.url.starts_with("https") {
            let system = SYSTEM_ROOTS.iter().find_map(|path| fs::read_to_string(path).ok());
            let roots = system.context("the system has no root certificates")?;
            fs::write(home.path().join("roots.pem"), roots + &self.server.certificate)?;
            program.env("SSL_CERT_FILE", home.path().join("roots.pem"));
        }
        self.server.begin(script);
        let before = cpu_us(UsageWho::RUSAGE_CHILDREN)?;
        let stdout = output(&mut program).await.with_context(|| format!("{side:?} on {job:?}"))?;
        let whole_cpu_us = cpu_us(UsageWho::RUSAGE_CHILDREN)? - before;

        let counters = self.server.counters();
        let Counters { calls, streamed, right_results, refused, .. } = counters;
        let (turns, results) = (turns(job), if job.tool { turns(job) } else { 0 });
        let due = (turns + results, if job.stream { turns + results } else { 0 }, results, 0);
        ensure!(
            (calls, streamed, right_results, refused) == due,
            "{side:?} did other work than {job:?}: {counters:?}"
        );
        Ok(Run { whole_cpu_us, counters, stdout })
    }

    fn program(&self, side: Side, job: &Job, home: &TempDir) -> Result<Command> {
        let mut program = match side {
            Side::Command => {
                let provider = format!(
                    "[providers.bench]\napi = 'openai-chat'\nbase_url = '{}'\n\
                     api_key_env = 'BENCH_KEY'\n",
                    job.url
                );
                fs::write(home.path().join("config.toml"), provider)?;
                let mut ask = self.command(home);
                ask.env("BENCH_KEY", KEY);
                ask.args(["ask", "--model", &format!("bench/{MODEL}"), QUESTION]);
                return Ok(ask);
            }
            Side::Floor => isolated(self.built.join("floor"), home),
            Side::Folkmoot if !job.trace.is_empty() => isolated(self.built.join("recording"), home),
            Side::Folkmoot => isolated(self.built.join("library"), home),
            Side::Rig => isolated(self.built.join("rig"), home),
            Side::Langgraph | Side::OpenaiAgents | Side::PydanticAi => {
                let mut python = isolated(&self.python, home);
                let script = side.script().map(|name| format!("{ROOT}/bench/python/{name}"));
                python.arg("-B").args(script);
                python
            }
        };
        program.arg(serde_json::to_string(job)?);
        Ok(program)
    }
}

/// How many turns the server should see.
fn turns(job: &Job) -> usize {
    match job.work {
        Work::Converse | Work::Debate => (job.agents + usize::from(job.warm_up)) * job.turns,
        _ => 0,
    }
}

/// A program with none of the user's keys, proxies or settings.
pub fn isolated(program: impl AsRef<OsStr>, home: &TempDir) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(NO_TELEMETRY).env("HOME", home.path()).current_dir(home);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What `program` prints, if it succeeds.
pub async fn output(program: &mut Command) -> Result<Vec<u8>> {
    let name = program.as_std().get_program().display().to_string();
    let ended = tokio::time::timeout(LONGEST_RUN, program.output()).await;
    let output = ended.with_context(|| format!("{name} did not end in {LONGEST_RUN:?}"))?;
    let output = output.with_context(|| format!("cannot start {name}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed ({}):\n{stderr}", output.status);
    Ok(output.stdout)
}

/// The paths that `bench/install.sh` prints.
pub async fn install(what: &str) -> Result<Vec<PathBuf>> {
    let mut script = Command::new(format!("{ROOT}/bench/install.sh"));
    let ended = script.arg(what).stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
    ensure!(ended.status.success(), "`bench/install.sh {what}` failed");
    Ok(String::from_utf8(ended.stdout)?.lines().map(PathBuf::from).collect())
}

/// The command as `cargo install` builds it: in release, with its default features.
async fn build_command(target: &Path) -> Result<()> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--release", "--package", "folkmoot-cli", "--target-dir"]).arg(target);
    ensure!(cargo.current_dir(ROOT).status().await?.success(), "the command did not build");
    Ok(())
}
