//! Whose turn it is.

use folkmoot_core::Enforcement;
use folkmoot_core::event::Consequence;

/// The turns of a roundtable. Seats count from 0 and rounds from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Floor {
    seats: usize,
    rounds: u32,
    seat: usize,
    round: u32,
}

/// What becomes of something that a participant says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    InTurn,
    OutOfTurn(Consequence),
}

impl Floor {
    pub(super) fn new(seats: usize, rounds: u32) -> Self {
        Self { seats, rounds, seat: 0, round: 1 }
    }

    /// The seat that has the floor; `None` after the last turn.
    pub(super) fn holder(self) -> Option<usize> {
        (self.round <= self.rounds).then_some(self.seat)
    }

    pub(super) fn round(self) -> u32 {
        self.round.min(self.rounds)
    }

    pub(super) fn rounds(self) -> u32 {
        self.rounds
    }

    /// Rules on words from `seat`. No ruling moves the floor.
    pub(super) fn rule(self, seat: usize, mode: Enforcement) -> Ruling {
        match mode {
            _ if self.holder() == Some(seat) => Ruling::InTurn,
            Enforcement::Off => Ruling::OutOfTurn(Consequence::Passed),
            Enforcement::Advise => Ruling::OutOfTurn(Consequence::Warned),
            Enforcement::Enforce => Ruling::OutOfTurn(Consequence::Blocked),
            _ => Ruling::OutOfTurn(Consequence::Logged),
        }
    }

    /// Ends the holder's turn, and says whether that starts a round.
    pub(super) fn advance(&mut self) -> bool {
        if self.holder().is_some() {
            self.seat = (self.seat + 1) % self.seats;
            self.round += u32::from(self.seat == 0);
        }
        self.holder() == Some(0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    const MODES: &[Enforcement] =
        &[Enforcement::Off, Enforcement::Log, Enforcement::Advise, Enforcement::Enforce];

    proptest! {
        #![proptest_config(crate::roundtable::seeded())]

        #[test]
        fn whoever_tries_to_speak_each_seat_has_one_turn_a_round_in_order(
            seats in 2..=10_usize,
            rounds in 1..=4_u32,
            tries in prop::collection::vec((0..10_usize, select(MODES)), 0..300),
        ) {
            let mut floor = Floor::new(seats, rounds);
            let (mut turns, mut rounds_started) = (Vec::new(), 1);
            let in_order = (0..seats * (rounds as usize + 2)).map(|at| (at, Enforcement::Log));
            for (seat, mode) in tries.into_iter().chain(in_order) {
                match floor.rule(seat % seats, mode) {
                    Ruling::InTurn => {
                        turns.push((floor.round(), seat % seats));
                        rounds_started += u32::from(floor.advance());
                    }
                    Ruling::OutOfTurn(consequence) => prop_assert_eq!(
                        consequence == Consequence::Blocked,
                        mode == Enforcement::Enforce
                    ),
                }
            }
            let expected = (1..=rounds).flat_map(|round| (0..seats).map(move |seat| (round, seat)));
            prop_assert_eq!(turns, expected.collect::<Vec<_>>());
            prop_assert!(!floor.advance());
            prop_assert_eq!((floor.holder(), floor.round(), rounds_started), (None, rounds, rounds));
        }
    }
}
