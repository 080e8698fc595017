//! Tests that need something from outside the checkout: skipped without it, but never in CI.

use std::io::Write;
use std::path::{Path, PathBuf};

/// The value of the variable `name`. Where it is unset or blank, this says that the test is
/// skipped and gives `None`.
///
/// ```no_run
/// # fn test() {
/// let Some(url) = folkmoot_testkit::require_env("FOLKMOOT_TEST_LLAMA_URL") else { return };
/// # }
/// ```
///
/// # Panics
/// Instead of skipping, when `CI=true`.
#[track_caller]
pub fn require_env(name: &str) -> Option<String> {
    let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    or_skip(value, &format!("the variable {name} is not set"), in_ci())
}

/// The path of `relative` in the folder `shared` beside the checkout. Where nothing is there, this
/// says that the test is skipped and gives `None`.
///
/// # Panics
/// Instead of skipping, when `CI=true`.
#[track_caller]
pub fn require_shared(relative: impl AsRef<Path>) -> Option<PathBuf> {
    let relative = relative.as_ref();
    let beside_checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3);
    let path = beside_checkout.map(|parent| parent.join("shared").join(relative));
    let missing = format!("../shared/{} is missing", relative.display());
    or_skip(path.filter(|path| path.exists()), &missing, in_ci())
}

fn in_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| value.eq_ignore_ascii_case("true"))
}

#[track_caller]
fn or_skip<T>(found: Option<T>, missing: &str, in_ci: bool) -> Option<T> {
    if found.is_none() {
        assert!(!in_ci, "{missing}, and no test may be skipped in CI");
        let thread = std::thread::current();
        // Not `eprintln!`, whose output the harness hides for a test that passes.
        let _ =
            writeln!(std::io::stderr(), "skipped {}: {missing}", thread.name().unwrap_or("test"));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_there_is_passed_on() {
        assert_eq!(or_skip(Some(1), "", true), Some(1));
    }

    #[test]
    #[should_panic = "X is missing, and no test may be skipped in CI"]
    fn what_is_missing_fails_in_ci() {
        or_skip(None::<()>, "X is missing", true);
    }
}
