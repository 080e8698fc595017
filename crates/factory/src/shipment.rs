//! A task's files on their way to a remote agent, and its changes on their way back.

mod rows;

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use folkmoot_core::{Env, Result};
use folkmoot_tasks::Hub;
use serde_json::{Value, json};
use tokio::fs;

use self::rows::ResultRow;
pub(crate) use self::rows::{InputFiles, patch, withdraw};
use crate::git::{Git, Worktree};
use crate::{disk_failure, failure, make_folder, remove_folder};

const POINTER_KEY: &str = "shipment";
/// Holds the token by which the hub knows a scratch folder. It is written last.
const TOKEN_FILE: &str = "folkmoot-token";

pub(crate) fn pointer(name: &str) -> Value {
    json!({ POINTER_KEY: name })
}

/// The files of a factory's task, in a scratch folder on a worker's machine.
///
/// A worker [receives](Self::receive) it, roots the agent's tools in [`dir`](Self::dir), and
/// [sends back](Self::send_back) the changes before it completes the task.
pub struct Shipment {
    hub: Hub,
    name: String,
    worktree: Worktree,
    dir: PathBuf,
    snapshot: String,
    is_fresh: bool,
    result_row: ResultRow,
    /// Of the result row in the hub. It moves on when another worker takes the shipment.
    revision: AtomicU64,
}

impl Shipment {
    /// The most bytes in the packed files, and in the patch that goes back: 32 MiB.
    pub const MAX_BYTES: usize = 32 << 20;

    /// Unpacks the files that a task's `errand_data` names; `None` if it names none.
    ///
    /// They go to `files` and `git` in the scratch folder `dir`, replacing what is there, unless it
    /// is the latest work on this same shipment. Git gets `env` without keys. Safe to cancel.
    ///
    /// # Errors
    /// When the files are no longer in the hub, or git is missing or fails.
    pub async fn receive(
        hub: &Hub,
        errand_data: &Value,
        dir: impl AsRef<Path>,
        env: &Env,
    ) -> Result<Option<Self>> {
        let Some(name) = errand_data[POINTER_KEY].as_str() else { return Ok(None) };
        let input = InputFiles::fetch(hub, name).await?;
        let is_inside = |path: &str| {
            Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        if !is_inside(&input.prefix) || !input.snapshot.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Err(failure("the task's files are damaged; start the factory's run anew"));
        }

        let root = std::path::absolute(dir.as_ref()).map_err(disk_failure(dir.as_ref()))?;
        let env = env.without_keys(&[]);
        let worktree = Worktree::new(&env, root.join("git"), root.join("files"));
        let token_file = worktree.git_dir.join(TOKEN_FILE);
        let token = fs::read_to_string(&token_file).await.ok();
        let kept = ResultRow::fetch(hub, name).await?.filter(|result_row| {
            result_row.attempt == input.attempt && token.as_ref() == Some(&result_row.token)
        });
        let is_fresh = kept.is_none();
        let result_row = kept.unwrap_or_else(|| ResultRow::new(input.attempt));
        if is_fresh {
            unpack(&input, &worktree, Git::new(&env, &worktree.files)).await?;
            fs::write(&token_file, &result_row.token).await.map_err(disk_failure(&token_file))?;
        }
        let dir: PathBuf = worktree.files.join(&input.prefix).components().collect();
        make_folder(&dir).await?;

        let revision = AtomicU64::new(result_row.take_over(hub, name).await?);
        let (hub, name, snapshot) = (hub.clone(), name.to_owned(), input.snapshot);
        Ok(Some(Self { hub, name, worktree, dir, snapshot, is_fresh, result_row, revision }))
    }

    /// Where the agent is to work.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether the files were just unpacked. If so, what an earlier worker's journal says that its
    /// tools did is not in them, and the task must start over.
    pub fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    /// Puts the changes in the hub for the factory to apply. Safe to cancel.
    ///
    /// # Errors
    /// When they are over [`MAX_BYTES`](Self::MAX_BYTES), or another worker has received the
    /// shipment since.
    pub async fn send_back(&self) -> Result<()> {
        let tree = self.worktree.snapshot().await?;
        let args = ["diff-tree", "-r", "--patch", "--binary", &self.snapshot, &tree, "--"];
        let Ok(patch) = self.worktree.git.up_to(Self::MAX_BYTES, &args).await? else {
            return Err(failure(
                "the task's changes are over 32 MiB; list what is generated in `.gitignore`",
            ));
        };
        let revision = self.revision.load(Ordering::Relaxed);
        let revision = self.result_row.deliver(&self.hub, &self.name, revision, &patch).await?;
        self.revision.store(revision, Ordering::Relaxed);
        Ok(())
    }
}

async fn unpack(input: &InputFiles, worktree: &Worktree, outside: Git) -> Result<()> {
    remove_folder(&worktree.git_dir).await?;
    remove_folder(&worktree.files).await?;
    make_folder(&worktree.files).await?;
    let format = if input.snapshot.len() == 64 { "sha256" } else { "sha1" };
    let args = ["init", "--template=", "--object-format", format, "--separate-git-dir", "../git"];
    outside.run(&args).await?;
    // Older versions of git read no bundle from stdin.
    let bundle = worktree.git_dir.join("shipment.bundle");
    fs::write(&bundle, input.bundle()?).await.map_err(disk_failure(&bundle))?;
    worktree.git.run(&["bundle", "unbundle", "../git/shipment.bundle"]).await?;
    worktree.reset(&input.snapshot).await
}

impl fmt::Debug for Shipment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shipment")
            .field("name", &self.name)
            .field("dir", &self.dir)
            .finish_non_exhaustive()
    }
}
