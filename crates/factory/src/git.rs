//! Running git so that the user's hooks, signing and identity have no say.

use std::path::{Path, PathBuf};
use std::time::Duration;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Env, Result};
use folkmoot_process::{Command, Output, Process};

use crate::failure;

const TIMEOUT: Duration = Duration::from_secs(600);

const SETTINGS: &[&str] = &[
    "color.ui=never",
    "color.diff=never",
    "color.grep=never",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.sparseCheckout=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "merge.conflictStyle=merge",
    "rerere.enabled=false",
    "submodule.recurse=false",
];

const VARIABLES: [(&str, &str); 6] = [
    ("GIT_AUTHOR_NAME", "folkmoot"),
    ("GIT_AUTHOR_EMAIL", "folkmoot@localhost"),
    ("GIT_COMMITTER_NAME", "folkmoot"),
    ("GIT_COMMITTER_EMAIL", "folkmoot@localhost"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
];

/// Set inside a git hook, these would send any git command to the user's own checkout.
const REDIRECTS: &[&str] = &[
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

/// `env` without the variables that choose a repository.
pub(crate) fn unredirected(env: &Env) -> Env {
    env.iter().filter(|(name, _)| !REDIRECTS.contains(name)).collect()
}

#[derive(Debug, Clone)]
pub(crate) struct Git(Command);

impl Git {
    /// Git in whichever repository holds `dir`.
    pub(crate) fn new(env: &Env, dir: &Path) -> Self {
        let settings = SETTINGS.iter().flat_map(|setting| ["-c", setting]);
        let command = Command::new("git").arg("--no-optional-locks").args(settings).dir(dir);
        Self(command.vars(unredirected(env).iter()).vars(VARIABLES))
    }

    pub(crate) fn is_installed(&self) -> bool {
        self.0.locate().is_ok()
    }

    fn start(
        &self,
        args: &[&str],
        input: impl Into<Vec<u8>>,
        output_limit: usize,
    ) -> Result<Process> {
        let command = self.0.clone().args(args);
        command.output_limit(output_limit).spawn(input).map_err(|error| failure(error.to_string()))
    }

    /// What git left behind, whatever its exit status.
    pub(crate) async fn attempt(&self, args: &[&str], input: impl Into<Vec<u8>>) -> Result<Output> {
        let process = self.start(args, input, Command::DEFAULT_OUTPUT_LIMIT)?;
        match tokio::time::timeout(TIMEOUT, process.output()).await {
            Ok(output) => output.map_err(|error| failed(args, &error.to_string())),
            Err(_) => Err(failed(args, "it took over 10 minutes")),
        }
    }

    /// Its stdout without the last line break, if it succeeds.
    pub(crate) async fn run(&self, args: &[&str]) -> Result<String> {
        self.feed(args, "").await
    }

    async fn feed(&self, args: &[&str], input: impl Into<Vec<u8>>) -> Result<String> {
        let output = self.attempt(args, input).await?;
        match output.status.success() {
            true => Ok(stdout(&output)),
            false => Err(failed(args, &output.stderr)),
        }
    }

    /// Its stdout as it is; `Err` with the start of it if there is more than `limit`.
    pub(crate) async fn up_to(
        &self,
        limit: usize,
        args: &[&str],
    ) -> Result<Result<Vec<u8>, Vec<u8>>> {
        let mut process = self.start(args, "", limit)?;
        match tokio::time::timeout(TIMEOUT, process.wait()).await {
            Ok(Ok(status)) if status.success() => Ok(Ok(process.stdout().to_vec())),
            Ok(Ok(_)) => Err(failed(args, &process.stderr())),
            Ok(Err(folkmoot_process::Error::TooMuchOutput { .. })) => {
                Ok(Err(process.stdout().to_vec()))
            }
            Ok(Err(error)) => Err(failed(args, &error.to_string())),
            Err(_) => Err(failed(args, "it took over 10 minutes")),
        }
    }

    /// A commit of `tree`, which no branch points to.
    pub(crate) async fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> Result<String> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.feed(&args, message.replace('\0', "")).await
    }
}

/// A checkout of the factory's own.
///
/// Git is told where its repository is, and never looks for it: an agent may have changed the
/// `.git` file, and the search could end at a checkout of the user's.
#[derive(Debug, Clone)]
pub(crate) struct Worktree {
    pub(crate) git: Git,
    pub(crate) git_dir: PathBuf,
    pub(crate) files: PathBuf,
}

impl Worktree {
    pub(crate) fn new(env: &Env, git_dir: PathBuf, files: PathBuf) -> Self {
        let git = Git::new(env, &files).0.var("GIT_DIR", &git_dir).var("GIT_WORK_TREE", &files);
        Self { git: Git(git), git_dir, files }
    }

    /// Makes the files those of `commit`. Ignored ones stay, so that builds need not start over.
    pub(crate) async fn reset(&self, commit: &str) -> Result<()> {
        self.unlock().await;
        self.git.run(&["reset", "--quiet", "--hard", commit, "--"]).await?;
        self.git.run(&["clean", "--quiet", "-ffd"]).await.map(drop)
    }

    /// The tree of the files as they are now.
    pub(crate) async fn snapshot(&self) -> Result<String> {
        self.unlock().await;
        self.git.run(&["add", "--all"]).await?;
        self.git.run(&["write-tree"]).await
    }

    /// Nothing else works here, so a lock is what a killed git left behind.
    async fn unlock(&self) {
        for lock in ["index.lock", "HEAD.lock", "ORIG_HEAD.lock"] {
            let _ = tokio::fs::remove_file(self.git_dir.join(lock)).await;
        }
    }
}

pub(crate) fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).trim_end_matches(['\r', '\n']).to_owned()
}

pub(crate) fn failed(args: &[&str], why: &str) -> folkmoot_core::Error {
    let command = args.first().unwrap_or(&"");
    failure(format!("`git {command}` failed: {}", excerpt(why.trim(), 2_000)))
}
