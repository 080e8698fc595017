//! The `claude`, `codex` and `gemini` programs as [`Model`](folkmoot_core::Model)s.
//!
//! ```no_run
//! use folkmoot_coding_cli::{Access, CodingCli, Program};
//! use folkmoot_core::{Env, Message, Model, Request};
//!
//! # async fn review() -> Result<(), folkmoot_core::ModelError> {
//! let claude = CodingCli::new(Program::Claude, &Env::from_process())
//!     .workdir("my-project")
//!     .access(Access::ReadOnly);
//! claude.check()?;
//!
//! let messages = [Message::user("What would break first in this code?")];
//! let reply = claude.generate(&Request::new(&messages), &mut |delta| eprintln!("{delta:?}")).await?;
//! println!("{}", reply.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! One call is one headless run of the program, in which it may make many model requests and use
//! its own tools. By itself that run gets the limits that the program offers, and is charged what the
//! program reports. The crate `folkmoot-meter` caps a program that has a key request by request.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod attempt;
mod bookmark;
mod cli;
mod dialect;
mod environment;
mod failure;
mod metering;
mod options;
mod progress;
mod prompt;
mod setup;

pub use cli::CodingCli;
pub use options::{Access, Auth, Program};
#[doc(hidden)]
pub use prompt::compose as compose_prompt;
