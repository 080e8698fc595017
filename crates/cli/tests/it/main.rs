//! The command, as its users run it.

#![cfg(unix)]

mod cluster;
mod composition;
mod crash;
mod dashboard;
mod docs;
mod editors;
mod evaluation;
mod exec;
mod factory;
mod inputs;
mod jobs;
mod mcp;
mod mcp_servers;
mod media;
mod metered;
mod models;
mod providers;
mod real_models;
mod recordings;
mod released;
mod remote;
mod reuse;
mod roundtable;
mod runs;
#[cfg(target_os = "linux")]
mod sandbox;
mod support;
mod tasks;
mod team_file;
mod terminal;
mod threads;
mod work;
mod workers;
