//! `api_key_command`: a program that prints a key.

use std::path::Path;
use std::time::Duration;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Env, ModelError, Secret, async_trait};
use folkmoot_process::Command;
use folkmoot_providers::http::KeySource;

use super::document::Fault;

const PATIENCE: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: usize = 1 << 20;

pub(super) struct KeyCommand(Command);

impl KeyCommand {
    /// It gets the whole environment, since a cloud's tool signs in from that.
    pub(super) fn new(words: &[String], dir: &Path, env: &Env) -> Result<Self, Fault> {
        let command = Command::from_words(words).ok_or_else(|| {
            let example = r#"["gcloud", "auth", "print-access-token"]"#;
            let problem =
                format!("`api_key_command` names no program; write one such as {example}");
            Fault::at("api_key_command", problem)
        })?;
        Ok(Self(command.dir(dir).vars(env.iter()).output_limit(OUTPUT_LIMIT)))
    }
}

#[async_trait]
impl KeySource for KeyCommand {
    async fn key(&self) -> Result<Secret, ModelError> {
        let run = async { self.0.spawn("")?.output().await };
        let problem = match tokio::time::timeout(PATIENCE, run).await {
            Ok(Ok(output)) if output.status.success() => {
                match String::from_utf8_lossy(&output.stdout).trim() {
                    "" => "printed nothing; have it print the key alone".to_owned(),
                    key => return Ok(Secret::new(key)),
                }
            }
            Ok(Ok(output)) => {
                format!("failed ({}): {}", output.status, excerpt(output.stderr.trim(), 500))
            }
            Ok(Err(error)) => format!("cannot run: {error}"),
            Err(_) => {
                format!("did not end within {PATIENCE:?}; run it by hand to see what it waits for")
            }
        };
        Err(ModelError::setup(format!("`api_key_command` {problem}")))
    }
}
