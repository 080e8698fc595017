//! Real child processes.

#![cfg(unix)]

mod ending;
mod pipes;
mod starting;

use folkmoot_process::Command;

fn sh(script: &str) -> Command {
    Command::new("sh").args(["-c", script]).var("PATH", "/usr/bin:/bin")
}
