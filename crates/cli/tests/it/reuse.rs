//! Finished work stays finished, whatever changes between a stop and a resume or a fork.

mod changes;
mod endings;
mod later_formats;
mod mail;
mod size;
mod tasks;

use folkmoot_testkit::FakeServer;

use crate::support::Sandbox;

const RUN: &[&str] = &["run", "team.toml", "Go", "--trace", "run.jsonl"];

/// A sandbox on `server` in which `team.toml` is `team`.
fn with_team(server: &FakeServer, team: &str) -> Sandbox {
    let sandbox = Sandbox::on(server);
    sandbox.write("team.toml", team);
    sandbox
}

/// A team of one agent, `a`, with these further keys and tables.
fn solo(keys: &str) -> String {
    format!("pattern = 'sequential'\n[[agents]]\nname = 'a'\n{keys}\n")
}
