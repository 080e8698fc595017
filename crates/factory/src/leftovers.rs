//! What a run that did not complete has left behind.

use std::path::{Path, PathBuf};

use folkmoot_core::Result;
use folkmoot_tasks::Hub;

use crate::{disk_failure, remove_folder, shipment};

/// Removes the state folder of one run that is not going, git's notes on the worktrees in it, and
/// what it has shipped through `hub`. Its branch stays.
pub async fn remove_leftovers(dir: &Path, hub: Option<&Hub>) -> Result<()> {
    let mut worktrees = tokio::fs::read_dir(dir).await.map_err(disk_failure(dir))?;
    while let Some(worktree) = worktrees.next_entry().await.map_err(disk_failure(dir))? {
        let name = worktree.file_name();
        // Agents could write this file, so it is believed only where git's notes point back.
        let pointer = worktree.path().join(".git");
        let notes = pointed_at(&pointer)
            .await
            .filter(|it| it.ends_with(Path::new("worktrees").join(&name)));
        if let Some(notes) = notes
            && pointed_at(&notes.join("gitdir")).await
                == tokio::fs::canonicalize(&pointer).await.ok()
        {
            remove_folder(&notes).await?;
        }
        if let Some(hub) = hub {
            shipment::withdraw(hub, &name.to_string_lossy()).await?;
        }
    }
    remove_folder(dir).await
}

async fn pointed_at(file: &Path) -> Option<PathBuf> {
    let text = tokio::fs::read_to_string(file).await.ok()?;
    let target = text.trim().trim_start_matches("gitdir: ");
    tokio::fs::canonicalize(file.parent()?.join(target)).await.ok()
}
