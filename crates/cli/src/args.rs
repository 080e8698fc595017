//! The command line.

use std::path::PathBuf;

use clap::{ArgGroup, Parser, Subcommand, ValueEnum};
use folkmoot::Money;
use folkmoot::coding_cli::{Access, Program};

const AFTER_HELP: &str = "\
Examples:
  folkmoot init debate
  folkmoot run team.toml \"Monorepo or polyrepo?\" --max-cost 0.50
  folkmoot resume last --max-cost 1

Exit codes: 0 completed, 1 failed, 2 bad input (nothing spent), 3 budget exhausted,
4 waiting for an approval or answer, 130 cancelled.";

/// Make several AI agents work together, under a hard budget, in runs that replay.
#[derive(Debug, Parser)]
#[command(name = "folkmoot", version, after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a team on a request
    Run {
        /// The team file
        team: PathBuf,
        #[command(flatten)]
        request: RequestArgs,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Ask one agent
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
        flags: RunFlags,
    },
    /// Write a team file to start from
    Init {
        /// How the team works
        #[arg(value_enum, ignore_case = true, default_value = "debate")]
        pattern: Template,
        /// The file to write, or - for stdout
        #[arg(long, short, value_name = "FILE", default_value = "team.toml")]
        output: PathBuf,
    },
    /// Check a team file, and show its models, caps and most calls
    Check {
        /// The team file
        team: PathBuf,
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        format: Format,
    },
    /// Show which providers, programs and profiles are usable, and why not
    Doctor(Format),
    /// Run a recording again, offline
    Replay {
        #[command(flatten)]
        run: RunName,
        /// Check this team file against the recording
        #[arg(long, value_name = "TEAM.toml")]
        team: Option<PathBuf>,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Go on with a run that stopped, without paying twice
    Resume {
        #[command(flatten)]
        run: RunName,
        #[command(flatten)]
        response: ResponseArgs,
        /// Use this team file, to mend an address or raise a cap
        #[arg(long, value_name = "TEAM.toml")]
        team: Option<PathBuf>,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Keep a run up to a step, and go on from there as a new run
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
        flags: RunFlags,
    },
    /// Inspect recorded runs
    Trace {
        #[command(subcommand)]
        command: TraceCommand,
        #[command(flatten)]
        format: Format,
    },
    /// Serve teams as the tools of an MCP server, on stdin and stdout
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
    Profile {
        #[command(subcommand)]
        command: ProfileCommand,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct RequestArgs {
    /// What to work on, or - to read it from stdin
    pub(crate) request: String,
    /// Attach a text file (repeatable)
    #[arg(long = "file", value_name = "PATH")]
    pub(crate) files: Vec<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub(crate) struct ResponseArgs {
    /// Approve what the run waits for
    #[arg(long)]
    pub(crate) approve: bool,
    /// Deny what the run waits for
    #[arg(long)]
    pub(crate) deny: bool,
    /// Answer the question that the run waits for
    #[arg(long, value_name = "TEXT")]
    pub(crate) answer: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RunName {
    /// A run's id, a unique prefix of it, `last`, or a trace file
    pub(crate) run: String,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

/// The flags that change what a run would be.
#[derive(Debug, clap::Args)]
pub(crate) struct Choice {
    /// Give every agent this model, as provider/model
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// Use canned answers: no model, no key and no cost
    #[arg(long)]
    pub(crate) mock: bool,
    /// Cap the run's tokens (0 for no cap)
    #[arg(long, value_name = "N")]
    pub(crate) max_tokens: Option<u64>,
    /// Cap the run's cost in US dollars
    #[arg(long, value_name = "USD")]
    pub(crate) max_cost: Option<Money>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RunFlags {
    #[command(flatten)]
    pub(crate) choice: Choice,
    #[command(flatten)]
    pub(crate) format: Format,
    /// Write the trace to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,
    /// Approve every tool call that needs approval
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Show no progress
    #[arg(long, short)]
    pub(crate) quiet: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Template {
    Sequential,
    Router,
    Parallel,
    Debate,
}

#[derive(Debug, Subcommand)]
pub(crate) enum TraceCommand {
    /// List the recorded runs, latest first
    List,
    /// Show a run's events
    Show {
        #[command(flatten)]
        run: RunName,
        /// Show only this agent's
        #[arg(long)]
        agent: Option<String>,
        /// Show only pins, recalls, compression and reasoning
        #[arg(long)]
        cognitive: bool,
    },
    /// Show who took part, with events, turns, tokens and cost for each
    PoolReplay(RunName),
    /// Show the exact prompt of one turn
    Replay {
        #[command(flatten)]
        run: RunName,
        /// Whose turn
        #[arg(long)]
        agent: String,
        /// Which of that agent's turns, from 1
        #[arg(long, value_name = "N")]
        turn: u32,
    },
    /// Show how two runs differ
    Diff {
        /// The first run
        #[arg(value_name = "RUN")]
        left: String,
        /// The second run
        #[arg(value_name = "RUN")]
        right: String,
    },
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

#[derive(Debug, Subcommand)]
pub(crate) enum ProfileCommand {
    /// Make a profile
    Create(NewProfile),
    /// List the profiles
    List,
    /// Show a profile, and whether it is usable
    Show {
        /// Its name
        name: String,
    },
    /// Remove a profile, with its login
    Remove {
        /// Its name
        name: String,
    },
}

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("identity").args(["model", "tool"]).multiple(true).required(true))]
pub(crate) struct NewProfile {
    /// Its name
    pub(crate) name: String,
    /// Its model, as provider/model; beside --tool, as the tool names it
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// A coding CLI: claude, codex or gemini
    #[arg(long)]
    pub(crate) tool: Option<Program>,
    /// How it signs in [default: oauth for a tool without --key-env]
    #[arg(long, value_enum, ignore_case = true)]
    pub(crate) auth: Option<SignIn>,
    /// The variable that holds its key [default: the usual one]
    #[arg(long, value_name = "VARIABLE")]
    pub(crate) key_env: Option<String>,
    /// What a tool may do: read-only (default), write or full
    #[arg(long)]
    pub(crate) access: Option<Access>,
    /// What follows from a hook's objection [default: log]
    #[arg(long, value_enum, ignore_case = true, value_name = "MODE")]
    pub(crate) enforcement: Option<Mode>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum SignIn {
    ApiKey,
    Oauth,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Mode {
    Off,
    Log,
    Advise,
    Enforce,
}
