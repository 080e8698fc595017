//! The place that a history has reached in a program's own record of the conversation.
//!
//! A program can resume only from the end of its record, and that end moves on with every attempt,
//! also one that fails, is cancelled or belongs to a fork of the run. So each bookmark has a
//! ticket, an empty file in the program's folder, and resuming uses it up. A bookmark without its
//! ticket is stale, and its history starts a new conversation.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use folkmoot_core::Message;
use serde::{Deserialize, Serialize};

use crate::Program;
use crate::progress::Bill;

const VERSION: u32 = 1;
const TICKET_FOLDER: &str = "folkmoot-resumable";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    version: u32,
    pub(crate) conversation: String,
    turn: u64,
    /// A digest of the system prompt that the program was last given.
    instructions: String,
    /// All that the conversation has used so far.
    pub(crate) total: Bill,
}

impl Bookmark {
    /// The bookmark after one more turn. `None` for an id that is not safe as an argument.
    pub(crate) fn next(
        before: Option<&Self>,
        conversation: String,
        system: &str,
        total: Bill,
    ) -> Option<Self> {
        let turn = before.map_or(0, |before| before.turn).saturating_add(1);
        let instructions = digest(system);
        Some(Self { version: VERSION, conversation, turn, instructions, total })
            .filter(Self::is_usable)
    }

    /// The latest bookmark of `program`, and the messages that come after it.
    pub(crate) fn latest(program: Program, messages: &[Message]) -> Option<(Self, &[Message])> {
        let owner = owner(program);
        let mut latest_first = messages.iter().enumerate().rev();
        let (at, data) =
            latest_first.find_map(|(at, message)| Some((at, message.verbatim_for(&owner)?)))?;
        let bookmark = Self::deserialize(data).ok().filter(Self::is_usable)?;
        Some((bookmark, &messages[at + 1..]))
    }

    pub(crate) fn attach(&self, program: Program, message: Message) -> Message {
        match serde_json::to_value(self) {
            Ok(data) => message.with_verbatim(owner(program), data),
            Err(_) => message,
        }
    }

    pub(crate) fn has_instructions(&self, system: &str) -> bool {
        self.instructions == digest(system)
    }

    /// Makes the bookmark resumable. Should that fail, the next turn sends a transcript.
    pub(crate) fn issue_ticket(&self, home: &Path) {
        let folder = fs::create_dir_all(home.join(TICKET_FOLDER));
        if let Err(error) = folder.and_then(|()| fs::write(self.ticket(home), "")) {
            tracing::warn!(%error, home = %home.display(), "the conversation cannot be resumed");
        }
    }

    /// Whether the ticket was still there. Of several callers, only one gets it.
    pub(crate) fn take_ticket(&self, home: &Path) -> bool {
        fs::remove_file(self.ticket(home)).is_ok()
    }

    fn ticket(&self, home: &Path) -> PathBuf {
        home.join(TICKET_FOLDER).join(format!("{}.{}", self.conversation, self.turn))
    }

    /// The id comes from a program's output or from a trace, and goes into a path and an argument.
    fn is_usable(&self) -> bool {
        let id = &self.conversation;
        self.version == VERSION
            && id.len() <= 128
            && id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    }
}

/// Not the bare name: `gemini` is an API provider too.
fn owner(program: Program) -> String {
    format!("{program}-cli")
}

/// Another Rust release may hash differently, which only sends the instructions once more.
fn digest(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_never_a_path_or_a_flag() {
        let good = Bookmark::next(None, "0a-b".into(), "", Bill::default()).unwrap();
        let read_back = |bookmark: &Bookmark| {
            let messages = [bookmark.attach(Program::Codex, Message::assistant("a"))];
            Bookmark::latest(Program::Codex, &messages).map(|(found, _)| found)
        };
        assert_eq!(read_back(&good), Some(good.clone()));
        assert_eq!(read_back(&Bookmark { version: VERSION + 1, ..good.clone() }), None);
        for id in ["", "--last", "../x", "a/b", "a b"] {
            assert_eq!(Bookmark::next(None, id.into(), "", Bill::default()), None);
            assert_eq!(read_back(&Bookmark { conversation: id.into(), ..good.clone() }), None);
        }
    }
}
