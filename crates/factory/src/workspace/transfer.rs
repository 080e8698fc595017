//! The factory's side of a [`Shipment`](crate::Shipment).

use folkmoot_core::Result;
use serde_json::{Value, json};

use super::{Commit, OperationKey, Workspace, WorktreeId, digest};
use crate::shipment::{self, InputFiles};
use crate::{Shipment, failure};

/// Private to its worktree, so the user's repository gains no ref.
const SNAPSHOT_REF: &str = "refs/worktree/shipment";

impl Workspace<'_> {
    /// What tells a remote agent's worker where the files of `worktree_id` are.
    pub(crate) fn pointer(&self, worktree_id: WorktreeId) -> Value {
        shipment::pointer(&self.name_of(worktree_id))
    }

    /// Puts the files of `commit` in the hub, without their history.
    pub(crate) async fn ship(&self, at: OperationKey, commit: &str) -> Result<()> {
        self.once("ship", json!({"at": at, "commit": commit}), async {
            let git = self.lay_out(at.worktree_id, commit).await?.git;
            let snapshot = git.commit(&format!("{commit}^{{tree}}"), &[], "Snapshot").await?;
            git.run(&["update-ref", SNAPSHOT_REF, &snapshot]).await?;
            let args = ["bundle", "create", "-", SNAPSHOT_REF];
            let Ok(bundle) = git.up_to(Shipment::MAX_BYTES, &args).await? else {
                return Err(failure(
                    "the repository's files are over 32 MiB when packed, which is too much to send \
                     to a remote agent; give the task to a local one",
                ));
            };
            let input = InputFiles::new(at.attempt, snapshot, self.prefix(), &bundle);
            input.dispatch(&self.factory.hub, &self.name_of(at.worktree_id)).await
        })
        .await
    }

    /// Commits the patch that came back on top of `parent`, or says why it cannot be used.
    pub(crate) async fn collect(
        &self,
        at: OperationKey,
        parent: &str,
        answer: &str,
    ) -> Result<Result<Commit, String>> {
        let input = json!({"at": at, "parent": parent, "answer": digest(answer)});
        self.once("collect", input, async {
            let name = self.name_of(at.worktree_id);
            let Some(patch) = shipment::patch(&self.factory.hub, &name, at.attempt).await? else {
                return Ok(Err("The worker sent no files back.".to_owned()));
            };
            let git = self.lay_out(at.worktree_id, parent).await?.git;
            // It goes to the index alone, which takes no path that leaves the tree or enters `.git`.
            let args = ["apply", "--cached", "--whitespace=nowarn"];
            if !patch.is_empty() {
                let applied = git.attempt(&args, patch).await?;
                if !applied.status.success() {
                    let why = self.redact(applied.stderr.trim());
                    return Ok(Err(format!(
                        "Your changes could not be applied, and are lost: {why}"
                    )));
                }
            }
            git.commit(&git.run(&["write-tree"]).await?, &[parent], "Attempt").await.map(Ok)
        })
        .await
    }
}
