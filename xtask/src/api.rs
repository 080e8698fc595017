//! `cargo xtask api-check`: compares the public API with that of the last release.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use serde_json::Value;

use crate::workspace::Workspace;
use crate::{Outcome, ROOT, cargo, complain, run};

/// The commit of the last release, which was itself checked against the one before.
const RELEASE: &str = "f86f208";
/// It reads rustdoc's JSON, which changes with Rust, so raise it with the toolchain.
const CHECKER: &str = "cargo-semver-checks@0.51.0";
const RUSTDOC_FLAGS: &str = "-Z unstable-options --output-format json --cap-lints allow \
                             --document-private-items --document-hidden-items";

pub(crate) fn check() -> Outcome {
    let target = Workspace::read()?.target_dir;
    let (tools, folder) = (target.join("tools"), target.join("api"));
    let mut install = cargo("install --quiet --locked --config profile.release.opt-level=1");
    run(install.args([CHECKER, "--root"]).arg(&tools))?;

    // Left to itself, the checker would compile the dependencies anew for each crate.
    let (source, archive) = (folder.join(RELEASE), folder.join("release.tar"));
    fs::create_dir_all(&source).map_err(complain)?;
    run(Command::new("git")
        .args(["archive", RELEASE, "--output"])
        .arg(&archive)
        .current_dir(ROOT))?;
    run(Command::new("tar").arg("-xf").arg(&archive).current_dir(&source))?;
    let (released, current) = (folder.join("released"), folder.join("current"));
    describe(&source, &folder, &released)?;
    describe(ROOT.as_ref(), &folder, &current)?;

    let mut outcome = reexports_are_kept(&released, &current);
    for file in released.read_dir().map_err(complain)? {
        let name = file.map_err(complain)?.file_name();
        let mut checker = Command::new(tools.join("bin/cargo-semver-checks"));
        // Under the rules of a minor release nothing may break, whatever the version numbers say.
        checker.args(["semver-checks", "--release-type=minor"]);
        checker.arg("--baseline-rustdoc").arg(released.join(&name));
        println!("{}", name.display());
        outcome = outcome.and(run(checker.arg("--current-rustdoc").arg(current.join(&name))));
    }
    outcome
}

/// Writes the JSON of each published library of the workspace in `source` to the folder `to`.
fn describe(source: &Path, target: &Path, to: &Path) -> Outcome {
    let mut doc = cargo("doc --quiet --locked --workspace --all-features --lib --no-deps");
    doc.args(["--exclude", "folkmoot-testkit", "--target-dir"]).arg(target);
    run(doc.env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", RUSTDOC_FLAGS).current_dir(source))?;
    if to.exists() {
        fs::remove_dir_all(to).map_err(complain)?;
    }
    fs::rename(target.join("doc"), to).map_err(complain)
}

/// The checker does not follow the facade's re-exports into other crates.
fn reexports_are_kept(released: &Path, current: &Path) -> Outcome {
    let reexports = |folder: &Path| -> io::Result<BTreeSet<String>> {
        let facade: Value = serde_json::from_slice(&fs::read(folder.join("folkmoot.json"))?)?;
        let items = facade["index"].as_object().into_iter().flat_map(|all| all.values());
        let public = items.filter(|item| item["visibility"] == "public");
        Ok(public.filter_map(|it| Some(it["inner"]["use"]["name"].as_str()?.to_owned())).collect())
    };
    let (before, now) =
        (reexports(released).map_err(complain)?, reexports(current).map_err(complain)?);
    match before.difference(&now).collect::<Vec<_>>() {
        gone if gone.is_empty() => Ok(()),
        gone => {
            Err(complain(io::Error::other(format!("`folkmoot` no longer re-exports {gone:?}"))))
        }
    }
}
