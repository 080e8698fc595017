//! The arguments of `chat` and `thread`.

use std::path::PathBuf;

use clap::Subcommand;

use super::{Choice, Format};

#[derive(Debug, clap::Args)]
#[command(mut_arg("max_tokens", |arg| arg.help("Cap the whole chat's tokens (0 for no cap)")))]
#[command(mut_arg("max_cost", |arg| arg.help("Cap the whole chat's cost in US dollars")))]
pub(crate) struct ChatArgs {
    /// The team file [default: one agent]
    #[arg(value_name = "TEAM.toml")]
    pub(crate) team: Option<PathBuf>,
    /// Go on with this conversation [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub(crate) thread: Option<String>,
    /// The one agent's system prompt
    #[arg(long, value_name = "TEXT", conflicts_with = "team")]
    pub(crate) system: Option<String>,
    /// Talk to this profile
    #[arg(long, value_name = "NAME", conflicts_with = "team")]
    pub(crate) profile: Option<String>,
    #[command(flatten)]
    pub(crate) choice: Choice,
    #[command(flatten)]
    pub(crate) format: Format,
    /// Approve every tool call that needs approval
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Show only the answers
    #[arg(long, short)]
    pub(crate) quiet: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum ThreadCommand {
    /// List the threads, the latest first
    List,
    /// Print a thread's messages and notes
    Show {
        /// The thread
        name: String,
    },
    /// Remove a thread and its notes
    Remove {
        /// The thread
        name: String,
    },
}
