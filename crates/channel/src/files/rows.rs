//! Rows with revisions, changed without a lock.
//!
//! A row is a folder with `REVISION.json`, its content, and an empty `REVISION.head`, which says
//! that this content is the current one. A writer adds its content under a higher revision, and
//! renames the head that it expects. A folder with no head is a row that was removed. It never gets
//! a head again: a new row is built elsewhere, and can only replace a folder that is empty.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_core::backend::Row;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::disk::{self, Disk, found, list};
use super::file_name;

#[derive(Serialize, Deserialize)]
struct Content<N, V> {
    /// A long name cannot be read back from its folder's.
    name: N,
    value: V,
}

/// The feed's topic for the rows of `folder`.
pub(super) fn topic(folder: &str) -> String {
    format!("rows/{folder}")
}

/// The rows of one folder. Every method blocks.
pub(super) struct Rows {
    disk: Arc<Disk>,
    topic: String,
    path: PathBuf,
}

impl Rows {
    pub(super) fn new(disk: &Arc<Disk>, folder: &str) -> Self {
        let path = disk.root.join("rows").join(file_name::encode(folder));
        Self { disk: Arc::clone(disk), topic: topic(folder), path }
    }

    fn row(&self, name: &str) -> RowFolder {
        RowFolder(self.path.join(file_name::encode(name)))
    }

    pub(super) fn get(&self, name: &str) -> io::Result<Option<Row>> {
        let read = self.read(&self.row(name), Some(name))?;
        Ok(read.map(|(content, revision)| Row::new(content.value, revision)))
    }

    fn read(
        &self,
        row: &RowFolder,
        name: Option<&str>,
    ) -> io::Result<Option<(Content<String, Value>, u64)>> {
        while let Some(revision) = row.head()? {
            let why = match disk::read(&row.content(revision))? {
                Some(Ok(content)) => return Ok(Some((content, revision))),
                Some(Err(why)) => why,
                None => "its content is missing".to_owned(),
            };
            // As a rule the head has only moved on, and then there is nothing to set aside.
            if row.head_file(revision).exists() {
                self.set_aside(row, revision, &why)?;
                name.map(|name| self.disk.feed.announce(&self.topic, name)).transpose()?;
            }
        }
        Ok(None)
    }

    fn set_aside(&self, row: &RowFolder, revision: u64, why: &str) -> io::Result<()> {
        // Gathered out of sight, because anyone may clear the row once its head is gone.
        let remains = self.disk.stage()?;
        disk::make_folder(remains.path())?;
        let kept = remains.path().join(format!("{revision}.json"));
        if row.content(revision).is_file() {
            found(fs::hard_link(row.content(revision), kept))?;
        }
        if self.disk.try_rename(&row.head_file(revision), &remains.path().join("head"))? {
            self.disk.keep_remains(&row.0, remains.path(), why)?;
        }
        Ok(())
    }

    pub(super) fn put(
        &self,
        name: &str,
        expected: Option<u64>,
        value: &RawValue,
    ) -> io::Result<Option<u64>> {
        let content = serde_json::to_vec(&Content { name, value })?;
        match expected {
            Some(expected) => self.replace(name, expected, &content),
            None => self.create(name, &content),
        }
    }

    fn create(&self, name: &str, content: &[u8]) -> io::Result<Option<u64>> {
        let row = self.row(name);
        if self.read(&row, Some(name))?.is_some() {
            return Ok(None);
        }
        let staged = self.disk.stage()?;
        disk::make_folder(staged.path())?;
        let draft = RowFolder(staged.path().to_owned());
        let revision = draft.add_content(0, content)?;
        disk::write_new(&draft.head_file(revision), b"")?;
        self.disk.feed.around(&self.topic, name, || {
            while !staged.publish(&row.0)? {
                if row.head()?.is_some() {
                    return Ok(None);
                }
                self.disk.clear_strays(&row.0, is_part_of_a_row)?;
            }
            Ok(Some(revision))
        })
    }

    fn replace(&self, name: &str, expected: u64, content: &[u8]) -> io::Result<Option<u64>> {
        let row = self.row(name);
        let head = row.head_file(expected);
        if !row.0.is_dir() || !head.try_exists()? {
            return Ok(None);
        }
        let Some(revision) = found(row.add_content(expected, content))? else { return Ok(None) };
        let commit = || self.disk.try_rename(&head, &row.head_file(revision));
        let won = self.disk.feed.around(&self.topic, name, commit)?;
        // What stays is cleared by a later reader.
        let _ = fs::remove_file(row.content(if won { expected } else { revision }));
        Ok(won.then_some(revision))
    }

    pub(super) fn remove(&self, name: &str, expected: u64) -> io::Result<bool> {
        let (row, bin) = (self.row(name), self.disk.stage()?);
        let commit = || self.disk.try_rename(&row.head_file(expected), bin.path());
        let won = self.disk.feed.around(&self.topic, name, commit)?;
        if won {
            // Looking clears the row's folder, and the folder above goes with its last row.
            let _ = row.head();
            let _ = fs::remove_dir(&self.path);
        }
        Ok(won)
    }

    pub(super) fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in list(&self.path)?.into_iter().filter(|entry| file_name::is_ours(entry)) {
            let row = RowFolder(self.path.join(&entry));
            names.extend(match file_name::decode(&entry) {
                Some(name) => row.head()?.map(|_| name),
                None => self.read(&row, None)?.map(|(content, _)| content.name),
            });
        }
        names.sort_unstable();
        // A row that was made again while the folder was read can be listed twice.
        names.dedup();
        Ok(names)
    }
}

struct RowFolder(PathBuf);

impl RowFolder {
    fn content(&self, revision: u64) -> PathBuf {
        self.0.join(format!("{revision}.json"))
    }

    fn head_file(&self, revision: u64) -> PathBuf {
        self.0.join(format!("{revision}.head"))
    }

    /// The current revision. On the way it clears what can no longer become current.
    fn head(&self) -> io::Result<Option<u64>> {
        let mut earlier = None;
        loop {
            let files = list(&self.0)?;
            let head = revisions(&files, ".head").max();
            // A listing can miss a head that is being renamed. But each rename comes with new
            // content, so the same cannot happen twice among the same files.
            if head.is_none() && earlier.as_ref() != Some(&files) {
                earlier = Some(files);
                continue;
            }
            for dead in revisions(&files, ".json").filter(|it| head.is_none_or(|head| *it < head)) {
                let _ = fs::remove_file(self.content(dead));
            }
            if head.is_none() {
                let _ = fs::remove_dir(&self.0);
            }
            return Ok(head);
        }
    }

    /// Writes content under a new revision above `after`, and syncs it: a head that pointed to
    /// unwritten content after a power cut would lose the old content too.
    fn add_content(&self, after: u64, content: &[u8]) -> io::Result<u64> {
        let mut revision = after;
        loop {
            // From the clock, so that it does not repeat once the row is removed and made again.
            let now =
                disk::unix_micros().saturating_mul(1_000).saturating_add(disk::nonce() % 1_000);
            revision = now.max(revision.saturating_add(1));
            let path = self.content(revision);
            let mut file = match disk::private().write(true).create_new(true).open(&path) {
                Err(error) if disk::is_taken(&error) && revision < u64::MAX => continue,
                file => file?,
            };
            let written = file.write_all(content).and_then(|()| file.sync_data());
            return written.map(|()| revision).inspect_err(|_| drop(fs::remove_file(&path)));
        }
    }
}

fn revision(file: &str, ending: &str) -> Option<u64> {
    let digits = file.strip_suffix(ending)?;
    digits.parse().ok().filter(|revision: &u64| revision.to_string() == digits)
}

fn revisions(files: &[String], ending: &str) -> impl Iterator<Item = u64> {
    files.iter().filter_map(move |file| revision(file, ending))
}

fn is_part_of_a_row(file: &str) -> bool {
    [".head", ".json"].iter().any(|ending| revision(file, ending).is_some())
}
