//! The file of one memory.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use folkmoot_core::Error;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Note;
use crate::knowledge::failed;
use crate::knowledge::text::without_bom;

const VERSION: u64 = 1;
const EXTENSION: &str = "jsonl";

#[derive(Debug)]
pub(super) struct NoteFile {
    dir: PathBuf,
    name: String,
    path: PathBuf,
}

/// What every version of a line has. Each line stands alone, so damage to one costs no other.
#[derive(Serialize, Deserialize)]
struct Label {
    version: u64,
    memory: String,
}

#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    label: Label,
    #[serde(flatten)]
    note: &'a Note,
}

/// Each line as it was read, and the note in it unless it is damaged.
#[derive(Default)]
pub(super) struct Lines {
    lines: Vec<(Vec<u8>, Option<Note>)>,
    changed: bool,
}

impl Lines {
    pub(super) fn notes(&self) -> impl Iterator<Item = &Note> {
        self.lines.iter().filter_map(|(_, note)| note.as_ref())
    }

    pub(super) fn push(&mut self, memory: &str, note: &Note) -> Result<(), Error> {
        let stored = Stored { label: Label { version: VERSION, memory: memory.to_owned() }, note };
        let line = serde_json::to_vec(&stored).map_err(|error| failed(error.to_string()))?;
        self.lines.push((line, Some(note.clone())));
        self.changed = true;
        Ok(())
    }

    pub(super) fn remove(&mut self, id: &str) -> bool {
        let before = self.lines.len();
        self.lines.retain(|(_, note)| note.as_ref().is_none_or(|note| note.id != id));
        let removed = self.lines.len() < before;
        self.changed |= removed;
        removed
    }
}

impl NoteFile {
    pub(super) fn new(dir: PathBuf, name: String) -> Self {
        // The hash tells apart names that differ in letter case only, or in what is left out.
        let letters: String = name.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        let letters = if letters.is_empty() { "memory" } else { &letters };
        let file = format!("{letters}-{:016x}.{EXTENSION}", xxh3_64(name.as_bytes()));
        Self { path: dir.join(file), dir, name }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn exists(&self) -> Result<bool, Error> {
        self.path.try_exists().map_err(|error| unusable(&self.path, &error))
    }

    pub(super) fn read(&self) -> Result<Lines, Error> {
        let mut lines = Lines::default();
        for (number, line) in lines_of(&self.path)? {
            let label = serde_json::from_slice::<Label>(&line).ok();
            if let Some(Label { version, .. }) = label.filter(|label| label.version > VERSION) {
                return Err(failed(format!(
                    "`{}` has notes of version {version}, and this folkmoot reads version \
                     {VERSION}; upgrade folkmoot",
                    self.path.display()
                )));
            }
            let note = serde_json::from_slice(&line).ok();
            if note.is_none() {
                let file = self.path.display();
                tracing::warn!("line {number} of `{file}` is not a note; repair or delete it");
            }
            lines.lines.push((line, note));
        }
        Ok(lines)
    }

    /// Reads, edits and writes, with no other change in between.
    pub(super) fn change<T>(
        &self,
        edit: impl FnOnce(&mut Lines) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _lock = self.lock()?;
        let mut lines = self.read()?;
        let outcome = edit(&mut lines)?;
        if lines.changed {
            self.replace(&lines).map_err(|error| unusable(&self.path, &error))?;
        }
        Ok(outcome)
    }

    pub(super) fn erase(&self) -> Result<(), Error> {
        if !self.exists()? {
            return Ok(());
        }
        let _lock = self.lock()?;
        [&self.draft(), &self.path]
            .into_iter()
            .try_for_each(|path| or_nothing(fs::remove_file(path), path))
    }

    fn lock(&self) -> Result<File, Error> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        let lock = folder.recursive(true).create(&self.dir);
        let lock = lock.and_then(|()| create_private(&self.dir.join(".lock")));
        lock.and_then(|file| file.lock().map(|()| file))
            .map_err(|error| unusable(&self.dir, &error))
    }

    fn replace(&self, lines: &Lines) -> io::Result<()> {
        let bytes = lines.lines.iter().flat_map(|(line, _)| [line.as_slice(), b"\n"]);
        let mut draft = create_private(&self.draft())?;
        draft.set_len(0)?;
        draft.write_all(&bytes.collect::<Vec<_>>().concat())?;
        draft.sync_all()?;
        fs::rename(self.draft(), &self.path)
    }

    fn draft(&self) -> PathBuf {
        self.path.with_extension("new")
    }
}

pub(super) fn names(dir: &Path) -> Result<Vec<String>, Error> {
    let mut names = BTreeSet::new();
    for entry in or_nothing(fs::read_dir(dir).map(Some), dir)?.into_iter().flatten() {
        let path = entry.map_err(|error| unusable(dir, &error))?.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION) && path.is_file() {
            let lines = lines_of(&path)?;
            let mut labels = lines.iter().filter_map(|(_, line)| serde_json::from_slice(line).ok());
            let is_its_own =
                |label: &Label| NoteFile::new(dir.into(), label.memory.clone()).path == path;
            names.extend(labels.find(is_its_own).map(|label| label.memory));
        }
    }
    Ok(names.into_iter().collect())
}

/// The lines that are not blank, with their numbers.
fn lines_of(path: &Path) -> Result<Vec<(usize, Vec<u8>)>, Error> {
    let bytes = without_bom(or_nothing(fs::read(path), path)?);
    let lines = (1..).zip(bytes.split(|byte| *byte == b'\n'));
    let lines = lines.filter(|(_, line)| !line.trim_ascii().is_empty());
    Ok(lines.map(|(number, line)| (number, line.to_vec())).collect())
}

fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

/// Takes what is missing to be empty.
fn or_nothing<T: Default>(result: io::Result<T>, path: &Path) -> Result<T, Error> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        result => result.map_err(|error| unusable(path, &error)),
    }
}

fn unusable(path: &Path, error: &io::Error) -> Error {
    failed(format!(
        "the memory at `{}` cannot be used ({error}); check that path, its permissions and the \
         free space",
        path.display()
    ))
}
