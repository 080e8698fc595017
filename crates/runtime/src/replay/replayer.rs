//! The recording of a run, as all of its tasks share it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use folkmoot_core::event::AgentAdded;
use folkmoot_core::{Divergence, Error, Event, Ledger, Record, Result, Spend, Status};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::cursor::{Progress, Stall};
use super::playback::{Playback, under};
use super::watchdog::{self, Watchdog};
use super::{diff, driver};
use crate::conversation::Conversation;
use crate::journal::{JournalWriter, Origin};

pub(crate) struct Replayer {
    pub(super) state: Mutex<State>,
    pub(super) writer: Arc<JournalWriter>,
    is_replay: bool,
    is_live: AtomicBool,
    /// How many calls of [`drive`](Self::drive) are under way.
    drivers: AtomicUsize,
}

pub(super) struct State {
    pub(super) playback: Playback,
    /// Those who wait for the cursor to reach a position.
    waiters: BTreeMap<usize, Arc<Notify>>,
    /// What the code waits to do that the recording does not hold.
    pub(super) unmatched: Vec<Arc<Divergence>>,
    divergence: Option<Divergence>,
    pub(super) watchdog: Watchdog,
}

impl Replayer {
    pub(crate) fn new(playback: Playback, writer: Arc<JournalWriter>, is_replay: bool) -> Self {
        let (waiters, unmatched, divergence) = Default::default();
        let state = Mutex::new(State {
            playback,
            waiters,
            unmatched,
            divergence,
            watchdog: Watchdog::new(),
        });
        Self {
            state,
            writer,
            is_replay,
            is_live: AtomicBool::new(false),
            drivers: AtomicUsize::new(0),
        }
    }

    /// Whether the run will never be live.
    pub(crate) fn is_replay(&self) -> bool {
        self.is_replay
    }

    pub(crate) fn is_live(&self) -> bool {
        self.is_live.load(Ordering::Acquire)
    }

    pub(super) fn is_driven(&self) -> bool {
        self.drivers.load(Ordering::Relaxed) > 0
    }

    /// Runs `code`, which is all that uses the pool and waits for nothing else.
    pub(crate) async fn drive<F: Future>(&self, code: F) -> F::Output {
        self.drivers.fetch_add(1, Ordering::Relaxed);
        let _driving = scopeguard::guard((), |()| _ = self.drivers.fetch_sub(1, Ordering::Relaxed));
        let is_playing = || {
            let state = self.state.lock();
            !self.is_live() && state.divergence.is_none() && !self.writer.is_closed()
        };
        driver::drive(code, is_playing, || self.resolve_stall(self.state.lock())).await
    }

    /// Says where the recording's charges to `agent` go.
    pub(crate) fn enrol(&self, agent: &Arc<str>, ledger: &Arc<dyn Ledger>) {
        self.state.lock().playback.accounts.insert(Arc::clone(agent), Arc::clone(ledger));
    }

    /// What the recording has charged `agent` and its sub-agents so far.
    pub(crate) fn spent_under(&self, agent: &str) -> Spend {
        self.state.lock().playback.restored_under(agent)
    }

    /// How many of a worker's records the journal has under `agent`.
    pub(crate) fn remote_records(&self, agent: &str) -> usize {
        under(&self.state.lock().playback.cursor.index.remote_records, agent).sum()
    }

    /// Whether the recording has a turn of `agent` that the code has yet to ask for.
    pub(crate) fn has_turn_left(&self, agent: &Arc<str>) -> bool {
        let cursor = &self.state.lock().playback.cursor;
        cursor.unclaimed(&(Some(Arc::clone(agent)), None)).any(|it| cursor.index.turn(it).is_some())
    }

    /// The last step that this turn has or had.
    pub(crate) fn last_step(&self, agent: &Arc<str>, turn: u32) -> u32 {
        self.state.lock().playback.last_steps.get(&(Arc::clone(agent), turn)).copied().unwrap_or(0)
    }

    /// Records how the code has set an agent up, once the run is live and if that is news.
    pub(crate) fn describe(&self, origin: Origin, agent: AgentAdded) {
        let mut state = self.state.lock();
        if self.is_live() {
            let written = state.playback.describe(&self.writer, &origin, agent);
            drop(state);
            return written.iter().for_each(|record| self.writer.show(record));
        }
        state.playback.agents.extend(origin.agent.map(|name| (name, agent)));
    }

    /// Takes a record of the code's own, such as a note, unless it is to be written now.
    pub(crate) fn take(&self, origin: &Origin, event: Event) -> Option<Event> {
        let playback = &mut self.state.lock().playback;
        let cursor = &mut playback.cursor;
        if cursor.take_remark(&(origin.agent.clone(), origin.within()), &event) {
            return None;
        }
        if self.is_live() {
            return Some(event);
        }
        // Before the stop, the recording has the code's remark in the words of that time.
        if cursor.position >= cursor.optional_from || matches!(event, Event::TurnFinished(_)) {
            playback.deferred.push((origin.clone(), event));
        }
        None
    }

    /// Applies to `conversation` what the cursor has passed of the agent's history, after the
    /// `applied` entries that it has.
    pub(crate) fn catch_up(
        &self,
        agent: &Arc<str>,
        applied: &mut usize,
        conversation: &mut Conversation,
    ) {
        let Playback { cursor, changed_at, .. } = &self.state.lock().playback;
        let history = cursor.index.histories.get(agent).into_iter().flatten().skip(*applied);
        for position in history.take_while(|at| **at < cursor.position) {
            *applied += 1;
            let steps = cursor.index.entries[*position]
                .operation
                .map(|it| &cursor.index.operations[it].steps);
            let positions = steps.map_or(std::slice::from_ref(position), Vec::as_slice);
            for position in positions.iter().filter(|at| !cursor.is_set_aside(**at)) {
                conversation.apply(&cursor.index.record(*position).event);
                if position < changed_at {
                    conversation.forget_usage();
                }
            }
        }
    }

    /// The records that the cursor has passed after the first `seen`, each with whether it is a
    /// worker's.
    pub(crate) fn passed(&self, seen: &mut usize) -> Vec<(Arc<Record>, bool)> {
        let cursor = &self.state.lock().playback.cursor;
        let positions = std::mem::replace(seen, cursor.position)..cursor.position;
        let entries =
            positions.filter(|at| !cursor.is_set_aside(*at)).map(|at| &cursor.index.entries[at]);
        entries.map(|entry| (Arc::clone(&entry.record), entry.is_remote)).collect()
    }

    /// Moves the cursor as far as it can go, and says whether that woke anybody.
    pub(super) fn advance(&self, mut state: MutexGuard<'_, State>) -> bool {
        let State { playback, waiters, watchdog, divergence, .. } = &mut *state;
        let mut shown = playback.cursor.advance();
        for record in &shown {
            playback.charge(record);
            watchdog.passed(record);
        }
        if playback.cursor.is_at_end() && !self.is_replay && !self.is_live() && divergence.is_none()
        {
            shown.extend(playback.go_live(&self.writer).into_iter().map(Arc::new));
            self.is_live.store(true, Ordering::Release);
        }
        let later = waiters.split_off(&(playback.cursor.position + 1));
        let woken = std::mem::replace(waiters, later);
        drop(state);
        // The run that plays a recording says for itself how it ended.
        let shown = shown.iter().filter(|record| !matches!(record.event, Event::RunFinished(_)));
        shown.for_each(|record| self.writer.show(record));
        woken.values().for_each(|waiter| waiter.notify_waiters());
        !woken.is_empty()
    }

    /// Waits until the cursor is at `position` or beyond. Safe to cancel.
    pub(super) async fn reach(&self, position: usize) -> Result<()> {
        loop {
            let moved = {
                let mut state = self.state.lock();
                if let Some(divergence) = &state.divergence {
                    return Err(Box::new(divergence.clone()).into());
                }
                if state.playback.cursor.position >= position {
                    return Ok(());
                }
                Arc::clone(state.waiters.entry(position).or_default()).notified_owned()
            };
            match self.is_driven() {
                true => moved.await,
                false => watchdog::watch(moved, |since| self.look_for_stall(since)).await,
            }
        }
    }

    fn look_for_stall(&self, since: Instant) {
        let state = self.state.lock();
        let (cursor, is_unmatched) = (&state.playback.cursor, self.culprit(&state).is_some());
        if state.watchdog.suspects(
            &cursor.index,
            cursor.position,
            cursor.stall(),
            is_unmatched,
            since,
        ) {
            self.resolve_stall(state);
        }
    }

    /// The unmatched request that explains why the cursor stands, if one does. In a resume, most of
    /// them are live work that waits for the recording to end.
    fn culprit(&self, state: &State) -> Option<Arc<Divergence>> {
        let cursor = &state.playback.cursor;
        let next =
            cursor.index.entries.get(cursor.position).map(|entry| entry.record.agent.as_deref());
        let rival = state.unmatched.iter().find(|it| Some(it.agent.as_deref()) == next);
        rival.or(state.unmatched.first().filter(|_| self.is_replay)).cloned()
    }

    /// Acts on the knowledge that the code will do nothing more until the cursor moves.
    fn resolve_stall<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        let culprit = self.culprit(&state).map(Arc::unwrap_or_clone);
        let cursor = &mut state.playback.cursor;
        let divergence = match (cursor.stall(), culprit) {
            (Stall::Optional(_), _) => loop {
                let cursor = &mut state.playback.cursor;
                let Stall::Optional(operation) = cursor.stall() else { return };
                cursor.set(operation, Progress::SetAside);
                if self.advance(state) {
                    return;
                }
                state = self.state.lock();
            },
            (_, Some(unmatched)) => unmatched,
            (Stall::CutOff(operation), None) => {
                cursor.set(operation, Progress::Released);
                self.advance(state);
                return;
            }
            (Stall::Required(operation), None) => {
                diff::left_out(&cursor.index, operation, cursor.position)
            }
            (Stall::AtEnd, None) if self.is_replay => Divergence::new(
                None,
                None,
                "the code waits for more than the recording has".into(),
                String::new(),
            ),
            (Stall::AtEnd, None) => {
                self.advance(state);
                return;
            }
        };
        drop(state);
        self.diverge(divergence);
    }

    /// Stops the whole run. Only the first divergence counts, since others follow from it.
    pub(super) fn diverge(&self, divergence: Divergence) -> Error {
        let mut state = self.state.lock();
        let first = state.divergence.get_or_insert(divergence).clone();
        std::mem::take(&mut state.waiters).values().for_each(|waiter| waiter.notify_waiters());
        Box::new(first).into()
    }

    /// Checks that a run that ends so has done all that its recording holds.
    pub(crate) fn verify_end(&self, status: Status, output: Option<&str>) -> Result<()> {
        if status == Status::Cancelled && self.state.lock().divergence.is_none() && !self.is_replay
        {
            return Ok(());
        }
        self.advance(self.state.lock());
        loop {
            let state = self.state.lock();
            let cursor = &state.playback.cursor;
            let recorded = match cursor.index.entries.last().map(|entry| &entry.record.event) {
                Some(Event::RunFinished(finished)) => finished.output.as_deref(),
                _ => None,
            };
            let divergence = match (&state.divergence, cursor.stall(), recorded.zip(output)) {
                (Some(earlier), ..) => earlier.clone(),
                (_, Stall::Required(_), _) if status == Status::Cancelled => return Ok(()),
                (_, Stall::AtEnd, Some((recorded, now)))
                    if recorded != now && status != Status::Cancelled =>
                {
                    Divergence::new(
                        None,
                        None,
                        "the run's result has changed".into(),
                        diff::diff(recorded, now),
                    )
                }
                (_, Stall::AtEnd, _) => return Ok(()),
                _ => {
                    self.resolve_stall(state);
                    continue;
                }
            };
            drop(state);
            return Err(self.diverge(divergence));
        }
    }
}
