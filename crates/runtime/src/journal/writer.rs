//! Numbering records, and handing them to the journal and the observers.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot_core::clock::unix_ms;
use folkmoot_core::model::Delta;
use folkmoot_core::{Event, Journal, Observer, Record, Result};
use parking_lot::Mutex;

use super::Origin;

pub(crate) struct JournalWriter {
    journal: Option<Arc<dyn Journal>>,
    observers: Vec<Arc<dyn Observer>>,
    counters: Mutex<Counters>,
}

#[derive(Default)]
struct Counters {
    last_seq: u64,
    last_effects: HashMap<Option<Arc<str>>, u64>,
    is_closed: bool,
}

impl JournalWriter {
    /// A writer that counts on from `earlier`, which is all that the journal holds.
    pub(crate) fn new(
        journal: Option<Arc<dyn Journal>>,
        observers: Vec<Arc<dyn Observer>>,
        earlier: &[Record],
    ) -> Self {
        let last_seq = earlier.last().map_or(0, |record| record.seq);
        let mut counters = Counters { last_seq, ..Counters::default() };
        for id in earlier.iter().filter_map(Record::effect_id) {
            let last = counters.last_effects.entry(id.agent).or_default();
            *last = id.effect.max(*last);
        }
        Self { journal, observers, counters: Mutex::new(counters) }
    }

    pub(crate) fn journal(&self) -> Option<&Arc<dyn Journal>> {
        self.journal.as_ref()
    }

    pub(crate) fn last_seq(&self) -> u64 {
        self.counters.lock().last_seq
    }

    /// A counter that no effect of this agent has or had.
    pub(crate) fn next_effect(&self, origin: &Origin) -> u64 {
        let mut counters = self.counters.lock();
        let last = counters.last_effects.entry(origin.agent.clone()).or_default();
        *last += 1;
        *last
    }

    /// Records `event`, and shows it to the observers.
    pub(crate) fn write(&self, origin: &Origin, event: Event) -> Record {
        let (record, was_open) = self.append(origin, event);
        if was_open {
            self.show(&record);
        }
        record
    }

    /// Records `event` unless the journal is closed, and says which. Observers are the user's code
    /// and may use the pool, so a caller that holds a lock shows them the record later.
    pub(crate) fn append(&self, origin: &Origin, event: Event) -> (Record, bool) {
        let mut counters = self.counters.lock();
        counters.last_seq += 1;
        let mut record = Record::new(counters.last_seq, unix_ms(), origin.agent.clone(), event);
        record.within = origin.within();
        if let Some(journal) = self.journal().filter(|_| !counters.is_closed) {
            journal.append(&record);
        }
        (record, !counters.is_closed)
    }

    pub(crate) fn show(&self, record: &Record) {
        self.observers.iter().for_each(|observer| observer.record(record));
    }

    pub(crate) fn show_delta(&self, agent: &str, delta: Delta<'_>) {
        self.observers.iter().for_each(|observer| observer.delta(agent, delta));
    }

    pub(crate) async fn flush(&self) -> Result<()> {
        let Some(journal) = self.journal() else { return Ok(()) };
        Ok(journal.flush().await?)
    }

    pub(crate) async fn sync(&self) -> Result<()> {
        let Some(journal) = self.journal() else { return Ok(()) };
        Ok(journal.sync().await?)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.counters.lock().is_closed
    }

    pub(crate) fn close(&self) -> Result<()> {
        let was_closed = std::mem::replace(&mut self.counters.lock().is_closed, true);
        Ok(self.journal().filter(|_| !was_closed).map_or(Ok(()), |journal| journal.close())?)
    }
}
