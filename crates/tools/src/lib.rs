//! Ready-made tools for folkmoot agents.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arguments;
mod command;

pub use command::CommandTool;
