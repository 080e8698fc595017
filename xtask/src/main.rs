//! `cargo xtask`: the workspace's own commands.

mod api;
mod bench;
mod install;
mod lint;
mod workspace;

use std::env;
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus, Stdio};

const USAGE: &str = "\
cargo xtask test [ARGS]     run all tests, then the Rust examples on the mock; ARGS go to `cargo test`
cargo xtask lint            check formatting, clippy and the API docs, with warnings denied
cargo xtask simulate SEEDS  stop, change, resume and fork so many random teams, in an optimised build
cargo xtask release-check   run the three checks below, which take too long for every change
cargo xtask api-check       check that the public API of the last release is all still there
cargo xtask features        check each crate with no feature, and with each one alone
cargo xtask install-check   install from packages and from git, and run that outside the checkout
cargo xtask bench [ARGS]    measure folkmoot beside its peers
cargo xtask trace ARGS      `folkmoot trace`, from this checkout
cargo xtask replay ARGS     `folkmoot replay`, or with --agent `folkmoot trace replay`";

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The exit code of what failed.
type Outcome = Result<(), u8>;

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let outcome = match args.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("test", rest)) => test(rest),
        Some(("bench", rest)) => bench::run(rest),
        Some(("lint", [])) => lint::all(),
        Some(("simulate", [seeds])) if seeds.parse::<u64>().is_ok() => simulate(seeds),
        // One failure does not keep the rest from being tried.
        Some(("release-check", [])) => api::check().and(lint::features()).and(install::check()),
        Some(("api-check", [])) => api::check(),
        Some(("features", [])) => lint::features(),
        Some(("install-check", [])) => install::check(),
        Some(("replay", rest)) if rest.iter().any(|arg| arg.starts_with("--agent")) => {
            run(cargo("run --quiet --package folkmoot-cli -- trace").args(&args))
        }
        Some(("trace" | "replay", _)) => {
            run(cargo("run --quiet --package folkmoot-cli --").args(&args))
        }
        _ => {
            eprintln!("{USAGE}");
            Err(2)
        }
    };
    outcome.map_or_else(ExitCode::from, |()| ExitCode::SUCCESS)
}

fn test(args: &[String]) -> Outcome {
    // With the workspace's features this program would be built anew while it runs.
    let crates = "test --workspace --exclude xtask --all-features --locked --no-fail-fast";
    let tested = run(cargo(crates).args(args));
    if !args.is_empty() {
        return tested;
    }
    tested.and(run(&mut cargo("test --package xtask --locked --no-fail-fast")))?;
    run_examples()
}

fn simulate(seeds: &str) -> Outcome {
    let mut test = cargo("test --profile simulation --package folkmoot --test simulation --locked");
    run(test.args(["--no-default-features", "--features=patterns"]).env("FOLKMOOT_SEEDS", seeds))
}

/// `cargo test` has built them, beside this program.
fn run_examples() -> Outcome {
    let built = env::current_exe().map_err(complain)?.with_file_name("examples");
    for source in Path::new(ROOT).join("crates/folkmoot/examples").read_dir().map_err(complain)? {
        let source = source.map_err(complain)?.path();
        let mut example = Command::new(built.join(source.file_stem().unwrap_or_default()));
        example
            .env_clear()
            .env("FOLKMOOT_HOME", built.join("home"))
            .env("FOLKMOOT_MODEL", "mock/mock");
        run(example.stdout(Stdio::null()))?;
        println!("example {} ... ok", source.file_name().unwrap_or_default().display());
    }
    Ok(())
}

fn cargo(args: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(args.split(' '));
    // Build scripts that watch what `cargo run` told this program would be run again for nothing.
    let describes_xtask =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_xtask)) {
        cargo.env_remove(name);
    }
    cargo
}

fn run(command: &mut Command) -> Outcome {
    outcome_of(command.status().map_err(complain)?)
}

/// Runs `command`, and gives its stdout.
fn output(command: &mut Command) -> Result<String, u8> {
    let output = command.stderr(Stdio::inherit()).output().map_err(complain)?;
    outcome_of(output.status).map(|()| String::from_utf8_lossy(&output.stdout).into_owned())
}

fn outcome_of(status: ExitStatus) -> Outcome {
    match status.code() {
        Some(0) => Ok(()),
        code => Err(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)),
    }
}

fn complain(error: io::Error) -> u8 {
    eprintln!("xtask: {error}");
    1
}
