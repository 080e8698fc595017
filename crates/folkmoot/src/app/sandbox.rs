//! The keys that confine programs, as a team, a plan, a profile and `exec` have them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use folkmoot_core::Error;
use folkmoot_core::text::choose;
use folkmoot_tools::Sandbox;
use serde::{Deserialize, Serialize};

use super::Config;
use super::document::Fault;
use super::team_file::Texts;
use super::words::{Vocabulary, Word};

/// How far programs are confined, from least to most. It is read and shown as `off`, `workspace` or
/// `read-only`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum SandboxMode {
    /// They can do whatever the user can.
    #[default]
    Off,
    /// They write only under their root folder.
    Workspace,
    /// They only read their root folder.
    ReadOnly,
}

impl SandboxMode {
    fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Workspace => "workspace",
            Self::ReadOnly => "read-only",
        }
    }
}

impl Vocabulary for SandboxMode {
    const ALL: &[Self] = &[Self::Off, Self::Workspace, Self::ReadOnly];
}

impl fmt::Display for SandboxMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for SandboxMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose(text, "sandbox mode", Self::ALL, Self::name)
    }
}

/// `sandbox`, and the three keys that widen it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SandboxKeys {
    pub(super) mode: Option<Word<SandboxMode>>,
    pub(super) read: Texts,
    pub(super) write: Texts,
    pub(super) network: bool,
}

/// A sandbox that has yet to be given its root.
#[derive(Debug, Clone)]
pub(super) struct Confinement {
    mode: SandboxMode,
    sandbox: Sandbox,
}

impl SandboxKeys {
    pub(super) fn validate(&self) -> Result<(), Fault> {
        let lists = [("sandbox_read", &self.read), ("sandbox_write", &self.write)];
        if let Some((key, _)) =
            lists.iter().find(|(_, paths)| paths.iter().any(|it| it.trim().is_empty()))
        {
            return Err(Fault::at(
                key,
                format!("`{key}` has a blank path; write `.` for the file's own folder"),
            ));
        }
        let used = lists.iter().filter(|(_, paths)| !paths.is_empty()).map(|(key, _)| *key);
        match used
            .chain(self.network.then_some("sandbox_network"))
            .next()
            .filter(|_| self.mode.is_none())
        {
            Some(key) => Err(Fault::at(
                key,
                format!(
                    "`{key}` widens a sandbox, and there is none; add `sandbox = \"workspace\"`"
                ),
            )),
            None => Ok(()),
        }
    }

    /// `None` if it is off. Its paths start at `dir`, or with `~` at the user's home folder.
    pub(super) fn confinement(&self, dir: &Path, config: &Config) -> Option<Confinement> {
        let (mode, home) = (self.mode?.0, config.env().get("HOME").map(Path::new));
        let sandbox = match mode {
            SandboxMode::Off => return None,
            SandboxMode::Workspace => Sandbox::workspace(dir),
            SandboxMode::ReadOnly => Sandbox::read_only(dir),
        };
        let path = |typed: &String| match (Path::new(typed).strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => dir.join(typed),
        };
        let hidden = home.into_iter().chain([config.home()]).map(PathBuf::from);
        let sandbox = hidden.fold(sandbox.allow_network(self.network), Sandbox::hide);
        let sandbox = self.read.iter().map(path).fold(sandbox, Sandbox::allow_read);
        Some(Confinement {
            mode,
            sandbox: self.write.iter().map(path).fold(sandbox, Sandbox::allow_write),
        })
    }
}

impl Confinement {
    /// The stricter of the two, with its own exceptions. Where they are alike, `outer` holds.
    pub(super) fn strictest(outer: Option<Self>, inner: Option<Self>) -> Option<Self> {
        inner.into_iter().chain(outer).max_by_key(|it| it.mode)
    }

    pub(super) fn around(&self, root: &Path) -> Sandbox {
        self.sandbox.clone().root(root)
    }
}
