//! The file of one message.

use std::io::{self, ErrorKind};
use std::path::Path;

use folkmoot_core::ChannelMessage;

use super::counter::Count;
use super::disk::{self, Disk, list};

/// What a message's file name says: its place in the channel, and its size, so that a listing
/// tells how full an inbox is. Every method with a `Disk` blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Letter {
    pub(super) number: u64,
    pub(super) bytes: u64,
}

impl Letter {
    pub(super) fn name(self) -> String {
        Count { messages: self.number, bytes: self.bytes }.name() + ".json"
    }

    fn parse(name: &str) -> Option<Self> {
        let count = Count::parse(name.strip_suffix(".json")?)?;
        Some(Self { number: count.messages, bytes: count.bytes })
    }

    /// Those in `folder`, oldest first. Anything else there is set aside.
    pub(super) fn all_in(disk: &Disk, folder: &Path) -> io::Result<Vec<Self>> {
        let mut letters = Vec::new();
        for name in list(folder)? {
            match Self::parse(&name) {
                Some(letter) => letters.push(letter),
                None => disk.set_aside(&folder.join(name), "it is not named like a message")?,
            }
        }
        Ok(letters)
    }

    /// `None` if the file has gone, or is damaged and was set aside.
    pub(super) fn read(self, disk: &Disk, folder: &Path) -> io::Result<Option<ChannelMessage>> {
        let path = folder.join(self.name());
        let read = match disk::read(&path) {
            // As when it was sent under `sudo`. Left here, it would hold up all later mail.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Some(Err(error.to_string()))
            }
            read => read?,
        };
        match read {
            Some(Err(why)) => disk.set_aside(&path, &why).map(|()| None),
            read => Ok(read.and_then(Result::ok)),
        }
    }
}
