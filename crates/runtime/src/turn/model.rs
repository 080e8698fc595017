//! One model call, over its retries and fallbacks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_cognition::context::SUMMARISER;
use folkmoot_core::event::{ModelFailed, ModelRequested, Place};
use folkmoot_core::model::{Delta, OutputSchema};
use folkmoot_core::{Error, Event, Finish, Message, Model, Part, Reply, Request, Result};
use tracing::Instrument;

use super::context::TurnContext;
use super::next_step::summary_digest;
use super::sizing::{self, ModelCall};
use crate::conversation::{Conversation, OpenTurn, PER_REQUEST, Size};
use crate::meter::Meter;
use crate::retry::{self, Retries};
use crate::spans;
use crate::stream::StreamEvent;

impl TurnContext<'_> {
    /// Asks for a reply to the conversation.
    pub(super) async fn call_model(
        &self,
        conversation: &Conversation,
        turn: &OpenTurn,
        schema: Option<&OutputSchema>,
    ) -> Result<()> {
        let (agent, intent) =
            (&self.instance.agent, conversation.intent(self.chain.first_id(), schema));
        let request = conversation
            .request()
            .agent(&agent.name)
            .schema(schema)
            .workdir(agent.workdir.as_deref());
        self.request(turn, intent, request, conversation.size()).await
    }

    /// Asks for a summary of `text`, apart from the conversation.
    pub(super) async fn summarise(
        &self,
        turn: &OpenTurn,
        text: String,
        max_tokens: u64,
    ) -> Result<()> {
        let bytes = 2 * PER_REQUEST + (SUMMARISER.len() + text.len()) as u64;
        let (digest, messages, model) =
            (summary_digest(&text), [Message::user(text)], self.chain.first_id());
        let mut intent = ModelRequested::new(
            0,
            Place::new(0, 0, None),
            model.into(),
            digest,
            0,
            messages.to_vec(),
            None,
        );
        intent.summariser = Some(Arc::from(SUMMARISER));
        let request = Request::new(&messages)
            .agent(&self.instance.agent.name)
            .system(SUMMARISER)
            .max_output_tokens(max_tokens);
        self.request(
            turn,
            intent,
            request,
            Size { bytes, anchored: None, estimate: (0, bytes), has_unknown_part: false },
        )
        .await
    }

    /// Records the intent and the outcome of a call. One that the turn has open keeps its place.
    async fn request(
        &self,
        turn: &OpenTurn,
        mut intent: ModelRequested,
        request: Request<'_>,
        size: Size,
    ) -> Result<()> {
        if self.run.drain.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let open = turn.request.as_ref().filter(|open| open.is_summary == intent.is_summary());
        let next_step = || {
            let used =
                self.run.replayer.as_ref().map(|it| it.last_step(&self.instance.path, turn.number));
            turn.step.max(used.unwrap_or(0)) + 1
        };
        let (effect, step) = open.map_or_else(
            || (self.run.journal.next_effect(&self.origin), next_step()),
            |it| (it.effect, turn.step),
        );
        (intent.effect, intent.place) = (effect, Place::new(turn.number, step, None));
        let digest = open.map_or(&intent.digest, |open| &open.first_digest).clone();
        let is_quiet = self.guards_output || intent.is_summary();
        let call = ModelCall { request, size, is_quiet, effect, place: intent.place, digest };
        if open.is_none_or(|open| (&open.digest, &open.model) != (&intent.digest, &intent.model)) {
            self.record(Event::ModelRequested(intent));
        }
        if let Err(error) = self.try_models(&call).await {
            self.record(Event::ModelFailed(ModelFailed::new(effect, error)));
        }
        Ok(())
    }

    async fn try_models(&self, call: &ModelCall<'_>) -> Result<()> {
        let (mut failure, mut attempts) = (Error::Cancelled, 0);
        let record = |event| self.record(event);
        for (position, (id, model)) in self.chain.ids().iter().zip(&self.chain.models).enumerate() {
            if let Some(remote) = model.remote() {
                match Box::pin(self.call_remote(call, id, remote)).await {
                    Err(error @ Error::Model(_)) => failure = error,
                    other => return other,
                }
                continue;
            }
            let has_fallback = position + 1 < self.chain.models.len();
            let mut retries =
                Retries::new(self.instance.agent.retries, has_fallback, self.run.runtime.0.backoff);
            failure = loop {
                attempts += 1;
                let (mut meter, mut has_streamed) = (Meter::new(call.effect, id, &record), false);
                let error =
                    match self.attempt(call, (id, &**model), &mut meter, &mut has_streamed).await {
                        Err(Error::Model(error)) => error,
                        other => return other,
                    };
                let message = self.run.runtime.redact(error.message()).into_owned();
                let error = error.with_message(message);
                let wait = retries.after(&error);
                meter.fail(&error, wait.or(has_fallback.then_some(Duration::ZERO)));
                if has_streamed && (wait.is_some() || has_fallback) {
                    self.listener.tell(|| StreamEvent::Restart);
                }
                match wait {
                    Some(wait) => self.run.unless_draining(tokio::time::sleep(wait)).await?,
                    None => break Error::Model(retry::given_up(error, attempts)),
                }
            };
        }
        Err(failure)
    }

    /// One request to one model. Only after a model's own error is another attempt of any use.
    async fn attempt(
        &self,
        call: &ModelCall<'_>,
        (id, model): (&str, &dyn Model),
        meter: &mut Meter<'_>,
        has_streamed: &mut bool,
    ) -> Result<()> {
        let ask = sizing::worst_case(call, id, model).await?;
        let admitted = model.admit(ask.input_tokens.saturating_add(ask.output_tokens));
        let _permit = self.run.unless_draining(admitted).await??;
        let grant = meter.hold(self.run, &*self.instance.account.ledger, ask).await?;

        let request = call.request.max_output_tokens(grant.output_tokens).max_cost(grant.cost);
        let span = spans::attempt(id, &request, self.content_in_spans());
        let mut sink = |delta: Delta<'_>| {
            if let Delta::Text(text) = delta {
                meter.partial.push_str(text);
                let journal = self.run.journal.journal().filter(|_| !call.is_quiet);
                journal.into_iter().for_each(|it| it.streamed(&self.instance.path, &meter.partial));
            }
            if !call.is_quiet {
                *has_streamed = true;
                self.stream(delta);
            }
        };
        let reply = model.generate(&request, &mut sink).instrument(span.clone()).await;
        let mut reply =
            reply.map_err(Error::Model).inspect_err(|error| spans::failed(&span, error))?;
        if !call.is_quiet && meter.partial.is_empty() {
            self.show(&reply.message.text());
        }
        reply.message = with_unique_ids(&reply, call);
        let replied = meter.replied(reply);
        spans::replied(&span, &replied, self.content_in_spans());
        meter.close(Event::ModelReplied(replied));
        Ok(())
    }
}

/// Gives each tool call an id that is unique in the conversation, and drops those of a refusal.
fn with_unique_ids(reply: &Reply, call: &ModelCall<'_>) -> Message {
    if reply.message.tool_calls().next().is_none() {
        return reply.message.clone();
    }
    // A long history is only compared with the few new ids, and never collected.
    let mut free: BTreeSet<&str> = reply.message.tool_calls().map(|call| &*call.id).collect();
    for earlier in call.request.messages.iter().flat_map(Message::tool_calls) {
        free.remove(&*earlier.id);
    }
    free.retain(|id| !id.trim().is_empty());
    if free.len() == reply.message.tool_calls().count() && reply.finish != Finish::Refused {
        return reply.message.clone();
    }
    let Place { turn, step, .. } = call.place;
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
