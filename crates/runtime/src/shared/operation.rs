//! One operation on the channel or the store: from the recording if it is there, else live.

use std::sync::Arc;

use folkmoot_core::clock::unix_ms;
use folkmoot_core::event::{SharedFinished, SharedOp, SharedOutcome, SharedRequested};
use folkmoot_core::{ChannelMessage, Error, Event, Result};
use serde_json::Value;

use super::backends::Shared;
use super::inboxes::message_id;
use crate::journal::Origin;
use crate::replay::Request;
use crate::run::RunState;

/// JSON readers stop at 128 levels, and a value must leave room for the record around it.
const MAX_VALUE_DEPTH: usize = 100;

/// A live operation whose intent is recorded. Dropped unfinished, it is recorded as abandoned.
pub(super) struct Pending<'a> {
    run: &'a RunState,
    origin: &'a Origin,
    effect: Option<u64>,
    /// The number of its first record.
    seq: u64,
    /// Whether an earlier try may have taken effect.
    is_in_doubt: bool,
}

impl<'a> Pending<'a> {
    fn start(run: &'a RunState, origin: &'a Origin, op: &SharedOp) -> Self {
        let effect = run.journal.next_effect(origin);
        let intent = run
            .journal
            .write(origin, Event::SharedRequested(SharedRequested::new(effect, op.clone())));
        Self { run, origin, effect: Some(effect), seq: intent.seq, is_in_doubt: false }
    }

    pub(super) fn finish(&mut self, outcome: &SharedOutcome) {
        if let Some(effect) = self.effect.take() {
            let finished = SharedFinished::new(effect, outcome.clone());
            self.run.journal.write(self.origin, Event::SharedFinished(finished));
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.finish(&SharedOutcome::Abandoned);
    }
}

/// Where an operation's outcome comes from.
pub(super) enum Source<'a> {
    Recorded(SharedOutcome),
    Live(Pending<'a>),
}

impl Shared {
    pub(super) async fn begin<'a>(
        &'a self,
        origin: &'a Origin,
        op: &SharedOp,
    ) -> Result<Source<'a>> {
        let (run, request) = (&*self.run, Request::Shared(op));
        let claim = run.claim(origin, request).await?;
        let claim = claim.or_else(|| run.replayer.as_ref()?.restore(origin, request, None));
        if let Some(claim) = &claim {
            run.unless_cancelled(claim.play(|_| ())).await?;
        }
        if run.is_live() {
            self.catch_up().await?;
        }
        let Some(claim) = claim else { return Ok(Source::Live(Pending::start(run, origin, op))) };
        Ok(match claim.records().next_back().map(|record| &record.event) {
            Some(Event::SharedFinished(it)) if it.outcome != SharedOutcome::Abandoned => {
                Source::Recorded(it.outcome.clone())
            }
            Some(Event::SharedFinished(_)) => Source::Live(Pending::start(run, origin, op)),
            _ => {
                let (effect, seq) = (claim.opening().event.effect(), claim.opening().seq);
                Source::Live(Pending { run, origin, effect, seq, is_in_doubt: true })
            }
        })
    }

    pub(super) async fn perform(
        &self,
        agent: Option<Arc<str>>,
        op: SharedOp,
    ) -> Result<SharedOutcome> {
        let origin = self.run.origin(agent.as_ref());
        let outcome = match self.begin(&origin, &op).await? {
            Source::Recorded(outcome) => outcome,
            Source::Live(pending) => self.perform_live(pending, &op).await?,
        };
        match outcome {
            SharedOutcome::Failed(error) => Err(error),
            outcome => Ok(outcome),
        }
    }

    async fn perform_live(&self, mut pending: Pending<'_>, op: &SharedOp) -> Result<SharedOutcome> {
        let (run, is_durable) = (&*self.run, self.is_durable(op));
        if is_durable {
            run.journal.flush().await?;
        }
        let mut message = None;
        if let SharedOp::Send { draft } = op {
            let id = message_id(&run.id, pending.seq);
            self.inboxes.lock().sent(&id);
            let history = if is_durable && pending.is_in_doubt {
                self.channel.history().await?
            } else {
                Vec::new()
            };
            if let Some(sent) =
                history.into_iter().find(|it| it.id() == id).map(SharedOutcome::Sent)
            {
                pending.finish(&sent);
                return Ok(sent);
            }
            message = Some(ChannelMessage::new(draft.clone(), id, unix_ms()));
        }
        loop {
            let in_order = if is_durable { None } else { Some(self.order.lock().await) };
            let mut outcome =
                self.apply(op, message.take()).await.unwrap_or_else(SharedOutcome::Failed);
            if let SharedOp::Receive { name, wait: true } = op
                && matches!(&outcome, SharedOutcome::Messages(messages) if messages.is_empty())
            {
                drop(in_order);
                outcome = SharedOutcome::Failed(tokio::select! {
                    biased;
                    error = run.interruption(&*run.account.ledger) => error,
                    readable = run.unless_draining(self.channel.readable(name)) => match readable {
                        Ok(Ok(())) => continue,
                        Ok(Err(error)) => error.into(),
                        Err(error) => error,
                    },
                });
            }
            pending.finish(&outcome);
            if let (SharedOp::Receive { name, .. }, SharedOutcome::Messages(messages)) =
                (op, &outcome)
            {
                self.acknowledge(name, messages.clone());
            }
            return Ok(outcome);
        }
    }

    /// Records, as part of the present tool call, an operation that an earlier try of it made.
    pub(crate) async fn adopt(
        &self,
        agent: Option<&Arc<str>>,
        op: &SharedOp,
        outcome: &SharedOutcome,
    ) -> Result<()> {
        let (origin, _in_order) = (self.run.origin(agent), self.order.lock().await);
        match self.run.claim(&origin, Request::Shared(op)).await? {
            Some(claim) if claim.ending.is_some() => claim.play(|_| ()).await,
            _ => {
                Pending::start(&self.run, &origin, op).finish(outcome);
                self.apply_recorded(op, outcome).await
            }
        }
    }
}

pub(super) fn shallow(value: Value) -> Result<Value> {
    fn fits(value: &Value, levels: usize) -> bool {
        let inner = |value| levels > 0 && fits(value, levels - 1);
        match value {
            Value::Array(items) => items.iter().all(inner),
            Value::Object(fields) => fields.values().all(inner),
            _ => true,
        }
    }
    if fits(&value, MAX_VALUE_DEPTH) {
        return Ok(value);
    }
    Err(Error::Invalid(format!(
        "the value is nested over {MAX_VALUE_DEPTH} levels deep; flatten it, or store it as text"
    )))
}
