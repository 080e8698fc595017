//! The arguments of `task`, `worker`, `budget` and `agents`.

use std::time::Duration;

use clap::{ArgGroup, Subcommand};
use folkmoot::tasks::{Priority, TaskStatus};
use folkmoot::{Budget, Money};

use super::common::seconds;
use super::{RequestArgs, RunFlags};

#[derive(Debug, Subcommand)]
pub(crate) enum TaskCommand {
    /// Give a profile's workers a task, and print its id
    #[command(mut_arg("request", |arg| arg.value_name("DESCRIPTION")))]
    Delegate(Delegation),
    /// List the tasks, latest first
    List {
        /// Only those with this status
        #[arg(long)]
        status: Option<TaskStatus>,
        /// Only those of this profile
        #[arg(long, value_name = "PROFILE")]
        to: Option<String>,
    },
    /// Show a task
    Show(TaskId),
    /// Wait until a task ends or asks a question, and print its output
    Wait {
        #[command(flatten)]
        task: TaskId,
        /// Give up after this many seconds
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Answer a task's question; `yes` approves a request for permission
    Answer {
        #[command(flatten)]
        task: TaskId,
        /// The answer
        text: String,
    },
    /// Cancel a task
    Cancel(TaskId),
    /// Remove ended tasks with their journals
    Prune {
        /// Only those that ended over this many days ago
        #[arg(long, value_name = "DAYS", default_value_t = 7)]
        older_than: u32,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct TaskId {
    /// The task's id, or a unique prefix of it
    pub(crate) id: String,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Delegation {
    /// Who sends it
    #[arg(long, value_name = "NAME")]
    pub(crate) from: String,
    /// The profile that is to do it
    #[arg(long, value_name = "PROFILE")]
    pub(crate) to: String,
    #[command(flatten)]
    pub(crate) description: RequestArgs,
    /// low, normal, high or urgent
    #[arg(long, default_value = "normal")]
    pub(crate) priority: Priority,
    /// Draw on this shared budget
    #[arg(long, value_name = "NAME")]
    pub(crate) budget: Option<String>,
    #[command(flatten)]
    pub(crate) caps: Caps,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Caps {
    /// Cap the tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Cap the cost in US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<Money>,
    /// Cap the model calls
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_calls: Option<u64>,
}

impl Caps {
    /// `budget` with the caps that were given in place of its own.
    pub(crate) fn over(&self, budget: Budget) -> Budget {
        budget
            .with_tokens(self.max_tokens.or(budget.max_tokens()))
            .with_cost(self.max_cost.or(budget.max_cost()))
            .with_calls(self.max_calls.or(budget.max_calls()))
    }
}

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("max_tokens", |arg| arg.help("Cap the tokens of all its tasks together")),
    mut_arg("max_cost", |arg| arg.help("Cap the cost of all its tasks together, in US dollars")),
    mut_arg("trace", |arg| arg.help("Keep a copy of the latest task's trace in this file")),
    mut_arg("yes", |arg| arg.help("Approve every tool call that needs approval, in place of asking the delegator"))
)]
pub(crate) struct WorkerArgs {
    /// The profile whose tasks it does
    pub(crate) profile: String,
    /// Finish the waiting tasks, then exit
    #[arg(long)]
    pub(crate) once: bool,
    /// Do this many tasks at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) concurrency: u16,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

#[derive(Debug, Subcommand)]
pub(crate) enum BudgetCommand {
    /// Make a shared budget, or change its caps
    #[command(group = ArgGroup::new("cap").args(["max_tokens", "max_cost", "max_calls", "per", "each"]).multiple(true).required(true))]
    Set {
        /// Its name
        name: String,
        /// Start the caps again each day or month, in UTC
        #[arg(long, value_name = "day|month")]
        per: Option<folkmoot::tasks::Period>,
        /// Apply the caps to each value of this label by itself
        #[arg(long, value_name = "LABEL")]
        each: Option<String>,
        #[command(flatten)]
        caps: Caps,
    },
    /// List the shared budgets, with what is spent and held
    List,
    /// Remove a shared budget; whoever draws on it can spend no more
    Remove {
        /// Its name
        name: String,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum AgentsCommand {
    /// List the remote agents and their workers
    List,
    /// Register an agent before its first worker starts
    Add {
        /// The name of its profile
        name: String,
        /// What it is for
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        description: String,
    },
    /// Remove an agent that has no worker online
    Remove {
        /// Its name
        name: String,
    },
    /// Ask workers for a sign of life, and fail if an agent gives none
    Check {
        /// Only this agent
        name: Option<String>,
        /// How long to wait for each
        #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
        timeout: Duration,
    },
}
