//! Team files, profiles and the settings folder, turned into running pools.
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

mod config;
mod doctor;
mod document;
mod error;
mod launch;
mod mcp;
mod profile;
mod providers;
mod team_file;
mod text_file;
mod words;

pub use config::Config;
pub use doctor::{Finding, FindingKind};
pub use error::AppError;
pub use launch::{Launcher, Plan, Run, RunReport, Seat, StepReport, UsageReport};
pub use profile::{Profile, Profiles};
pub use team_file::TeamFile;
pub use text_file::{attach, read_request};
