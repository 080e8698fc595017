//! The numbers of a channel's messages, which order them without a clock.

use std::io;
use std::path::PathBuf;

use super::disk::{self, Disk};

/// How much has been sent. It is also the name of a message's file, with that message's size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Count {
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

impl Count {
    /// As a file name, which sorts by `messages`.
    pub(super) fn name(self) -> String {
        format!("{:020}-{}", self.messages, self.bytes)
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        let (messages, bytes) = name.split_once('-')?;
        let count = Self { messages: messages.parse().ok()?, bytes: bytes.parse().ok()? };
        (count.name() == name).then_some(count)
    }

    /// With one more message of `bytes`.
    pub(super) fn and_one(self, bytes: u64) -> Self {
        Self { messages: self.messages.saturating_add(1), bytes: self.bytes.saturating_add(bytes) }
    }
}

/// A folder with one empty file, whose name is the count. Every method blocks.
#[derive(Debug)]
pub(super) struct Counter(pub(super) PathBuf);

impl Counter {
    pub(super) fn read(&self, disk: &Disk) -> io::Result<Count> {
        loop {
            if let Some(count) = disk::list(&self.0)?.iter().rev().find_map(|it| Count::parse(it)) {
                return Ok(count);
            }
            // From the clock, so that a counter that was deleted starts above its old numbers.
            let first = Count { messages: disk::unix_micros(), bytes: 0 };
            let staged = disk.stage()?;
            disk::make_folder(staged.path())?;
            disk::write_new(&staged.path().join(first.name()), b"")?;
            if !staged.publish(&self.0)? {
                disk.clear_strays(&self.0, |name| Count::parse(name).is_some())?;
            }
        }
    }

    /// Counts a message of `bytes`, if the count is still `seen`.
    pub(super) fn advance(&self, disk: &Disk, seen: Count, bytes: u64) -> io::Result<bool> {
        disk.try_rename(&self.0.join(seen.name()), &self.0.join(seen.and_one(bytes).name()))
    }
}
