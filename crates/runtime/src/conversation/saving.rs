//! Saving a conversation, and going on from a saved one.

use folkmoot_cognition::context::Pins;
use folkmoot_core::event::Pin;

use super::state::Conversation;
use crate::saved::SavedConversation;

impl Conversation {
    pub(crate) fn save(&self) -> SavedConversation {
        let (measured, unmeasured) = self.window.size();
        SavedConversation {
            version: SavedConversation::VERSION,
            turns: self.turns,
            messages: self.window.turns().zip(self.messages().iter().cloned()).collect(),
            pins: self.pins.active().to_vec(),
            last_pin: self.pins.last_id(),
            tokens: (measured > 0).then_some(measured + unmeasured),
        }
    }

    /// Makes a new conversation the same as `saved`.
    pub(crate) fn load(&mut self, saved: &SavedConversation) {
        for (turn, message) in &saved.messages {
            self.turns = *turn;
            self.push(message.clone());
            if *turn > 0 {
                self.archive.entry(*turn).or_default().push(message.clone());
            }
        }
        (self.turns, self.pins) = (saved.turns, Pins::of(saved.pins.clone(), saved.last_pin));
        self.system = Pin::append_to(&self.description.agent.system, &saved.pins).into();
        self.window.set_fixed(self.fixed_bound());
        if let Some(tokens) = saved.tokens {
            self.window.measure(tokens);
        }
    }
}
