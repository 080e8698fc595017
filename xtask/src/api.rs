//! `cargo xtask api-check`: compares the public API with that of a release.

use std::process::Command;

use crate::workspace::Workspace;
use crate::{Outcome, ROOT, cargo, run};

/// The commit of the last release, which was itself checked against the one before.
const RELEASE: &str = "d2aba24";
/// It reads rustdoc's JSON, which changes with Rust, so raise it with the toolchain.
const CHECKER: &str = "cargo-semver-checks@0.51.0";

pub(crate) fn check() -> Outcome {
    let tools = Workspace::read()?.target_dir.join("tools");
    let mut install = cargo("install --quiet --locked --config profile.release.opt-level=1");
    run(install.args([CHECKER, "--root"]).arg(&tools))?;

    let mut checker = Command::new(tools.join("bin/cargo-semver-checks"));
    // Under the rules of a minor release nothing may break, whatever the version numbers say.
    checker.args(["semver-checks", "--workspace", "--all-features", "--release-type=minor"]);
    run(checker.args(["--baseline-rev", RELEASE]).current_dir(ROOT))
}
