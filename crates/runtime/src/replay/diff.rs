//! Saying how a run differs from its recording.

use std::fmt::Write;
use std::time::Duration;

use folkmoot_core::event::{AgentAdded, Prompt, SharedOp};
use folkmoot_core::{Divergence, Record};
use similar::TextDiff;

use super::index::{AgentName, Index};
use super::matching::{Mismatch, Request};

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

/// The diff of what the user owns of an agent, if that has changed. Built-in tools count by their
/// names, and a setting only if both have it.
pub(super) fn of_agents(recorded: &AgentAdded, now: &AgentAdded) -> Option<String> {
    let is_built_in = |name: &str| now.tools.iter().any(|it| it.is_built_in && it.name == name);
    let text = |agent: &AgentAdded| {
        let mut prompt = Prompt::of(agent);
        let mut tools: Vec<_> = std::mem::take(&mut prompt.tools).to_vec();
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        let mut text = prompt.to_string();
        for tool in tools {
            let _ = match is_built_in(&tool.name) {
                true => writeln!(text, "[tool {}]", tool.name),
                false => {
                    writeln!(text, "[tool {}] {}\n{}", tool.name, tool.description, tool.parameters)
                }
            };
        }
        if let Some(steps) = recorded.max_steps.and(agent.max_steps) {
            let _ = writeln!(text, "[max_steps] {steps}");
        }
        let is_shared =
            |name: &String| recorded.settings.contains_key(name) && now.settings.contains_key(name);
        for (name, value) in &agent.settings {
            if is_shared(name) && !value.is_empty() {
                let _ = writeln!(text, "[{name}]\n{value}");
            }
        }
        text
    };
    let (recorded, now) = (text(recorded), text(now));
    (recorded != now).then(|| diff(&recorded, &now))
}

fn opening(index: &Index, operation: usize) -> String {
    let turn = index.turn(operation).map(|turn| format!("[user]\n{}\n", turn.input.text()));
    turn.unwrap_or_else(|| format!("{}\n", serde_json::json!(index.shared_op(operation))))
}

/// A divergence at `operation`.
pub(super) fn at(index: &Index, operation: usize, what: &str, diff: String) -> Divergence {
    let Record { agent, .. } = index.opening(operation);
    let turn = index.turn(operation).map(|started| started.turn);
    Divergence::new(agent.as_deref().map(str::to_owned), turn, what.to_owned(), diff)
}

/// The code asks for `now`, where the agent's next recorded operation, if any, is `expected`.
pub(super) fn unmatched(
    index: &Index,
    agent: &AgentName,
    (now, mismatch): (Request<'_>, Mismatch),
    expected: Option<usize>,
) -> Divergence {
    let expected_turn = expected.and_then(|operation| index.turn(operation));
    let what = match (now, mismatch) {
        (_, Mismatch::UnfitAnswer(problem)) => {
            &format!("its recorded answer no longer fits ({problem})")
        }
        (Request::Turn(..), _) if expected_turn.is_some() => {
            "the message that it is sent has changed"
        }
        (Request::Turn(..), _) => "it is sent a message that the recording does not have",
        (Request::Shared(SharedOp::Effect { .. }), _) => {
            "the code has an effect that was not recorded"
        }
        (Request::Shared(_), _) => "the channel or store is used in a way that was not recorded",
    };
    let (turn, now) = match now {
        Request::Turn(started, _) => {
            let history =
                agent.as_ref().and_then(|it| index.histories.get(it)).into_iter().flatten();
            let last = history.rev().find_map(|at| index.turn(index.entries[*at].operation?));
            let turn = expected_turn.map_or(last.map_or(0, |it| it.turn) + 1, |it| it.turn);
            (Some(turn), format!("[user]\n{}\n", started.input.text()))
        }
        Request::Shared(op) => (None, format!("{}\n", serde_json::json!(op))),
    };
    let diff = diff(&expected.map(|it| opening(index, it)).unwrap_or_default(), &now);
    Divergence::new(agent.as_deref().map(str::to_owned), turn, what.to_owned(), diff)
}

/// The code does not take the step of `operation` at `position`.
pub(super) fn left_out(index: &Index, operation: usize, position: usize) -> Divergence {
    let what = match index.start(operation) == position {
        true => "the recording has this, and the code no longer does it",
        false => "the code no longer waits for this, or drops it, as it did",
    };
    at(index, operation, what, diff(&opening(index, operation), ""))
}
