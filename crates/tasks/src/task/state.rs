//! The state machine of a task, with no clock and no I/O.

#[cfg(test)]
mod tests;

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::{Error, Finish, Spend};
use serde::{Deserialize, Serialize};

use super::work::{Outcome, agents_own};
use super::{TaskStatus, Work};
use crate::heartbeat::Heartbeat;
use crate::limits::MAX_LOST_LEASES;

/// One change of a task's status.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transition {
    /// The status that it took.
    pub status: TaskStatus,
    /// When, in milliseconds since the Unix epoch.
    pub unix_ms: u64,
    /// The worker that did it, if a worker did.
    pub worker: Option<String>,
}

/// All of a task that changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) history: Vec<Transition>,
    /// The actors whose one step has been taken, so that a repeated write takes it no second time.
    done: Vec<String>,
    pub(crate) holder: Option<Holder>,
    /// The lease that gave the task back, until another is taken.
    pub(crate) released: Option<String>,
    /// The lease that a cancellation ended. It may still say what it spent.
    interrupted: Option<String>,
    pub(crate) worker: Option<String>,
    pub(crate) attempts: u32,
    lost_leases: u32,
    pub(crate) output: Option<String>,
    pub(crate) finish: Finish,
    pub(crate) error: Option<Error>,
    pub(crate) question: Option<Question>,
    pub(crate) response: Option<Response>,
    pub(crate) spend: Spend,
    pub(crate) run_id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    lease: String,
    pub(crate) beat: Heartbeat,
}

#[derive(Debug, Clone)]
pub(crate) enum Step {
    Assign,
    /// Takes a free task, or one whose holder has been silent since `expired`.
    Claim {
        worker: String,
        beat: Heartbeat,
        expired: Option<Heartbeat>,
    },
    Renew(Heartbeat),
    Finish(Work),
    /// With `to`, only that question is answered.
    Answer {
        response: Response,
        to: Option<String>,
    },
    Cancel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The step cannot be taken from this status.
    Illegal(TaskStatus),
    /// The lease is not this actor's.
    NotHolder,
}

impl State {
    pub(crate) fn new(created_unix_ms: u64) -> Self {
        let created =
            Transition { status: TaskStatus::Created, unix_ms: created_unix_ms, worker: None };
        Self { history: vec![created], ..Self::default() }
    }

    pub(crate) fn status(&self) -> TaskStatus {
        self.history.last().map_or(TaskStatus::Created, |last| last.status)
    }

    /// Whether it is for a worker to do, now or when its holder's lease runs out.
    pub(crate) fn needs_worker(&self) -> bool {
        matches!(self.status(), TaskStatus::Assigned | TaskStatus::Working)
    }

    pub(crate) fn is_held_by(&self, lease: &str) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.lease == lease)
    }

    pub(crate) fn was_cancelled_under(&self, lease: &str) -> bool {
        self.interrupted.as_deref() == Some(lease)
    }

    /// Takes a step, or changes nothing. `actor` is unique to one lease or one request, and a
    /// step that it has taken already succeeds without effect.
    pub(crate) fn apply(&mut self, actor: &str, step: &Step, unix_ms: u64) -> Result<(), Refusal> {
        let is_repeat = self.done.iter().any(|done| done == actor);
        match step {
            Step::Claim { .. } if self.is_held_by(actor) => Ok(()),
            Step::Claim { worker, beat, expired } => {
                let holder = Holder { lease: actor.to_owned(), beat: beat.clone() };
                self.claim(worker, holder, expired.as_ref(), unix_ms)
            }
            Step::Renew(beat) => {
                let holder = self.holder.as_mut().filter(|holder| holder.lease == actor);
                holder.ok_or(Refusal::NotHolder)?.beat = beat.clone();
                Ok(())
            }
            _ if is_repeat => Ok(()),
            Step::Assign => {
                self.enter(TaskStatus::Assigned, None, unix_ms)?;
                self.done.push(actor.to_owned());
                Ok(())
            }
            Step::Finish(_) if self.released.as_deref() == Some(actor) => Ok(()),
            Step::Finish(work) if self.was_cancelled_under(actor) => {
                self.note_cost(work);
                Ok(())
            }
            Step::Finish(work) => self.finish(actor, work, unix_ms),
            Step::Answer { response, to } => {
                let asked = self.question.as_ref().map(|question| &question.id);
                if self.status() != TaskStatus::InputRequired
                    || to.as_ref().is_some_and(|to| Some(to) != asked)
                {
                    return Err(Refusal::Illegal(self.status()));
                }
                self.enter(TaskStatus::Working, None, unix_ms)?;
                self.response = Some(response.clone());
                self.done.push(actor.to_owned());
                Ok(())
            }
            Step::Cancel => {
                self.enter(TaskStatus::Cancelled, None, unix_ms)?;
                self.interrupted = self.holder.take().map(|holder| holder.lease);
                self.done.push(actor.to_owned());
                Ok(())
            }
        }
    }

    fn claim(
        &mut self,
        worker: &str,
        holder: Holder,
        expired: Option<&Heartbeat>,
        unix_ms: u64,
    ) -> Result<(), Refusal> {
        if !self.needs_worker() {
            return Err(Refusal::Illegal(self.status()));
        }
        if let Some(earlier) = &self.holder {
            if Some(&earlier.beat) != expired {
                return Err(Refusal::NotHolder);
            }
            self.holder = None;
            self.lost_leases = self.lost_leases.saturating_add(1);
            if self.lost_leases >= MAX_LOST_LEASES {
                self.error = Some(agents_own(format!(
                    "{MAX_LOST_LEASES} workers died or went silent while they held this task; \
                     look at why they stop, then delegate it again"
                )));
                return self.enter(TaskStatus::Failed, Some(worker.to_owned()), unix_ms);
            }
        } else if self.status() == TaskStatus::Assigned {
            self.enter(TaskStatus::Working, Some(worker.to_owned()), unix_ms)?;
        }
        self.holder = Some(holder);
        self.released = None;
        self.worker = Some(worker.to_owned());
        self.attempts = self.attempts.saturating_add(1);
        Ok(())
    }

    fn finish(&mut self, lease: &str, work: &Work, unix_ms: u64) -> Result<(), Refusal> {
        if !self.is_held_by(lease) {
            return Err(Refusal::NotHolder);
        }
        let worker = self.worker.clone();
        match &work.outcome {
            Outcome::Completed(output) => {
                self.enter(TaskStatus::Completed, worker, unix_ms)?;
                (self.output, self.finish) = (Some(output.clone()), work.finish);
            }
            Outcome::Failed(error) => {
                self.enter(TaskStatus::Failed, worker, unix_ms)?;
                self.error = Some(error.clone());
            }
            Outcome::Asks(question) => {
                self.enter(TaskStatus::InputRequired, worker, unix_ms)?;
                (self.question, self.response) = (Some(question.clone()), None);
            }
            Outcome::Released | Outcome::Retired => self.released = Some(lease.to_owned()),
        }
        // A task may be released any number of times, and must not grow with each.
        if self.released.is_none() {
            self.done.push(lease.to_owned());
        }
        self.holder = None;
        self.note_cost(work);
        Ok(())
    }

    fn note_cost(&mut self, work: &Work) {
        self.spend = work.spend.unwrap_or(self.spend);
        self.run_id = work.run_id.clone().or(self.run_id.take());
    }

    fn enter(
        &mut self,
        status: TaskStatus,
        worker: Option<String>,
        unix_ms: u64,
    ) -> Result<(), Refusal> {
        if !self.status().can_become(status) {
            return Err(Refusal::Illegal(self.status()));
        }
        self.history.push(Transition { status, unix_ms, worker });
        Ok(())
    }
}
