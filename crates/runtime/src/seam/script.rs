//! A timeline, indexed for playing.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot_core::event::{Ending, Place, Prompt, SharedOp, SharedOutcome};
use folkmoot_core::{Error, Event, Message, Record, Spend};

pub(super) type Scope = Option<Arc<str>>;

pub(super) struct Script {
    records: Vec<Record>,
    units: Vec<Unit>,
    turns: HashMap<(Scope, u32), usize>,
    calls: HashMap<(Scope, Place), Call>,
}

/// What the orchestrating code starts and awaits: a turn, or an operation on the channel or store.
pub(super) struct Unit {
    /// The positions of its records.
    pub(super) members: Vec<usize>,
    pub(super) start: usize,
    pub(super) end: Option<usize>,
}

/// A model call or a tool call.
#[derive(Default)]
pub(super) struct Call {
    pub(super) intent: usize,
    pub(super) outcome: Option<usize>,
    pub(super) spend: Spend,
    /// The text of its last failed attempt.
    pub(super) partial: String,
}

/// How the code starts a [`Unit`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening<'a> {
    Turn(&'a Message),
    Shared(&'a SharedOp),
}

impl<'a> Opening<'a> {
    pub(super) fn of(event: &'a Event) -> Option<Self> {
        match event {
            Event::TurnStarted(started) => Some(Self::Turn(&started.input)),
            Event::SharedRequested(requested) => Some(Self::Shared(&requested.op)),
            _ => None,
        }
    }
}

/// Whether the code must do this again before anything later is handed back.
pub(super) fn is_gate(record: &Record) -> bool {
    let event = &record.event;
    record.within.is_none()
        && (event.is_outcome()
            || event.intent().is_some()
            || Opening::of(event).is_some()
            || matches!(event, Event::TurnFinished(_)))
}

impl Script {
    pub(super) fn new(records: Vec<Record>) -> Self {
        let mut units: Vec<Unit> = Vec::new();
        let (mut turns, mut calls) = (HashMap::new(), HashMap::<_, Call>::new());
        let (mut open_turns, mut open_ops) = (HashMap::new(), HashMap::new());
        let mut places = HashMap::new();

        for (position, record) in records.iter().enumerate() {
            let (scope, event) = (&record.agent, &record.event);
            if Opening::of(event).is_some() {
                units.push(Unit { members: Vec::new(), start: position, end: None });
            }
            let unit = match event {
                Event::TurnStarted(started) => {
                    turns.insert((scope.clone(), started.turn), units.len() - 1);
                    open_turns.insert(scope, units.len() - 1);
                    Some(units.len() - 1)
                }
                Event::SharedRequested(_) => {
                    open_ops.insert(record.effect_id(), units.len() - 1);
                    Some(units.len() - 1)
                }
                Event::TurnFinished(_) => open_turns.remove(scope),
                Event::SharedFinished(_) => open_ops.remove(&record.effect_id()),
                _ => open_turns.get(scope).copied(),
            };
            if let Some(unit) = unit {
                units[unit].members.push(position);
                if matches!(event, Event::TurnFinished(_) | Event::SharedFinished(_)) {
                    units[unit].end = Some(position);
                }
            }

            if let Some((place, _)) = event.intent() {
                places.insert(record.effect_id(), (scope.clone(), place));
                calls.insert((scope.clone(), place), Call { intent: position, ..Call::default() });
            } else if let Some(call) =
                places.get(&record.effect_id()).and_then(|at| calls.get_mut(at))
            {
                call.spend += event.charge().unwrap_or_default();
                match event {
                    Event::AttemptFailed(failed) => call.partial.clone_from(&failed.partial),
                    _ if event.is_outcome() => call.outcome = Some(position),
                    _ => {}
                }
            }
        }
        Self { records, units, turns, calls }
    }

    pub(super) fn records(&self) -> &[Record] {
        &self.records
    }

    pub(super) fn units(&self) -> &[Unit] {
        &self.units
    }

    pub(super) fn event(&self, position: usize) -> &Event {
        &self.records[position].event
    }

    pub(super) fn events<'a>(&'a self, unit: &'a Unit) -> impl Iterator<Item = &'a Event> {
        unit.members.iter().map(|position| self.event(*position))
    }

    pub(super) fn turn(&self, scope: &Scope, turn: u32) -> Option<&Unit> {
        self.turns.get(&(scope.clone(), turn)).map(|unit| &self.units[*unit])
    }

    pub(super) fn call(&self, scope: &Scope, place: Place) -> Option<&Call> {
        self.calls.get(&(scope.clone(), place))
    }

    /// The unit that the record at `position` is part of.
    pub(super) fn unit_at(&self, position: usize) -> Option<&Unit> {
        let started = self.units.partition_point(|unit| unit.start <= position);
        self.units[..started].iter().rfind(|unit| unit.members.binary_search(&position).is_ok())
    }

    pub(super) fn ending(&self, unit: &Unit) -> Option<&Ending> {
        match self.event(unit.end?) {
            Event::TurnFinished(finished) => Some(&finished.ending),
            _ => None,
        }
    }

    /// Whether its caller dropped or cancelled it, so that how far it got was chance.
    pub(super) fn was_cut_off(&self, unit: &Unit) -> bool {
        match unit.end.map(|end| self.event(end)) {
            Some(Event::TurnFinished(finished)) => {
                matches!(finished.ending, Ending::Abandoned | Ending::Interrupted(Error::Cancelled))
            }
            Some(Event::SharedFinished(finished)) => matches!(
                finished.outcome,
                SharedOutcome::Abandoned | SharedOutcome::Failed(Error::Cancelled)
            ),
            _ => false,
        }
    }

    /// The request whose intent is at `position`.
    pub(super) fn prompt(&self, position: usize) -> Prompt {
        let scope = &self.records[position].agent;
        let mut prompt = Prompt::default();
        let own = self.records[..=position].iter().filter(|record| record.agent == *scope);
        own.for_each(|record| prompt.apply(&record.event));
        match self.event(position) {
            Event::ModelRequested(request) => prompt.at(request),
            _ => prompt,
        }
    }
}
