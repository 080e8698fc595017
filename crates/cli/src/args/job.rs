//! The arguments of `batch`, `eval` and `tune`.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use folkmoot::eval::Job;

use super::RunFlags;

// How the cases are read and run.
#[derive(Debug, clap::Args)]
#[command(mut_arg("max_tokens", |arg| arg.help("Cap the whole job's tokens (0 for no cap)")))]
#[command(mut_arg("max_cost", |arg| arg.help("Cap the whole job's cost in US dollars")))]
pub(crate) struct JobFlags {
    /// The field that has the request [default: input]
    #[arg(long, value_name = "FIELD", conflicts_with = "request")]
    pub(crate) input: Option<String>,
    /// Build the request from fields, as in "{{a}} and {{b}}"
    #[arg(long, value_name = "TEMPLATE")]
    pub(crate) request: Option<String>,
    /// The field that has a case's id [default: id, or else its position]
    #[arg(long, value_name = "FIELD")]
    pub(crate) id: Option<String>,
    /// Take only the first N cases, or with --seed a sample of N
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub(crate) limit: Option<usize>,
    /// The seed of the sample, and of the order in which cases are compared
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// How many runs go on at once [default: 4]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=Job::MAX_CONCURRENCY as u64))]
    pub(crate) concurrency: Option<usize>,
    #[command(flatten)]
    pub(crate) run: RunFlags,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Scoring {
    /// exact, contains, number, choice, regex:PATTERN, command:PROGRAM or judge:RUBRIC_FILE
    #[arg(long, value_name = "SCORER")]
    pub(crate) score: String,
    /// The field that has the right answer [default: target]
    #[arg(long, value_name = "FIELD")]
    pub(crate) target: Option<String>,
    /// The judge's model [default: the team's]
    #[arg(long, value_name = "MODEL")]
    pub(crate) judge_model: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct BatchArgs {
    /// The team file
    #[arg(value_name = "TEAM.toml")]
    pub(crate) team: PathBuf,
    /// JSON Lines, JSON or CSV; - reads it from stdin
    pub(crate) cases: PathBuf,
    /// Write the results here, as JSON Lines, or as CSV if it ends in .csv [default: stdout]
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) flags: JobFlags,
}

#[derive(Debug, clap::Args)]
pub(crate) struct EvalArgs {
    /// JSON Lines, JSON or CSV; - reads it from stdin
    #[arg(required_unless_present = "rescore")]
    pub(crate) cases: Option<PathBuf>,
    /// The arms; the first is compared with each other one
    #[arg(value_name = "TEAM.toml", required_unless_present = "rescore")]
    pub(crate) teams: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) scoring: Scoring,
    /// Add one agent, and a vote of it at the first team's spend
    #[arg(long)]
    pub(crate) rivals: bool,
    /// Add the first team without each of its members
    #[arg(long)]
    pub(crate) ablate: bool,
    /// Have each arm answer each case this often
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub(crate) repeat: Option<u32>,
    /// Also compare with the first arm of this earlier eval
    #[arg(long, value_name = "EVAL")]
    pub(crate) against: Option<String>,
    /// Exit with 5 if the first team is worse than that eval, or without one than another arm
    #[arg(long)]
    pub(crate) fail_if_worse: bool,
    /// Score the answers of this earlier eval again, and call no arm
    #[arg(long, value_name = "EVAL")]
    #[arg(conflicts_with_all = ["cases", "rivals", "ablate", "repeat", "input", "request", "id", "limit", "seed"])]
    pub(crate) rescore: Option<String>,
    /// Write a report that opens offline
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    /// Write each run's answer and score, as JSON Lines, or as CSV if it ends in .csv
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) flags: JobFlags,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TuneArgs {
    /// JSON Lines, JSON or CSV; - reads it from stdin
    pub(crate) cases: PathBuf,
    /// The team to make cheaper
    #[arg(value_name = "TEAM.toml")]
    pub(crate) team: PathBuf,
    #[command(flatten)]
    pub(crate) scoring: Scoring,
    /// Models to try besides the team's own
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(crate) models: Vec<String>,
    /// How much score may be lost, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.05)]
    pub(crate) tolerance: f64,
    /// The team file to write, if a variant is confirmed
    #[arg(long, value_name = "FILE")]
    pub(crate) out: PathBuf,
    #[command(flatten)]
    pub(crate) flags: JobFlags,
}
