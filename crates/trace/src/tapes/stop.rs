//! Finding where a run stopped.

use std::collections::HashMap;

use folkmoot_core::event::{Ending, SharedFinished, SharedOutcome};
use folkmoot_core::{Error, Event, ModelErrorKind, Record, Status};

/// The number of the first record that a resume takes back; `None` if all of them stand.
///
/// That is the first refusal or cancellation. Failures and dropped sends count only if the run
/// got no further after them: one that the code went on from is part of the run's story, and
/// trying it again would change all that followed.
pub(super) fn find(timeline: &[&Record]) -> Option<u64> {
    let end = timeline.last().and_then(|record| match &record.event {
        Event::RunFinished(finished) => Some((record.seq, finished.status, &finished.error)),
        _ => None,
    });
    if let Some((seq, Status::Completed, _)) = end {
        return Some(seq);
    }

    let own = || timeline.iter().filter(|record| record.within.is_none());
    let (mut starts, mut progress) = (HashMap::new(), 0);
    let mut last_failures = HashMap::new();
    for record in own() {
        match &record.event {
            Event::TurnStarted(_) => drop(starts.insert(&record.agent, record.seq)),
            Event::TurnFinished(finished) if finished.ending == Ending::Answered => {
                progress = progress.max(starts.get(&record.agent).copied().unwrap_or(0));
                last_failures.remove(&record.agent);
            }
            Event::ModelFailed(_) => drop(last_failures.insert(&record.agent, record.seq)),
            _ => {}
        }
    }
    let stops = |record: &&&Record| {
        is_stop(&record.event) || (is_setback(&record.event) && record.seq > progress)
    };
    // Tasks that run side by side may start turns after the failure that sinks the run.
    let failure = end.filter(|(_, status, _)| *status == Status::Failed);
    let is_fatal = |record: &&&Record| match (&record.event, failure) {
        (
            Event::SharedFinished(SharedFinished { outcome: SharedOutcome::Failed(error), .. }),
            Some((.., Some(cause))),
        ) => cause.contains(&error.to_string()),
        _ => false,
    };
    let fatal_effect = own().find(is_fatal).map(|record| record.seq);
    let unrecovered = last_failures.into_values().min().filter(|_| failure.is_some());
    let first = own().find(stops).map(|record| record.seq).or(unrecovered);
    first.into_iter().chain(fatal_effect).min().or(end.map(|(seq, ..)| seq))
}

fn is_stop(event: &Event) -> bool {
    match event {
        Event::ModelFailed(failed) => !failed.error.is_agents_own(),
        Event::TurnFinished(finished) => {
            matches!(&finished.ending, Ending::Interrupted(error) if !matches!(error, Error::Blocked(_) | Error::Runaway(_)))
        }
        Event::SharedFinished(finished) => {
            matches!(
                finished.outcome,
                SharedOutcome::Failed(Error::Cancelled | Error::Budget(_) | Error::Waiting(_))
            )
        }
        _ => false,
    }
}

fn is_setback(event: &Event) -> bool {
    match event {
        // After an overflow the turn itself goes on, or ends, which counts below.
        Event::ModelFailed(failed) => {
            !matches!(&failed.error, Error::Model(error) if error.kind() == ModelErrorKind::ContextOverflow)
        }
        Event::TurnFinished(finished) => finished.ending != Ending::Answered,
        Event::SharedFinished(finished) => {
            matches!(finished.outcome, SharedOutcome::Failed(_) | SharedOutcome::Abandoned)
        }
        _ => false,
    }
}
