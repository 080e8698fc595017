//! The timers for code that the pool does not drive.
//!
//! Such code may sleep, or wait for something of its own, so that it has stopped for good can only
//! be suspected. Nothing is started again or paid for on that suspicion: it ends the run, or sets
//! work aside that is restored when it is asked for.

use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::{Event, Record};
use tokio::time::Instant;

use super::cursor::Stall;
use super::index::Index;

/// How long the code may take to ask again for work that it need not ask for.
const PATIENCE_WITH_OPTIONAL: Duration = Duration::from_millis(50);
/// How long the cursor may stand while the code asks for something that was not recorded. The
/// loser of a `select!` does that innocently, but is dropped at once.
const PATIENCE_WITH_UNMATCHED: Duration = Duration::from_secs(2);
/// How much longer than in the recording the code may take to do the next thing.
const PATIENCE: Duration = Duration::from_secs(5);
/// The most that the gap between two endings is kept up. Spawned sends that ended apart must not
/// end together now, or a `select!` over their handles would pick at random.
const LONGEST_GAP: Duration = Duration::from_millis(50);

pub(super) struct Watchdog {
    moved_at: Instant,
    /// When the latest turn ended, now and in the recording, if none has started since.
    last_ending: Option<(Instant, u64)>,
}

impl Watchdog {
    pub(super) fn new() -> Self {
        Self { moved_at: Instant::now(), last_ending: None }
    }

    /// Notes that the cursor has passed `record`.
    pub(super) fn passed(&mut self, record: &Record) {
        self.moved_at = Instant::now();
        match record.event {
            Event::TurnStarted(_) => self.last_ending = None,
            Event::TurnFinished(_) => self.last_ending = Some((self.moved_at, record.unix_ms)),
            _ => {}
        }
    }

    /// When a turn may end whose end was recorded at `unix_ms`.
    pub(super) fn ending_due(&self, unix_ms: u64) -> Option<Instant> {
        let (at, recorded_ms) = self.last_ending?;
        Some(at + Duration::from_millis(unix_ms.saturating_sub(recorded_ms)).min(LONGEST_GAP))
    }

    /// Whether the code seems to have stopped for good, as one who has waited `since` sees it.
    pub(super) fn suspects(
        &self,
        index: &Index,
        at: usize,
        stall: Stall,
        is_unmatched: bool,
        since: Instant,
    ) -> bool {
        let stood = self.moved_at.max(since).elapsed();
        match stall {
            Stall::Optional(_) => stood >= PATIENCE_WITH_OPTIONAL,
            _ if stood < PATIENCE_WITH_UNMATCHED => false,
            Stall::Required(operation) if !is_unmatched => {
                stood > PATIENCE + recorded_wait(index, operation, at)
            }
            Stall::AtEnd => is_unmatched,
            Stall::Required(_) | Stall::CutOff(_) => true,
        }
    }
}

/// Waits for `moved`, and calls `look` now and then with the time at which the wait began.
pub(super) async fn watch(moved: impl Future<Output = ()>, look: impl Fn(Instant)) {
    let (mut moved, since) = (std::pin::pin!(moved), Instant::now());
    while tokio::time::timeout(PATIENCE_WITH_OPTIONAL, &mut moved).await.is_err() {
        look(since);
    }
}

/// How long the code may have slept, or let a timer run, before the step at `position`.
fn recorded_wait(index: &Index, operation: usize, position: usize) -> Duration {
    let step = index.record(position);
    let since = match index.start(operation) {
        start if start < position => Some(index.record(start)),
        _ => {
            let mut before = index.entries[..position].iter().map(|entry| &entry.record);
            let is_boundary = |record: &&Arc<Record>| {
                record.agent == step.agent || matches!(record.event, Event::Resumed(_))
            };
            before.clone().rfind(is_boundary).or(before.next_back())
        }
    };
    Duration::from_millis(since.map_or(0, |record| step.unix_ms.saturating_sub(record.unix_ms)))
}
