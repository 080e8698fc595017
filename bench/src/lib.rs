//! What the harness and the Rust sides agree on. `python/workload.py` is the same for Python.
//!
//! A side is a program that takes a [`Job`] as its one argument, and prints its [`Cost`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustls::crypto::CryptoProvider;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

pub const MODEL: &str = "model";
pub const KEY: &str = "not-a-real-key";
pub const SYSTEM: &str = "You are a careful clerk. Use the tool for sums.";
pub const QUESTION: &str = "What is 17 plus 25?";
pub const TOOL: &str = "add";
pub const TOOL_DESCRIPTION: &str = "Add two numbers.";
/// Fifty words.
pub const ANSWER: &str = "The sum is forty two, and here is how I know. Seventeen and twenty make \
    thirty seven, and five more make forty two. I also asked the tool that you gave me, and it came \
    to the same number, so you may write it down and rely on it today.";

/// The tool's arguments.
#[derive(Deserialize, schemars::JsonSchema)]
pub struct Terms {
    pub a: i64,
    pub b: i64,
}

/// What a side is to do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    pub url: String,
    /// How many conversations, each with a history of its own.
    pub agents: usize,
    pub at_once: usize,
    /// How often each is asked. Only the floor and folkmoot take more than one.
    pub turns: usize,
    pub stream: bool,
    /// With the tool a turn is two model calls, and without it one.
    pub tool: bool,
    /// Whether one more conversation comes first, and is left out of the cost.
    pub warm_up: bool,
    /// The file that is recorded, replayed or resumed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub trace: String,
}

/// The kind of a job. Only folkmoot takes any but the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    #[default]
    Converse,
    /// Agents join a pool and are sent nothing.
    Idle,
    /// The same, but each is defined anew, and so has a tool of its own.
    IdleApart,
    /// One agent sends another a channel message for each turn.
    Messages,
    /// The agents debate, a round for each turn.
    Debate,
    /// A run on the mock is recorded, with a model call for each turn.
    Record,
    Replay,
    Resume,
}

impl Job {
    pub fn from_args() -> Result<Self> {
        let job = std::env::args().nth(1).context("a side is started by `cargo xtask bench`")?;
        Ok(serde_json::from_str(&job)?)
    }
}

/// What a job took, by the kernel's account of the whole process.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    /// User and system time after the warm-up.
    pub cpu_us: f64,
    /// Resident memory after the warm-up.
    pub before_kib: f64,
    pub peak_kib: f64,
}

/// The start of the measured part of a job.
pub struct Meter {
    cpu_us: f64,
    before_kib: f64,
}

impl Meter {
    pub fn start() -> Result<Self> {
        Ok(Self { before_kib: memory_kib("VmRSS:")?, cpu_us: cpu_us(UsageWho::RUSAGE_SELF)? })
    }

    pub fn report(self) -> Result<()> {
        let cpu_us = cpu_us(UsageWho::RUSAGE_SELF)? - self.cpu_us;
        // The peak in `getrusage` would include that of the parent.
        let cost = Cost { cpu_us, before_kib: self.before_kib, peak_kib: memory_kib("VmHWM:")? };
        println!("{}", serde_json::to_string(&cost)?);
        Ok(())
    }
}

pub fn cpu_us(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64)
}

fn memory_kib(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let value =
        status.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
    Ok(value.trim_end_matches("kB").trim().parse()?)
}

/// One way to hold a conversation.
pub trait Side: Send + Sync + 'static {
    /// Takes all turns of one conversation, and returns the last answer.
    fn converse(&self, number: usize) -> impl Future<Output = Result<String>> + Send;
}

/// Holds the job's conversations, with a task for each that may run at once.
pub async fn converse(side: &Arc<impl Side>, job: &Job) -> Result<Meter> {
    if job.warm_up {
        check(&side.converse(job.agents).await?)?;
    }
    let meter = Meter::start()?;
    let (next, agents) = (Arc::new(AtomicUsize::new(0)), job.agents);
    let mut workers = JoinSet::<Result<()>>::new();
    for _ in 0..job.at_once {
        let (side, next) = (Arc::clone(side), Arc::clone(&next));
        workers.spawn(async move {
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && number < agents
            {
                check(&side.converse(number).await?)?;
            }
            Ok(())
        });
    }
    while let Some(done) = workers.join_next().await {
        done??;
    }
    Ok(meter)
}

fn check(answer: &str) -> Result<()> {
    ensure!(answer == ANSWER, "the answer is not the server's: {answer}");
    Ok(())
}

/// Gives reqwest the cryptography that folkmoot uses.
pub fn use_ring() {
    // This fails only if it has been done.
    let _ = ring().install_default();
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
pub fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
