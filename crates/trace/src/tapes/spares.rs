//! Gathering the calls that need not be made again.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot_core::event::SharedOutcome;
use folkmoot_core::journal::Spare;
use folkmoot_core::{Event, Record};

/// The model calls and tool calls whose outcome is not among the kept records, and the tools that
/// have no outcome at all. Where a place has several, the latest wins.
pub(super) fn collect(records: &[Record], is_kept: impl Fn(&Record) -> bool) -> Vec<Spare> {
    let mut spares: Vec<Option<Spare>> = Vec::new();
    let (mut open_calls, mut open_ops) = (HashMap::new(), HashMap::new());
    for record in records {
        let (event, id) = (&record.event, record.effect_id());
        if let (Some((place, digest)), Some(agent)) = (event.intent(), &record.agent) {
            open_calls.insert(id, spares.len());
            let digest = Some(digest.to_owned());
            spares.push(Some(Spare::new(Arc::clone(agent), place, digest, None, Vec::new())));
            continue;
        }
        match event {
            Event::SharedRequested(requested) => drop(open_ops.insert(id, &requested.op)),
            Event::SharedFinished(finished) => {
                let took_place = !matches!(
                    finished.outcome,
                    SharedOutcome::Failed(_) | SharedOutcome::Abandoned
                );
                let tool = open_calls.get(&record.within).and_then(|index| spares[*index].as_mut());
                if let (Some(op), Some(tool), true) =
                    (open_ops.remove(&id), tool, took_place && !is_kept(record))
                {
                    tool.shared.push((record.agent.clone(), op.clone()));
                }
            }
            _ if event.is_outcome() => match open_calls.get(&id).map(|index| &mut spares[*index]) {
                // What happened inside a tool is not handed back, so a tool that runs again needs it.
                Some(spare) if is_kept(record) && record.within.is_none() => *spare = None,
                Some(Some(spare)) => spare.outcome = Some(event.clone()),
                _ => {}
            },
            _ => {}
        }
    }

    let mut by_place: HashMap<_, Spare> = HashMap::new();
    for spare in spares.into_iter().flatten() {
        let key = (Arc::clone(&spare.agent), spare.place);
        let is_in_doubt = spare.outcome.is_none();
        // A resume that was killed while it reused a result must not lose that result.
        let is_known = by_place.get(&key).is_some_and(|earlier| earlier.digest == spare.digest);
        if !is_in_doubt || (spare.place.call.is_some() && !is_known) {
            by_place.insert(key, spare);
        }
    }
    by_place.into_values().collect()
}
