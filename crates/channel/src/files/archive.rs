//! A channel's history: its messages' files, in folders of a thousand.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use folkmoot_core::ChannelMessage;

use super::disk::{self, Disk, list};
use super::letter::Letter;

const PER_FOLDER: u64 = 1_000;

/// Every method blocks.
pub(super) struct Archive<'a> {
    pub(super) disk: &'a Disk,
    pub(super) path: PathBuf,
    pub(super) limit: usize,
}

impl Archive<'_> {
    /// Adds the file at `staged`. With each new folder, those beyond the limit go.
    pub(super) fn add(&self, staged: &Path, letter: Letter) -> io::Result<()> {
        if self.limit == 0 {
            return Ok(());
        }
        let folder = self.path.join(format!("{:020}", letter.number / PER_FOLDER * PER_FOLDER));
        let (is_new, file) = (!folder.exists(), folder.join(letter.name()));
        disk::in_folder(&file, || fs::hard_link(staged, &file))?;
        if is_new {
            // The newest is nearly empty, and one more makes up for numbers that were never used.
            let kept = self.limit.div_ceil(PER_FOLDER as usize) + 2;
            for old in self.folders()?.skip(kept) {
                self.disk.discard(&old)?;
            }
        }
        Ok(())
    }

    /// The latest messages up to the number `through`, oldest first.
    pub(super) fn read(&self, through: u64) -> io::Result<Vec<ChannelMessage>> {
        let mut messages = Vec::new();
        for folder in self.folders()? {
            let letters = Letter::all_in(self.disk, &folder)?;
            for letter in letters.into_iter().rev().filter(|letter| letter.number <= through) {
                if messages.len() == self.limit {
                    break;
                }
                messages.extend(letter.read(self.disk, &folder)?);
            }
        }
        messages.reverse();
        Ok(messages)
    }

    /// Newest first.
    fn folders(&self) -> io::Result<impl Iterator<Item = PathBuf>> {
        let names = list(&self.path)?.into_iter().rev();
        Ok(names.filter(|name| name.parse::<u64>().is_ok()).map(|name| self.path.join(name)))
    }
}
