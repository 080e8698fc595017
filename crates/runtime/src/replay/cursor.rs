//! Moving through a timeline in step with the code. It has no clock and nothing async.
//!
//! The cursor passes a step of an operation only when the code that awaits that operation has taken
//! it, so every race comes out as it did.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use folkmoot_core::event::EffectId;
use folkmoot_core::{Event, Record};

use super::index::{AgentName, Index};
use super::matching::{self, Mismatch, Request};

/// An agent, and the tool call that it acts in.
pub(super) type Caller = (AgentName, Option<EffectId>);

#[derive(Default)]
pub(super) struct Cursor {
    pub(super) index: Index,
    pub(super) position: usize,
    /// From here on the code need not do again what is recorded.
    pub(super) optional_from: usize,
    /// One for each operation.
    pub(super) progress: Vec<Progress>,
    unclaimed: HashMap<Caller, BTreeSet<usize>>,
    /// The positions of the notes and the like that the code has not made again.
    pub(super) remarks: HashMap<Caller, BTreeSet<usize>>,
    /// Agents whose history will be another from here on, so that their later turns cannot stand.
    rewritten: HashSet<AgentName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Unclaimed,
    /// The code awaits it, and has taken its steps before this position.
    Claimed(usize),
    /// Nobody waits for it any more.
    Released,
    SetAside,
}

/// Why the cursor stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stall {
    /// The code has not asked for this operation, and need not.
    Optional(usize),
    /// The code has not asked for this operation, which was dropped or cancelled at that time.
    CutOff(usize),
    /// The code has to go on with this operation.
    Required(usize),
    AtEnd,
}

impl Cursor {
    pub(super) fn new(index: Index, optional_from: usize) -> Self {
        let mut cursor = Self { index, optional_from, ..Self::default() };
        cursor.take_up(0);
        cursor
    }

    /// Adds whole operations at the end, and gives the number of the first.
    pub(super) fn append(&mut self, records: impl Iterator<Item = Arc<Record>>) -> usize {
        let (from, operation) = (self.index.entries.len(), self.index.operations.len());
        records.for_each(|record| self.index.push(record));
        self.take_up(from);
        operation
    }

    fn take_up(&mut self, from: usize) {
        for (position, entry) in self.index.entries.iter().enumerate().skip(from) {
            let caller = || (entry.record.agent.clone(), entry.record.within.clone());
            match (entry.operation, &entry.record.event) {
                (Some(operation), _) if operation == self.progress.len() => {
                    self.progress.push(Progress::Unclaimed);
                    self.unclaimed.entry(caller()).or_default().insert(operation);
                }
                (None, Event::Note(_) | Event::Cognition(_) | Event::TurnRejected(_)) => {
                    self.remarks.entry(caller()).or_default().insert(position);
                }
                _ => {}
            }
        }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.position == self.index.entries.len()
    }

    /// The caller's operations that the code has not asked for, earliest first.
    pub(super) fn unclaimed(&self, caller: &Caller) -> impl Iterator<Item = usize> {
        self.unclaimed.get(caller).into_iter().flatten().copied()
    }

    /// The caller's earliest unclaimed operation that is the same as `request`.
    pub(super) fn find(&self, caller: &Caller, request: Request<'_>) -> Result<usize, Mismatch> {
        let mut mismatch = Mismatch::OtherOperation;
        for operation in self.unclaimed(caller).filter(|it| self.is_in_history(*it)) {
            match matching::check(&self.index, operation, request, true) {
                Ok(()) => return Ok(operation),
                Err(Mismatch::OtherOperation) => {}
                Err(unfit) => mismatch = unfit,
            }
        }
        Err(mismatch)
    }

    /// Whether it is not the earlier try of a sub-agent that was started again.
    fn is_in_history(&self, operation: usize) -> bool {
        let history = self
            .index
            .opening(operation)
            .agent
            .as_ref()
            .and_then(|it| self.index.histories.get(it));
        self.index.turn(operation).is_none()
            || history.and_then(|it| it.first()) <= Some(&self.index.start(operation))
    }

    pub(super) fn set(&mut self, operation: usize, progress: Progress) {
        let before = std::mem::replace(&mut self.progress[operation], progress);
        let Record { agent, within, .. } = self.index.opening(operation);
        if before == Progress::Unclaimed || progress == Progress::Unclaimed {
            let unclaimed = self.unclaimed.entry((agent.clone(), within.clone())).or_default();
            match progress {
                Progress::Unclaimed => unclaimed.insert(operation),
                _ => unclaimed.remove(&operation),
            };
        }
        if progress == Progress::SetAside && self.index.turn(operation).is_some() {
            self.rewritten.insert(agent.clone());
        }
    }

    /// Whether the recording has `event` from this caller. Each recorded one answers for one.
    pub(super) fn take_remark(&mut self, caller: &Caller, event: &Event) -> bool {
        let Some(remarks) = self.remarks.get_mut(caller) else { return false };
        let found = remarks.iter().copied().find(|at| self.index.record(*at).event == *event);
        found.is_some_and(|position| remarks.remove(&position))
    }

    pub(super) fn is_set_aside(&self, position: usize) -> bool {
        self.index.entries[position]
            .root
            .is_some_and(|root| self.progress[root] == Progress::SetAside)
    }

    /// Moves on as far as the code has come, and gives the records that it passed.
    pub(super) fn advance(&mut self) -> Vec<Arc<Record>> {
        let mut passed = Vec::new();
        while let Some(entry) = self.index.entries.get(self.position) {
            let record = Arc::clone(&entry.record);
            if let Some(operation) = entry.operation.filter(|_| record.within.is_none()) {
                let starts_turn = matches!(record.event, Event::TurnStarted(_));
                let is_optional = self.position >= self.optional_from;
                match self.progress[operation] {
                    Progress::SetAside => {}
                    Progress::Unclaimed | Progress::Claimed(_)
                        if starts_turn && is_optional && self.rewritten.contains(&record.agent) =>
                    {
                        self.set(operation, Progress::SetAside);
                    }
                    Progress::Unclaimed => break,
                    Progress::Claimed(taken) if taken <= self.position => break,
                    _ if starts_turn && self.index.operations[operation].end.is_none() => {
                        self.rewritten.insert(record.agent.clone());
                    }
                    _ => {}
                }
            }
            passed.extend((!self.is_set_aside(self.position)).then_some(record));
            self.position += 1;
        }
        passed
    }

    pub(super) fn stall(&self) -> Stall {
        let Some(operation) = self.index.entries.get(self.position).and_then(|it| it.operation)
        else {
            return Stall::AtEnd;
        };
        match self.progress[operation] {
            Progress::Unclaimed if self.position >= self.optional_from => {
                Stall::Optional(operation)
            }
            Progress::Unclaimed if self.index.was_cut_off(operation) => Stall::CutOff(operation),
            _ => Stall::Required(operation),
        }
    }
}
