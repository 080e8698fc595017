//! How processes tell each other what changed: by a line in one short log.
//!
//! Following a log costs the same however many rows there are, with or without the operating
//! system's help. Watching the rows' own folders would not.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::disk;
use super::follower::{Follower, Subscription};

/// Whoever takes the log past this size empties it.
const MAX_BYTES: u64 = 8 << 20;

/// A line of the log. Its id makes it unique, by which a follower knows its place.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    /// A change is about to be made. Its maker may die before it can say more.
    Begin { id: u64, topic: String, name: String },
    /// A change may have been made.
    End { id: u64, topic: String, name: String },
    /// A follower starts here.
    Mark { id: u64 },
}

/// The log of one folder. Every method blocks.
#[derive(Debug)]
pub(super) struct Feed {
    path: PathBuf,
    follower: Mutex<Option<Follower>>,
}

impl Feed {
    pub(super) fn new(root: &Path) -> Self {
        Self { path: root.join("changes.log"), follower: Mutex::default() }
    }

    /// Tells of a change that was made.
    pub(super) fn announce(&self, topic: &str, name: &str) -> io::Result<()> {
        let end = Line::End { id: disk::nonce(), topic: topic.into(), name: name.into() };
        append(&self.path, &end).map(drop)
    }

    /// Makes a change so that followers learn of it even if this process dies halfway.
    pub(super) fn around<T>(
        &self,
        topic: &str,
        name: &str,
        change: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let id = disk::nonce();
        append(&self.path, &Line::Begin { id, topic: topic.into(), name: name.into() })?;
        let outcome = change();
        // Followers make up for a missing end.
        let _ = append(&self.path, &Line::End { id, topic: topic.into(), name: name.into() });
        outcome
    }

    /// Hears of every change to `topic` from now on, for as long as the feed lives.
    pub(super) fn subscribe(&self, topic: String) -> io::Result<Arc<Subscription>> {
        let mut follower = self.follower.lock();
        let follower = match &mut *follower {
            Some(follower) => follower,
            none => none.insert(Follower::start(&self.path, true)?),
        };
        Ok(follower.subscribe(topic))
    }
}

/// Adds `line` in one write, and gives its offset and bytes.
pub(super) fn append(path: &Path, line: &Line) -> io::Result<(u64, Vec<u8>)> {
    let mut bytes = serde_json::to_vec(line)?;
    bytes.push(b'\n');
    let mut log = disk::private().append(true).create(true).open(path)?;
    log.write_all(&bytes)?;
    let end = log.stream_position()?;
    if end > MAX_BYTES {
        disk::private().write(true).truncate(true).open(path)?;
    }
    Ok((end.saturating_sub(bytes.len() as u64), bytes))
}
