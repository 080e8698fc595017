//! The arguments that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use folkmoot::app::Launcher;
use folkmoot::approval::Response;
use folkmoot::patterns::Pattern;
use folkmoot::text::suggest;
use folkmoot::{Money, Reasoning};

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

impl ResponseArgs {
    /// The response, with the `reason` of a denial.
    pub(crate) fn with(self, reason: Option<String>) -> Option<Response> {
        let deny = self.deny.then(|| Response::Deny(reason.unwrap_or_default()));
        self.approve.then_some(Response::Approve).or(deny).or(self.answer.map(Response::Text))
    }
}

// The caps that a run takes from its file, and a resume from flags too.
#[derive(Debug, clap::Args)]
pub(crate) struct OtherCaps {
    /// Cap the run's model calls, those so far included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) max_calls: Option<u64>,
    /// Cap the wall time from now on
    #[arg(long, value_name = "SECONDS", value_parser = seconds_above_zero)]
    pub(crate) max_seconds: Option<Duration>,
}

fn seconds_above_zero(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?).filter(|time| !time.is_zero()).ok_or("allow more than 0 seconds")
}

#[derive(Debug, clap::Args)]
pub(crate) struct RunName {
    /// A run's id, a unique prefix of it, `last`, or a trace file
    pub(crate) run: String,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ThreadName {
    /// Go on with this conversation, or start it
    #[arg(long, value_name = "NAME")]
    pub(crate) thread: Option<String>,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Conditions {
    /// Exit with 5 if the typed answer has this value at this JSON pointer (repeatable)
    #[arg(long, value_name = "POINTER=VALUE", value_parser = assignment)]
    pub(crate) fail_if: Vec<(String, String)>,
}

pub(super) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it has no `=`; put one before the value")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(super) fn pattern(typed: &str) -> Result<Pattern, String> {
    let names: Vec<String> = Pattern::ALL.iter().map(Pattern::to_string).collect();
    let found = Pattern::ALL.iter().zip(&names).find(|(_, name)| name.eq_ignore_ascii_case(typed));
    found
        .map(|(pattern, _)| *pattern)
        .ok_or_else(|| suggest(typed, names.iter().map(String::as_str)))
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

// The flags that change what a run would be.
#[derive(Debug, clap::Args)]
pub(crate) struct Choice {
    /// Give every agent this model, as provider/model
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// How much every agent reasons: off, low, medium, high or max
    #[arg(long, value_name = "LEVEL")]
    pub(crate) reasoning: Option<Reasoning>,
    /// Give a variable of the team file another value (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    pub(crate) vars: Vec<(String, String)>,
    /// Use canned answers: no model, no key and no cost
    #[arg(long)]
    pub(crate) mock: bool,
    /// Cap the run's tokens (0 for no cap)
    #[arg(long, value_name = "N")]
    pub(crate) max_tokens: Option<u64>,
    /// Cap the run's cost in US dollars
    #[arg(long, value_name = "USD")]
    pub(crate) max_cost: Option<Money>,
    #[command(flatten)]
    pub(crate) attribution: Attribution,
}

// Whom spend is put down to.
#[derive(Debug, clap::Args)]
pub(crate) struct Attribution {
    /// Label the run, to find it and add up its spend by (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = assignment)]
    pub(crate) labels: Vec<(String, String)>,
    /// Also draw on this shared budget (repeatable)
    #[arg(long = "budget", value_name = "NAME")]
    pub(crate) budgets: Vec<String>,
}

impl Attribution {
    pub(crate) fn apply(&self, launcher: Launcher) -> Launcher {
        let launcher = self.budgets.iter().fold(launcher, Launcher::shared_budget);
        self.labels.iter().fold(launcher, |launcher, (key, value)| launcher.label(key, value))
    }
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

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("write a number of seconds, such as 30")
}
