//! One repository's part of the Hugging Face cache.
//!
//! ```text
//! models--OWNER--NAME/blobs/ETAG              a file's content
//! models--OWNER--NAME/snapshots/COMMIT/FILE   a link to it
//! models--OWNER--NAME/refs/REVISION           the commit of a branch or tag
//! .locks/models--OWNER--NAME/ETAG.lock        held while that blob is written
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use folkmoot_core::{Env, ModelError};

use super::client::RemoteFile;
use super::etag::{Etag, is_git_id};
use crate::source::{expand_home, home};

const LOCK_POLL: Duration = Duration::from_millis(200);

pub(super) struct Cache {
    root: PathBuf,
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub(super) fn new(env: &Env, repository: &str) -> Result<Self, ModelError> {
        let under = |variable, rest: &[&str]| {
            Some(
                rest.iter()
                    .fold(expand_home(env.get(variable)?, env), |path, part| path.join(part)),
            )
        };
        let root = under("HF_HUB_CACHE", &[])
            .or_else(|| under("HF_HOME", &["hub"]))
            .or_else(|| under("XDG_CACHE_HOME", &["huggingface", "hub"]))
            .or_else(|| Some(home(env)?.join(".cache/huggingface/hub")))
            .ok_or_else(|| {
                ModelError::setup("there is no folder to keep models in: set HF_HOME, or HOME")
            })?;
        let name = format!("models--{}", repository.replace('/', "--"));
        Ok(Self { folder: root.join(&name), locks: root.join(".locks").join(name), root })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub(super) fn blob(&self, etag: &Etag) -> PathBuf {
        self.folder.join("blobs").join(etag.to_string())
    }

    pub(super) fn commit_of(&self, revision: &str) -> Option<String> {
        if is_git_id(revision) {
            return Some(revision.to_owned());
        }
        let commit = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        is_git_id(commit.trim()).then(|| commit.trim().to_owned())
    }

    /// A torn write is harmless: what is no commit counts as no entry.
    pub(super) fn remember(&self, revision: &str, commit: &str) -> Result<(), ModelError> {
        if revision == commit {
            return Ok(());
        }
        let path = self.folder.join("refs").join(revision);
        create_parent(&path).and_then(|()| fs::write(path, commit)).map_err(|e| self.failure(&e))
    }

    /// Waits until no other download writes this blob. The lock ends with the file or the process.
    pub(super) async fn lock(&self, etag: &Etag, waiting: impl Fn()) -> io::Result<File> {
        create_parent(&self.blob(etag))?;
        fs::create_dir_all(&self.locks)?;
        let file = File::create(self.locks.join(format!("{etag}.lock")))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                // On a file system without locks, the hash still catches two writers.
                Err(TryLockError::Error(e)) if e.kind() == ErrorKind::Unsupported => {
                    return Ok(file);
                }
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => waiting(),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// Gives the blob its name in the snapshot. The caller holds its lock.
    pub(super) fn link(&self, file: &RemoteFile) -> io::Result<()> {
        let link = self.snapshot(&file.commit).join(&file.name);
        if link.exists() {
            return Ok(());
        }
        create_parent(&link)?;
        #[cfg(unix)]
        {
            let up = "../".repeat(1 + file.name.split('/').count());
            if std::os::unix::fs::symlink(format!("{up}blobs/{}", file.etag), &link).is_ok() {
                return Ok(());
            }
        }
        // Without symbolic links, Hugging Face's own client moves the file too.
        fs::rename(self.blob(&file.etag), link)
    }

    pub(super) fn failure(&self, error: &io::Error) -> ModelError {
        let root = self.root.display();
        ModelError::setup(match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => format!(
                "the disk that holds the model cache at {root} is full. Free some space and run \
                 this again to resume the download, or set HF_HOME to a folder on another disk"
            ),
            _ => format!(
                "cannot write to the model cache at {root}: {error}. Set HF_HOME to a folder that \
                 you can write to"
            ),
        })
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let mut env = Env::empty();
        assert!(Cache::new(&env, "a/b").is_err());
        for (variable, value, root) in [
            ("HOME", "/home", "/home/.cache/huggingface/hub"),
            ("XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"),
            ("HF_HOME", "~/hf", "/home/hf/hub"),
            ("HF_HUB_CACHE", "/hub", "/hub"),
        ] {
            env = env.with(variable, value);
            assert_eq!(Cache::new(&env, "a/b").unwrap().root(), Path::new(root));
        }
    }

    #[test]
    fn a_full_disk_is_named() {
        let cache = Cache::new(&Env::empty().with("HF_HUB_CACHE", "/hub"), "a/b").unwrap();
        let error = cache.failure(&ErrorKind::StorageFull.into());
        assert!(error.message().contains("cache at /hub is full. Free some space"), "{error}");
    }
}
