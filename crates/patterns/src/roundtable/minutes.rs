//! What was said at a roundtable.

use crate::transcript::Entry;

/// The record of a roundtable that has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Minutes {
    pub(super) remarks: Vec<Remark>,
    pub(super) synthesizer: String,
    pub(super) summary: String,
    pub(super) consensus: Option<f64>,
}

impl Minutes {
    /// All that was said and not blocked, in order.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// Who summed up.
    pub fn synthesizer(&self) -> &str {
        &self.synthesizer
    }

    /// The summing-up, whole.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// How far the table agrees, from 0 to 1; `None` if the summary holds no readable score.
    pub fn consensus(&self) -> Option<f64> {
        self.consensus
    }
}

/// Something that was said at a roundtable.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// Who really said it.
    pub speaker: String,
    /// The one speaker that hears it; `None` if all do.
    pub recipient: Option<String>,
    /// The round, from 1.
    pub round: u32,
    /// How it came to the table.
    pub kind: RemarkKind,
    /// What was said.
    pub text: String,
}

/// How a [`Remark`] came to the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemarkKind {
    /// As its speaker's turn.
    Turn,
    /// Over the channel, from the speaker who had the floor or from someone with no seat.
    Message,
    /// From a speaker who did not have the floor.
    OutOfTurn,
}

impl Remark {
    pub(super) fn entry(&self) -> Entry {
        let Self { speaker, round, .. } = self;
        let how = match self.kind {
            RemarkKind::Turn => "",
            RemarkKind::Message => ", by message",
            RemarkKind::OutOfTurn => ", out of turn",
        };
        let whom = if self.recipient.is_some() { ", to you alone" } else { "" };
        Entry::new(format!("{speaker}, round {round}{how}{whom}"), &self.text)
    }
}
