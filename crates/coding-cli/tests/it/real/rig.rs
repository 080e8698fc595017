//! A real program with a scratch home, a made-up key and a server on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use folkmoot_coding_cli::{CodingCli, Program};
use folkmoot_core::Env;
use folkmoot_testkit::{Answer, FakeRequest, FakeServer, require_env};
use serde_json::json;
use tempfile::TempDir;

use crate::KEY;

pub(super) struct Rig {
    pub(super) cli: CodingCli,
    pub(super) server: FakeServer,
    /// The proxy for every address but loopback, so that nothing leaves the machine.
    dead_end: FakeServer,
    scratch: TempDir,
}

impl Rig {
    /// `answer` is also given the working folder.
    pub(super) fn start(
        program: Program,
        answer: impl Fn(&FakeRequest, &Path) -> Answer + Send + Sync + 'static,
    ) -> Option<Self> {
        let programs = require_env("FOLKMOOT_TEST_CODING_CLIS")?;
        let scratch = tempfile::tempdir().unwrap();
        let [home, config, work, temp] = ["home", "config", "work", "tmp"].map(|name| {
            fs::create_dir(scratch.path().join(name)).unwrap();
            scratch.path().join(name)
        });
        let seen_work = work.clone();
        let server = FakeServer::start(move |request| answer(request, &seen_work)).lenient();
        let dead_end = FakeServer::start(|_| Answer::status(403));
        match program {
            Program::Codex => set_up_codex(&config, &server.url()),
            Program::Gemini => set_up_gemini(&config),
            _ => {}
        }
        let env = Env::empty()
            .with("PATH", format!("{programs}:/usr/bin:/bin"))
            .with("HOME", home.to_str().unwrap())
            .with("TMPDIR", temp.to_str().unwrap())
            .with("HTTP_PROXY", dead_end.url())
            .with("HTTPS_PROXY", dead_end.url())
            .with("NO_PROXY", "127.0.0.1")
            .with(program.key_variable(), KEY)
            .with("ANTHROPIC_BASE_URL", server.url())
            .with("GOOGLE_GEMINI_BASE_URL", server.url())
            .with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .with("CLAUDE_CODE_MAX_RETRIES", "0");
        let model = match program {
            Program::Claude => "claude-sonnet-4-5",
            Program::Gemini => "gemini-2.5-pro",
            _ => "lab",
        };
        let cli = CodingCli::new(program, &env)
            .executable(Path::new(&programs).join(program.to_string()))
            .model(model)
            .config_dir(config)
            .workdir(work)
            .timeout(Duration::from_secs(300));
        Some(Self { cli, server, dead_end, scratch })
    }

    pub(super) fn path(&self, relative: &str) -> PathBuf {
        self.scratch.path().join(relative)
    }

    pub(super) fn last_request(&self) -> Arc<FakeRequest> {
        self.server.requests().pop().unwrap()
    }

    /// The files under `relative`, at any depth.
    pub(super) fn files(&self, relative: &str) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.path(relative)]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                match entry.file_type().unwrap() {
                    kind if kind.is_dir() => folders.push(entry.path()),
                    kind if kind.is_file() => files.push(entry.path()),
                    _ => {}
                }
            }
        }
        files
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server refused: {:?}", self.server.rejections());
        } else {
            assert_eq!(self.dead_end.connections(), 0, "the program tried another address");
        }
    }
}

/// Points it at `url`, and turns off telemetry and update checks.
fn set_up_codex(config: &Path, url: &str) {
    let codex = format!(
        r#"
        model_provider = "lab"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false

        [model_providers.lab]
        name = "lab"
        base_url = "{url}/v1"
        wire_api = "responses"
        env_key = "CODEX_API_KEY"
        request_max_retries = 0
        stream_max_retries = 0
        "#
    );
    fs::write(config.join("config.toml"), codex).unwrap();
}

/// Turns off telemetry and update checks.
fn set_up_gemini(config: &Path) {
    let gemini = json!({
        "privacy": {"usageStatisticsEnabled": false},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
    });
    fs::create_dir(config.join(".gemini")).unwrap();
    fs::write(config.join(".gemini/settings.json"), gemini.to_string()).unwrap();
}
