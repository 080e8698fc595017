//! Telling from a case's records whose doing its end was: its arm's, a provider's or the job's.

use folkmoot_core::{
    Budget, BudgetExhausted, Error, Event, ModelErrorKind, Observer, Record, Status,
};
use parking_lot::Mutex;

use crate::{Ending, Solution};

#[derive(Default)]
pub(super) struct Watch(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    refusals: Vec<BudgetExhausted>,
    has_outage: bool,
}

impl Observer for Watch {
    fn record(&self, record: &Record) {
        let error = match &record.event {
            Event::ModelReplied(reply) => return self.0.lock().refusals.extend(reply.cut_by),
            Event::TurnFinished(turn) => turn.ending.error(),
            Event::RunFinished(run) => run.cause.as_ref(),
            _ => None,
        };
        match error {
            Some(Error::Budget(refusal)) => self.0.lock().refusals.push(*refusal),
            Some(Error::Model(error)) if error.kind() == ModelErrorKind::ContextOverflow => {}
            Some(Error::Model(_) | Error::Backend(_)) => self.0.lock().has_outage = true,
            _ => {}
        }
    }
}

impl Watch {
    /// What the caps of the job, which are `outer`, refused a run whose own are `own`.
    pub(super) fn refusal_by(
        &self,
        outer: Budget,
        own: Budget,
        solution: &Solution,
    ) -> Option<BudgetExhausted> {
        let is_outer = |refusal: &&BudgetExhausted| {
            // Where both have one limit, only the job's can have counted more than this run spent.
            let own_left = own.less(solution.spend).limit(refusal.cap).unwrap_or(0);
            let is_own = own.limit(refusal.cap) == Some(refusal.limit)
                && refusal.limit.saturating_sub(refusal.spent) >= own_left;
            outer.limit(refusal.cap) == Some(refusal.limit) && !is_own
        };
        self.0.lock().refusals.iter().find(is_outer).copied()
    }

    /// For a run that the job's caps did not stop.
    pub(super) fn ending(&self, status: Status) -> Ending {
        match status {
            Status::Completed => Ending::Answered,
            Status::BudgetExhausted => Ending::Capped,
            Status::Failed if self.0.lock().has_outage => Ending::Outage,
            Status::Failed => Ending::Failed,
            _ => Ending::Unfinished,
        }
    }
}
