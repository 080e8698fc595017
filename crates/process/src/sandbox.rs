//! Confining a program to the folders that it needs, with no network.

mod advice;
#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod filter;
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux mounts them"))]
mod mounts;
#[cfg_attr(not(target_os = "linux"), path = "sandbox/unsupported.rs")]
mod tunnel;

use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub(crate) use self::bubblewrap::confine;
pub(crate) use self::mounts::Cleanup;
#[cfg(not(target_os = "linux"))]
pub(crate) use self::tunnel::confine;
pub use self::tunnel::{Entrance, Signaller, Tunnel, TunnelEnd};
use crate::{Command, Error};

/// What a confined program may do. It works on Linux, through bubblewrap, and needs no root.
///
/// The program can read the system's files and its `root`, and write to a `/tmp` of its own. It
/// cannot see home folders or other processes, reach the network, or outlive this process.
///
/// ```
/// use folkmoot_process::Sandbox;
///
/// let sandbox = Sandbox::workspace("project").allow_read("/home/me/.rustup");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Sandbox {
    root: PathBuf,
    writes_root: bool,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    /// What the program itself is made of. Unlike `readable`, it never shows a hidden folder whole.
    own_files: Vec<PathBuf>,
    has_network: bool,
    names_flags: bool,
}

impl Sandbox {
    /// A sandbox that writes under `root`, except to the hooks and settings of its git repository.
    pub fn workspace(root: impl Into<PathBuf>) -> Self {
        Self { writes_root: true, ..Self::read_only(root) }
    }

    /// A sandbox that only reads `root`.
    pub fn read_only(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            writes_root: false,
            readable: Vec::new(),
            writable: Vec::new(),
            hidden: Vec::new(),
            own_files: Vec::new(),
            has_network: false,
            names_flags: false,
        }
    }

    /// The same sandbox around another folder.
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), ..self }
    }

    /// Lets it read this file or folder, if that exists. Links are followed now, and not again.
    pub fn allow_read(mut self, path: impl AsRef<Path>) -> Self {
        self.readable.push(mounts::pinned(path.as_ref()));
        self
    }

    /// Lets it change this file or folder, if that exists. Links are followed now, and not again.
    pub fn allow_write(mut self, path: impl AsRef<Path>) -> Self {
        self.writable.push(mounts::pinned(path.as_ref()));
        self
    }

    /// Sets whether it reaches the network, this machine's own servers included.
    pub fn allow_network(self, has_network: bool) -> Self {
        Self { has_network, ..self }
    }

    /// Hides a folder, as home folders are. What is allowed within it stays visible.
    pub fn hide(mut self, dir: impl Into<PathBuf>) -> Self {
        self.hidden.push(dir.into());
        self
    }

    /// Lets it read a folder that holds the program's own files.
    #[doc(hidden)]
    pub fn with_own_files(mut self, dir: impl Into<PathBuf>) -> Self {
        self.own_files.push(dir.into());
        self
    }

    /// Has its advice name the flags of a command, and not the keys of a file.
    #[doc(hidden)]
    pub fn set_by_flags(self) -> Self {
        Self { names_flags: true, ..self }
    }

    /// Checks that this system can confine a program, by confining one that does nothing. It looks
    /// for `bwrap` on `path`, which is a value of `PATH`, and in the system's folders.
    ///
    /// # Errors
    /// With the cause, and how to get the sandbox.
    pub fn check(path: &str) -> Result<(), Error> {
        let sandbox = Self::read_only("/usr");
        let command = Command::new("/bin/sh").args(["-c", ":"]).dir("/").var("PATH", path);
        let (mut command, _cleanup) = command.sandbox(sandbox).prepare(false)?;
        let output = command.output().map_err(|cause| Error::NoSandbox(cause.to_string()))?;
        if output.status.success() {
            return Ok(());
        }
        Err(Error::NoSandbox(format!(
            "bubblewrap cannot start here ({}). It needs user namespaces: on Ubuntu, load the \
             AppArmor profile `bwrap-userns-restrict`; in a container, allow them in its security \
             options",
            String::from_utf8_lossy(&output.stderr).trim()
        )))
    }
}
