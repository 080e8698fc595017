//! The books of one request to a model: hold, record, send, settle.

use std::borrow::Cow;
use std::time::Duration;

use folkmoot_core::budget::{Ask, Grant, Hold};
use folkmoot_core::event::{AttemptFailed, AttemptStarted, BudgetWaited, ModelReplied};
use folkmoot_core::{Event, Finish, Ledger, ModelError, Reply, Result, Spend};

use crate::run::RunState;

/// One attempt. Dropped before it is closed, it counts as cancelled.
pub(crate) struct Meter<'a, R: Fn(Event) = &'a (dyn Fn(Event) + Sync)> {
    effect: u64,
    model: Cow<'a, str>,
    record: R,
    hold: Option<Hold>,
    pub(crate) may_have_been_sent: bool,
    /// The text that has arrived.
    pub(crate) partial: String,
}

impl Meter<'_> {
    /// Holds the worst case, and waits until the journal has that. The request may then be sent.
    pub(crate) async fn hold(
        &mut self,
        run: &RunState,
        ledger: &dyn Ledger,
        ask: Ask,
    ) -> Result<Grant> {
        let hold = run.unless_draining(ledger.hold(ask, &|| self.waits(&ask))).await??;
        let grant = hold.grant();
        self.start(hold);
        run.journal.flush().await?;
        self.may_have_been_sent = true;
        Ok(grant)
    }
}

impl<'a, R: Fn(Event)> Meter<'a, R> {
    pub(crate) fn new(effect: u64, model: impl Into<Cow<'a, str>>, record: R) -> Self {
        let (model, partial) = (model.into(), String::new());
        Self { effect, model, record, hold: None, may_have_been_sent: false, partial }
    }

    pub(crate) fn waits(&self, ask: &Ask) {
        let tokens = ask.input_tokens.saturating_add(ask.output_tokens);
        (self.record)(Event::BudgetWaited(BudgetWaited::new(self.effect, tokens)));
    }

    pub(crate) fn start(&mut self, hold: Hold) {
        let grant = self.hold.insert(hold).grant();
        (self.record)(Event::AttemptStarted(AttemptStarted::new(
            self.effect,
            self.model.to_string(),
            grant,
        )));
    }

    /// What is recorded for `reply`.
    pub(crate) fn replied(&self, reply: Reply) -> ModelReplied {
        let charge = self.hold.as_ref().map(|hold| match reply.usage {
            Some(usage) => hold.charge_for(usage, reply.cost),
            None => hold.grant().in_full(),
        });
        let charge = charge.unwrap_or_default();
        let mut replied = ModelReplied::new(
            self.effect,
            self.model.to_string(),
            reply.message,
            reply.finish,
            charge,
        );
        let lowered_by = self.hold.as_ref().and_then(|hold| hold.grant().lowered_by);
        replied.cut_by = lowered_by.filter(|_| reply.finish == Finish::Truncated);
        replied
    }

    /// Closes the attempt with `error`. Another follows after `next_in`, if that is given.
    pub(crate) fn fail(&mut self, error: &ModelError, next_in: Option<Duration>) {
        let charge = match (&self.hold, error.bill()) {
            (Some(hold), Some((usage, cost))) => hold.charge_for(usage, cost),
            (Some(hold), None) if !error.is_unbilled() => hold.grant().in_full(),
            _ => Spend::default(),
        };
        let next_in = next_in.map(|wait| u64::try_from(wait.as_millis()).unwrap_or(u64::MAX));
        let partial = std::mem::take(&mut self.partial);
        self.close(Event::AttemptFailed(AttemptFailed::new(
            self.effect,
            Some(error.clone()),
            charge,
            partial,
            next_in,
        )));
    }

    /// The record comes first. Otherwise the room that settling frees could be held by another
    /// call while the journal still shows this one's hold, and a crash would charge both.
    pub(crate) fn close(&mut self, outcome: Event) {
        let charge = outcome.charge().unwrap_or_default();
        (self.record)(outcome);
        self.hold.take().into_iter().for_each(|hold| hold.settle(charge));
    }
}

impl<R: Fn(Event)> Drop for Meter<'_, R> {
    fn drop(&mut self) {
        if let Some(hold) = &self.hold {
            let charge =
                if self.may_have_been_sent { hold.grant().in_full() } else { Spend::default() };
            let partial = std::mem::take(&mut self.partial);
            self.close(Event::AttemptFailed(AttemptFailed::new(
                self.effect,
                None,
                charge,
                partial,
                None,
            )));
        }
    }
}
