//! Handing a timeline back in order.
//!
//! A cursor moves along the records. It passes a gate only when the code has done that same thing
//! again, so every race comes out as it did. Code that has changed leaves the cursor standing, and
//! whoever waits behind it then reports the divergence.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use folkmoot_core::event::Carried;
use folkmoot_core::journal::Mode;
use folkmoot_core::{Divergence, Error, Event, Ledger, Record, Result, Spend, Status};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::script::{Opening, Scope, Script, Unit, is_gate};
use super::writer::Writer;
use super::{Actor, explain};
use crate::{Outcome, lock};

/// How long the cursor may stand while the code asks for something that was not recorded. The
/// loser of a `select!` does that innocently, but is dropped at once.
const PATIENCE_WITH_A_STRAY: Duration = Duration::from_secs(2);
/// How much longer than in the recording the code may take to do the next thing.
const PATIENCE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Player {
    pub(super) script: Script,
    is_replay: bool,
    root: Arc<dyn Ledger>,
    writer: Arc<Writer>,
    /// Every model that an agent had. A resume may have changed it midway.
    models: HashSet<(Scope, String)>,
    windows: HashMap<Scope, Option<u64>>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) cursor: usize,
    moved_at: Instant,
    /// Gates that the cursor passes without waiting.
    waived: HashSet<usize>,
    /// The units that the code has yet to start.
    pub(super) unclaimed: HashMap<Scope, BTreeSet<usize>>,
    remarks: HashMap<Scope, BTreeSet<usize>>,
    waiters: HashMap<usize, Arc<Notify>>,
    /// What the code waits to do that the recording does not hold.
    pub(super) strays: Vec<Arc<Divergence>>,
    /// When the latest turn ended, now and in the recording, if none has started since.
    pub(super) last_ending: Option<(Instant, u64)>,
    divergence: Option<Divergence>,
    accounts: HashMap<Arc<str>, Arc<dyn Ledger>>,
    carried: Vec<Carried>,
}

impl Player {
    pub(super) fn new(
        timeline: Vec<Record>,
        mode: Mode,
        root: Arc<dyn Ledger>,
        writer: Arc<Writer>,
    ) -> Self {
        let script = Script::new(timeline);
        let mut state = State {
            cursor: 0,
            moved_at: Instant::now(),
            waived: HashSet::new(),
            unclaimed: HashMap::new(),
            remarks: HashMap::new(),
            waiters: HashMap::new(),
            strays: Vec::new(),
            last_ending: None,
            divergence: None,
            accounts: HashMap::new(),
            carried: Vec::new(),
        };
        for (number, unit) in script.units().iter().enumerate() {
            let start = &script.records()[unit.start];
            if is_gate(start) {
                state.unclaimed.entry(start.agent.clone()).or_default().insert(number);
            }
        }
        let (mut models, mut windows) = (HashSet::new(), HashMap::new());
        for (position, record) in script.records().iter().enumerate() {
            if let Event::AgentAdded(added) = &record.event {
                windows.entry(record.agent.clone()).or_insert(added.context_window);
                models.extend(added.models.first().map(|id| (record.agent.clone(), id.clone())));
            }
            if matches!(
                record.event,
                Event::AgentAdded(_) | Event::Note(_) | Event::RepairAsked(_) | Event::Cognition(_)
            ) && record.within.is_none()
            {
                state.remarks.entry(record.agent.clone()).or_default().insert(position);
            }
        }
        let is_replay = mode == Mode::Replay;
        if let Mode::Resume(from) = mode {
            state.carried = from.carried;
        }
        let player =
            Self { script, is_replay, root, writer, models, windows, state: Mutex::new(state) };
        player.waive([]);
        player
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn end(&self) -> usize {
        self.script.records().len()
    }

    pub(super) fn is_replay(&self) -> bool {
        self.is_replay
    }

    pub(super) fn is_live(&self) -> bool {
        let state = self.state();
        !self.is_replay && state.cursor == self.end() && state.divergence.is_none()
    }

    pub(super) fn knows_model(&self, scope: &Scope, model: &str) -> bool {
        !self.is_replay || self.models.contains(&(scope.clone(), model.to_owned()))
    }

    pub(super) fn window_of(&self, agent: &Arc<str>) -> Option<u64> {
        *self.windows.get(&Some(Arc::clone(agent)))?
    }

    pub(super) fn enrol(&self, agent: &Arc<str>, ledger: &Arc<dyn Ledger>) {
        self.state().accounts.insert(Arc::clone(agent), Arc::clone(ledger));
    }

    /// Whether the recording has this remark. Each recorded one answers for one.
    pub(super) fn has_remark(&self, actor: &Actor, event: &Event) -> bool {
        let is_same = |recorded: &Event| match (recorded, event) {
            // A tool's time-out is not stored, so these compare in their stored form.
            (Event::AgentAdded(old), Event::AgentAdded(new)) => {
                serde_json::to_value(old).ok() == serde_json::to_value(new).ok()
            }
            _ => recorded == event,
        };
        let mut state = self.state();
        let Some(remarks) = state.remarks.get_mut(&actor.agent) else { return false };
        let found = remarks.iter().copied().find(|position| is_same(self.script.event(*position)));
        found.is_some_and(|position| remarks.remove(&position))
    }

    /// Lets the cursor pass these gates, now or when it gets there.
    pub(super) fn waive(&self, gates: impl IntoIterator<Item = usize>) {
        let mut state = self.state();
        let from = state.cursor;
        state.waived.extend(gates.into_iter().filter(|gate| *gate >= from));
        while let Some(record) = self.script.records().get(state.cursor) {
            let position = state.cursor;
            if !state.waived.remove(&position) && is_gate(record) {
                break;
            }
            self.pass(&mut state, record);
            state.cursor += 1;
            state.moved_at = Instant::now();
        }
        let to = state.cursor;
        if to == self.end() {
            self.restore_carried(&mut state);
        }
        let woken: Vec<_> =
            (from..=to).filter_map(|position| state.waiters.remove(&position)).collect();
        drop(state);
        let passed = self.script.records()[from..to].iter();
        passed.filter(|record| !is_last_word(record)).for_each(|record| self.writer.show(record));
        woken.iter().for_each(|waiter| waiter.notify_waiters());
    }

    fn pass(&self, state: &mut State, record: &Record) {
        match (&record.event, &record.agent) {
            (Event::Resumed(resumed), _) => {
                resumed.carried.iter().for_each(|it| self.restore(state, &it.agent, it.spend));
            }
            (Event::TurnStarted(_), _) => state.last_ending = None,
            (Event::TurnFinished(_), _) => {
                state.last_ending = Some((Instant::now(), record.unix_ms))
            }
            (event, Some(agent)) => {
                event.charge().into_iter().for_each(|it| self.restore(state, agent, it))
            }
            _ => {}
        }
        if self.is_replay && !is_last_word(record) {
            self.writer.copy(record);
        }
    }

    fn restore(&self, state: &State, agent: &str, spend: Spend) {
        // A sub-agent's name starts with its leader's.
        let mut names =
            [agent].into_iter().chain(agent.rmatch_indices('/').map(|(at, _)| &agent[..at]));
        names.find_map(|name| state.accounts.get(name)).unwrap_or(&self.root).restore(spend);
    }

    fn restore_carried(&self, state: &mut State) {
        for carried in std::mem::take(&mut state.carried) {
            self.restore(state, &carried.agent, carried.spend);
        }
    }

    /// Waits until the cursor is at `position` or beyond. Safe to cancel.
    pub(super) async fn reach(&self, position: usize) -> Result<()> {
        let since = Instant::now();
        loop {
            let moved = {
                let mut state = self.state();
                if let Some(divergence) = &state.divergence {
                    return Err(Box::new(divergence.clone()).into());
                }
                if state.cursor >= position {
                    return Ok(());
                }
                Arc::clone(state.waiters.entry(position).or_default()).notified_owned()
            };
            if tokio::time::timeout(LOOK_EVERY, moved).await.is_err() {
                self.look_for_stall(since);
            }
        }
    }

    /// Waits for what will never be handed back, and so returns only with a divergence.
    pub(super) async fn never(&self) -> Error {
        self.reach(usize::MAX).await.err().unwrap_or(Error::Cancelled)
    }

    fn look_for_stall(&self, waiting_since: Instant) {
        let state = self.state();
        let stood = state.moved_at.max(waiting_since).elapsed();
        let gate = self.script.records().get(state.cursor);
        // In a resume, strays are mostly live work that waits for the recording to end.
        let rival = state.strays.iter().find(|stray| {
            gate.is_some_and(|gate| {
                stray.agent.as_deref() == gate.agent.as_deref()
                    && Opening::of(&gate.event).is_some()
            })
        });
        let stray = rival.or(state.strays.first().filter(|_| self.is_replay)).cloned();
        let cursor = state.cursor;
        drop(state);
        if stood < PATIENCE_WITH_A_STRAY {
            return;
        }

        let unit = self.script.unit_at(cursor);
        if let Some(unit) =
            unit.filter(|unit| unit.start == cursor && self.script.was_cut_off(unit))
            && stray.is_none()
        {
            return self.waive(unit.members.iter().copied());
        }
        match (stray, unit) {
            (Some(stray), _) => drop(self.diverge(Divergence::clone(&stray))),
            (None, Some(unit)) if stood > PATIENCE + self.recorded_wait(unit, cursor) => {
                self.diverge(explain::left_out(&self.script, cursor));
            }
            _ => {}
        }
    }

    /// How long the code may have slept, or let a timer run, before the gate at `position`.
    fn recorded_wait(&self, unit: &Unit, position: usize) -> Duration {
        let (gate, before) = (&self.script.records()[position], &self.script.records()[..position]);
        let since = if position == unit.start {
            let is_boundary = |record: &&Record| {
                record.agent == gate.agent || matches!(record.event, Event::Resumed(_))
            };
            before.iter().rfind(is_boundary).or(before.last())
        } else {
            before.get(unit.start)
        };
        Duration::from_millis(since.map_or(0, |record| gate.unix_ms.saturating_sub(record.unix_ms)))
    }

    /// Stops the whole run. Only the first divergence counts, since others follow from it.
    pub(super) fn diverge(&self, divergence: Divergence) -> Error {
        let mut state = self.state();
        let first = state.divergence.get_or_insert(divergence).clone();
        state.waiters.drain().for_each(|(_, waiter)| waiter.notify_waiters());
        Box::new(first).into()
    }

    pub(super) fn verify_end(&self, outcome: &Outcome) -> Result<()> {
        let unfinished = || Some(self.state().cursor).filter(|cursor| *cursor < self.end());
        while let Some(unit) = unfinished().and_then(|cursor| self.script.unit_at(cursor))
            && self.script.was_cut_off(unit)
        {
            self.waive(unit.members.iter().copied());
        }
        let recorded_output = match self.script.records().last().map(|record| &record.event) {
            Some(Event::RunFinished(finished)) => finished.output.as_deref(),
            _ => None,
        };
        let earlier = self.state().divergence.clone();
        let divergence = match (earlier, unfinished(), recorded_output, &outcome.output) {
            (Some(earlier), ..) => earlier,
            _ if outcome.status == Status::Cancelled => return Ok(()),
            (_, Some(cursor), ..) => explain::left_out(&self.script, cursor),
            (_, _, Some(recorded), Some(now)) if recorded != now => {
                explain::other_result(recorded, now)
            }
            _ => return Ok(()),
        };
        Err(self.diverge(divergence))
    }
}

/// The run that plays a recording says for itself how it ended.
fn is_last_word(record: &Record) -> bool {
    matches!(record.event, Event::RunFinished(_))
}
