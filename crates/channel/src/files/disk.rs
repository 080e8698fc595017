//! The folder as a whole: its format, private files, staging, and what is set aside.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use folkmoot_core::BackendError;
use folkmoot_core::clock::since_epoch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::feed::Feed;

/// The version of the layout, and of the files in it.
const VERSION: u32 = 1;
/// What has been staged for this long was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

#[derive(Serialize, Deserialize)]
struct Format {
    version: u32,
}

/// The root of a back end, or of a channel that stands alone. Every method but `run` blocks.
#[derive(Debug)]
pub(super) struct Disk {
    pub(super) root: PathBuf,
    pub(super) feed: Feed,
}

impl Disk {
    pub(super) fn open(root: &Path) -> Result<Self, BackendError> {
        let absolute = std::path::absolute(root).map_err(|error| failed(root, &error))?;
        let disk = Self { feed: Feed::new(&absolute), root: absolute };
        disk.check_format().map_err(|error| failed(root, &error))?;
        // What a failed sweep leaves is in nobody's way.
        let _ = disk.sweep();
        Ok(disk)
    }

    fn check_format(&self) -> io::Result<()> {
        make_folder(&self.root)?;
        let path = self.root.join("format.json");
        match read(&path)? {
            Some(Ok(Format { version: ..=VERSION })) => return Ok(()),
            Some(Ok(Format { version })) => {
                return Err(io::Error::other(format!(
                    "it has format {version}, and this folkmoot reads format {VERSION}; upgrade \
                     folkmoot"
                )));
            }
            Some(Err(error)) => self.set_aside(&path, &error)?,
            None => {}
        }
        let staged = self.stage()?;
        write_new(staged.path(), &serde_json::to_vec(&Format { version: VERSION })?)?;
        fs::rename(staged.path(), path)
    }

    fn sweep(&self) -> io::Result<()> {
        let staging = self.root.join("tmp");
        for path in list(&staging)?.iter().map(|name| staging.join(name)) {
            let age = fs::symlink_metadata(&path)?.modified()?.elapsed();
            if age.is_ok_and(|age| age > ABANDONED_AFTER) {
                self.discard(&path)?;
            }
        }
        Ok(())
    }

    /// A fresh path at which to build a file or folder out of sight.
    pub(super) fn stage(&self) -> io::Result<Staged> {
        let staging = self.root.join("tmp");
        make_folder(&staging)?;
        Ok(Staged(staging.join(format!("{:016x}", nonce()))))
    }

    /// Removes a file or a whole folder in one step, as others see it.
    pub(super) fn discard(&self, path: &Path) -> io::Result<()> {
        found(fs::rename(path, self.stage()?.path())).map(drop)
    }

    /// Renames `from` if it is still there. Of all who try, one gets `true`.
    pub(super) fn try_rename(&self, from: &Path, to: &Path) -> io::Result<bool> {
        // Windows opens the file and then renames it, wherever it has gone in between.
        let _turn = if cfg!(windows) {
            let turn = private().create(true).write(true).open(self.root.join("rename.lock"))?;
            turn.lock()?;
            Some(turn)
        } else {
            None
        };
        Ok(found(fs::rename(from, to))?.is_some())
    }

    /// Moves a damaged file to `damaged/`, and reports it.
    pub(super) fn set_aside(&self, path: &Path, why: &str) -> io::Result<()> {
        self.keep_remains(path, path, why)
    }

    /// Like [`Self::set_aside`], for what is left of `origin` and is now at `remains`.
    pub(super) fn keep_remains(&self, origin: &Path, remains: &Path, why: &str) -> io::Result<()> {
        let folder = self.root.join("damaged");
        make_folder(&folder)?;
        let name = format!("{}-{:08x}", unix_micros(), nonce() as u32);
        let kept = folder.join(&name);
        if found(fs::rename(remains, &kept))?.is_some() {
            tracing::warn!("{origin:?} is damaged ({why}), and was moved to {kept:?}");
            let note = format!("{}\n{why}\n", origin.display());
            write_new(&folder.join(name + ".why"), note.as_bytes())?;
        }
        Ok(())
    }

    /// Sets aside whatever is not ours and keeps a staged folder from taking `place`.
    pub(super) fn clear_strays(&self, place: &Path, is_ours: fn(&str) -> bool) -> io::Result<()> {
        if place.is_file() {
            return self.set_aside(place, "a folder belongs there");
        }
        for entry in found(fs::read_dir(place))?.into_iter().flatten() {
            let Some(entry) = found(entry)? else { continue };
            if entry.path().is_dir() || !entry.file_name().to_str().is_some_and(is_ours) {
                self.set_aside(&entry.path(), "it does not belong there")?;
            }
        }
        Ok(())
    }

    /// Does `work` on a blocking thread, to its end even if the future is dropped.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, BackendError> {
        let done = tokio::task::spawn_blocking(work).await.map_err(io::Error::other);
        done.flatten().map_err(|error| failed(&self.root, &error))
    }
}

fn failed(root: &Path, error: &io::Error) -> BackendError {
    let hint = match error.kind() {
        ErrorKind::PermissionDenied => "; check that this user owns it",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; free some space",
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => "; move the file that is in the way",
        _ => "",
    };
    BackendError::Failed(format!("cannot use the folder {}: {error}{hint}", root.display()))
}

/// A path in `tmp/`. Whatever is still there when it is dropped is removed.
pub(super) struct Staged(PathBuf);

impl Staged {
    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Puts the staged folder at `place`, unless one with something in it is there.
    pub(super) fn publish(&self, place: &Path) -> io::Result<bool> {
        match in_folder(place, || {
            // Without this, a staged folder that was swept would look like a missing parent.
            if !self.0.exists() {
                return Err(io::Error::other("the write took over an hour; try it again"));
            }
            fs::rename(&self.0, place)
        }) {
            Ok(()) => Ok(true),
            Err(error) if is_taken(&error) || place.is_file() => Ok(false),
            Err(_) if cfg!(windows) && place.is_dir() => Ok(false),
            Err(error) => Err(error),
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if fs::remove_file(&self.0).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
            let _ = fs::remove_dir_all(&self.0);
        }
    }
}

pub(super) fn is_taken(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty)
}

/// Runs `create`, which makes `path`, and makes the folder for it if that is missing. Others
/// remove folders that are empty, so it may take several tries.
pub(super) fn in_folder<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..100 {
        if let Some(made) = found(create())? {
            return Ok(made);
        }
        // This too can lose to a removal. If it fails for good, so does the last try.
        let _ = path.parent().map(make_folder);
    }
    path.parent().map_or(Ok(()), make_folder)?;
    create()
}

/// `None` where the file is not there.
pub(super) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The sorted names in `folder`, but for hidden ones. What is missing or no folder has none.
pub(super) fn list(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => None,
        entries => found(entries)?,
    };
    let mut names = Vec::new();
    for entry in entries.into_iter().flatten() {
        let name = found(entry)?.and_then(|entry| entry.file_name().into_string().ok());
        names.extend(name.filter(|name| !name.starts_with('.')));
    }
    names.sort_unstable();
    Ok(names)
}

/// Options for a file that only its owner can read.
pub(super) fn private() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Makes a folder, and those above it, that only its owner can enter.
pub(super) fn make_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub(super) fn write_new(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = private().write(true).create_new(true).open(path)?;
    file.write_all(bytes)?;
    Ok(file)
}

/// The JSON in a file, or why it is damaged; `None` if it is not there. A failure to read, as for
/// want of handles or permission, says nothing about the file, and is an error.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<Result<T, String>>> {
    let bytes = match found(fs::read(path)) {
        Err(_) if path.is_dir() => return Ok(Some(Err("it is a folder".to_owned()))),
        bytes => bytes?,
    };
    Ok(bytes.map(|bytes| {
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(json).map_err(|error| error.to_string())
    }))
}

pub(super) fn unix_micros() -> u64 {
    u64::try_from(since_epoch().as_micros()).unwrap_or_default()
}

/// A number that no other process picks. The hasher's keys are from the operating system.
pub(super) fn nonce() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}
