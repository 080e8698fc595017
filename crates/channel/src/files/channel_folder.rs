//! The sending side of a channel.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_core::{BackendError, ChannelMessage};
use parking_lot::Mutex;

use super::archive::Archive;
use super::counter::{Count, Counter};
use super::disk::{self, Disk, list};
use super::file_name;
use super::letter::Letter;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) inbox: Count,
    pub(super) history: usize,
}

pub(super) enum Delivery {
    Made,
    Refused(BackendError),
    /// Nothing was delivered, because this agent's inbox has no room.
    Full(String),
}

/// The folder of one channel. Every method that returns an `io::Result` blocks.
#[derive(Debug)]
pub(super) struct ChannelFolder {
    pub(super) disk: Arc<Disk>,
    /// Below the disk's root, with a `/` at its end unless it is empty.
    place: String,
    measured: Mutex<HashMap<String, InboxSize>>,
}

/// What an inbox held when the channel's count was `at`. It has grown by no more than the count.
#[derive(Debug, Clone, Copy)]
struct InboxSize {
    held: Count,
    at: Count,
}

impl ChannelFolder {
    pub(super) fn new(disk: Arc<Disk>, place: String) -> Self {
        Self { disk, place, measured: Mutex::default() }
    }

    fn path(&self, part: &str) -> PathBuf {
        self.disk.root.join(&self.place).join(part)
    }

    /// The folder of the inbox with the file name `inbox`.
    pub(super) fn inbox(&self, inbox: &str) -> PathBuf {
        self.path("inboxes").join(inbox)
    }

    /// The feed's topic for the inbox with the file name `inbox`.
    pub(super) fn topic(&self, inbox: &str) -> String {
        format!("{}inboxes/{inbox}", self.place)
    }

    pub(super) fn count(&self) -> io::Result<Count> {
        Counter(self.path("count")).read(&self.disk)
    }

    pub(super) fn archive(&self, limit: usize) -> Archive<'_> {
        Archive { disk: &self.disk, path: self.path("archive"), limit }
    }

    pub(super) fn register(&self, agent: &str) -> io::Result<()> {
        let inbox = self.inbox(&file_name::encode(agent));
        if inbox.is_file() {
            self.disk.set_aside(&inbox, "a folder belongs there")?;
        }
        disk::make_folder(&inbox)
    }

    fn inboxes(&self) -> io::Result<Vec<String>> {
        let mut inboxes = list(&self.path("inboxes"))?;
        inboxes.retain(|inbox| file_name::is_ours(inbox) && self.inbox(inbox).is_dir());
        Ok(inboxes)
    }

    /// The file name of the agent's inbox, or the error for an agent that has none.
    pub(super) fn find(&self, agent: &str) -> io::Result<Result<String, BackendError>> {
        let inbox = file_name::encode(agent);
        if !agent.is_empty()
            && disk::found(self.inbox(&inbox).metadata())?.is_some_and(|it| it.is_dir())
        {
            return Ok(Ok(inbox));
        }
        let known: Vec<_> = self.inboxes()?.iter().filter_map(|it| file_name::decode(it)).collect();
        Ok(Err(BackendError::unknown_agent(agent, known.iter().map(String::as_str))))
    }

    pub(super) fn send(
        &self,
        message: &ChannelMessage,
        json: &[u8],
        limits: Limits,
    ) -> io::Result<Delivery> {
        let inboxes = match message.recipient().map(|agent| self.find(agent)).transpose()? {
            Some(Ok(inbox)) => vec![inbox],
            Some(Err(unknown)) => return Ok(Delivery::Refused(unknown)),
            None => {
                let own = file_name::encode(message.sender());
                self.inboxes()?.into_iter().filter(|inbox| *inbox != own).collect()
            }
        };
        let (bytes, mut count) = (json.len() as u64, self.count()?);
        for inbox in &inboxes {
            if !self.has_room(inbox, bytes, count, limits.inbox)? {
                return Ok(Delivery::Full(file_name::decode(inbox).unwrap_or(inbox.clone())));
            }
        }
        let staged = self.disk.stage()?;
        disk::write_new(staged.path(), json)?;
        while !Counter(self.path("count")).advance(&self.disk, count, bytes)? {
            count = self.count()?;
        }
        let letter = Letter { number: count.and_one(bytes).messages, bytes };
        // First, so that whoever has received a message finds it in the history.
        self.archive(limits.history).add(staged.path(), letter)?;
        for inbox in &inboxes {
            fs::hard_link(staged.path(), self.inbox(inbox).join(letter.name()))?;
            // The message is delivered, and a reader that is not told finds it by polling.
            let _ = self.disk.feed.announce(&self.topic(inbox), "");
        }
        Ok(Delivery::Made)
    }

    /// Lists the inbox only when it may be full, so a send costs the same however much waits.
    fn has_room(&self, inbox: &str, bytes: u64, now: Count, limit: Count) -> io::Result<bool> {
        let measured = || self.measured.lock();
        // An empty inbox takes any message, or a large one could never be sent.
        let fits = |held: Count| {
            let after = held.and_one(bytes);
            held.messages == 0 || (after.messages <= limit.messages && after.bytes <= limit.bytes)
        };
        if measured().get(inbox).and_then(|measure| measure.most_at(now)).is_some_and(fits) {
            return Ok(true);
        }
        let letters = Letter::all_in(&self.disk, &self.inbox(inbox))?;
        let held = letters.iter().fold(Count::default(), |held, it| held.and_one(it.bytes));
        measured().insert(inbox.to_owned(), InboxSize { held, at: now });
        Ok(fits(held))
    }
}

impl InboxSize {
    fn most_at(self, now: Count) -> Option<Count> {
        let grown = |held: u64, then: u64, now: u64| held.checked_add(now.checked_sub(then)?);
        Some(Count {
            messages: grown(self.held.messages, self.at.messages, now.messages)?,
            bytes: grown(self.held.bytes, self.at.bytes, now.bytes)?,
        })
    }
}
