//! What a journal adds up to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::budget::Grant;
use crate::event::{EffectId, Note};
use crate::{Event, Question, Record, Spend};

/// A run's spend, open holds and open questions. Give it all records in order, also those that no
/// longer stand, since they were paid for.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    charged: BTreeMap<Arc<str>, Spend>,
    holds: HashMap<EffectId, Grant>,
    questions: Vec<Question>,
}

impl Tally {
    /// The tally of a run that is no longer going.
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut tally = Self::default();
        records.into_iter().for_each(|record| tally.apply(record));
        tally.charge_open_holds();
        tally
    }

    /// Takes in the next record.
    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::RunStarted(_) | Event::Resumed(_) => {
                self.charge_open_holds();
                // A resume asks again what it still needs to know.
                self.questions.clear();
            }
            Event::AttemptStarted(started) => {
                self.holds.extend(record.effect_id().map(|id| (id, started.hold)));
            }
            Event::Asked(asked) if !self.questions.contains(&asked.question) => {
                self.questions.push(asked.question.clone());
            }
            Event::Responded(responded) => self.questions.retain(|it| it.id != responded.id),
            Event::Note(Note { charge: Some(charge), .. }) => {
                *self.charged.entry(record.agent.clone().unwrap_or_default()).or_default() +=
                    *charge;
            }
            event => {
                if let Some((charge, id)) =
                    event.charge().and_then(|it| Some((it, record.effect_id()?)))
                {
                    self.holds.remove(&id);
                    *self.charged.entry(id.agent.unwrap_or_default()).or_default() += charge;
                }
            }
        }
    }

    /// Charges each open hold in full, as an attempt whose process died may have been billed, and
    /// gives those holds.
    pub fn charge_open_holds(&mut self) -> Vec<(EffectId, Grant)> {
        let mut holds: Vec<_> = self.holds.drain().collect();
        holds.sort_by(|(one, _), (other, _)| {
            (&one.agent, one.effect).cmp(&(&other.agent, other.effect))
        });
        for (id, hold) in &holds {
            *self.charged.entry(id.agent.clone().unwrap_or_default()).or_default() +=
                hold.in_full();
        }
        holds
    }

    /// What each agent was charged.
    pub fn by_agent(&self) -> &BTreeMap<Arc<str>, Spend> {
        &self.charged
    }

    /// What all were charged.
    pub fn spent(&self) -> Spend {
        self.charged.values().copied().sum()
    }

    /// The worst case of the attempts that have no outcome yet.
    pub fn held(&self) -> Spend {
        self.holds.values().map(Grant::in_full).sum()
    }

    /// The questions that have no response.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }
}
