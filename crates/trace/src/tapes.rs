//! Turning a journal into what a pool needs to replay, resume or fork it.

mod spares;
mod stop;

use std::collections::HashSet;

use folkmoot_core::event::{Carried, Parent};
use folkmoot_core::journal::{Mode, Resumption};
use folkmoot_core::{Budget, Event, Record, Spend, Tape};

use crate::TraceError;
use crate::overview::Bill;
use crate::trace::Superseded;

pub(crate) fn replay(timeline: Vec<Record>) -> Tape {
    let mut tape = Tape::new(Mode::Replay);
    tape.timeline = timeline;
    tape
}

/// `records` is the whole journal, superseded records included: they were paid for, and their
/// replies may still be of use.
pub(crate) fn resume(mut records: Vec<Record>) -> Tape {
    let (mut superseded, mut bill, mut budget) =
        (Superseded::default(), Bill::default(), Budget::default());
    for record in &records {
        superseded.take_in(record);
        bill.take_in(record);
        match &record.event {
            Event::RunStarted(started) => budget = started.budget,
            Event::Resumed(resumed) => budget = resumed.budget,
            _ => {}
        }
    }
    let standing: Vec<&Record> =
        records.iter().filter(|record| !superseded.contains(record)).collect();
    let stop = stop::find(&standing).unwrap_or(u64::MAX);
    let is_kept = |record: &Record| record.seq < stop && !superseded.contains(record);

    let mut unseen = bill.by_agent();
    let mut shown = |agent: &str, spend: Spend| {
        if let Some(left) = unseen.get_mut(agent) {
            *left = left.since(spend);
        }
    };
    for record in records.iter().filter(|record| is_kept(record)) {
        match (&record.event, &record.agent) {
            (Event::Resumed(resumed), _) => {
                resumed.carried.iter().for_each(|it| shown(&it.agent, it.spend))
            }
            (event, Some(agent)) => shown(agent, event.charge().unwrap_or_default()),
            _ => {}
        }
    }
    let carried = unseen.into_iter().filter(|(_, spend)| *spend != Spend::default());
    let carried = carried.map(|(agent, spend)| Carried::new(agent, spend)).collect();

    let last_seq = records.last().map_or(0, |record| record.seq);
    let mut tape = Tape::new(Mode::Resume(Resumption::new(last_seq, budget, carried)));
    tape.spares = spares::collect(&records, is_kept);
    // A failure is what the resume is meant to get past.
    tape.spares.retain(|spare| !matches!(spare.outcome, Some(Event::ModelFailed(_))));
    records.retain(is_kept);
    tape.timeline = records;
    tape
}

pub(crate) fn fork(timeline: &[Record], step: u32) -> Result<Tape, TraceError> {
    let Some(Event::RunStarted(started)) = timeline.first().map(|record| &record.event) else {
        return Err(TraceError::NotFound("the trace holds no run; start a new one".to_owned()));
    };
    let steps: Vec<_> = timeline
        .iter()
        .filter_map(|record| match (&record.event, &record.agent, &record.within) {
            (Event::TurnStarted(started), Some(agent), None) => Some((&**agent, started.turn)),
            _ => None,
        })
        .collect();
    let Some(reused) = (step as usize).checked_sub(1).and_then(|count| steps.get(..count)) else {
        return Err(TraceError::NotFound(format!(
            "the run has {} steps and cannot be forked at step {step}; choose one from 1 to {}",
            steps.len(),
            steps.len() + 1
        )));
    };
    let reused: HashSet<_> = reused.iter().copied().collect();

    let mut tape = Tape::new(Mode::Fork(Parent::new(started.run_id.clone(), step)));
    tape.spares = spares::collect(timeline, |_| false);
    tape.spares.retain(|spare| {
        // The fork has a budget of its own, so its parent's refusals do not bind it.
        let was_refused =
            matches!(&spare.outcome, Some(Event::ModelFailed(it)) if !it.error.is_agents_own());
        reused.contains(&(&*spare.agent, spare.place.turn)) && !was_refused
    });
    tape.spares.iter_mut().for_each(|spare| spare.digest = None);
    Ok(tape)
}
