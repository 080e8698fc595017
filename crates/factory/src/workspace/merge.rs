//! Bringing a task's work together with that of the tasks before it.

use folkmoot_core::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Commit, OperationKey, Workspace};
use crate::git;
use crate::text::both_ends;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Merge {
    Clean(Commit),
    Conflict(Conflict),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Conflict {
    /// The merge with its markers left in. As a commit it needs no git to resolve, and it can
    /// travel to a remote agent like any other.
    pub(crate) commit: Commit,
    /// From the root of the repository.
    files: Vec<String>,
    /// What git says of each.
    pub(crate) account: String,
}

impl Workspace<'_> {
    pub(crate) async fn merge(&self, at: OperationKey, own: &str, others: &str) -> Result<Merge> {
        self.once("merge", json!({"at": at, "own": own, "others": others}), async {
            let worktree = self.lay_out(at.worktree_id, own).await?;
            let git = &worktree.git;
            let args = ["merge", "--no-commit", "--no-ff", "--no-verify-signatures", others];
            let merged = git.attempt(&args, "").await?;
            let unmerged = git.run(&["diff-files", "--name-only", "-z", "--diff-filter=U"]).await?;
            if !merged.status.success() && unmerged.is_empty() {
                return Err(git::failed(&args, &merged.stderr));
            }
            let commit = git.commit(&worktree.snapshot().await?, &[others, own], "Merge").await?;
            worktree.reset(&commit).await?;
            if merged.status.success() {
                return Ok(Merge::Clean(commit));
            }
            let said = git::stdout(&merged).replace(others, "the other tasks");
            let said: Vec<&str> = said.lines().filter(|it| it.starts_with("CONFLICT")).collect();
            let files = unmerged.split_terminator('\0').map(str::to_owned).collect();
            Ok(Merge::Conflict(Conflict {
                commit,
                files,
                account: both_ends(&said.join("\n"), 4_000),
            }))
        })
        .await
    }

    /// The files of `conflict`, as its agent names them.
    pub(crate) fn files_of<'c>(&self, conflict: &'c Conflict) -> Vec<&'c str> {
        conflict.files.iter().map(|it| it.strip_prefix(self.prefix()).unwrap_or(it)).collect()
    }

    /// Whether `commit` still has a marker in a file of `conflict`.
    pub(crate) async fn has_markers(&self, conflict: &Conflict, commit: &str) -> Result<bool> {
        self.once("markers", json!({"conflict": conflict.commit, "commit": commit}), async {
            let paths: Vec<String> =
                conflict.files.iter().map(|file| format!(":(top,literal){file}")).collect();
            let marker = "^(<{7,} HEAD|>{7,} [0-9a-f]{40})";
            let mut args = vec!["grep", "--quiet", "-E", marker, commit, "--"];
            args.extend(paths.iter().map(String::as_str));
            let found = self.repository().attempt(&args, "").await?;
            match found.status.code() {
                Some(code @ (0 | 1)) => Ok(code == 0),
                _ => Err(git::failed(&args, &found.stderr)),
            }
        })
        .await
    }
}
