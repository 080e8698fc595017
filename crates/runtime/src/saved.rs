//! A conversation between two runs.

use folkmoot_core::event::Pin;
use folkmoot_core::{Media, Message};
use serde::{Deserialize, Serialize};

/// What an agent has in mind: its messages with their tool results, and its pins.
/// [`Session::save`](crate::Session::save) makes one, and
/// [`Agent::continuing`](crate::Agent::continuing) goes on from it, in any run or release.
///
/// It holds what the next request would, so compression bounds its size. A turn that has been
/// summarised can no longer be recalled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedConversation {
    pub(crate) version: u32,
    pub(crate) turns: u32,
    /// Each after the number of its turn, which is 0 for a summary.
    pub(crate) messages: Vec<(u32, Message)>,
    pub(crate) pins: Vec<Pin>,
    pub(crate) last_pin: u32,
    /// About how many tokens it has, if a model has reported on it. No hold rests on this.
    pub(crate) tokens: Option<u64>,
}

impl SavedConversation {
    pub(crate) const VERSION: u32 = 1;

    /// Its messages, oldest first.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().map(|(_, message)| message)
    }

    /// The same with what `replace` gives for each image and PDF, so that you can store their data
    /// apart.
    #[must_use]
    pub fn replacing_media(mut self, mut replace: impl FnMut(&Media) -> Media) -> Self {
        for (_, message) in &mut self.messages {
            *message = message.replacing_media(|media| Ok(replace(media)));
        }
        self
    }
}
