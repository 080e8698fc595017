//! A timeline, sorted into the operations that code starts and awaits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use folkmoot_core::event::{
    AgentAdded, EffectId, Ending, ModelReplied, SharedOp, SharedOutcome, TurnStarted,
};
use folkmoot_core::{Error, Event, Record};

pub(super) type AgentName = Option<Arc<str>>;

#[derive(Default)]
pub(super) struct Index {
    pub(super) entries: Vec<Entry>,
    pub(super) operations: Vec<RecordedOperation>,
    /// For each agent, the positions of what its conversation is made of: the start of each turn,
    /// and the changes between turns that its caller will not make again.
    pub(super) histories: HashMap<Arc<str>, Vec<usize>>,
    /// For each agent, the positions of its descriptions.
    pub(super) descriptions: HashMap<Arc<str>, Vec<usize>>,
    /// How many records were copied from workers, by their agent.
    pub(super) remote_records: BTreeMap<Arc<str>, usize>,
    /// The model calls and tool calls.
    pub(super) calls: HashMap<EffectId, RecordedCall>,
    /// The position of the last record of a resume or a fork.
    pub(super) last_revision: usize,
    /// The turns and the other operations that have not ended, by agent and effect.
    open: HashMap<(AgentName, Option<u64>), usize>,
    /// The conversations of other programs.
    outside_agents: HashSet<Arc<str>>,
    /// Release 0.1.0 wrote the records with a lower number.
    legacy_until: u64,
}

pub(super) struct Entry {
    pub(super) record: Arc<Record>,
    /// The operation that it is a step of. A note, for one, has none.
    pub(super) operation: Option<usize>,
    /// The operation of the orchestrating code in which it happened, at whatever depth.
    pub(super) root: Option<usize>,
    /// Whether it was copied from a worker or made by another program, and so is only for reading.
    pub(super) is_remote: bool,
}

/// A turn, an operation on the channel or the store, or an effect.
pub(super) struct RecordedOperation {
    /// The positions of its own records. The first starts it.
    pub(super) steps: Vec<usize>,
    /// The positions of all that happened in its tools.
    pub(super) nested: Vec<usize>,
    pub(super) end: Option<usize>,
    /// Whether release 0.1.0 started it.
    pub(super) is_legacy: bool,
}

pub(super) struct RecordedCall {
    root: Option<usize>,
    /// Whether what happens in it is a worker's doing.
    is_remote: bool,
    pub(super) is_finished: bool,
}

impl Index {
    pub(super) fn new(
        records: impl IntoIterator<Item = impl Into<Arc<Record>>>,
        legacy_until: u64,
    ) -> Self {
        let mut index = Self { legacy_until, ..Self::default() };
        records.into_iter().for_each(|record| index.push(record.into()));
        index
    }

    pub(super) fn push(&mut self, record: Arc<Record>) {
        let position = self.entries.len();
        let outer = record.within.as_ref().and_then(|call| self.calls.get(call));
        let (outer_root, is_remote) =
            outer.map_or((None, false), |call| (call.root, call.is_remote));
        if let (Event::AgentAdded(AgentAdded { is_outside: true, .. }), Some(agent)) =
            (&record.event, &record.agent)
        {
            self.outside_agents.insert(Arc::clone(agent));
        }
        let is_remote =
            is_remote || record.agent.as_ref().is_some_and(|it| self.outside_agents.contains(it));
        let operation = if is_remote { None } else { self.add_to_operation(&record, position) };
        let root = if record.within.is_some() { outer_root } else { operation };
        if let Some(root) = outer_root {
            self.operations[root].nested.push(position);
        }
        match (&record.event, record.effect_id()) {
            (Event::Resumed(_) | Event::Revised(_), _) => self.last_revision = position,
            (event @ (Event::ModelRequested(_) | Event::ToolStarted(_)), Some(id)) => {
                let is_remote = is_remote || matches!(event, Event::ModelRequested(_));
                self.calls.insert(id, RecordedCall { root, is_remote, is_finished: false });
            }
            (event, Some(id)) if event.is_outcome() => {
                self.calls.entry(id).and_modify(|call| call.is_finished = true);
            }
            _ => {}
        }
        match &record.agent {
            Some(agent) if is_remote => {
                *self.remote_records.entry(Arc::clone(agent)).or_default() += 1
            }
            Some(agent) => self.add_to_history(agent, &record, position, operation),
            None => {}
        }
        self.entries.push(Entry { record, operation, root, is_remote });
    }

    fn add_to_operation(&mut self, record: &Record, position: usize) -> Option<usize> {
        let effect = match &record.event {
            Event::SharedRequested(_) | Event::SharedFinished(_) => record.event.effect(),
            Event::AgentAdded(_) | Event::Note(_) | Event::TurnRejected(_) | Event::Unknown => {
                return None;
            }
            _ => None,
        };
        let key = (record.agent.clone(), effect);
        let number = match &record.event {
            Event::TurnStarted(_) | Event::SharedRequested(_) => {
                let (steps, nested, is_legacy) =
                    (Vec::new(), Vec::new(), record.seq < self.legacy_until);
                self.operations.push(RecordedOperation { steps, nested, end: None, is_legacy });
                *self.open.entry(key).insert_entry(self.operations.len() - 1).get()
            }
            Event::TurnFinished(_) | Event::SharedFinished(_) => {
                let number = self.open.remove(&key)?;
                self.operations[number].end = Some(position);
                number
            }
            _ => *self.open.get(&key)?,
        };
        self.operations[number].steps.push(position);
        Some(number)
    }

    fn add_to_history(
        &mut self,
        agent: &Arc<str>,
        record: &Record,
        at: usize,
        operation: Option<usize>,
    ) {
        let is_nested = record.within.is_some();
        match &record.event {
            Event::AgentAdded(_) => {
                self.descriptions.entry(Arc::clone(agent)).or_default().push(at)
            }
            // Release 0.1.0 started an interrupted sub-agent again, and recorded all of it anew.
            Event::TurnStarted(started)
                if is_nested && started.turn == 1 && agent.contains('#') =>
            {
                let described = self.descriptions.get(agent).and_then(|it| it.last().copied());
                self.histories.insert(Arc::clone(agent), described.into_iter().collect());
            }
            Event::TurnStarted(_) => {}
            Event::Cognition(_) if is_nested && operation.is_none() => {}
            _ => return,
        }
        self.histories.entry(Arc::clone(agent)).or_default().push(at);
    }

    pub(super) fn record(&self, position: usize) -> &Arc<Record> {
        &self.entries[position].record
    }

    /// The position of the record that starts `operation`.
    pub(super) fn start(&self, operation: usize) -> usize {
        self.operations[operation].steps[0]
    }

    pub(super) fn opening(&self, operation: usize) -> &Record {
        self.record(self.start(operation))
    }

    pub(super) fn steps(&self, operation: usize) -> impl DoubleEndedIterator<Item = &Arc<Record>> {
        self.operations[operation].steps.iter().map(|position| self.record(*position))
    }

    /// The positions of all records of `operation`, in order.
    pub(super) fn positions(&self, operation: usize) -> Vec<usize> {
        let RecordedOperation { steps, nested, .. } = &self.operations[operation];
        let mut positions = [steps.as_slice(), nested].concat();
        positions.sort_unstable();
        positions
    }

    pub(super) fn turn(&self, operation: usize) -> Option<&TurnStarted> {
        match &self.opening(operation).event {
            Event::TurnStarted(started) => Some(started),
            _ => None,
        }
    }

    pub(super) fn shared_op(&self, operation: usize) -> Option<&SharedOp> {
        match &self.opening(operation).event {
            Event::SharedRequested(requested) => Some(&requested.op),
            _ => None,
        }
    }

    pub(super) fn last_reply(&self, operation: usize) -> Option<&ModelReplied> {
        self.steps(operation).rev().find_map(|record| match &record.event {
            Event::ModelReplied(replied) => Some(replied),
            _ => None,
        })
    }

    /// How `operation` ended, in the terms of a turn.
    pub(super) fn ending(&self, operation: usize) -> Option<Ending> {
        Some(match &self.record(self.operations[operation].end?).event {
            Event::TurnFinished(finished) => finished.ending.clone(),
            Event::SharedFinished(finished) => match &finished.outcome {
                SharedOutcome::Failed(error) => Ending::Failed(error.clone()),
                SharedOutcome::Abandoned => Ending::Abandoned,
                _ => Ending::Answered,
            },
            _ => return None,
        })
    }

    /// Whether its caller dropped or cancelled it, so that how far it got was chance.
    pub(super) fn was_cut_off(&self, operation: usize) -> bool {
        let is_cut = |it: Ending| it == Ending::Abandoned || it.error() == Some(&Error::Cancelled);
        self.ending(operation).is_some_and(is_cut)
    }
}
