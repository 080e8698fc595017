//! The command, as its users run it.

#![cfg(unix)]

#[cfg(feature = "dashboard")]
mod a2a;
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
#[cfg(feature = "dashboard")]
mod openai;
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
#[cfg(feature = "dashboard")]
mod served;
#[cfg(feature = "dashboard")]
mod service;
mod support;
mod tasks;
mod team_file;
mod terminal;
mod threads;
mod upkeep;
mod work;
mod workers;
