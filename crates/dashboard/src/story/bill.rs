//! What each agent was charged, and what is held for calls under way.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot::{Event, Record, Spend};

#[derive(Debug, Default)]
pub(super) struct Bill {
    charged: HashMap<Arc<str>, Spend>,
    holds: HashMap<(Arc<str>, u64), Spend>,
}

impl Bill {
    pub(super) fn take_in(&mut self, record: &Record) {
        if let Event::Resumed(_) = record.event {
            for ((agent, _), hold) in self.holds.drain() {
                *self.charged.entry(agent).or_default() += hold;
            }
        }
        let Some(call) = record.agent.clone().zip(record.event.effect()) else { return };
        if let Event::AttemptStarted(started) = &record.event {
            self.holds.insert(call, started.hold.in_full());
        } else if let Some(charge) = record.event.charge() {
            self.holds.remove(&call);
            *self.charged.entry(call.0).or_default() += charge;
        }
    }

    pub(super) fn of(&self, agent: &str) -> Spend {
        self.charged.get(agent).copied().unwrap_or_default()
    }

    pub(super) fn spent(&self) -> Spend {
        self.charged.values().copied().sum()
    }

    pub(super) fn held(&self) -> Spend {
        self.holds.values().copied().sum()
    }
}
