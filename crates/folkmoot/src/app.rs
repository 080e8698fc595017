//! Team files, plan files, profiles and the settings folder, turned into running pools.
//!
//! This is all that the `folkmoot` command does, so a program can do the same:
//!
//! ```no_run
//! use folkmoot::Env;
//! use folkmoot::app::{Config, TeamFile};
//!
//! # async fn example() -> Result<(), folkmoot::app::AppError> {
//! let config = Config::load(Env::from_process())?;
//! let run = config.launcher().start(TeamFile::load("team.toml")?, "Do we ship on Friday?").await?;
//! println!("{}", run.complete().await.output);
//! # Ok(()) }
//! ```

mod blocking;
mod cancel;
mod config;
mod digest;
mod doctor;
mod document;
mod error;
mod history;
mod hub;
mod inbox;
mod key_command;
mod launch;
mod mcp;
mod plan_file;
mod privacy;
mod profile;
mod providers;
mod sandbox;
mod schema;
mod service;
mod team_file;
mod text_file;
mod threads;
mod unset;
mod words;

pub use config::Config;
#[doc(hidden)]
pub use digest::short_digest;
pub use doctor::{Check, CheckState, Finding, FindingKind, Trial, TrialReport};
pub use error::AppError;
#[doc(hidden)]
pub use folkmoot_process::Tunnel;
#[doc(hidden)]
pub use history::{
    Grouping, History, Removal, RunFilter, RunPage, RunRow, SpendReport, TimeRange, Totals,
};
#[doc(hidden)]
pub use inbox::Inbox;
#[doc(hidden)]
pub use launch::{
    Exec, ExecReport, JobReport, JobRequest, JobSettings, OpenExec, OpenJob, RecordedJob,
};
pub use launch::{
    Launcher, Preview, Retirement, Run, RunReport, Seat, UsageReport, Worker, WorkerEvent,
};
pub use plan_file::PlanFile;
pub use profile::{Profile, Profiles};
pub use sandbox::SandboxMode;
#[doc(hidden)]
pub use service::{Attendance, Claim, Refusal, Remembered, Service, Slot, Ticket, Update};
pub use team_file::TeamFile;
#[doc(hidden)]
pub use text_file::{attach, attach_from, read_request};
pub use threads::{ThreadMessage, ThreadSummary, Threads};
