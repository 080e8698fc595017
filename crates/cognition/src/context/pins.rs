//! One agent's pins.

use folkmoot_core::event::{Cognition, Pin};
use folkmoot_core::text::grouped;

/// The pins that apply, in the order in which they were made.
#[derive(Debug, Clone, Default)]
pub struct Pins {
    active: Vec<Pin>,
    last_id: u32,
}

impl Pins {
    /// These pins, after which the ids go on from `last_id`.
    pub fn of(active: Vec<Pin>, last_id: u32) -> Self {
        Self { active, last_id }
    }

    /// The highest id that any pin has had.
    pub fn last_id(&self) -> u32 {
        self.last_id
    }

    /// Those that apply.
    pub fn active(&self) -> &[Pin] {
        &self.active
    }

    /// `pin` with the id that it would get, in `turn`, if pins may take `budget` tokens. Text that
    /// is pinned already keeps its id and the later expiry.
    ///
    /// # Errors
    /// When it is blank, has expired or does not fit. Nothing is ever evicted for it.
    pub fn admit(&self, mut pin: Pin, turn: u32, budget: u64) -> Result<Pin, String> {
        if pin.content.trim().is_empty() {
            return Err("the pin is blank; give it content".to_owned());
        }
        if let Some(last) = pin.until_turn.filter(|last| *last < turn) {
            return Err(format!(
                "`until_turn` is {last}, and this is turn {turn}; choose a later one"
            ));
        }
        let same = self.active.iter().find(|other| other.content.trim() == pin.content.trim());
        pin.id = same.map_or(self.last_id + 1, |same| same.id);
        if let Some(same) = same {
            pin.label = pin.label.or_else(|| same.label.clone());
            pin.until_turn = pin.until_turn.zip(same.until_turn).map(|(new, old)| new.max(old));
        }
        let used: u64 = self.active.iter().filter(|other| other.id != pin.id).map(tokens).sum();
        if used + tokens(&pin) > budget {
            let [needed, used, budget] = [tokens(&pin), used, budget].map(grouped);
            return Err(format!(
                "the pin needs about {needed} tokens, and pins already take {used} of the {budget} that they may; \
                 unpin something, or pin less"
            ));
        }
        Ok(pin)
    }

    /// Checks that a pin has this id.
    ///
    /// # Errors
    /// With the ids that there are.
    pub fn require(&self, id: u32) -> Result<(), String> {
        match self.active.iter().map(|pin| pin.id).collect::<Vec<_>>() {
            ids if ids.contains(&id) => Ok(()),
            ids => Err(format!("there is no pin {id}; the pins are {ids:?}")),
        }
    }

    /// The ids of those that do not apply in `turn` any more.
    pub fn expired(&self, turn: u32) -> Vec<u32> {
        let is_over = |pin: &&Pin| pin.until_turn.is_some_and(|last| last < turn);
        self.active.iter().filter(is_over).map(|pin| pin.id).collect()
    }

    /// Takes in a change.
    pub fn apply(&mut self, change: &Cognition) {
        match change {
            Cognition::Pinned(pin) => {
                self.last_id = self.last_id.max(pin.id);
                match self.active.iter_mut().find(|other| other.id == pin.id) {
                    Some(same) => same.clone_from(pin),
                    None => self.active.push(pin.clone()),
                }
            }
            Cognition::Unpinned(id) | Cognition::Expired(id) => {
                self.active.retain(|pin| pin.id != *id)
            }
            _ => {}
        }
    }
}

/// At three bytes a token, which is above what prose and code take.
fn tokens(pin: &Pin) -> u64 {
    (pin.content.len() + pin.label.as_ref().map_or(0, String::len)).div_ceil(3) as u64
}
