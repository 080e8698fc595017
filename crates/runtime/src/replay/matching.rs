//! Whether what the code asks for is what the recording holds.

use folkmoot_core::event::{Ending, SharedOp, SharedRequested, TurnStarted};
use folkmoot_core::{Event, Message, Record, Spend};
use serde_json::Value;

use super::index::Index;
use crate::answer::Answer;
use crate::digest;

/// What release 0.1.0 put between the input of a typed send and its schema.
const LEGACY_SCHEMA_REQUEST: &str = "\n\nAnswer with JSON alone, matching this JSON Schema:\n";

/// Takes an answer as the result of a send, or says what the model must mend.
pub(crate) type OutputParser<'a> = &'a (dyn Fn(&Answer) -> Result<(), String> + Sync);

/// Something that the code starts.
#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    /// A turn, as it would be recorded.
    Turn(&'a TurnStarted, OutputParser<'a>),
    Shared(&'a SharedOp),
}

/// Why an operation is not the one that is asked for.
pub(super) enum Mismatch {
    OtherOperation,
    /// It is the same send, but its answer is no longer taken, for this reason.
    UnfitAnswer(String),
}

/// Checks `request` against `operation`. `is_in_order` says that the code has done nothing new yet,
/// so that an agent's next turn may be known by its place alone.
pub(super) fn check(
    index: &Index,
    operation: usize,
    request: Request<'_>,
    is_in_order: bool,
) -> Result<(), Mismatch> {
    let is_legacy = index.operations[operation].is_legacy;
    let is_same = match (&index.opening(operation).event, request) {
        (Event::TurnStarted(recorded), Request::Turn(now, _)) => {
            (is_in_order && (recorded.reused || (is_legacy && now.key.is_some())))
                || is_same_send(recorded, now, is_legacy)
        }
        // How long a chain it is part of depends on what its sender has read by then.
        (
            Event::SharedRequested(SharedRequested {
                op: SharedOp::Send { draft: recorded }, ..
            }),
            Request::Shared(SharedOp::Send { draft }),
        ) => {
            (&recorded.recipient, &recorded.kind, &recorded.content)
                == (&draft.recipient, &draft.kind, &draft.content)
        }
        (Event::SharedRequested(recorded), Request::Shared(now)) => {
            recorded.op == *now || (is_legacy && is_narrower_effect(&recorded.op, now))
        }
        _ => false,
    };
    match request {
        _ if !is_same => Err(Mismatch::OtherOperation),
        Request::Turn(_, parse) if index.ending(operation) == Some(Ending::Answered) => {
            let answer =
                answer(index.steps(operation).map(|it| &**it)).ok_or(Mismatch::OtherOperation)?;
            parse(&answer).map_err(Mismatch::UnfitAnswer)
        }
        _ => Ok(()),
    }
}

/// The last reply among a turn's records, with what the turn cost.
pub(super) fn answer<'a>(steps: impl Iterator<Item = &'a Record>) -> Option<Answer> {
    let (mut reply, mut spend) = (None, Spend::default());
    for record in steps {
        spend += record.event.charge().unwrap_or_default();
        if let Event::ModelReplied(replied) = &record.event {
            reply = Some(replied);
        }
    }
    Some(Answer::new(reply?, spend))
}

fn is_same_send(recorded: &TurnStarted, now: &TurnStarted, is_legacy: bool) -> bool {
    let arguments = match is_legacy {
        true => recorded
            .input
            .text()
            .rsplit_once(LEGACY_SCHEMA_REQUEST)
            .map(|(own, _)| digest::of_json(&Message::user(own))),
        false => recorded.arguments.clone(),
    };
    (arguments.is_some() && (&recorded.key, &arguments) == (&now.key, &now.arguments))
        || recorded.input == now.input
}

/// Whether `now` is the factory's effect `recorded`, whose input has gained fields since 0.1.0.
fn is_narrower_effect(recorded: &SharedOp, now: &SharedOp) -> bool {
    let (SharedOp::Effect { name, input }, SharedOp::Effect { name: new_name, input: new_input }) =
        (recorded, now)
    else {
        return false;
    };
    name == new_name && name.starts_with("factory.") && is_within(input, new_input)
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match part.as_object() {
        Some(fields) => fields.iter().all(|(key, part)| is_within(part, &whole[key])),
        None => part == whole,
    }
}
