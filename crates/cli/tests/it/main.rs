//! The command, as its users run it.

#![cfg(unix)]

mod crash;
mod docs;
mod mcp;
mod providers;
mod real_models;
mod recordings;
mod runs;
mod support;
mod team_file;
mod work;
