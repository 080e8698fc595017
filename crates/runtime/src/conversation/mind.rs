//! Pins, recall and compression, applied to a conversation.

use folkmoot_cognition::context::{Include, Limits, Plan, transcript};
use folkmoot_core::event::{Cognition, Pin};

use super::Conversation;

impl Conversation {
    pub(crate) fn pins(&self) -> &[Pin] {
        self.state.pins.active()
    }

    /// The pins that must go before `turn`.
    pub(crate) fn expiries(&self, turn: u32) -> Vec<Cognition> {
        self.state.pins.expired(turn).into_iter().map(Cognition::Expired).collect()
    }

    pub(crate) fn admit_pin(&self, pin: Pin, turn: u32, budget: u64) -> Result<Pin, String> {
        self.state.pins.admit(pin, turn, budget)
    }

    pub(crate) fn require_pin(&self, id: u32) -> Result<(), String> {
        match self.pins().iter().map(|pin| pin.id).collect::<Vec<_>>() {
            ids if ids.contains(&id) => Ok(()),
            ids => Err(format!("there is no pin {id}; the pins are {ids:?}")),
        }
    }

    pub(crate) fn recall(&self, turn: u32, include: Include) -> Result<String, String> {
        let present = (turn == self.turns).then_some(&self.this_turn);
        match self.archive.get(&turn).or(present) {
            Some(messages) => Ok(transcript(messages, include)),
            None if (1..self.turns).contains(&turn) => {
                Err(format!("turn {turn} got no reply, and was not kept"))
            }
            None => Err(format!("there is no turn {turn}; choose one from 1 to {}", self.turns)),
        }
    }

    pub(crate) fn apply(&mut self, change: &Cognition) {
        let state = &mut self.state;
        match change {
            Cognition::Compressed(compression) => {
                state.was_compressed = true;
                let intact = state.window.apply(compression);
                self.rewritten_from(intact);
            }
            Cognition::Pinned(_) | Cognition::Unpinned(_) | Cognition::Expired(_) => {
                state.pins.apply(change);
                let system = Pin::append_to(&self.preamble.system, state.pins.active());
                state.window.add_fixed(system.len().saturating_sub(state.system.len()) as u64);
                (state.system, state.anchor, state.journaled.1) = (system.into(), None, false);
            }
            _ => {}
        }
    }

    /// Notes that the provider found the present request too long, whatever its window is said to be.
    pub(crate) fn was_refused(&mut self) {
        let (measured, unmeasured) = self.state.window.size();
        self.state.refused_tokens = Some(measured + unmeasured);
    }

    /// For a refusal that compression cannot mend, and that so says nothing about the window.
    pub(crate) fn forget_refusal(&mut self) {
        self.state.refused_tokens = None;
    }

    /// How to make the next request fit, if it does not.
    pub(crate) fn plan(&self, window: Option<u64>, output_tokens: u64) -> Option<(Plan, Limits)> {
        let proven = self.state.refused_tokens.map(|tokens| tokens / 3 * 2);
        let window = window.into_iter().chain(proven).min()?;
        let limits =
            Limits::of_window(window, output_tokens).under_pressure(self.state.was_compressed);
        Some((self.state.window.plan(limits)?, limits))
    }
}
