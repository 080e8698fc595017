//! Nested teams, mapped items and samples, each of which shows as one member until it is opened.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use folkmoot::{Event, Record, Spend, Status};
use serde::Serialize;

#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Group {
    turns: u64,
    /// How many of them have completed, and how many have ended otherwise.
    completed: u64,
    stopped: u64,
    spent: Spend,
}

#[derive(Debug, Default)]
pub(super) struct Groups {
    pub(super) all: BTreeMap<Arc<str>, Group>,
    of_agents: HashMap<Arc<str>, Arc<str>>,
}

impl Groups {
    /// The outermost member that `agent` works within.
    pub(super) fn of(&self, agent: Option<&Arc<str>>) -> Option<&Arc<str>> {
        self.of_agents.get(agent?)
    }

    pub(super) fn apply(&mut self, record: &Record) {
        let Some(agent) = &record.agent else { return };
        let joined = match (&record.event, &record.within) {
            (Event::AgentAdded(_), Some(call)) => self.of(call.agent.as_ref()).cloned(),
            (Event::AgentAdded(added), None) if !added.is_outside => {
                added.parent.as_ref().map(|it| self.outermost(it))
            }
            _ => None,
        };
        self.of_agents.extend(joined.map(|group| (Arc::clone(agent), group)));
        let Some(name) = self.of_agents.get(agent) else { return };
        let group = self.all.entry(Arc::clone(name)).or_default();
        match &record.event {
            Event::TurnStarted(_) => group.turns += 1,
            Event::TurnFinished(it) if it.ending.status() == Status::Completed => {
                group.completed += 1
            }
            Event::TurnFinished(_) => group.stopped += 1,
            _ => {}
        }
    }

    pub(super) fn charge(&mut self, agent: Option<&Arc<str>>, spend: Spend) {
        let group = agent.and_then(|agent| self.all.get_mut(self.of_agents.get(agent)?));
        group.into_iter().for_each(|group| group.spent += spend);
    }

    fn outermost(&self, parent: &Arc<str>) -> Arc<str> {
        let outer =
            parent.match_indices('/').find_map(|(at, _)| self.all.get_key_value(&parent[..at]));
        Arc::clone(outer.map_or(parent, |(name, _)| name))
    }
}
