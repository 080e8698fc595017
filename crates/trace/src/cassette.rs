//! Recording once, and replaying in tests.

use std::path::PathBuf;

use folkmoot_core::{Env, Tape};

use crate::error::TraceError;
use crate::file::FileJournal;
use crate::trace::Trace;
use crate::view::Snapshot;

/// A trace that is kept with a test: recorded by its first run, and replayed by all later ones.
///
/// `FOLKMOOT_RECORD=1` records it again. Where `CI` is set, a missing cassette is an error and
/// not a reason to spend.
#[derive(Debug, Clone)]
pub struct Cassette {
    path: PathBuf,
    env: Env,
}

impl Cassette {
    /// The cassette at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), env: Env::from_process() }
    }

    /// Reads `FOLKMOOT_RECORD` and `CI` from `env`, and not from the process.
    #[must_use]
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// The tape to open the test's pool on. Close that pool with `close` or `finish`, which fail
    /// if the replay left something out.
    pub fn tape(&self) -> Result<Tape, TraceError> {
        let is_on = |name| self.env.get(name).is_some_and(|value| !matches!(value, "0" | "false"));
        match (is_on("FOLKMOOT_RECORD"), self.path.exists()) {
            (false, true) => Trace::open(&self.path)?.replay(),
            (false, false) if is_on("CI") => Err(TraceError::NotFound(format!(
                "the cassette {} is missing; run the test outside CI to record it, and commit it",
                self.path.display()
            ))),
            _ => Ok(FileJournal::create(&self.path)?.tape()),
        }
    }

    /// The recorded run, to compare with a stored snapshot.
    pub fn snapshot(&self) -> Result<Snapshot, TraceError> {
        Trace::open(&self.path)?.snapshot()
    }
}
