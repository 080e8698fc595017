//! The factory: a [`Plan`] of tasks, run in waves behind gates.
//!
//! In a git repository each task has a worktree of its own, and a wave reaches the run's branch
//! only once it has passed its verify commands and its [`Gate`]. All that touches git, a shell or
//! the hub is a recorded effect, so a run replays with no repository and resumes after a crash.
//!
//! ```no_run
//! use std::path::Path;
//!
//! use folkmoot_core::Result;
//! use folkmoot_factory::{Crew, CrewMember, Factory, Gate, Plan, PlanTask};
//! use folkmoot_runtime::{Agent, Pool};
//! use folkmoot_tools::FileTools;
//!
//! struct Coders;
//!
//! impl Crew for Coders {
//!     fn agent(&self, name: &str, workdir: &Path) -> Result<Agent> {
//!         let files = FileTools::new(workdir);
//!         Ok(Agent::new(name).tool(files.read_file()).tool(files.write_file()))
//!     }
//!
//!     fn roster(&self) -> Vec<CrewMember> {
//!         vec![CrewMember::new("coder", "Writes Rust.")]
//!     }
//! }
//!
//! # async fn build(pool: Pool) -> Result<()> {
//! let plan = Plan::new("Add CSV export.")
//!     .task(PlanTask::new("writer", "coder", "Write src/csv.rs.").verify("cargo check"))
//!     .task(PlanTask::new("flag", "coder", "Add `--csv`.").depends_on(["writer"]))
//!     .verify("cargo test")
//!     .gate(Gate::new(["advocate", "critic"]).threshold(0.8));
//!
//! let report = Factory::new(plan, Coders).dir("my-project").run(&pool).await?;
//! println!("{}", report.output());
//! pool.finish(report.outcome()).await?;
//! # Ok(()) }
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod factory;
mod git;
mod leftovers;
mod plan;
mod report;
mod run;
mod shipment;
mod text;
mod workspace;

use std::path::Path;

use folkmoot_core::{BackendError, Error};

pub use factory::{Crew, CrewMember, Factory};
#[doc(hidden)]
pub use leftovers::remove_leftovers;
pub use plan::{Gate, Plan, PlanError, PlanTask, TaskRisk};
pub use report::FactoryReport;
pub use shipment::Shipment;

/// A failure of git, the disk or the hub.
fn failure(message: impl Into<String>) -> Error {
    BackendError::Failed(message.into()).into()
}

fn disk_failure(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |cause| {
        failure(format!("`{}` cannot be used: {cause}; mend that, and resume", path.display()))
    }
}

/// Removes a folder of the factory's own, if it is there.
async fn remove_folder(path: &Path) -> Result<(), Error> {
    match tokio::fs::remove_dir_all(path).await {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            Err(disk_failure(path)(cause))
        }
        _ => Ok(()),
    }
}

/// For its owner alone, since it holds a copy of their code.
async fn make_folder(path: &Path) -> Result<(), Error> {
    let mut folder = tokio::fs::DirBuilder::new();
    #[cfg(unix)]
    folder.mode(0o700);
    folder.recursive(true).create(path).await.map_err(disk_failure(path))
}
