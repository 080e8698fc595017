//! Numbering records, and handing them to the journal and the observers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use folkmoot_core::clock::unix_ms;
use folkmoot_core::journal::Mode;
use folkmoot_core::model::Delta;
use folkmoot_core::{BackendError, Event, Journal, Observer, Record, Tape};

use super::Actor;
use crate::lock;

pub(super) struct Writer {
    journal: Option<Arc<dyn Journal>>,
    observers: Vec<Arc<dyn Observer>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_seq: u64,
    last_unique: u64,
    last_effects: HashMap<Option<Arc<str>>, u64>,
    /// What a resumed run has to say before its first live record.
    held_back: Vec<(Actor, Event)>,
    is_closed: bool,
}

impl Writer {
    pub(super) fn new(tape: &Tape, observers: Vec<Arc<dyn Observer>>) -> Self {
        let last_seq = match &tape.mode {
            Mode::Resume(from) => from.last_seq,
            _ => tape.timeline.last().map_or(0, |record| record.seq),
        };
        let mut state = State { last_seq, last_unique: last_seq, ..State::default() };
        for id in tape.timeline.iter().filter_map(Record::effect_id) {
            let last = state.last_effects.entry(id.agent).or_default();
            *last = id.effect.max(*last);
        }
        Self { journal: tape.journal.clone(), observers, state: Mutex::new(state) }
    }

    pub(super) fn journal(&self) -> Option<&Arc<dyn Journal>> {
        self.journal.as_ref()
    }

    pub(super) fn next_effect(&self, actor: &Actor) -> u64 {
        let mut state = lock(&self.state);
        let last = state.last_effects.entry(actor.agent.clone()).or_default();
        *last += 1;
        *last
    }

    /// Each use comes with at least one record, so a resume that counts on from the last record
    /// repeats no number.
    pub(super) fn unique_number(&self) -> u64 {
        let mut state = lock(&self.state);
        state.last_unique += 1;
        state.last_unique
    }

    pub(super) fn hold_back(&self, actor: &Actor, event: Event) {
        lock(&self.state).held_back.push((actor.clone(), event));
    }

    pub(super) fn write(&self, actor: &Actor, event: Event) {
        let mut state = lock(&self.state);
        if state.is_closed {
            return;
        }
        let held_back = std::mem::take(&mut state.held_back);
        let mut append = |actor: &Actor, event| {
            state.last_seq += 1;
            let mut record = Record::new(state.last_seq, unix_ms(), actor.agent.clone(), event);
            record.within = actor.within();
            self.copy(&record);
            record
        };
        let earlier: Vec<Record> =
            held_back.into_iter().map(|(actor, event)| append(&actor, event)).collect();
        let record = append(actor, event);
        // Observers are the user's code, and may use the pool.
        drop(state);
        earlier.iter().chain([&record]).for_each(|record| self.show(record));
    }

    pub(super) fn copy(&self, record: &Record) {
        if let Some(journal) = &self.journal {
            journal.append(record);
        }
    }

    pub(super) fn show(&self, record: &Record) {
        self.observers.iter().for_each(|observer| observer.record(record));
    }

    pub(super) fn delta(&self, agent: &str, delta: Delta<'_>) {
        self.observers.iter().for_each(|observer| observer.delta(agent, delta));
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.state).is_closed
    }

    pub(super) fn close(&self) -> Result<(), BackendError> {
        let was_closed = std::mem::replace(&mut lock(&self.state).is_closed, true);
        self.journal().filter(|_| !was_closed).map_or(Ok(()), |journal| journal.close())
    }
}
