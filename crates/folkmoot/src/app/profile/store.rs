//! Profiles on disk: a folder for each.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use folkmoot_core::text::suggest;

use super::Profile;
use crate::app::AppError;
use crate::app::document::Document;

const FILE: &str = "profile.toml";

/// A user's profiles. Each has a private folder, with its `profile.toml` and its tool's login.
#[derive(Debug, Clone)]
pub struct Profiles {
    root: PathBuf,
}

impl Profiles {
    pub(in crate::app) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// The folder of the profile called `name`.
    ///
    /// # Errors
    /// Unless the name is 1 to 64 letters, digits, `-`, `_` and `.`, and starts with one of the
    /// first two.
    pub fn dir(&self, name: &str) -> Result<PathBuf, AppError> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'));
        if is_plain && name.starts_with(char::is_alphanumeric) && name.chars().count() <= 64 {
            return Ok(self.root.join(name));
        }
        Err(AppError::BadInput(format!(
            "`{name}` cannot name a profile; use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit"
        )))
    }

    /// Their names, sorted.
    pub fn names(&self) -> Result<Vec<String>, AppError> {
        let entries = match fs::read_dir(&self.root) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(refused("list", &self.root))?,
        };
        let folders = entries.flatten().filter(|entry| entry.path().join(FILE).is_file());
        let mut names: Vec<String> =
            folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        Ok(names)
    }

    /// The profile called `name`.
    pub fn get(&self, name: &str) -> Result<Profile, AppError> {
        let document = Document::read(&self.existing(name)?.join(FILE))?;
        let profile: Profile = document.parse()?;
        profile.validate().map_err(|fault| document.locate(fault))?;
        Ok(profile)
    }

    /// Stores a new profile.
    ///
    /// # Errors
    /// When its settings do not go together, or the name is taken.
    pub fn create(&self, name: &str, profile: &Profile) -> Result<(), AppError> {
        profile.validate()?;
        let dir = self.dir(name)?;
        let path = dir.join(FILE);
        if path.exists() {
            let path = path.display();
            return Err(AppError::BadInput(format!(
                "the profile `{name}` exists; edit {path}, or remove it first"
            )));
        }
        let draft = path.with_extension("new");
        let write = || {
            folkmoot_trace::create_private_dir(&dir.join("config"))?;
            fs::write(&draft, profile.as_created().to_string())?;
            fs::rename(&draft, &path)
        };
        write().map_err(refused("write", &path))
    }

    /// Removes a profile, with its tool's login and conversations.
    pub fn remove(&self, name: &str) -> Result<(), AppError> {
        let dir = self.existing(name)?;
        fs::remove_dir_all(&dir).map_err(refused("remove", &dir))
    }

    pub(in crate::app) fn has(&self, name: &str) -> bool {
        self.dir(name).is_ok_and(|dir| dir.join(FILE).is_file())
    }

    /// The variables that profiles take keys from.
    pub(in crate::app) fn key_variables(&self) -> Vec<String> {
        let names = self.names().unwrap_or_default();
        names.iter().filter_map(|name| self.get(name).ok()?.key_env).collect()
    }

    fn existing(&self, name: &str) -> Result<PathBuf, AppError> {
        let dir = self.dir(name)?;
        if dir.join(FILE).is_file() {
            return Ok(dir);
        }
        let names = self.names()?;
        let hint = match names.is_empty() {
            true => String::new(),
            false => format!("; {}", suggest(name, names.iter().map(String::as_str))),
        };
        Err(AppError::BadInput(format!(
            "no profile is called `{name}` (`folkmoot profile create` makes one){hint}"
        )))
    }
}

fn refused(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> AppError {
    move |error| AppError::System(format!("cannot {action} {}: {error}", path.display()))
}
