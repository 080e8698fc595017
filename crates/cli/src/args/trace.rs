//! The arguments of `trace`.

use std::time::Duration;

use clap::Subcommand;

use super::RunName;

#[derive(Debug, Subcommand)]
pub(crate) enum TraceCommand {
    /// List the recorded runs, latest first
    List(RunSearch),
    /// Remove runs, with their images and PDFs; their spend stays counted
    Remove {
        /// Each a run's id, a unique prefix of it, or `last`
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<String>,
    },
    /// Remove old runs, but none that is going or waits
    Prune {
        /// Those that have not been written to for this many days
        #[arg(long, value_name = "DAYS", value_parser = days)]
        older_than: Duration,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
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

#[derive(Debug, clap::Args)]
pub(crate) struct RunSearch {
    /// Only those that started on or after this date, in UTC
    #[arg(long, value_name = "DATE")]
    pub(crate) since: Option<String>,
    /// Only those that started on or before this date
    #[arg(long, value_name = "DATE")]
    pub(crate) until: Option<String>,
    /// Only those with this status, or with one of several
    #[arg(long, value_delimiter = ',')]
    pub(crate) status: Vec<String>,
    /// Only those of this team
    #[arg(long, value_name = "NAME")]
    pub(crate) team: Option<String>,
    /// Only those with this label (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::common::assignment)]
    pub(crate) label: Vec<(String, String)>,
    /// Only those with this text in their request, name or labels
    #[arg(long, value_name = "TEXT")]
    pub(crate) search: Option<String>,
    /// Only the latest N
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<u64>,
}

fn days(text: &str) -> Result<Duration, &'static str> {
    let time =
        text.parse().ok().and_then(|days: f64| Duration::try_from_secs_f64(days * 86_400.0).ok());
    time.ok_or("write a number of days, such as 30")
}
