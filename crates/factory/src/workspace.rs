//! Where the work is done. Every method that touches the world is one recorded effect.
//!
//! Outside git there are no commits and no worktrees: a [`Commit`] is empty, every worktree is the
//! folder itself, and only verify commands have anything to do.

mod merge;
mod origin;
mod transfer;
mod verify;

use std::path::{Path, PathBuf};

use folkmoot_core::{Env, Result, Secret};
use folkmoot_runtime::Pool;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

pub(crate) use self::merge::{Conflict, Merge};
use self::origin::Origin;
use crate::git::{self, Git, Worktree};
use crate::{Factory, disk_failure, failure, make_folder, remove_folder, shipment, text};

/// How much of a wave's diff the reviewers are shown.
const MAX_DIFF_BYTES: usize = 48 << 10;

pub(crate) type Commit = String;

/// A worktree, by number. Each task has one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) struct WorktreeId(pub(crate) usize);

impl WorktreeId {
    /// Where a wave's merged result is verified and reviewed.
    pub(crate) const GATE: Self = Self(0);
}

/// Tells an operation from an earlier one that is otherwise the same.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct OperationKey {
    #[serde(rename = "bench")]
    pub(crate) worktree_id: WorktreeId,
    pub(crate) wave: usize,
    pub(crate) attempt: u32,
    /// A digest of what the plan asks for here, so that a mended plan does not reuse it.
    pub(crate) asked: u64,
}

/// A wave as one commit.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WaveCommit {
    pub(crate) commit: Commit,
    /// The files that the run has changed so far, as git sums them up.
    pub(crate) changes: String,
}

pub(crate) struct Workspace<'a> {
    pool: &'a Pool,
    factory: &'a Factory,
    /// Without keys.
    env: Env,
    origin: Origin,
    /// This run's folder in the state folder.
    home: PathBuf,
    /// Looked up when it is first needed, which in a replay is never.
    common_dir: OnceCell<PathBuf>,
    /// Git reads all worktrees as it adds one, and fails on another that is half made.
    adding: Mutex<()>,
}

impl<'a> Workspace<'a> {
    /// Looks at the folder, and changes nothing.
    pub(crate) async fn inspect(factory: &'a Factory, pool: &'a Pool) -> Result<Self> {
        let env = git::unredirected(&factory.env.without_keys(&factory.secrets));
        let look = Origin::find(&env, &factory.dir, pool.run_id());
        let origin: Origin = pool.effect("factory.survey", json!({}), look).await?;
        let home = std::path::absolute(factory.state_dir.join(&origin.run))
            .map_err(disk_failure(&factory.state_dir))?;
        Ok(Self {
            pool,
            factory,
            env,
            origin,
            home,
            common_dir: OnceCell::new(),
            adding: Mutex::new(()),
        })
    }

    /// The id of the run as it was recorded, in a form that is safe in paths and branches.
    pub(crate) fn run(&self) -> &str {
        &self.origin.run
    }

    pub(crate) fn is_git(&self) -> bool {
        self.origin.checkout.is_some()
    }

    /// Whether the user's checkout had changes that the run does not see.
    pub(crate) fn was_dirty(&self) -> bool {
        self.origin.checkout.as_ref().is_some_and(|checkout| checkout.is_dirty)
    }

    pub(crate) fn branch(&self) -> Option<String> {
        self.is_git().then(|| format!("folkmoot/{}", self.run()))
    }

    /// What the run starts from.
    pub(crate) fn start(&self) -> &str {
        self.origin.checkout.as_ref().map_or("", |checkout| &checkout.head)
    }

    /// Where agents and commands work at `worktree_id`: the same subfolder that the user named.
    pub(crate) fn workdir(&self, worktree_id: WorktreeId) -> PathBuf {
        match self.is_git() {
            true => {
                self.home.join(self.name_of(worktree_id)).join(self.prefix()).components().collect()
            }
            false => self.factory.dir.clone(),
        }
    }

    /// Makes the run's branch, so that whatever stands in its way is found before any spend.
    pub(crate) async fn open_branch(&self) -> Result<()> {
        let Some(branch) = self.branch() else { return Ok(()) };
        self.once("branch", json!({"at": self.start()}), async {
            if self.tip(&branch).await?.as_deref() != Some(self.start()) {
                self.repository().run(&["branch", "--no-track", &branch, self.start()]).await?;
            }
            Ok(())
        })
        .await
    }

    /// Puts the files of `commit` in the worktree.
    pub(crate) async fn check_out(&self, at: OperationKey, commit: &str) -> Result<()> {
        if !self.is_git() {
            return Ok(());
        }
        let input = json!({"at": at, "commit": commit});
        self.once("checkout", input, async { self.lay_out(at.worktree_id, commit).await.map(drop) })
            .await
    }

    /// Commits what an agent did on top of `parent`. Its `answer` tells this from the work of a
    /// turn that a resume took back and that then went differently.
    pub(crate) async fn commit(
        &self,
        at: OperationKey,
        parent: &str,
        answer: &str,
    ) -> Result<Commit> {
        if !self.is_git() {
            return Ok(Commit::new());
        }
        let input = json!({"at": at, "parent": parent, "answer": digest(answer)});
        self.once("commit", input, async {
            let worktree = self.worktree(at.worktree_id).await?;
            if !is_there(&worktree).await {
                return Err(failure(format!(
                    "the worktree `{}` is gone, with the work in it; start a new run",
                    worktree.files.display()
                )));
            }
            worktree.git.commit(&worktree.snapshot().await?, &[parent], "Attempt").await
        })
        .await
    }

    /// What reviewers are shown of the changes; `None` outside git.
    pub(crate) async fn diff(&self, from: &str, to: &str) -> Result<Option<String>> {
        if !self.is_git() {
            return Ok(None);
        }
        self.once("diff", json!({"from": from, "to": to}), async {
            let args = ["diff-tree", "-r", "-M", "--stat=100", "--patch", from, to, "--"];
            let (Ok(diff) | Err(diff)) = self.repository().up_to(16 << 20, &args).await?;
            let diff = self.redact(&String::from_utf8_lossy(&diff));
            Ok(Some(text::fair_diff(&diff, MAX_DIFF_BYTES)))
        })
        .await
    }

    /// Puts the files of `merged` on the branch as one commit after `tip`, so that no attempt that
    /// failed is in the branch's history.
    pub(crate) async fn advance(
        &self,
        tip: &str,
        merged: &str,
        message: &str,
    ) -> Result<WaveCommit> {
        let Some(branch) = self.branch() else { return Ok(WaveCommit::default()) };
        let git = self.repository();
        let seal = async {
            let tree = format!("{merged}^{{tree}}");
            let commit = match git.attempt(&["diff-tree", "--quiet", tip, merged, "--"], "").await?
            {
                same if same.status.success() => tip.to_owned(),
                _ => git.commit(&tree, &[tip], &self.redact(message)).await?,
            };
            let args = ["diff-tree", "-r", "--stat=100,70,50", self.start(), &commit, "--"];
            Ok(WaveCommit { changes: git.run(&args).await?, commit })
        };
        let sealed: WaveCommit =
            self.once("seal", json!({"tip": tip, "merged": merged}), seal).await?;

        self.once("advance", json!({"from": tip, "to": sealed.commit}), async {
            match self.tip(&branch).await? {
                Some(now) if now == sealed.commit => Ok(()),
                // Under a mended plan, a wave that had passed may be built again.
                Some(now) if now != tip && !self.is_own(&now).await? => Err(failure(format!(
                    "the branch `{branch}` was moved during the run; keep that work on another \
                     branch, put this one back at {tip}, and resume"
                ))),
                // Unlike `update-ref`, this refuses a branch that the user has checked out.
                _ => {
                    match git.run(&["branch", "--no-track", "-f", &branch, &sealed.commit]).await {
                        Ok(_) => Ok(()),
                        Err(error) => {
                            Err(failure(format!("{error}; switch away from it, and resume")))
                        }
                    }
                }
            }
        })
        .await?;
        Ok(sealed)
    }

    /// Removes all that the run kept but its branch.
    pub(crate) async fn clear(&self, worktrees: usize) -> Result<()> {
        let clear = async {
            for worktree_id in (0..=worktrees).map(WorktreeId).filter(|_| self.is_git()) {
                remove_folder(&self.worktree(worktree_id).await?.git_dir).await?;
                shipment::withdraw(&self.factory.hub, &self.name_of(worktree_id)).await?;
            }
            remove_folder(&self.home).await
        };
        self.pool.effect("factory.clear", json!({}), clear).await
    }

    /// The effect `factory.NAME`. If the process dies during `work`, it runs again.
    async fn once<T>(
        &self,
        name: &str,
        input: Value,
        work: impl Future<Output = Result<T>> + Send,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Send,
    {
        self.pool.effect(format!("factory.{name}"), input, Box::pin(work)).await
    }

    async fn lay_out(&self, worktree_id: WorktreeId, commit: &str) -> Result<Worktree> {
        let worktree = self.worktree(worktree_id).await?;
        if !is_there(&worktree).await {
            let _turn = self.adding.lock().await;
            make_folder(&self.home).await?;
            remove_folder(&worktree.files).await?;
            remove_folder(&worktree.git_dir).await?;
            let path = worktree.files.to_string_lossy();
            let args = ["worktree", "add", "--quiet", "--detach", "--no-checkout", &path, commit];
            self.repository().run(&args).await?;
        }
        worktree.reset(commit).await?;
        make_folder(&self.workdir(worktree_id)).await?;
        Ok(worktree)
    }

    async fn worktree(&self, worktree_id: WorktreeId) -> Result<Worktree> {
        let find = async || {
            let dir = self.repository().run(&["rev-parse", "--git-common-dir"]).await?;
            let dir = self.factory.dir.join(dir);
            std::path::absolute(&dir).map_err(disk_failure(&dir))
        };
        let name = self.name_of(worktree_id);
        let git_dir = self.common_dir.get_or_try_init(find).await?.join("worktrees").join(&name);
        Ok(Worktree::new(&self.env, git_dir, self.home.join(name)))
    }

    /// Whether this run made `commit`.
    async fn is_own(&self, commit: &str) -> Result<bool> {
        let trailer = "--format=%(trailers:key=Folkmoot-Run,valueonly)";
        Ok(self.repository().run(&["log", "-1", trailer, commit, "--"]).await?.trim() == self.run())
    }

    async fn tip(&self, branch: &str) -> Result<Option<Commit>> {
        let args = ["rev-parse", "--quiet", "--verify", &format!("refs/heads/{branch}")];
        let output = self.repository().attempt(&args, "").await?;
        Ok(output.status.success().then(|| git::stdout(&output)))
    }

    /// Git in the user's folder, for objects and the run's branch alone.
    fn repository(&self) -> Git {
        Git::new(&self.env, &self.factory.dir)
    }

    /// Unique among all runs, since git names a worktree's own folder after it.
    fn name_of(&self, worktree_id: WorktreeId) -> String {
        format!("{}-{}", self.run(), worktree_id.0)
    }

    fn prefix(&self) -> &str {
        self.origin.checkout.as_ref().map_or("", |checkout| &checkout.prefix)
    }

    fn redact(&self, text: &str) -> String {
        Secret::redact_all(text, &self.factory.secrets).into_owned()
    }
}

fn digest(text: &str) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()))
}

/// Git holds `locked` while it is still making a worktree.
async fn is_there(worktree: &Worktree) -> bool {
    exists(&worktree.files.join(".git")).await
        && exists(&worktree.git_dir.join("HEAD")).await
        && (exists(&worktree.git_dir.join("index")).await
            || !exists(&worktree.git_dir.join("locked")).await)
}

async fn exists(path: &Path) -> bool {
    tokio::fs::try_exists(path).await.unwrap_or(false)
}
