//! The arguments of `trace`.

use clap::Subcommand;

use super::RunName;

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
    /// Write a run's view as one file, to send to a colleague
    #[cfg(feature = "dashboard")]
    Export {
        #[command(flatten)]
        run: RunName,
        /// As a web page
        #[arg(long, required = true)]
        html: bool,
        /// The file to write, or - for stdout
        #[arg(long, short, value_name = "FILE")]
        output: Option<std::path::PathBuf>,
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
