//! The command, as its users run it.

#![cfg(unix)]

mod cluster;
mod crash;
mod dashboard;
mod docs;
mod factory;
mod mcp;
mod providers;
mod real_models;
mod recordings;
mod runs;
mod support;
mod team_file;
mod work;
mod workers;
