//! The arguments of `profile`.

use std::path::PathBuf;

use clap::{ArgGroup, Subcommand, ValueEnum};
use folkmoot::coding_cli::{Access, Program};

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
#[command(group = ArgGroup::new("identity").args(["model", "tool", "command"]).multiple(true).required(true))]
pub(crate) struct NewProfile {
    /// Its name
    pub(crate) name: String,
    /// Its model, as provider/model; beside --tool, as the tool names it
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// A coding CLI: claude, codex or gemini
    #[arg(long)]
    pub(crate) tool: Option<Program>,
    /// Any program that takes a prompt on stdin, or as {prompt}, and prints its answer
    #[arg(long, value_name = "LINE", value_parser = words, conflicts_with_all = ["model", "tool", "tools"])]
    // Written in full, or clap would take it for a repeatable flag.
    pub(crate) command: Option<std::vec::Vec<String>>,
    /// Confine its shell, command tools and command: off, workspace or read-only
    #[arg(long, value_name = "MODE")]
    pub(crate) sandbox: Option<folkmoot::app::SandboxMode>,
    /// How it signs in [default: oauth for claude or codex without --key-env]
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
    /// How much its agents reason: off, low, medium, high or max
    #[arg(long, value_name = "LEVEL")]
    pub(crate) reasoning: Option<folkmoot::Reasoning>,
    /// What comes first in its agents' system prompts
    #[arg(long, value_name = "TEXT")]
    pub(crate) system: Option<String>,
    /// The built-in tools of its workers, and of agents that list none
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "tool")]
    pub(crate) tools: Option<Vec<String>>,
    /// Where its workers work [default: the folder that they start in]
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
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

fn words(line: &str) -> Result<Vec<String>, &'static str> {
    shlex::split(line).ok_or("a quote is not closed; write it as for a shell")
}
