//! The command line.

mod common;
mod examples;
mod exec;
mod hub;
mod job;
mod profile;
mod request;
mod thread;
mod trace;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

pub(crate) use self::common::{
    Attribution, Choice, Conditions, Format, OtherCaps, ResponseArgs, RunFlags, RunName, ThreadName,
};
pub(crate) use self::exec::ExecArgs;
pub(crate) use self::hub::{AgentsCommand, BudgetCommand, Delegation, TaskCommand, WorkerArgs};
pub(crate) use self::job::{BatchArgs, EvalArgs, JobFlags, Scoring, TuneArgs};
pub(crate) use self::profile::{Mode, NewProfile, ProfileCommand, SignIn};
pub(crate) use self::request::{RequestArgs, UnreadInput, attached};
pub(crate) use self::thread::{ChatArgs, ThreadCommand};
pub(crate) use self::trace::{RunSearch, TraceCommand};

const AFTER_HELP: &str = "\
Examples:
  folkmoot init debate
  folkmoot run team.toml \"Monorepo or polyrepo?\" --max-cost 0.50 --max-tokens 0
  folkmoot resume last --max-cost 1

Exit codes: 0 completed, 1 failed, 2 bad input (nothing spent), 3 budget exhausted,
4 waiting for an approval or answer, 5 --fail-if or --fail-if-worse applied, 130 cancelled.";

/// Make several AI agents work together, under a hard budget, in runs that replay.
#[derive(Debug, Parser)]
#[command(name = "folkmoot", version, after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
}

// Only the subcommand that is named is built, which shortens every start. A doc comment on a struct
// that it flattens would then replace its summary, so those have plain comments. For the same
// reason `mut_arg` belongs on such a struct, and not on a variant.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Run a team on a request
    #[command(after_help = examples::of("run"))]
    Run {
        /// The team file
        team: PathBuf,
        #[command(flatten)]
        request: RequestArgs,
        #[command(flatten)]
        thread: ThreadName,
        #[command(flatten)]
        conditions: Conditions,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Ask one agent, or start a roundtable with a phrase such as "roundtable: TOPIC"
    #[command(after_help = examples::of("ask"))]
    Ask {
        #[command(flatten)]
        request: RequestArgs,
        /// The agent's system prompt
        #[arg(long, value_name = "TEXT")]
        system: Option<String>,
        /// Ask as this profile
        #[arg(long, value_name = "NAME")]
        profile: Option<String>,
        #[command(flatten)]
        thread: ThreadName,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Talk to a team, or to one agent, at a prompt
    #[command(after_help = examples::of("chat"))]
    Chat(ChatArgs),
    /// List, read or remove conversations
    #[command(after_help = examples::of("thread"))]
    Thread {
        #[command(subcommand)]
        command: ThreadCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Have agents discuss a topic in turns, and sum it up
    #[command(after_help = examples::of("roundtable"))]
    Roundtable {
        #[command(flatten)]
        topic: Topic,
        /// From 2 to 10 profiles or models [default: three of the default model]
        #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
        agents: Vec<String>,
        /// How often each speaks
        #[arg(long, value_name = "N", default_value_t = 2)]
        rounds: u32,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Carry out a plan of tasks in waves, behind gates
    #[command(after_help = examples::of("factory"))]
    Factory {
        /// The plan file
        plan: PathBuf,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Run any program under a hard budget, and record its requests to models
    #[command(after_help = examples::of("exec"))]
    Exec(ExecArgs),
    /// Run a team on each case of a file, under one cap
    #[command(after_help = examples::of("batch"))]
    Batch(BatchArgs),
    /// Find out whether a team is worth its cost
    #[command(after_help = examples::of("eval"))]
    Eval(EvalArgs),
    /// Look for a cheaper team that is as good
    #[command(after_help = examples::of("tune"))]
    Tune(TuneArgs),
    /// Write a team or plan file to start from
    #[command(after_help = examples::of("init"))]
    Init {
        /// How the team works
        #[arg(value_enum, ignore_case = true, default_value = "debate")]
        pattern: Template,
        /// The file to write, or - for stdout [default: team.toml, or plan.toml]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print a pattern's built-in wording, as a table to copy into a team file
    #[command(after_help = examples::of("prompts"))]
    Prompts {
        /// The pattern
        #[arg(value_parser = common::pattern)]
        pattern: folkmoot::patterns::Pattern,
    },
    /// Check a team or plan file, and show its models and caps
    #[command(after_help = examples::of("check"))]
    Check {
        /// The file
        file: PathBuf,
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        format: Format,
    },
    /// Show which providers, programs and profiles are usable, and why not
    Doctor {
        /// Try this model, or the default one, for real: at most five cents and 60,000 tokens
        #[arg(long, value_name = "MODEL")]
        live: Option<Option<String>>,
        /// Let --live spend this many US dollars
        #[arg(long, value_name = "USD", requires = "live")]
        max_cost: Option<folkmoot::Money>,
        #[command(flatten)]
        format: Format,
    },
    /// Run a recording again, offline
    #[command(after_help = examples::of("replay"))]
    Replay {
        #[command(flatten)]
        run: RunName,
        /// Check this team file against the recording
        #[arg(long, value_name = "TEAM.toml")]
        team: Option<PathBuf>,
        #[command(flatten)]
        conditions: Conditions,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Go on with a run that stopped, without paying twice
    #[command(after_help = examples::of("resume"))]
    Resume {
        #[command(flatten)]
        run: RunName,
        #[command(flatten)]
        response: ResponseArgs,
        /// Tell the model why it is denied
        #[arg(long, value_name = "TEXT", requires = "deny", conflicts_with_all = ["approve", "answer"])]
        reason: Option<String>,
        #[command(flatten)]
        caps: OtherCaps,
        /// Go on with this team file or plan, to mend it or to raise a cap
        #[arg(long, value_name = "TEAM.toml")]
        team: Option<PathBuf>,
        #[command(flatten)]
        conditions: Conditions,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Stop a run that is going, or that waits
    #[command(after_help = examples::of("cancel"))]
    Cancel {
        #[command(flatten)]
        run: RunName,
        /// Start nothing new, and let the calls in flight finish at their real cost
        #[arg(long)]
        drain: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Keep a run up to a step, and go on from there as a new run
    #[command(after_help = examples::of("fork"))]
    Fork {
        #[command(flatten)]
        run: RunName,
        /// The first step to run anew, counting the entries of "steps" from 1
        #[arg(long, value_name = "STEP")]
        at: u32,
        /// Go on with this team file
        #[arg(long, value_name = "TEAM.toml")]
        team: Option<PathBuf>,
        #[command(flatten)]
        conditions: Conditions,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Find, inspect and remove recorded runs
    #[command(after_help = examples::of("trace"))]
    Trace {
        #[command(subcommand)]
        command: TraceCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Add up what runs have cost, also those that were removed
    #[command(after_help = examples::of("spend"))]
    Spend {
        /// What to add up by: day, team, model or label:KEY
        #[arg(long, value_name = "WHAT", default_value = "day")]
        by: folkmoot::app::Grouping,
        /// Count from this date on, in UTC
        #[arg(long, value_name = "DATE")]
        since: Option<String>,
        /// Count up to the end of this date
        #[arg(long, value_name = "DATE")]
        until: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Remove the worktrees that unfinished factory runs have left
    Clean {
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Delegate tasks to workers, and follow them
    #[command(after_help = examples::of("task"))]
    Task {
        #[command(subcommand)]
        command: TaskCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Do a profile's tasks
    #[command(after_help = examples::of("worker"))]
    Worker(WorkerArgs),
    /// Manage budgets that many runs share, also by the day or month
    #[command(after_help = examples::of("budget"))]
    Budget {
        #[command(subcommand)]
        command: BudgetCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Manage the agents that workers run, here or on other machines
    #[command(after_help = examples::of("agents"))]
    Agents {
        #[command(subcommand)]
        command: AgentsCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Serve the dashboard, and serve teams over OpenAI's API and A2A
    #[cfg(feature = "dashboard")]
    #[command(after_help = examples::of("serve"))]
    Serve(ServeArgs),
    /// Serve teams as the tools of an MCP server, on stdin and stdout
    #[command(after_help = examples::of("mcp"))]
    Mcp {
        /// The team files
        #[arg(required = true, value_name = "TEAM.toml")]
        teams: Vec<PathBuf>,
        #[command(flatten)]
        choice: Choice,
        /// Approve every tool call that needs approval
        #[arg(long, short)]
        yes: bool,
        /// Accepted as elsewhere; this command shows no progress of its own
        #[arg(long, short)]
        quiet: bool,
    },
    /// List or erase what agents remember across runs
    Memory {
        #[command(subcommand)]
        command: MemoryCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Manage named agent identities
    #[command(after_help = examples::of("profile"))]
    Profile {
        #[command(subcommand)]
        command: ProfileCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Print a script that completes this command in a shell
    #[command(after_help = examples::of("completions"))]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the JSON Schema of a file format, for editors
    #[command(after_help = examples::of("schema"))]
    Schema {
        /// The format
        #[arg(value_enum, ignore_case = true)]
        kind: FileKind,
    },
}

impl Command {
    pub(crate) fn serves_many_runs(&self) -> bool {
        match self {
            #[cfg(feature = "dashboard")]
            Self::Serve(_) => true,
            other => matches!(other, Self::Worker(_) | Self::Mcp { .. }),
        }
    }
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum FileKind {
    Team,
    Plan,
}

#[cfg(feature = "dashboard")]
#[derive(Debug, clap::Args)]
pub(crate) struct ServeArgs {
    /// The port; 0 takes a free one [default: 4477, or a free one if that is taken]
    #[arg(long, value_name = "N")]
    pub(crate) port: Option<u16>,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    pub(crate) bind: std::net::IpAddr,
    /// The folder of team files [default: `teams` in the home]
    #[arg(long, value_name = "DIR")]
    pub(crate) dir: Option<PathBuf>,
    /// Let the token in this variable run the active teams and read its own runs (repeatable)
    #[arg(long, value_name = "VAR")]
    pub(crate) api_token_env: Vec<String>,
    /// Answer requests for this host name too, as a proxy passes them on (repeatable)
    #[arg(long, value_name = "NAME")]
    pub(crate) allow_host: Vec<String>,
    /// How many runs go on at once; a request for another gets a 429 [default: 128]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) max_runs: Option<u16>,
    #[command(flatten)]
    pub(crate) attribution: Attribution,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Template {
    Sequential,
    Router,
    Parallel,
    Debate,
    Roundtable,
    Vote,
    Cascade,
    Factory,
}

#[derive(Debug, Subcommand)]
pub(crate) enum MemoryCommand {
    /// List the notes
    List {
        /// Only those of this memory
        name: Option<String>,
    },
    /// Erase a memory, or one of its notes
    Erase {
        /// The memory
        name: String,
        /// The note
        id: Option<String>,
    },
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("request", |arg| arg.value_name("TOPIC")))]
pub(crate) struct Topic {
    #[command(flatten)]
    pub(crate) words: RequestArgs,
}
