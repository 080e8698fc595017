//! The folder that the file tools cannot leave. Every access goes through its handle.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{self, Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
#[cfg(unix)]
use cap_std::fs::{MetadataExt, OpenOptionsExt};
use folkmoot_core::ToolError;
use folkmoot_core::text::{excerpt, grouped};

pub(super) const MAX_FILE_BYTES: u64 = 64 << 20;

const OUTSIDE: &str = "it is outside the root folder, or behind a link that is absolute or leads \
    out; use a path inside the root";

pub(super) struct Root {
    pub dir: Dir,
    pub protects_git: bool,
    path: PathBuf,
}

impl Root {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        match Dir::open_ambient_dir(path, ambient_authority()) {
            Ok(dir) => Ok(Self { dir, protects_git: false, path: path.to_owned() }),
            Err(error) => Err(format!(
                "the root `{}` of the file tools is not a folder that can be opened ({error}); \
                 create it, or name another",
                path.display()
            )),
        }
    }

    /// `typed` as a path from the root, without `.` and `..`. The root itself is the empty path.
    /// This is for tidy names: the handle is what confines.
    pub(super) fn relative(&self, typed: &str) -> Result<PathBuf, ToolError> {
        let mut path = Path::new(typed);
        let outside = || refusal(Path::new(typed), OUTSIDE);
        if path.is_absolute() {
            let spellings = [path::absolute(&self.path), self.path.canonicalize()];
            let mut spellings = spellings.into_iter().flatten();
            path = spellings.find_map(|root| path.strip_prefix(root).ok()).ok_or_else(outside)?;
        }
        let mut relative = PathBuf::new();
        for component in path.components() {
            match component {
                Component::Normal(name) => relative.push(name),
                Component::CurDir => {}
                Component::ParentDir if relative.pop() => {}
                _ => return Err(outside()),
            }
        }
        Ok(relative)
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        // Before opening, which for a device can have effects; and after, in case of a swap.
        readable(&self.dir.metadata(or_dot(path))?)?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        {
            use rustix::fs::OFlags;
            options.custom_flags((OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed());
        }
        let file = self.dir.open_with(path, options.read(true))?;
        readable(&file.metadata()?)?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        small_enough(bytes.len() as u64)?;
        Ok(bytes)
    }

    /// Creates or replaces a file so that a reader sees all of the old or all of the new. A link
    /// stays a link, and its target is replaced. Says whether there was a file before.
    pub(super) fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<bool> {
        let (target, old) = match self.dir.metadata(or_dot(path)) {
            Ok(old) => {
                regular(&old)?;
                if old.permissions().readonly() {
                    return Err(io::Error::other("it is read-only"));
                }
                (self.dir.canonicalize(path)?, Some(old))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) if self.dir.symlink_metadata(path).is_ok() => {
                return Err(io::Error::other("it is a link to nothing; write to its target"));
            }
            Err(_) => (path.to_owned(), None),
        };
        if self.protects_git && self.is_in_git(&target) {
            return Err(io::Error::other("the sandbox keeps the file tools out of `.git`"));
        }
        let (Some(folder), Some(name)) = (target.parent(), target.file_name()) else {
            return Err(ErrorKind::IsADirectory.into());
        };
        self.dir.create_dir_all(folder)?;
        let folder = self.dir.open_dir(or_dot(folder))?;
        let draft = format!(".folkmoot-{:016x}.tmp", fastrand::u64(..));
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        if old.is_some() {
            // The old file may be private, so nobody else gets to open its draft.
            options.mode(0o600);
        }
        let file = folder.open_with(&draft, options.write(true).create_new(true))?;
        let replaced =
            fill(file, bytes, old.as_ref()).and_then(|()| folder.rename(&draft, &folder, name));
        if replaced.is_err() {
            let _ = folder.remove_file(&draft);
        }
        replaced.map(|()| old.is_some())
    }

    /// Whether `path` leads into a `.git`, by its name or by a link on the way.
    fn is_in_git(&self, path: &Path) -> bool {
        let real =
            path.ancestors().find_map(|existing| self.dir.canonicalize(or_dot(existing)).ok());
        path.iter().chain(real.iter().flatten()).any(|name| name.eq_ignore_ascii_case(".git"))
    }
}

fn fill(mut file: File, bytes: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    file.write_all(bytes)?;
    if let Some(old) = old {
        // Only a privileged user can give a file away, and an edit is worth having anyway.
        #[cfg(unix)]
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()
}

fn readable(metadata: &Metadata) -> io::Result<()> {
    regular(metadata)?;
    small_enough(metadata.len())
}

fn regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() {
        Ok(())
    } else if metadata.is_dir() {
        Err(ErrorKind::IsADirectory.into())
    } else {
        Err(io::Error::other("it is a pipe, socket or device; name a regular file"))
    }
}

fn small_enough(bytes: u64) -> io::Result<()> {
    if bytes <= MAX_FILE_BYTES {
        return Ok(());
    }
    let (bytes, limit) = (grouped(bytes), MAX_FILE_BYTES >> 20);
    let problem = format!("it has {bytes} bytes, and the limit is {limit} MiB; split it first");
    Err(io::Error::new(ErrorKind::FileTooLarge, problem))
}

/// The system's name for the empty path.
pub(super) fn or_dot(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

/// A path on one line, with `/` on every system.
pub(super) fn shown(path: &Path) -> String {
    let text = or_dot(path).to_string_lossy().replace(path::MAIN_SEPARATOR, "/");
    if text.contains(char::is_control) { text.escape_debug().to_string() } else { text }
}

pub(super) fn refusal(path: &Path, problem: &str) -> ToolError {
    ToolError::new(format!("`{}` cannot be used: {problem}.", excerpt(&shown(path), 300)))
}

/// What to tell the model when the access to `path` fails.
pub(super) fn failure(path: &Path) -> impl Fn(io::Error) -> ToolError {
    move |error| match error.kind() {
        ErrorKind::NotFound => refusal(path, "it does not exist; list the files to find its name"),
        ErrorKind::IsADirectory => refusal(path, "it is a folder; name a file in it"),
        // The handle's own refusal, unlike the system's, has no error number.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => refusal(path, OUTSIDE),
        _ => refusal(path, &error.to_string()),
    }
}
