//! The one place where folkmoot starts other programs.
//!
//! A [`Process`] sees only the variables that it is given, cannot write without bound, and ends
//! together with what it started: when it exits, and when it is dropped. It uses no background
//! task, so a time-out is a matter of dropping it.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), folkmoot_process::Error> {
//! # if cfg!(windows) { return Ok(()); }
//! use folkmoot_process::Command;
//!
//! let upper = Command::new("tr").args(["a-z", "A-Z"]).var("PATH", "/usr/bin:/bin");
//! let output = upper.spawn("moot")?.output().await?;
//! assert!(output.status.success());
//! assert_eq!(output.stdout, b"MOOT");
//! # Ok(())
//! # }
//! ```
//!
//! It is plumbing for the other folkmoot crates, which have only its [`Sandbox`] in a signature.
//!
//! # What is ended
//! On Windows, a job object holds every descendant. On Unix it is the child's process group, and
//! a drop on Linux also ends descendants that have moved to a group of their own. A daemon that
//! has left both the group and its parent lives on, but is not waited for. Nothing in a sandbox
//! outlives it.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod command;
mod error;
#[cfg_attr(unix, path = "group/unix.rs")]
#[cfg_attr(windows, path = "group/windows.rs")]
mod group;
mod input;
mod process;
mod queue;
mod sandbox;
mod stderr;

#[doc(hidden)]
pub use command::Attached;
pub use command::Command;
pub use error::Error;
pub use input::Input;
pub use process::{Output, Process};
pub use queue::{Place, Queue};
pub use sandbox::Sandbox;
#[doc(hidden)]
pub use sandbox::{Entrance, Signaller, Tunnel, TunnelEnd};
pub use stderr::StderrTail;
