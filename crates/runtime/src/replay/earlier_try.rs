//! The tool calls of turns that were set aside.
//!
//! A verdict on an unfinished debate is asked for again when the debate is finished. While the model
//! then calls the same tools as in its earlier try, they do not run a second time.

use std::sync::Arc;

use folkmoot_core::event::{EffectId, SharedOp, SharedOutcome, ToolFinished};
use folkmoot_core::{Event, Message, Record};

use super::index::Index;
use super::replayer::Replayer;

/// Which set-aside turns are earlier tries of the present one.
pub(crate) enum EarlierTries {
    /// The agent's that have this key, or without a key this number.
    OfSend { agent: Arc<str>, key: Option<String>, turn: u32 },
    /// Those in these calls of a sub-agent.
    InCalls(Vec<EffectId>),
}

/// What earlier tries made of a tool call.
#[derive(Default)]
pub(crate) struct EarlierCall {
    /// Each time that it was started.
    pub(crate) starts: Vec<EffectId>,
    pub(crate) finished: Option<ToolFinished>,
    /// What the finished call did to the channel and the store, and in whose name.
    pub(crate) shared: Vec<(Option<Arc<str>>, SharedOp, SharedOutcome)>,
}

impl Replayer {
    /// Looks for the tool call number `call` of the last of `messages`.
    pub(crate) fn earlier_call(
        &self,
        tries: &EarlierTries,
        messages: &[Message],
        call: u32,
    ) -> EarlierCall {
        let (state, mut earlier) = (self.state.lock(), EarlierCall::default());
        let (set_aside, index) = (&state.playback.set_aside, &state.playback.set_aside.index);
        let turns: Vec<usize> = match tries {
            EarlierTries::OfSend { agent, key, turn } => {
                let is_try = |it: &usize| {
                    index
                        .turn(*it)
                        .is_some_and(|it| it.key == *key && (key.is_some() || it.turn == *turn))
                };
                set_aside.unclaimed(&(Some(Arc::clone(agent)), None)).filter(is_try).collect()
            }
            EarlierTries::InCalls(calls) => {
                let is_try = |it: &usize| {
                    index.opening(*it).within.as_ref().is_some_and(|it| calls.contains(it))
                };
                (0..if calls.is_empty() { 0 } else { index.operations.len() })
                    .filter(is_try)
                    .collect()
            }
        };
        for turn in turns {
            let Some(started) =
                same_tool_call(index, turn, messages, call).and_then(Record::effect_id)
            else {
                continue;
            };
            for record in index.steps(turn) {
                if let Event::ToolFinished(finished) = &record.event
                    && finished.effect == started.effect
                {
                    (earlier.finished, earlier.shared) =
                        (Some(finished.clone()), shared_in(index, turn, &started));
                }
            }
            earlier.starts.push(started);
        }
        earlier
    }
}

/// The start of the tool call `call` in `turn`, if that turn's model had made the same calls as are
/// in `messages`, up to that one.
fn same_tool_call<'a>(
    index: &'a Index,
    turn: usize,
    messages: &[Message],
    call: u32,
) -> Option<&'a Record> {
    let calls = |message: &Message| -> Vec<(String, String)> {
        message.tool_calls().map(|it| (it.name.clone(), it.arguments.clone())).collect()
    };
    let mut steps = index.steps(turn);
    for now in messages.iter().map(calls).filter(|calls| !calls.is_empty()) {
        let recorded = steps.find_map(|record| match &record.event {
            Event::ModelReplied(replied) => {
                Some(calls(&replied.message)).filter(|it| !it.is_empty())
            }
            _ => None,
        });
        recorded.filter(|recorded| *recorded == now)?;
    }
    let mut steps = steps.take_while(|record| !matches!(record.event, Event::ModelReplied(_)));
    steps
        .find(|it| matches!(&it.event, Event::ToolStarted(it) if it.place.call == Some(call)))
        .map(Arc::as_ref)
}

fn shared_in(
    index: &Index,
    turn: usize,
    call: &EffectId,
) -> Vec<(Option<Arc<str>>, SharedOp, SharedOutcome)> {
    let (mut calls, mut shared) = (vec![Some(call.clone())], Vec::new());
    let root = index.entries[index.start(turn)].root.into_iter();
    for entry in root.flat_map(|it| &index.operations[it].nested).map(|at| &index.entries[*at]) {
        match (&entry.record.event, entry.operation.and_then(|it| index.shared_op(it))) {
            _ if !calls.contains(&entry.record.within) => {}
            (Event::ToolStarted(_), _) => calls.push(entry.record.effect_id()),
            (Event::SharedFinished(it), Some(op)) => {
                shared.push((entry.record.agent.clone(), op.clone(), it.outcome.clone()))
            }
            _ => {}
        }
    }
    shared
}
