//! Notes that last across runs.
//!
//! ```
//! use folkmoot_cognition::memory::Memory;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let dir = folder.path();
//! Memory::new(dir, "support").add("Refunds over $500 go to finance.").await?;
//!
//! let notes = Memory::new(dir, "support").list().await?;
//! assert_eq!(notes[0].text, "Refunds over $500 go to finance.");
//! # Ok(()) }
//! ```
//!
//! # Format
//! A memory is one file in its folder, named after the ASCII letters and digits of its name and a
//! hash of the whole, with one note on each line, oldest first:
//!
//! ```json
//! {"version":1,"memory":"support","id":"5f0c2a9d41be","time":"2026-03-01T09:30:00Z","text":"…"}
//! ```
//!
//! On Unix the file, and a folder that is made for it, are private to the user. A change takes a
//! lock on `.lock` in the folder and replaces the file in one step, so any number of processes
//! can share a memory, and a crash leaves the old notes or the new.
//!
//! A line that cannot be read is skipped with a `tracing` warning, and stays in the file as it is
//! until the memory is erased. Unknown fields are kept too. A file with a note of a later version
//! is refused.
//!
//! # Limits
//! A note has up to 4,000 characters, and a memory up to 5,000 notes. Past either, a note is
//! refused and nothing is evicted.

mod file;
mod tools;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::text::grouped;
use folkmoot_core::{Error, Tool};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::file::NoteFile;
use crate::knowledge::off_thread;
use crate::knowledge::ranking::Ranking;

const USUAL_TERMS: f32 = 25.0;

/// One thing that is remembered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// What [`Memory::forget`] takes. The same text always gets the same id.
    pub id: String,
    /// When it was added, in UTC, as in `2026-03-01T09:30:00Z`.
    pub time: String,
    /// What it says.
    pub text: String,
}

/// A named set of notes in a folder.
///
/// Every async method is safe to cancel: a change is made whole or not at all.
#[derive(Debug, Clone)]
pub struct Memory {
    file: Arc<NoteFile>,
}

impl Memory {
    /// The most characters in a note.
    pub const MAX_NOTE_CHARS: usize = 4_000;
    /// The most notes in a memory.
    pub const MAX_NOTES: usize = 5_000;

    /// The memory called `name` in `dir`. The name is any text. Nothing is created until a note
    /// is added.
    pub fn new(dir: impl Into<PathBuf>, name: impl Into<String>) -> Self {
        Self { file: Arc::new(NoteFile::new(dir.into(), name.into())) }
    }

    /// The names of the memories in `dir` that have notes, sorted.
    ///
    /// # Errors
    /// When the folder exists, and it or a file in it cannot be read.
    pub async fn names(dir: impl AsRef<Path>) -> Result<Vec<String>, Error> {
        let dir = dir.as_ref().to_owned();
        off_thread(move || file::names(&dir)).await
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.file.name()
    }

    /// All notes, oldest first.
    ///
    /// # Errors
    /// When the file cannot be read, or is of a later version.
    pub async fn list(&self) -> Result<Vec<Note>, Error> {
        let file = self.file.clone();
        off_thread(move || Ok(file.read()?.notes().cloned().collect())).await
    }

    /// The `limit` notes that fit `query` best, ranked as [knowledge](crate::knowledge) is. Of
    /// equal ones the latest comes first.
    ///
    /// # Errors
    /// As for [`list`](Self::list).
    pub async fn search(&self, query: impl AsRef<str>, limit: usize) -> Result<Vec<Note>, Error> {
        let (mut notes, query) = (self.list().await?, query.as_ref().to_owned());
        off_thread(move || {
            notes.reverse();
            let mut ranking = Ranking::new(USUAL_TERMS);
            notes.iter().enumerate().for_each(|(at, note)| ranking.insert(&at, &note.text));
            Ok(ranking.search(&query).take(limit).map(|at| notes[at].clone()).collect())
        })
        .await
    }

    /// Adds a note and returns it. If there is one with this text already, it returns that.
    ///
    /// # Errors
    /// When the text is blank or too long, the memory is full, or the file cannot be written.
    pub async fn add(&self, text: impl Into<String>) -> Result<Note, Error> {
        let note = new_note(text.into().trim())?;
        let file = self.file.clone();
        off_thread(move || {
            file.change(|lines| {
                if let Some(known) = lines.notes().find(|known| known.text == note.text) {
                    return Ok(known.clone());
                }
                if lines.notes().count() >= Self::MAX_NOTES {
                    return Err(Error::Invalid(format!(
                        "the memory `{}` is full, with {} notes; forget some first",
                        file.name(),
                        grouped(Self::MAX_NOTES as u64),
                    )));
                }
                lines.push(file.name(), &note)?;
                Ok(note)
            })
        })
        .await
    }

    /// Removes a note, and says whether it was there.
    ///
    /// # Errors
    /// When the file cannot be read or written.
    pub async fn forget(&self, id: impl AsRef<str>) -> Result<bool, Error> {
        let (file, id) = (self.file.clone(), id.as_ref().trim().to_owned());
        off_thread(move || Ok(file.exists()? && file.change(|lines| Ok(lines.remove(&id)))?)).await
    }

    /// Removes the memory's file, whatever it holds.
    ///
    /// # Errors
    /// When the file is there and cannot be removed.
    pub async fn erase(&self) -> Result<(), Error> {
        let file = self.file.clone();
        off_thread(move || file.erase()).await
    }

    /// The tools `remember(text)`, `search_memory(query?)` and `forget(id)`. A search gives up to
    /// 10 notes: the latest ones, when it has no query or finds nothing.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        tools::all(self)
    }
}

fn new_note(text: &str) -> Result<Note, Error> {
    match text.chars().count() {
        0 => Err(Error::Invalid("the note is empty; say what to remember".to_owned())),
        chars if chars > Memory::MAX_NOTE_CHARS => Err(Error::Invalid(format!(
            "the note has {} characters, and the limit is {}; shorten or split it",
            grouped(chars as u64),
            grouped(Memory::MAX_NOTE_CHARS as u64),
        ))),
        _ => Ok(Note {
            id: format!("{:012x}", xxh3_64(text.as_bytes()) >> 16),
            time: format!("{:.0}", Timestamp::now()),
            text: text.to_owned(),
        }),
    }
}
