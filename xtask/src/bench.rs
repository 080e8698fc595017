//! `cargo xtask bench`: folkmoot beside its peers.

use crate::Outcome;

pub(crate) fn run(_args: &[String]) -> Outcome {
    eprintln!("xtask: there are no benchmarks yet");
    Err(2)
}
