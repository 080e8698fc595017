//! `cargo xtask bench`: builds the workspace in `bench/`, and runs its harness.

use std::env;
use std::process::Command;

use crate::{Outcome, ROOT, cargo, complain};

pub(crate) fn run(args: &[String]) -> Outcome {
    // This program is `debug/xtask` in the target folder.
    let mut target = env::current_exe().map_err(complain)?;
    target.pop();
    target.pop();

    let mut build = cargo("build --release --manifest-path bench/Cargo.toml --target-dir");
    crate::run(build.arg(&target).current_dir(ROOT))?;

    let mut harness = Command::new(target.join("release/harness"));
    // It builds the command, so it must lack the variables that `cargo` leaves out.
    for (name, _) in build.get_envs().filter(|(_, value)| value.is_none()) {
        harness.env_remove(name);
    }
    crate::run(harness.args(args))
}
