//! A shell script in the place of a program.

use std::fs;

use folkmoot_coding_cli::{CodingCli, Program};
use folkmoot_core::Env;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::KEY;

pub(crate) const EXECUTABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/fake.sh");

pub(crate) struct Fake(pub(crate) TempDir);

impl Fake {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn cli(&self, program: Program, script: &str) -> CodingCli {
        self.cli_in(Env::empty().with(program.key_variable(), KEY), program, script)
    }

    pub(crate) fn cli_in(&self, env: Env, program: Program, script: &str) -> CodingCli {
        CodingCli::new(program, &env.with("PATH", "/usr/bin:/bin"))
            .executable(EXECUTABLE)
            .workdir(self.0.path())
            .config_dir(self.0.path().join("config"))
            .var("FAKE_SCRIPT", script)
    }

    /// `args`, `variables` or `stdin` of the latest run, or a file that the script wrote.
    pub(crate) fn noted(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }
}

/// A script that prints `events`.
pub(crate) fn printing(events: &[Value]) -> String {
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    format!("cat <<'END'\n{lines}END\n")
}

/// A script that ends a turn as `codex` does, with a running total of `tokens` of input.
pub(crate) fn codex_turn(text: &str, tokens: u64) -> String {
    printing(&[
        json!({"type": "thread.started", "thread_id": "t-1"}),
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": text}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": tokens, "output_tokens": 0}}),
    ])
}
