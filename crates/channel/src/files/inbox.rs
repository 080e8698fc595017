//! The receiving side of a channel.
//!
//! A message stays in its inbox until it is acknowledged. While a reader has messages on loan it
//! holds a lock on that inbox, which the operating system frees if the reader dies. So the next
//! reader finds all that is left, at once and in order. Senders never take the lock.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use folkmoot_core::ChannelMessage;

use super::channel_folder::ChannelFolder;
use super::disk::{self, found};
use super::letter::Letter;

/// One reader's unacknowledged messages from one inbox. Every method that returns an `io::Result` blocks.
#[derive(Debug, Default)]
pub(super) struct Unacknowledged {
    lock: Option<Lock>,
    letters: HashSet<Letter>,
    /// A sender that starts again may use an id twice.
    by_id: HashMap<String, VecDeque<Letter>>,
}

/// Messages that were read and are not lent yet. If it is dropped, nothing has happened.
#[derive(Default)]
pub(super) struct Batch {
    lock: Option<Lock>,
    messages: Vec<(Letter, ChannelMessage)>,
}

impl Unacknowledged {
    /// Whether [`Self::read`] would find something.
    pub(super) fn has_mail(&self, channel_folder: &ChannelFolder, inbox: &str) -> io::Result<bool> {
        Ok(!self.waiting(channel_folder, inbox)?.is_empty()
            && (self.lock.is_some() || Lock::take(&channel_folder.inbox(inbox))?.is_some()))
    }

    pub(super) fn read(&self, channel_folder: &ChannelFolder, inbox: &str) -> io::Result<Batch> {
        let folder = channel_folder.inbox(inbox);
        let mut batch = Batch::default();
        if self.lock.is_none() {
            batch.lock = Lock::take(&folder)?;
            if batch.lock.is_none() {
                return Ok(batch);
            }
        }
        for letter in self.waiting(channel_folder, inbox)? {
            let message = letter.read(&channel_folder.disk, &folder)?;
            batch.messages.extend(message.map(|message| (letter, message)));
        }
        Ok(batch)
    }

    fn waiting(&self, channel_folder: &ChannelFolder, inbox: &str) -> io::Result<Vec<Letter>> {
        // A listing can miss a file that arrives meanwhile, and yet show that sender's next one.
        // It cannot miss the forerunner of one that was numbered before the listing began.
        let through = channel_folder.count()?.messages;
        let mut letters = Letter::all_in(&channel_folder.disk, &channel_folder.inbox(inbox))?;
        letters.retain(|letter| letter.number <= through && !self.letters.contains(letter));
        Ok(letters)
    }

    pub(super) fn lend(&mut self, batch: Batch) -> Vec<ChannelMessage> {
        if !batch.messages.is_empty() {
            self.lock = self.lock.take().or(batch.lock);
        }
        let lend = |(letter, message): (Letter, ChannelMessage)| {
            self.letters.insert(letter);
            self.by_id.entry(message.id().to_owned()).or_default().push_back(letter);
            message
        };
        batch.messages.into_iter().map(lend).collect()
    }

    /// Removes those of `messages` that are on loan.
    pub(super) fn settle(&mut self, folder: &Path, messages: &[ChannelMessage]) -> io::Result<()> {
        for id in messages.iter().map(ChannelMessage::id) {
            let Some(letters) = self.by_id.get_mut(id) else { continue };
            if let Some(letter) = letters.front() {
                found(fs::remove_file(folder.join(letter.name())))?;
                self.letters.remove(letter);
            }
            letters.pop_front();
            if letters.is_empty() {
                self.by_id.remove(id);
            }
        }
        if self.letters.is_empty() {
            self.lock = None;
        }
        Ok(())
    }
}

#[derive(Debug)]
struct Lock(File);

impl Lock {
    fn take(inbox: &Path) -> io::Result<Option<Self>> {
        let file = disk::private().write(true).create(true).open(inbox.join(".reader"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the handle.
        let _ = self.0.unlock();
    }
}
