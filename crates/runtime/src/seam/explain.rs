//! Saying how a run differs from its recording.

use std::time::Duration;

use folkmoot_core::event::{Ending, SharedOp};
use folkmoot_core::{Divergence, Event};
use similar::TextDiff;

use super::script::{Opening, Scope, Script};

/// A unified diff from `recorded` to `now`.
pub(super) fn diff(recorded: &str, now: &str) -> String {
    TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(recorded, now)
        .unified_diff()
        .missing_newline_hint(false)
        .header("recorded", "now")
        .to_string()
}

pub(super) fn ending(ending: &Ending) -> String {
    match ending.error() {
        Some(error) => format!("the turn fails: {error}"),
        None if *ending == Ending::Answered => "the turn ends with an answer".to_owned(),
        None => "the turn is dropped".to_owned(),
    }
}

fn opening(opening: Opening<'_>) -> String {
    match opening {
        Opening::Turn(input) => format!("[user]\n{}\n", input.text()),
        Opening::Shared(op) => format!("{}\n", serde_json::json!(op)),
    }
}

fn turn_of(event: &Event) -> Option<u32> {
    match event {
        Event::TurnStarted(started) => Some(started.turn),
        _ => None,
    }
}

fn name(scope: &Scope) -> Option<String> {
    scope.as_deref().map(str::to_owned)
}

/// The code does `now`, where its scope's next unit, if any, starts at `expected`.
pub(super) fn stray(
    script: &Script,
    scope: &Scope,
    now: Opening<'_>,
    expected: Option<usize>,
) -> Divergence {
    let expected = expected.map(|position| script.event(position));
    let recorded = expected.and_then(Opening::of);
    let what = match (recorded, now) {
        (Some(Opening::Turn(_)), Opening::Turn(_)) => "the message that it is sent has changed",
        (_, Opening::Turn(_)) => "it is sent a message that the recording does not have",
        (_, Opening::Shared(SharedOp::Effect { .. })) => {
            "the code has an effect that was not recorded"
        }
        (_, Opening::Shared(_)) => "the channel or store is used in a way that was not recorded",
    };
    let next_turn = || (1..).find(|turn| script.turn(scope, *turn).is_none());
    let turn =
        expected.and_then(turn_of).or_else(|| matches!(now, Opening::Turn(_)).then(next_turn)?);
    let diff = diff(&recorded.map(opening).unwrap_or_default(), &opening(now));
    Divergence::new(name(scope), turn, what.to_owned(), diff)
}

/// The code never does what is recorded at `position`.
pub(super) fn left_out(script: &Script, position: usize) -> Divergence {
    let start = script.unit_at(position).map_or(position, |unit| unit.start);
    let what = match start == position {
        true => "the recording has this, and the code no longer does it",
        false => "the code no longer waits for this, or drops it, as it did",
    };
    let record = &script.records()[start];
    let recorded = Opening::of(&record.event).map(opening).unwrap_or_default();
    Divergence::new(
        name(&record.agent),
        turn_of(&record.event),
        what.to_owned(),
        diff(&recorded, ""),
    )
}

pub(super) fn other_result(recorded: &str, now: &str) -> Divergence {
    Divergence::new(None, None, "the run's result has changed".to_owned(), diff(recorded, now))
}
