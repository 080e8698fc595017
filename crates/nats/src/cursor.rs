//! What has been acknowledged in one inbox.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// All of the inbox's mail up to the [place](crate::outbox::place) `through` is done with, apart from `open`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    through: u64,
    open: BTreeSet<u64>,
}

impl Cursor {
    /// An inbox that gets what is sent after the place `end`.
    pub(crate) fn after(end: u64) -> Self {
        Self { through: end, open: BTreeSet::new() }
    }

    /// Nothing before this place is left to deliver.
    pub(crate) fn first_open(&self) -> u64 {
        self.open.first().copied().unwrap_or(self.through + 1)
    }

    pub(crate) fn is_open(&self, seq: u64) -> bool {
        seq > self.through || self.open.contains(&seq)
    }

    /// Marks `done`. `held` is all that the reader has read and not acknowledged, `done` included.
    pub(crate) fn acknowledge(&mut self, done: &BTreeSet<u64>, held: &BTreeSet<u64>) {
        if let Some(&last) = done.last().filter(|&&last| last > self.through) {
            self.open.extend(held.range(self.through + 1..=last));
            self.through = last;
        }
        self.open.retain(|seq| !done.contains(seq));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn exactly_the_unacknowledged_stay_open_whatever_two_readers_do(
            mail in prop::collection::btree_set(1..60_u64, 0..30),
            steps in prop::collection::vec((0..2_usize, 0..8_u64, any::<u64>()), 0..20),
        ) {
            let mut cursor = Cursor::after(0);
            let mut left = mail.clone();
            let mut readers = [(0, BTreeSet::new()), (0, BTreeSet::new())];
            for (reader, reads, choice) in steps {
                let (at, held) = &mut readers[reader];
                held.extend(mail.range(*at + 1..*at + 1 + reads).filter(|seq| cursor.is_open(**seq)));
                *at += reads;
                let done = held.iter().copied().filter(|seq| choice >> seq & 1 == 1).collect();
                cursor.acknowledge(&done, held);
                held.retain(|seq| !done.contains(seq));
                left.retain(|seq| !done.contains(seq));

                let open = mail.range(cursor.first_open()..).filter(|seq| cursor.is_open(**seq));
                prop_assert_eq!(&open.copied().collect::<BTreeSet<_>>(), &left);
            }
        }
    }
}
