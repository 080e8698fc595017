//! What a run knows about its agents' mail that the channel does not.

use std::collections::{HashMap, HashSet};

use folkmoot_core::event::{SharedOp, SharedOutcome};
use folkmoot_core::{ChannelMessage, Event, Record};

/// The id of the message whose sending begins with the record `seq`.
pub(super) fn message_id(run_id: &str, seq: u64) -> String {
    format!("{run_id}-{seq}")
}

/// A lasting channel cannot be wound back, so a resume or a fork corrects here what it delivers.
#[derive(Default)]
pub(super) struct Inboxes {
    /// The readers and ids of the messages that have been read in work that stands.
    read: HashSet<(String, String)>,
    /// Messages that the channel may not deliver again, by reader.
    owed: HashMap<String, Vec<ChannelMessage>>,
    /// The ids of the messages whose sending does not stand.
    withheld: HashSet<String>,
    /// For each reader, the longest chain behind the messages that it read last.
    hops: HashMap<String, u32>,
}

impl Inboxes {
    /// For a lasting channel, on which `records` happened whether or not they still stand.
    pub(super) fn after(records: &[Record], run_id: &str) -> Self {
        let (mut inboxes, mut agents, mut reads) = (Self::default(), Vec::new(), HashSet::new());
        for record in records {
            // A worker's agent has a path for a name, and reads for itself.
            let name = record.agent.as_deref().unwrap_or_default();
            match &record.event {
                Event::AgentAdded(_) if record.within.is_none() => agents.push(name),
                Event::SharedRequested(it) if matches!(&it.op, SharedOp::Receive { name: reader, .. } if reader == name) =>
                {
                    reads.insert(record.effect_id());
                }
                // It may have gone though its outcome was never recorded.
                Event::SharedRequested(it) if matches!(it.op, SharedOp::Send { .. }) => {
                    inboxes.withheld.insert(message_id(run_id, record.seq));
                }
                Event::SharedFinished(finished) => match &finished.outcome {
                    SharedOutcome::Messages(messages) if reads.remove(&record.effect_id()) => {
                        inboxes.owe(name, messages.iter().cloned())
                    }
                    SharedOutcome::Sent(sent) => {
                        inboxes.withheld.insert(sent.id().to_owned());
                        // A fork's parent sent it, and may have read it in a step that is not reused.
                        let is_reused = sent.sender() == name && !sent.id().starts_with(run_id);
                        let is_for = |agent: &&&str| {
                            sent.recipient().map_or(**agent != name, |it| it == **agent)
                        };
                        agents
                            .iter()
                            .filter(is_for)
                            .filter(|_| is_reused)
                            .for_each(|it| inboxes.owe(it, [sent.clone()]));
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        inboxes
    }

    pub(super) fn owe(&mut self, reader: &str, messages: impl IntoIterator<Item = ChannelMessage>) {
        self.owed.entry(reader.to_owned()).or_default().extend(messages);
    }

    /// Notes that the sending of `message` stands.
    pub(super) fn sent(&mut self, id: &str) {
        self.withheld.remove(id);
    }

    /// Notes that `reader` has read `messages` in recorded work that stands.
    pub(super) fn was_read(&mut self, reader: &str, messages: &[ChannelMessage]) {
        self.read.extend(messages.iter().map(|it| (reader.to_owned(), it.id().to_owned())));
        self.note_hops(reader, messages);
    }

    /// What `reader` gets when the channel gives `delivered`; and which of those it had before.
    pub(super) fn receive(
        &mut self,
        reader: &str,
        delivered: Vec<ChannelMessage>,
    ) -> (Vec<ChannelMessage>, Vec<ChannelMessage>) {
        let owed = self.owed.remove(reader).unwrap_or_default();
        let (mut new, mut repeated) = (Vec::new(), Vec::new());
        let corrects = !(owed.is_empty() && self.read.is_empty() && self.withheld.is_empty());
        for (position, message) in owed.iter().cloned().chain(delivered).enumerate() {
            let is_owed = position < owed.len();
            let key = || (reader.to_owned(), message.id().to_owned());
            if corrects && self.withheld.contains(message.id()) {
                self.owe(reader, [message]);
            } else if !corrects
                || (if is_owed { self.read.insert(key()) } else { !self.read.contains(&key()) })
            {
                new.push(message);
            } else if !is_owed {
                repeated.push(message);
            }
        }
        self.note_hops(reader, &new);
        (new, repeated)
    }

    pub(super) fn hops(&self, reader: &str) -> u32 {
        self.hops.get(reader).copied().unwrap_or(0)
    }

    fn note_hops(&mut self, reader: &str, messages: &[ChannelMessage]) {
        let longest = messages.iter().map(ChannelMessage::hops).max();
        self.hops.extend(longest.map(|hops| (reader.to_owned(), hops)));
    }
}
