//! One request to one model, inside a hold.

use std::collections::BTreeSet;
use std::time::Duration;

use folkmoot_core::budget::Hold;
use folkmoot_core::event::{AttemptFailed, AttemptStarted, BudgetWaited, ModelReplied, Place};
use folkmoot_core::model::Delta;
use folkmoot_core::{Error, Event, Finish, Message, Model, ModelError, Part, Reply, Result, Spend};
use tracing::Instrument;

use super::model_call::ModelCall;
use super::{Setting, sizing};
use crate::retry::Retries;
use crate::{StreamEvent, spans};

pub(super) struct Attempt<'a> {
    pub(super) setting: &'a Setting<'a>,
    pub(super) call: &'a ModelCall<'a>,
    pub(super) effect: u64,
    pub(super) id: &'a str,
    pub(super) model: &'a dyn Model,
    pub(super) has_fallback: bool,
}

/// A model's failure, and the wait before this model is tried again, if it is.
type Failure = (ModelError, Option<Duration>);

/// The books of an attempt. Dropped early, they are closed as those of a cancelled one.
struct Open<'a> {
    attempt: &'a Attempt<'a>,
    hold: Option<Hold>,
    may_have_been_sent: bool,
    partial: String,
    has_shown_output: bool,
}

impl Attempt<'_> {
    /// Makes the attempt and records how it ended. The outer error is one that no other attempt
    /// could mend: the budget's refusal, or a journal that cannot be written.
    pub(super) async fn make(
        &self,
        retries: &mut Retries,
        spend: &mut Spend,
    ) -> Result<Result<ModelReplied, Failure>> {
        let mut open = Open {
            attempt: self,
            hold: None,
            may_have_been_sent: false,
            partial: String::new(),
            has_shown_output: false,
        };
        let error = match self.send(&mut open).await {
            Ok(replied) => {
                open.close(replied.charge, Event::ModelReplied(replied.clone()));
                self.setting.charged(spend, replied.charge);
                return Ok(Ok(replied));
            }
            Err(Error::Model(error)) => error,
            Err(other) => return Err(other),
        };

        let message = self.setting.member.commons.runtime.redact(error.message()).into_owned();
        let error = error.with_message(message);
        let charge = match (&open.hold, error.bill()) {
            (Some(hold), Some((usage, cost))) => hold.charge_for(usage, cost),
            (Some(hold), None) if !error.is_unbilled() => hold.grant().in_full(),
            _ => Spend::default(),
        };
        let wait = retries.after(&error);
        let next_in = wait.or(self.has_fallback.then_some(Duration::ZERO));
        open.fail(Some(error.clone()), charge, next_in);
        self.setting.charged(spend, charge);
        if open.has_shown_output && next_in.is_some() {
            self.setting.listener.tell(|| StreamEvent::Restart);
        }
        Ok(Err((error, wait)))
    }

    async fn send(&self, open: &mut Open<'_>) -> Result<ModelReplied> {
        let Self { setting, call, effect, model, .. } = *self;
        let ask = sizing::worst_case(self).await?;
        let tokens = ask.input_tokens.saturating_add(ask.output_tokens);
        let _permit = model.admit(tokens).await?;
        let on_wait = || {
            setting.record(Event::BudgetWaited(BudgetWaited::new(effect, tokens)));
            setting.listener.tell(|| StreamEvent::Waiting);
        };
        let grant =
            open.hold.insert(setting.member.account.ledger.hold(ask, &on_wait).await?).grant();
        setting.record(Event::AttemptStarted(AttemptStarted::new(effect, self.id.into(), grant)));
        setting.seam.flush().await?;

        let request = call.request.max_output_tokens(grant.output_tokens).max_cost(grant.cost);
        let span = spans::attempt(self.id, &request, setting.content_in_spans());
        open.may_have_been_sent = true;
        let mut sink = |delta: Delta<'_>| {
            if let Delta::Text(text) = delta {
                open.partial.push_str(text);
                if !call.is_quiet {
                    setting.seam.streamed(&setting.member.scope, &open.partial);
                }
            }
            if !call.is_quiet {
                open.has_shown_output = true;
                setting.delta(delta);
            }
        };
        let reply = model.generate(&request, &mut sink).instrument(span.clone()).await;
        let reply = reply.map_err(Error::Model).inspect_err(|error| spans::failed(&span, error))?;
        setting.show(&reply.message.text(), call.is_quiet || !open.partial.is_empty());

        let charge = match (&open.hold, reply.usage) {
            (Some(hold), Some(usage)) => hold.charge_for(usage, reply.cost),
            _ => grant.in_full(),
        };
        let message = self.tidy(&reply);
        let replied = ModelReplied::new(effect, self.id.into(), message, reply.finish, charge);
        spans::replied(&span, &replied, setting.content_in_spans());
        Ok(replied)
    }

    /// Gives each tool call an id that is unique in the conversation, and drops those of a refusal.
    fn tidy(&self, reply: &Reply) -> Message {
        if reply.message.tool_calls().next().is_none() {
            return reply.message.clone();
        }
        // A long history is only compared with the few new ids, and never collected.
        let mut free: BTreeSet<&str> = reply.message.tool_calls().map(|call| &*call.id).collect();
        for earlier in self.call.request.messages.iter().flat_map(Message::tool_calls) {
            free.remove(&*earlier.id);
        }
        free.retain(|id| !id.trim().is_empty());
        if free.len() == reply.message.tool_calls().count() && reply.finish != Finish::Refused {
            return reply.message.clone();
        }
        let Place { turn, step, .. } = self.call.intent.place;
        let parts =
            reply.message.parts().iter().enumerate().filter_map(|(position, part)| match part {
                Part::ToolCall(_) if reply.finish == Finish::Refused => None,
                Part::ToolCall(call) if !free.remove(&*call.id) => {
                    let mut call = call.clone();
                    call.id = format!("call_{turn}_{step}_{position}");
                    Some(Part::ToolCall(call))
                }
                other => Some(other.clone()),
            });
        reply.message.clone().with_parts(parts)
    }
}

impl Open<'_> {
    /// The record comes first. Otherwise the room that settling frees could be held by another
    /// call while the journal still shows this one's hold, and a crash would charge both.
    fn close(&mut self, charge: Spend, event: Event) {
        self.attempt.setting.record(event);
        if let Some(hold) = self.hold.take() {
            hold.settle(charge);
        }
    }

    fn fail(&mut self, error: Option<ModelError>, charge: Spend, next_in: Option<Duration>) {
        let partial = std::mem::take(&mut self.partial);
        let next_in = next_in.map(|wait| u64::try_from(wait.as_millis()).unwrap_or(u64::MAX));
        let failed = AttemptFailed::new(self.attempt.effect, error, charge, partial, next_in);
        self.close(charge, Event::AttemptFailed(failed));
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Some(hold) = &self.hold {
            let charge = self.may_have_been_sent.then(|| hold.grant().in_full());
            self.fail(None, charge.unwrap_or_default(), None);
        }
    }
}
