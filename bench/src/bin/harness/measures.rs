//! What is measured, and the target of each measure.

mod alone;
mod command;
mod embedded;
mod meter;
mod peers;
mod service;

use anyhow::Result;
use clap::ValueEnum;
use folkmoot_bench::Job;

use crate::report::Report;
use crate::sides::Bench;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Measure {
    /// CPU for each model call of a tool-using turn
    Calls,
    /// The same, streamed
    Streamed,
    /// Peak memory with 1,000 agents in flight
    Flight,
    /// CPU from the start of the process through one call
    Start,
    /// Memory of an idle agent
    Idle,
    /// Ten times the agents, turns or messages
    Growth,
    /// Replay, resume and the trace, for ten times the steps
    Recordings,
    /// Ten times the cases of an eval
    Cases,
    /// Ten times the items of a list, and the messages of a thread
    Teams,
    /// What the meter adds to a request
    Meter,
    /// A server's memory over 10,000 runs
    Server,
    /// Listing, counting and starting among 100,000 runs
    Home,
    /// How much of a prompt the next one repeats
    Prefix,
    /// The embedded model beside llama-server
    Embedded,
}

impl Measure {
    pub fn has_peers(self) -> bool {
        matches!(self, Self::Calls | Self::Streamed | Self::Flight | Self::Start)
    }

    pub async fn take(self, bench: &Bench, report: &mut Report) -> Result<()> {
        match self {
            Self::Calls => peers::calls(bench, report, false).await,
            Self::Streamed => peers::calls(bench, report, true).await,
            Self::Flight => peers::flight(bench, report).await,
            Self::Start => peers::start(bench, report).await,
            Self::Idle => alone::idle(bench, report).await,
            Self::Growth => alone::growth(bench, report).await,
            Self::Recordings => alone::recordings(bench, report).await,
            Self::Cases => command::cases(bench, report).await,
            Self::Teams => command::teams(bench, report).await,
            Self::Meter => meter::overhead(bench, report).await,
            Self::Server => service::memory(bench, report).await,
            Self::Home => service::full_home(bench, report).await,
            Self::Prefix => alone::prefix(bench, report).await,
            Self::Embedded => embedded::speed(bench, report).await,
        }
    }
}

/// One tool-using turn of one agent, which each measure varies.
fn one_turn(bench: &Bench) -> Job {
    Job { url: bench.url("http"), agents: 1, at_once: 1, turns: 1, tool: true, ..Job::default() }
}
