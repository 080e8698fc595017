//! `cargo xtask lint` and `features`: all that can be checked without running anything.

use std::iter;

use crate::workspace::Workspace;
use crate::{Outcome, cargo, complain, run};

pub(crate) fn all() -> Outcome {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("clippy --workspace --all-targets --all-features --locked -- --deny warnings"))?;
    run(cargo("doc --workspace --all-features --no-deps --locked")
        .env("RUSTDOCFLAGS", "--deny warnings"))
}

/// Checks every published crate by itself, with no feature and with each one alone. A build of the
/// workspace cannot, since there one crate's features make up for what another forgot.
pub(crate) fn features() -> Outcome {
    let mut outcome = Ok(());
    for package in Workspace::read()?.published {
        for feature in iter::once("").chain(package.features.iter().map(String::as_str)) {
            let mut check = cargo("check --quiet --locked --no-default-features");
            check.args(["--package", &package.name, "--features", feature]);
            let checked = check.output().map_err(complain)?;
            // Denying warnings through RUSTFLAGS would compile every dependency again.
            let messages = String::from_utf8_lossy(&checked.stderr);
            let is_clean = checked.status.success() && !messages.contains("warning");
            eprint!("{messages}");
            println!("{} [{feature}] ... {}", package.name, if is_clean { "ok" } else { "FAILED" });
            if !is_clean {
                outcome = Err(1);
            }
        }
    }
    outcome
}
