//! A conversation with a team that goes on over many runs.

use std::collections::{BTreeMap, VecDeque};

use folkmoot_core::text::excerpt;
use folkmoot_core::{Error, Media, Message, Result};
use folkmoot_runtime::SavedConversation;
use serde::{Deserialize, Serialize};

use crate::transcript::Entry;

const VERSION: u32 = 1;
/// How much of the latest exchanges is kept for members that missed them.
const KEPT_BYTES: usize = 100_000;
const TEXT_CHARS: usize = 20_000;

/// What a team keeps from one message to the next: each member's history, with its tool results and
/// pins, and who answered last. [`Team::run_in`](crate::Team::run_in) goes on with one.
///
/// Store it as JSON wherever you like. Its size follows its members' context windows, and not the
/// number of its messages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    version: u32,
    /// How many messages have been answered.
    length: u64,
    /// By the members' paths. Their images and PDFs are in `files`.
    members: BTreeMap<String, SavedConversation>,
    /// The last exchange that each member took part in.
    heard: BTreeMap<String, u64>,
    latest: VecDeque<Exchange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<Media>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Exchange {
    number: u64,
    request: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<Media>,
    speaker: String,
    answer: String,
}

impl Default for Thread {
    fn default() -> Self {
        let (members, heard, latest, files) = Default::default();
        Self { version: VERSION, length: 0, members, heard, latest, files }
    }
}

impl Thread {
    /// A conversation that has yet to start.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an exchange that took place elsewhere, such as one that a chat client sends along. Members
    /// are told of the latest 100 KB of these, and of 20,000 characters of each text.
    #[must_use]
    pub fn with_exchange(mut self, request: &Message, answer: &str) -> Self {
        let attachments: Vec<Media> = request.media().cloned().collect();
        self.add((&request.text(), &attachments), ("", answer), std::iter::empty());
        self
    }

    /// How many messages have been answered.
    pub fn messages(&self) -> u64 {
        self.length
    }

    /// Who gave the last answer; `None` before the first, and after one that several members gave.
    pub fn last_speaker(&self) -> Option<&str> {
        self.latest.back().map(|exchange| exchange.speaker.as_str()).filter(|name| !name.is_empty())
    }

    /// Its images and PDFs, each once, for storing them apart from the rest.
    #[doc(hidden)]
    pub fn files_mut(&mut self) -> &mut Vec<Media> {
        &mut self.files
    }

    pub(crate) fn check_version(&self) -> Result<()> {
        let problem = "a later release wrote this thread; upgrade folkmoot";
        if self.version > VERSION { Err(Error::Invalid(problem.to_owned())) } else { Ok(()) }
    }

    pub(crate) fn load(&self, member: &str) -> Option<SavedConversation> {
        Some(self.members.get(member)?.clone().replacing_media(|media| self.with_data(media)))
    }

    pub(crate) fn save(&mut self, member: String, conversation: SavedConversation) {
        let conversation = conversation.replacing_media(|media| self.store(media));
        self.members.insert(member, conversation);
    }

    /// What `member` has missed, or with `None` all that is kept; and the files that came with it.
    pub(crate) fn news(&self, member: Option<&str>) -> (Vec<Entry>, Vec<Media>) {
        let heard = member.and_then(|name| self.heard.get(name)).copied().unwrap_or(0);
        let (mut entries, mut files) = (Vec::new(), Vec::new());
        for exchange in self.latest.iter().filter(|exchange| exchange.number >= heard) {
            if exchange.number > heard {
                entries.push(Entry::new("the user", &exchange.request));
                files.extend(exchange.attachments.iter().map(|media| self.with_data(media)));
            }
            if exchange.number > heard || member != Some(&exchange.speaker) {
                let speaker =
                    if exchange.speaker.is_empty() { "the team" } else { &exchange.speaker };
                entries.push(Entry::new(format!("{speaker}, to the user"), &exchange.answer));
            }
        }
        (entries, files)
    }

    /// Adds an exchange, in which `members` were sent the request.
    pub(crate) fn add(
        &mut self,
        (request, attachments): (&str, &[Media]),
        (speaker, answer): (&str, &str),
        members: impl Iterator<Item = String>,
    ) {
        self.length += 1;
        self.heard.extend(members.map(|name| (name, self.length)));
        let exchange = Exchange {
            number: self.length,
            request: excerpt(request, TEXT_CHARS).into_owned(),
            attachments: attachments.iter().map(|media| self.store(media)).collect(),
            speaker: speaker.to_owned(),
            answer: excerpt(answer, TEXT_CHARS).into_owned(),
        };
        let size = |it: &Exchange| it.request.len() + it.answer.len() + 100;
        let mut bytes: usize = self.latest.iter().chain([&exchange]).map(size).sum();
        while bytes > KEPT_BYTES
            && let Some(oldest) = self.latest.pop_front()
        {
            bytes -= size(&oldest);
        }
        self.latest.push_back(exchange);

        let messages = self.members.values().flat_map(SavedConversation::messages);
        let attached = self.latest.iter().flat_map(|exchange| &exchange.attachments);
        let used: Vec<&str> =
            messages.flat_map(|it| it.media()).chain(attached).map(Media::sha256).collect();
        self.files.retain(|file| used.contains(&file.sha256()));
    }

    fn store(&mut self, media: &Media) -> Media {
        if self.files.iter().all(|file| file.sha256() != media.sha256()) {
            self.files.push(media.clone());
        }
        media.without_data()
    }

    fn with_data(&self, media: &Media) -> Media {
        self.files.iter().find(|file| file.sha256() == media.sha256()).unwrap_or(media).clone()
    }
}
