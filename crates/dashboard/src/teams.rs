//! The folder of team files.

mod comments;
mod form;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use folkmoot::app::{TeamFile, read_request};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use tempfile::NamedTempFile;
use toml_edit::DocumentMut;

use crate::problem::{Problem, Result};
use crate::sha256;

const MAX_FILE_BYTES: u64 = 4 << 20;

pub(crate) type Settings = Map<String, Value>;

/// A team file as the API shows it.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub(crate) struct Team {
    /// The file's name, less `.toml`.
    pub(crate) id: String,
    pub(crate) path: String,
    /// Changes whenever the file does.
    pub(crate) revision: String,
    is_draft: bool,
    /// The keys that the form edits; `None` if the file is not TOML.
    settings: Option<Settings>,
    /// The names of its other keys. Their values may hold secrets, and stay in the file.
    other_keys: Vec<String>,
    /// Why it cannot run.
    pub(crate) error: Option<String>,
}

/// A change that is not written yet.
pub(crate) struct Edit {
    pub(crate) id: String,
    document: DocumentMut,
    /// The revision that it builds on; `None` for a new file.
    base: Option<String>,
    was_draft: bool,
    has_crlf: bool,
}

/// Its methods block.
pub(crate) struct Teams {
    dir: PathBuf,
    /// Held from the check of a revision until the file is replaced.
    writing: Mutex<()>,
}

impl Teams {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir, writing: Mutex::default() }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    fn ids(&self) -> Result<Vec<String>> {
        let files = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(refused("list", &self.dir))?,
        };
        let names = files.filter_map(|file| file.ok()?.file_name().into_string().ok());
        let mut ids: Vec<String> =
            names.filter_map(|name| Some(name.strip_suffix(".toml")?.to_owned())).collect();
        ids.sort_by_key(|id| id.to_lowercase());
        Ok(ids)
    }

    pub(crate) fn list(&self) -> Result<Vec<Team>> {
        Ok(self.ids()?.iter().filter_map(|id| self.get(id).ok()).collect())
    }

    /// The teams that can be run, by their ids.
    pub(crate) fn active(&self) -> Result<Vec<(String, TeamFile)>> {
        Ok(self
            .ids()?
            .into_iter()
            .filter_map(|id| self.load(&id).ok().map(|team| (id, team)))
            .collect())
    }

    pub(crate) fn get(&self, id: &str) -> Result<Team> {
        let path = self.existing(id)?;
        let bytes = read(&path).unwrap_or_default();
        let document = parse(&bytes, &path).ok();
        Ok(Team {
            id: id.to_owned(),
            path: path.to_string_lossy().into_owned(),
            revision: revision(&bytes),
            is_draft: document.as_ref().is_some_and(is_draft),
            settings: document.as_ref().map(form::settings),
            other_keys: document.as_ref().map(form::other_keys).unwrap_or_default(),
            error: TeamFile::load(&path).err().map(|error| error.to_string()),
        })
    }

    /// The team `id`, to be run.
    pub(crate) fn load(&self, id: &str) -> Result<TeamFile> {
        let team = TeamFile::load(self.existing(id)?)?;
        if team.is_draft() {
            return Err(Problem::conflict(format!("`{id}` is a draft; activate it first")));
        }
        Ok(team)
    }

    /// The team `id` as it is on disk, with no change yet.
    pub(crate) fn open(&self, id: &str) -> Result<Edit> {
        let path = self.existing(id)?;
        let bytes = read(&path)?;
        let document = parse(&bytes, &path)?;
        Ok(Edit {
            id: id.to_owned(),
            base: Some(revision(&bytes)),
            was_draft: is_draft(&document),
            has_crlf: bytes.contains(&b'\r'),
            document,
        })
    }

    /// Writes `edit`, unless the file has changed since it was read or is new and exists.
    pub(crate) fn save(&self, edit: &Edit) -> Result<Team> {
        let text = edit.document.to_string();
        let text = if edit.has_crlf { text.replace('\n', "\r\n") } else { text };
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(Problem::bad_input("a team file may have 4 MiB; shorten its prompts"));
        }
        let path = self.path(&edit.id)?;
        let _writing = self.writing.lock();
        match &edit.base {
            Some(base) => expect_revision(&edit.id, base, &revision(&read(&path)?))?,
            None if path.symlink_metadata().is_ok() => {
                let path = path.display();
                return Err(Problem::conflict(format!("{path} exists; choose another name")));
            }
            None => fs::create_dir_all(&self.dir).map_err(refused("make", &self.dir))?,
        }
        replace(&path, &text).map_err(refused("write", &path))?;
        self.get(&edit.id)
    }

    pub(crate) fn remove(&self, id: &str, base: &str) -> Result<()> {
        let _writing = self.writing.lock();
        expect_revision(id, base, &self.get(id)?.revision)?;
        let path = self.path(id)?;
        fs::remove_file(&path).map_err(refused("remove", &path))
    }

    fn path(&self, id: &str) -> Result<PathBuf> {
        let is_special = |c: char| c.is_control() || matches!(c, '/' | '\\' | ':');
        if id.is_empty() || id.starts_with('.') || id.contains(is_special) {
            return Err(Problem::not_found(format!("`{id}` is not the name of a team file")));
        }
        Ok(self.dir.join(format!("{id}.toml")))
    }

    fn existing(&self, id: &str) -> Result<PathBuf> {
        let missing = || Problem::not_found(format!("{} has no {id}.toml", self.dir.display()));
        Some(self.path(id)?).filter(|path| path.is_file()).ok_or_else(missing)
    }
}

impl Edit {
    /// A new file, named after the team.
    pub(crate) fn create(settings: &Settings) -> Result<Self> {
        let name = settings.get("name").and_then(Value::as_str).unwrap_or_default().to_lowercase();
        let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let id: String = words.collect::<Vec<_>>().join("-").chars().take(60).collect();
        if id.is_empty() {
            return Err(Problem::bad_input("a team needs a name with a letter or digit in it"));
        }
        let mut document = DocumentMut::new();
        form::apply(&mut document, settings)?;
        Ok(Self { id, document, base: None, was_draft: true, has_crlf: false })
    }

    /// Applies `settings`, which were made from the file at the revision `base`.
    pub(crate) fn change(mut self, base: &str, settings: &Settings) -> Result<Self> {
        expect_revision(&self.id, base, self.base.as_deref().unwrap_or_default())?;
        form::apply(&mut self.document, settings)?;
        Ok(self)
    }

    pub(crate) fn is_draft(&self) -> bool {
        is_draft(&self.document)
    }

    pub(crate) fn activates(&self) -> bool {
        self.was_draft && !self.is_draft()
    }

    pub(crate) fn team(&self, dir: &Path) -> Result<TeamFile> {
        Ok(TeamFile::parse(&self.document.to_string(), dir)?)
    }
}

fn is_draft(document: &DocumentMut) -> bool {
    document.get("draft").and_then(toml_edit::Item::as_bool) == Some(true)
}

fn revision(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&sha256(bytes).as_ref()[..12])
}

fn expect_revision(id: &str, expected: &str, found: &str) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Problem::conflict(format!(
        "{id}.toml has changed since it was loaded; load it again, and repeat the change"
    )))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(refused("read", path))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Problem::conflict(format!("{} is over 4 MiB; shorten it", path.display())));
    }
    Ok(bytes)
}

fn parse(bytes: &[u8], path: &Path) -> Result<DocumentMut> {
    let name = path.display().to_string();
    // The parser's own error quotes the line, which may hold a key.
    let not_toml = |_| Problem::conflict(format!("{name} is not TOML; mend it in an editor"));
    read_request(bytes, &name)?.parse().map_err(not_toml)
}

/// Replaces the file in one step. It keeps its permissions, and a link stays a link.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    if let Ok(old) = fs::metadata(&path) {
        if old.permissions().readonly() {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

fn refused(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Problem {
    move |error| Problem::system(format!("cannot {action} {}: {error}", path.display()))
}
