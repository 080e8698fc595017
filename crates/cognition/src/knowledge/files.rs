//! Which files there are.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use folkmoot_core::Error;
use folkmoot_core::text::grouped;
use ignore::WalkBuilder;

use super::contents;

const MAX_FILES: usize = 100_000;
/// The coarsest step of a file system's clock.
const CLOCK_STEP: Duration = Duration::from_secs(2);

/// What tells that a file has not changed, without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    bytes: u64,
    modified: SystemTime,
}

impl Stamp {
    /// `None` for a file so fresh that it could change again and keep its time.
    fn of(metadata: &Metadata, now: SystemTime) -> Option<Self> {
        let modified = metadata.modified().ok()?;
        let age = now.duration_since(modified).unwrap_or_else(|ahead| ahead.duration());
        (age > CLOCK_STEP).then_some(Self { bytes: metadata.len(), modified })
    }
}

/// The canonical form of a path that the user named.
pub(super) fn root(path: &Path) -> Result<PathBuf, Error> {
    let root = path.canonicalize().map_err(|error| unreadable(path, &error))?;
    let metadata = fs::metadata(&root).map_err(|error| unreadable(path, &error))?;
    let problem = if metadata.is_dir() {
        return Ok(root);
    } else if !metadata.is_file() {
        "is neither a file nor a folder; name one of those"
    } else if let Err(gap) = contents::open(&root).map_err(|error| unreadable(path, &error))? {
        gap.problem()
    } else {
        return Ok(root);
    };
    Err(Error::Invalid(format!("the knowledge path `{}` {problem}", path.display())))
}

/// `file`, from the name of the root that holds it.
pub(super) fn from_root<'a>(file: &'a Path, roots: &[PathBuf]) -> &'a Path {
    let parent = roots.iter().find(|root| file.starts_with(root)).and_then(|root| root.parent());
    parent.and_then(|parent| file.strip_prefix(parent).ok()).unwrap_or(file)
}

pub(super) fn list(roots: &[PathBuf]) -> Result<BTreeMap<PathBuf, Option<Stamp>>, Error> {
    let now = SystemTime::now();
    let mut files = BTreeMap::new();
    for root in roots {
        if root.is_file() {
            self::root(root)?;
        } else {
            fs::read_dir(root).map_err(|error| unreadable(root, &error))?;
        }
        // In a repository, asking for one keeps out the `.gitignore` files above it.
        let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let walk = WalkBuilder::new(root).require_git(in_repository).git_global(false).build();
        for entry in walk.flatten() {
            if let Some(metadata) = entry.metadata().ok().filter(Metadata::is_file) {
                files.insert(entry.into_path(), Stamp::of(&metadata, now));
            }
            if files.len() > MAX_FILES {
                return Err(too_much(&format!("{} files", grouped(MAX_FILES as u64))));
            }
        }
    }
    Ok(files)
}

pub(super) fn too_much(limit: &str) -> Error {
    Error::Invalid(format!(
        "the knowledge has more than {limit}; name narrower folders, or exclude some files in a \
         .gitignore or .ignore file"
    ))
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    let path = path.display();
    Error::Invalid(match error.kind() {
        io::ErrorKind::NotFound => {
            format!("the knowledge path `{path}` does not exist; name a file or a folder that does")
        }
        _ => format!("the knowledge path `{path}` cannot be read ({error}); check its permissions"),
    })
}
