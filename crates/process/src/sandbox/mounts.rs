//! Which parts of the file system a confined program sees, and which it may change.

use std::fs;
use std::path::{self, Path, PathBuf};

use super::Sandbox;

const TEMP: &str = "/tmp";
/// Where people keep their own files, and where servers keep their sockets.
const ALWAYS_HIDDEN: &[&str] = &["/home", "/root", "/run", "/var/tmp"];
/// What makes git run a program, or look for such settings elsewhere.
const GIT_SETTINGS: &[&str] = &["config", "config.worktree", "hooks", "modules", "worktrees"];

/// For the same path, a later one takes the place of an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    /// It is read, unless it is hidden.
    OwnFiles,
    /// An empty folder that cannot be written to.
    Hidden,
    /// An empty folder that lasts as long as the program.
    Temporary,
    Read,
    Write,
    /// It is read only, whatever else allows.
    Protected,
}

/// Undoes what no mount can prevent, when the program has ended.
#[derive(Debug, Default)]
pub(crate) struct Cleanup {
    /// Files that did not exist, and would point git at other settings.
    forbidden: Vec<PathBuf>,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.forbidden.iter().for_each(|file| drop(fs::remove_file(file)));
    }
}

/// `path` with its links followed, if it exists.
pub(super) fn pinned(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

/// Whether `path` exists, and nothing on the way has become a link since it was [`pinned`].
fn is_in_place(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

impl Sandbox {
    pub(super) fn writable_paths(&self) -> Vec<PathBuf> {
        let root = self.writes_root.then(|| pinned(&self.root));
        root.into_iter().chain(self.writable.clone()).filter(|it| is_in_place(it)).collect()
    }

    /// The folders that it does not see into, beside the system's `/tmp`.
    pub(super) fn hidden_folders(&self) -> Vec<PathBuf> {
        let all = ALWAYS_HIDDEN.iter().map(PathBuf::from).chain(std::env::home_dir());
        let all = all.chain(self.hidden.clone()).map(|dir| pinned(&dir));
        all.filter(|dir| dir.is_dir() && dir.parent().is_some()).collect()
    }

    /// What to lay over a root that is read only, each folder before what is in it.
    pub(super) fn mounts(&self) -> (Vec<(PathBuf, Access)>, Cleanup) {
        let (root, writable) = (pinned(&self.root), self.writable_paths());
        let mut mounts = vec![(PathBuf::from(TEMP), Access::Temporary)];
        let mut add = |paths: Vec<PathBuf>, access| {
            mounts.extend(paths.into_iter().filter(|it| is_in_place(it)).map(|it| (it, access)));
        };
        add(self.hidden_folders(), Access::Hidden);
        add(self.own_files.iter().map(|it| pinned(it)).collect(), Access::OwnFiles);
        add(self.readable.clone(), Access::Read);
        add(shared_git_folder(&root).into_iter().chain([root.clone()]).collect(), Access::Read);
        add(writable.clone(), Access::Write);
        if self.has_network {
            add(vec![pinned(Path::new("/etc/resolv.conf"))], Access::OwnFiles);
        }

        let mut cleanup = Cleanup::default();
        let is_writable = |path: &Path| writable.iter().any(|dir| path.starts_with(dir));
        for git in writable.iter().map(|dir| dir.join(".git")) {
            let protected = protect_git(&git, &mut cleanup).into_iter();
            mounts.extend(protected.filter(|(path, _)| is_writable(path)));
        }

        // A write beside a folder in /tmp would otherwise seem to succeed, and then be lost.
        let in_temp = mounts.iter().filter_map(|(path, _)| {
            let mut rest = path.strip_prefix(TEMP).ok()?.components();
            let first = Path::new(TEMP).join(rest.next()?);
            rest.next().map(|_| first)
        });
        let is_shown = |dir: &PathBuf| {
            mounts.iter().any(|(path, _)| dir.starts_with(path) && path != Path::new(TEMP))
        };
        let beside: Vec<_> = in_temp.filter(|dir| !is_shown(dir)).collect();
        mounts.extend(beside.into_iter().map(|dir| (dir, Access::Hidden)));

        // Reading is never a reason to take away the right to write.
        mounts.retain(|(path, access)| {
            !matches!(access, Access::OwnFiles | Access::Read)
                || !is_writable(path)
                || self.hidden_folders().iter().any(|dir| path.starts_with(dir) && is_writable(dir))
        });
        mounts.sort_by(|one, other| (&one.0, other.1).cmp(&(&other.0, one.1)));
        mounts.dedup_by(|later, earlier| later.0 == earlier.0);
        (mounts, cleanup)
    }
}

/// The mounts that keep a program from making git run something later, outside the sandbox.
fn protect_git(git: &Path, cleanup: &mut Cleanup) -> Vec<(PathBuf, Access)> {
    let Ok(real) = git.canonicalize() else { return Vec::new() };
    if !real.is_dir() {
        return vec![(real, Access::Protected)];
    }
    // Only what exists can be mounted over.
    let _ = fs::create_dir(real.join("hooks"));
    let is_missing = |file: &PathBuf| file.symlink_metadata().is_err();
    let others = ["commondir", "config", "config.worktree"].map(|name| real.join(name));
    cleanup.forbidden.extend(others.into_iter().filter(is_missing));

    let settings = GIT_SETTINGS.iter().map(|name| real.join(name));
    // A link can be replaced wherever its folder can be written to.
    let has_link = settings.clone().any(|path| path.is_symlink());
    let own = (real.clone(), if has_link { Access::Protected } else { Access::Write });
    let settings = settings.filter_map(|path| Some((path.canonicalize().ok()?, Access::Protected)));
    // As a mount of its own, the folder cannot be moved aside.
    [own].into_iter().chain(settings).collect()
}

/// The repository that `root` is in a linked worktree of, if that repository says so too.
fn shared_git_folder(root: &Path) -> Option<PathBuf> {
    let link = root.ancestors().map(|dir| dir.join(".git")).find(|it| it.exists())?;
    let read = |file: &Path| Some(fs::read_to_string(file).ok()?.trim().to_owned());
    let own = link.parent()?.join(read(&link)?.strip_prefix("gitdir: ")?).canonicalize().ok()?;
    let is_confirmed = pinned(&own.join(read(&own.join("gitdir"))?)) == link;
    let list = own.parent().filter(|it| it.ends_with("worktrees") && !own.starts_with(root))?;
    list.parent().filter(|_| is_confirmed).map(Path::to_owned)
}
