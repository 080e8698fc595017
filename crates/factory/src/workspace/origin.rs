//! What a run starts from.

use std::path::Path;

use folkmoot_core::{Env, Error, Result};
use serde::{Deserialize, Serialize};

use super::{Commit, digest, exists};
use crate::git::{self, Git};

#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) run: String,
    /// `None` outside git.
    pub(super) checkout: Option<Checkout>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checkout {
    pub(super) head: Commit,
    /// The folder's path in the repository: empty, or with a `/` at its end.
    pub(super) prefix: String,
    pub(super) is_dirty: bool,
}

impl Origin {
    pub(super) async fn find(env: &Env, dir: &Path, run_id: &str) -> Result<Self> {
        let is_plain = run_id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let run = if is_plain { run_id.to_owned() } else { digest(run_id) };
        let unusable = |why| Error::Invalid(format!("the folder `{}` {why}", dir.display()));
        Ok(Self { run, checkout: Checkout::find(env, dir).await.map_err(unusable)? })
    }
}

impl Checkout {
    async fn find(env: &Env, dir: &Path) -> Result<Option<Self>, String> {
        let real = tokio::fs::canonicalize(dir).await;
        let real = real.map_err(|cause| format!("cannot be opened: {cause}; name another"))?;
        if !tokio::fs::metadata(&real).await.is_ok_and(|it| it.is_dir()) {
            return Err("is a file; name a folder".to_owned());
        }
        let git = Git::new(env, dir);
        if !git.is_installed() {
            for folder in real.ancestors() {
                if exists(&folder.join(".git")).await {
                    return Err(
                        "is in a git repository, and `git` is not on PATH; install it".into()
                    );
                }
            }
            return Ok(None);
        }

        let ask = async |args: &[&str]| {
            git.attempt(args, "").await.map_err(|error| format!("cannot be read: {error}"))
        };
        let place = ask(&["rev-parse", "--is-inside-work-tree", "--show-prefix"]).await?;
        if !place.status.success() {
            return match place.stderr.contains("not a git repository (or any") {
                true => Ok(None),
                false => Err(format!("is refused by git: {}", place.stderr.trim())),
            };
        }
        let place = git::stdout(&place);
        let Some(prefix) = place.strip_prefix("true").map(|rest| rest.trim_start_matches('\n'))
        else {
            return Err("is a git repository with no checkout; name a clone of it".to_owned());
        };
        // No commit would hold what is written in an ignored folder.
        if !prefix.is_empty() && ask(&["check-ignore", "--quiet", "."]).await?.status.success() {
            return Ok(None);
        }
        let head = ask(&["rev-parse", "--quiet", "--verify", "HEAD^{commit}"]).await?;
        if !head.status.success() {
            return Err("is in a git repository that has no commit to start from; make one, as \
                        with `git commit --allow-empty -m Start`"
                .to_owned());
        }
        let is_dirty = !ask(&["status", "--porcelain", "--", "."]).await?.stdout.is_empty();
        Ok(Some(Self { head: git::stdout(&head), prefix: prefix.to_owned(), is_dirty }))
    }
}
