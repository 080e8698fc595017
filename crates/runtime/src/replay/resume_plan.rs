//! Deciding where a run stopped, and what of it a resume or a fork takes up again.

use std::collections::{BTreeSet, HashMap, HashSet};

use folkmoot_core::clock::unix_ms;
use folkmoot_core::event::{Cognition, Ending, RunFinished};
use folkmoot_core::{Budget, Error, Event, Finish, Record, Status};

use super::index::{Entry, Index};

#[derive(Default)]
pub(super) struct ResumePlan {
    /// The positions of the records that end what is to go on.
    pub(super) withdrawn: BTreeSet<usize>,
    /// The position of the first stop. What the code started after it may have followed from it.
    pub(super) stop: Option<usize>,
}

impl ResumePlan {
    /// A refusal, a cancellation and a wait always stop a run. A failure or a dropped send does only
    /// if the run got no further after it: otherwise trying it again would change all that followed.
    pub(super) fn new(index: &Index, caps: Budget, has_other_caps: bool) -> Self {
        let endings =
            index.entries.iter().enumerate().filter_map(|(at, entry)| match &entry.record.event {
                Event::RunFinished(finished) => Some((at, finished)),
                _ => None,
            });
        let endings: Vec<(usize, &RunFinished)> = endings.collect();
        let mut plan = Self { withdrawn: endings.iter().map(|(at, _)| *at).collect(), stop: None };
        let end = endings.first().map(|(_, finished)| *finished);
        if end.is_some_and(|end| end.status == Status::Completed) {
            return plan;
        }
        // Under the same cap a run could only get less than the cut answer that it has.
        let redoes_cuts =
            has_other_caps || end.is_some_and(|it| it.status == Status::BudgetExhausted);
        let failure = end.filter(|end| end.status == Status::Failed);
        let (last_turns, rejected) = last_and_rejected_turns(index);
        let answered_turns = (0..index.operations.len()).filter(|it| {
            is_top_level(index, *it)
                && index.turn(*it).is_some()
                && index.ending(*it) == Some(Ending::Answered)
        });
        let progress = answered_turns.map(|it| index.start(it)).max().unwrap_or(0);

        let mut goes_on = HashSet::new();
        for (number, operation) in index.operations.iter().enumerate() {
            let (ending, is_turn) = (index.ending(number), index.turn(number).is_some());
            let error = ending.as_ref().and_then(Ending::error);
            let cut_by = index.last_reply(number).and_then(|it| it.cut_by);
            let is_cut =
                cut_by.is_some_and(|it| redoes_cuts && caps.limit(it.cap) != Some(it.limit));
            let is_stop =
                ending.is_none() || is_cut || error.is_some_and(|it| stops_run(it, is_turn));
            let is_dropped = ending == Some(Ending::Abandoned);
            let Some(call) = &index.opening(number).within else {
                let may_pass = error.is_some_and(|it| !is_turn || matches!(it, Error::Model(_)));
                let is_setback = (is_dropped || may_pass) && operation.end > Some(progress);
                let is_cause = rejected.contains(&number)
                    || failure.zip(error).is_some_and(|(end, error)| match &end.cause {
                        Some(cause) => cause == error && (!is_turn || last_turns.contains(&number)),
                        None if is_turn => last_turns.contains(&number),
                        None => {
                            operation.is_legacy
                                && end.error.iter().any(|it| it.contains(&error.to_string()))
                        }
                    });
                if is_stop || is_setback || is_cause {
                    plan.reopen(index, number, is_cut || is_cause);
                    plan.stop = plan.stop.into_iter().chain(operation.end).min();
                    goes_on.insert(number);
                }
                continue;
            };
            let root = index.entries[index.start(number)].root;
            let is_awaited = root.is_some_and(|root| goes_on.contains(&root))
                && index.calls.get(call).is_some_and(|call| !call.is_finished)
                && (!is_turn || last_turns.contains(&number));
            if is_awaited && (is_stop || is_dropped || matches!(error, Some(Error::Runaway(_)))) {
                plan.reopen(index, number, is_cut);
            }
        }
        plan
    }

    /// Withdraws the end of `operation` and the failures of its last model calls, or with
    /// `asks_again` a last reply that is of no use.
    fn reopen(&mut self, index: &Index, operation: usize, asks_again: bool) {
        let steps = &index.operations[operation].steps;
        self.withdrawn.extend(index.operations[operation].end);
        let event = |position: &usize| &index.record(*position).event;
        let is_progress = |at: &&usize| {
            matches!(event(at), Event::ModelReplied(_) | Event::Cognition(Cognition::Compressed(_)))
        };
        let since_progress = steps.iter().rev().take_while(|at| !is_progress(at));
        self.withdrawn
            .extend(since_progress.filter(|at| matches!(event(at), Event::ModelFailed(_))));

        let last_call = steps
            .iter()
            .rev()
            .map(event)
            .find(|it| matches!(it, Event::ModelRequested(_) | Event::ModelReplied(_)));
        let mut since_reply = steps.iter().rev().take_while(|at| !is_progress(at));
        let has_run_tools = since_reply.any(|at| matches!(event(at), Event::ToolStarted(_)));
        if let Some(Event::ModelReplied(replied)) = last_call.filter(|_| asks_again)
            && (replied.cut_by.is_some()
                || replied.message.tool_calls().next().is_none()
                || (replied.finish == Finish::Truncated && !has_run_tools))
            && let Some(request) =
                steps.iter().position(|at| event(at).effect() == Some(replied.effect))
        {
            self.withdrawn.extend(&steps[request..]);
            self.withdrawn.extend(remote_work(index, operation, steps[request]));
        }
    }
}

fn is_top_level(index: &Index, operation: usize) -> bool {
    index.opening(operation).within.is_none()
}

fn stops_run(error: &Error, is_turn: bool) -> bool {
    match error {
        Error::Cancelled | Error::Budget(_) | Error::Waiting(_) => true,
        Error::Runaway(_) => false,
        _ => is_turn && !error.is_agents_own(),
    }
}

/// The last turn of each agent, and the turns that the code could not go on from.
fn last_and_rejected_turns(index: &Index) -> (HashSet<usize>, HashSet<usize>) {
    let (mut last, mut rejected) = (HashMap::new(), HashSet::new());
    for entry in &index.entries {
        let last = last.entry(&entry.record.agent).or_insert(None);
        match &entry.record.event {
            Event::TurnStarted(_) => *last = entry.operation,
            Event::TurnRejected(_) => rejected.extend(*last),
            // Release 0.1.0 had only a team's note of it.
            Event::Note(note) if note.kind == "member_failed" && note.data["optional"] == false => {
                rejected.extend(last.filter(|it| index.operations[*it].is_legacy));
            }
            _ => {}
        }
    }
    (last.into_values().flatten().collect(), rejected)
}

/// The positions of a worker's records for the last model call of `operation`, which is at `request`.
fn remote_work(index: &Index, operation: usize, request: usize) -> impl Iterator<Item = usize> {
    let prefix = format!("{}/", index.opening(operation).agent.as_deref().unwrap_or_default());
    let nested =
        index.entries[request].root.into_iter().flat_map(|it| &index.operations[it].nested);
    nested.copied().filter(move |at| {
        *at > request && index.record(*at).agent.as_ref().is_some_and(|it| it.starts_with(&prefix))
    })
}

/// What a fork at `step` takes from its parent, numbered to follow its own first record: the turns
/// before that step, and all else that the code had started by then.
pub(super) fn reused_by_fork(index: &Index, step: u32) -> Vec<Record> {
    let is_step = |it: &usize| is_top_level(index, *it) && index.turn(*it).is_some();
    let first_new =
        (0..index.operations.len()).filter(is_step).nth(step.saturating_sub(1) as usize);
    let fork_point = first_new.map_or(usize::MAX, |operation| index.start(operation));

    // The fork has a budget of its own, so what stopped its parent does not bind it.
    let mut plan = ResumePlan::default();
    for operation in 0..index.operations.len() {
        let ending = index.ending(operation);
        let is_awaited = index
            .opening(operation)
            .within
            .iter()
            .all(|call| index.calls.get(call).is_some_and(|call| !call.is_finished));
        let is_cut = index.last_reply(operation).is_some_and(|reply| reply.cut_by.is_some());
        if is_awaited
            && (is_cut
                || ending.as_ref().and_then(Ending::error).is_some_and(|it| stops_run(it, true)))
        {
            plan.reopen(index, operation, is_cut);
        }
        // A worker's unfinished task is the parent's.
        let last_call = index.operations[operation].steps.iter().rev().find(|at| {
            matches!(index.record(**at).event, Event::ModelRequested(_) | Event::ModelReplied(_))
        });
        if let Some(request) = last_call.filter(|at| !index.record(**at).event.is_outcome()) {
            plan.withdrawn.extend(remote_work(index, operation, *request));
        }
    }

    let reused = index.entries.iter().enumerate().filter(|(position, entry)| {
        let is_of_its_run = matches!(
            entry.record.event,
            Event::RunStarted(_)
                | Event::Resumed(_)
                | Event::Revised(_)
                | Event::RunFinished(_)
                | Event::BudgetWaited(_)
                | Event::AttemptStarted(_)
                | Event::AttemptFailed(_)
                | Event::Unknown
        );
        entry.root.map_or(*position, |root| index.start(root)) < fork_point
            && !is_of_its_run
            && !plan.withdrawn.contains(position)
    });
    let copy = |(seq, (_, entry)): (u64, (usize, &Entry))| {
        let mut record = Record::clone(&entry.record).reused();
        (record.seq, record.unix_ms) = (seq, unix_ms());
        if let Event::TurnStarted(started) = &mut record.event {
            started.reused = true;
        }
        record
    };
    (2..).zip(reused).map(copy).collect()
}
