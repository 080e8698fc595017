//! The command, as its users run it.

#![cfg(unix)]

mod mcp;
mod support;
