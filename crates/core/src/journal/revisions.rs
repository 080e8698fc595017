//! Which records of a journal still stand.

use rangemap::RangeMap;

use crate::{Event, Record};

/// What resumes and forks have done to a journal's earlier records. Give it all records in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Revisions(RangeMap<u64, Standing>);

/// A number is that of the record that decided it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing {
    Withdrawn,
    SetAside(u64),
    Restored(u64),
}

impl Revisions {
    /// The revisions that `records` hold.
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut revisions = Self::default();
        records.into_iter().for_each(|record| revisions.apply(record));
        revisions
    }

    /// Takes in the next record.
    pub fn apply(&mut self, record: &Record) {
        let mut decide = |spans: &[(u64, u64)], standing| {
            let ranges = spans.iter().map(|(first, last)| *first..last.saturating_add(1));
            for range in ranges.filter(|range| !range.is_empty() && range.end <= record.seq) {
                self.0.insert(range, standing);
            }
        };
        match &record.event {
            Event::Resumed(resumed) => {
                let after_stop = (resumed.kept.saturating_add(1), record.seq.saturating_sub(1));
                decide(&[after_stop], Standing::Withdrawn);
            }
            Event::Revised(revised) => {
                decide(&revised.withdrawn, Standing::Withdrawn);
                decide(&revised.set_aside, Standing::SetAside(record.seq));
                decide(&revised.restored, Standing::Restored(record.seq));
            }
            _ => {}
        }
    }

    /// Whether the record with this number no longer stands.
    pub fn is_taken_back(&self, seq: u64) -> bool {
        matches!(self.0.get(&seq), Some(Standing::Withdrawn | Standing::SetAside(_)))
    }

    /// `record` as the timeline has it, if it stands. One that was restored shows no charge, since
    /// a resume has carried that.
    pub fn standing(&self, record: Record) -> Option<Record> {
        match self.0.get(&record.seq) {
            None => Some(record),
            Some(Standing::Restored(_)) => Some(record.reused()),
            Some(Standing::Withdrawn | Standing::SetAside(_)) => None,
        }
    }

    /// The records that stand, in the order in which the run came to them; and those that are set
    /// aside.
    pub fn split(&self, records: Vec<Record>) -> (Vec<Record>, Vec<Record>) {
        let is_set_aside =
            |record: &Record| matches!(self.0.get(&record.seq), Some(Standing::SetAside(_)));
        let (mut set_aside, rest): (Vec<_>, Vec<_>) = records.into_iter().partition(is_set_aside);
        let mut standing: Vec<_> = rest.into_iter().filter_map(|it| self.standing(it)).collect();
        for records in [&mut standing, &mut set_aside] {
            records.sort_by_cached_key(|record| match self.0.get(&record.seq) {
                Some(Standing::Restored(at) | Standing::SetAside(at)) => *at,
                _ => record.seq,
            });
        }
        (standing, set_aside)
    }
}
