//! Running verify commands.

use std::path::Path;

use folkmoot_core::Result;
use folkmoot_process::Command;
use serde_json::json;

use super::{OperationKey, Workspace};
use crate::failure;
use crate::text::both_ends;

const SHELL: &str = if cfg!(unix) { "/bin/sh" } else { "sh" };
/// How much of a failed command's output its agent is shown.
const MAX_SHOWN_BYTES: usize = 8 << 10;

impl Workspace<'_> {
    /// Runs `commands` on the files of `commit`, and tells of the first that fails.
    pub(crate) async fn verify(
        &self,
        at: OperationKey,
        commit: &str,
        commands: &[String],
    ) -> Result<Option<String>> {
        if commands.is_empty() {
            return Ok(None);
        }
        self.once("verify", json!({"at": at, "commit": commit, "commands": commands}), async {
            if self.is_git() {
                self.lay_out(at.worktree_id, commit).await?;
            }
            for command in commands {
                if let Some(problem) = self.problem(command, &self.workdir(at.worktree_id)).await? {
                    return Ok(Some(problem));
                }
            }
            Ok(None)
        })
        .await
    }

    async fn problem(&self, command: &str, dir: &Path) -> Result<Option<String>> {
        let script = format!("exec 2>&1; {}", command.replace("\r\n", "\n").trim());
        let shell = Command::new(SHELL).args(["-c", &script]).dir(dir).vars(self.env.iter());
        let sandbox = self.factory.sandbox.clone().map(|sandbox| sandbox.root(dir));
        let mut process =
            shell.sandbox(sandbox.clone()).spawn("").map_err(|error| failure(error.to_string()))?;
        let limit = self.factory.plan.verify_timeout;
        let ending = match tokio::time::timeout(limit, process.wait()).await {
            Ok(Ok(status)) if status.success() => return Ok(None),
            Ok(Ok(status)) => status.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it was stopped at its time-out of {limit:?}"),
        };
        let written = String::from_utf8_lossy(process.stdout()).into_owned() + &process.stderr();
        let mut output = self.redact(written.trim_end());
        for advice in sandbox.iter().flat_map(|sandbox| sandbox.advice(&written)) {
            tracing::warn!("a verify command seems to have been refused. {advice}");
            output += &format!("\n[{advice}]");
        }
        // The agent may work in another folder, or on another machine.
        if let Ok(real) = tokio::fs::canonicalize(dir).await
            && real.parent().is_some()
        {
            output = output.replace(&*real.to_string_lossy(), ".");
        }
        let problem = format!("`{}` failed ({ending})", self.redact(command.trim()));
        Ok(Some(match output.as_str() {
            "" => format!("{problem}, with no output."),
            output => format!("{problem}:\n{}", both_ends(output, MAX_SHOWN_BYTES)),
        }))
    }
}
