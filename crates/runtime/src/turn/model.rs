//! One model call, over its retries and fallbacks.

use std::sync::Arc;
use std::time::Duration;

use folkmoot_cognition::context::SUMMARISER;
use folkmoot_core::event::{ModelFailed, ModelRequested, Place};
use folkmoot_core::model::{Delta, OutputSchema};
use folkmoot_core::{Error, Event, Message, Model, Reasoning, Request, Result};
use tracing::Instrument;

use super::context::TurnContext;
use super::next_step::summary_digest;
use super::sizing::{self, ModelCall};
use super::{media, reply};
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
        wanted: Option<&OutputSchema>,
    ) -> Result<()> {
        // APIs constrain only to an object, and a constrained model cannot call tools.
        let has_tools = !self.instance.toolkit.specs().is_empty();
        let schema = wanted.filter(|output| !has_tools && output.schema["type"] == "object");
        let (agent, intent) =
            (&self.instance.agent, conversation.intent(self.chain.first_id(), schema));
        let mut request = conversation
            .request()
            .agent(&agent.name)
            .schema(schema)
            .reasoning(agent.reasoning)
            .body(agent.body.as_ref())
            .workdir(agent.workdir.as_deref());
        (request.wanted_schema, request.is_sample) = (wanted, agent.is_sampled);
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
        let agent = &self.instance.agent;
        let request = Request::new(&messages)
            .agent(&agent.name)
            .reasoning(agent.reasoning.map(|_| Reasoning::Off))
            .body(agent.body.as_ref())
            .system(SUMMARISER)
            .max_output_tokens(max_tokens);
        self.request(turn, intent, request, Size { bytes, estimate: (0, bytes), ..Size::default() })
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
        let has_own_limit = self.instance.agent.max_output_tokens.is_some() || intent.is_summary();
        let (input, place) = (turn.messages.first(), intent.place);
        let call =
            ModelCall { request, size, has_own_limit, input, is_quiet, effect, place, digest };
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
        let record: &(dyn Fn(Event) + Sync) = &|event| self.record(event);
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
                let (mut meter, mut has_streamed) =
                    (Meter::new(call.effect, id.as_str(), record), false);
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

    async fn attempt_program(
        &self,
        call: &ModelCall<'_>,
        model: (&str, &dyn Model),
        request: Request<'_>,
        has_streamed: &mut bool,
    ) -> Result<()> {
        let mut has_shown_text = false;
        let mut sink = |delta: Delta<'_>| {
            if !call.is_quiet {
                (*has_streamed, has_shown_text) =
                    (true, has_shown_text || matches!(delta, Delta::Text(_)));
                self.stream(delta);
            }
        };
        let replied =
            self.call_program(model, request, (call.effect, call.place), &mut sink).await?;
        if !call.is_quiet && !has_shown_text {
            self.show(&replied.message.text());
        }
        self.record(Event::ModelReplied(replied));
        Ok(())
    }

    /// One request to one model. Only after a model's own error is another attempt of any use.
    async fn attempt(
        &self,
        call: &ModelCall<'_>,
        (id, model): (&str, &dyn Model),
        meter: &mut Meter<'_>,
        has_streamed: &mut bool,
    ) -> Result<()> {
        let (ledger, mut request) = (&*self.instance.account.ledger, call.request);
        let described = match call.size.has_media {
            true => media::described((call.request.messages, call.input), (id, model), self.run)?,
            false => None,
        };
        request.messages = described.as_deref().unwrap_or(request.messages);
        let ask = sizing::worst_case(call, &request, (id, model), ledger);
        let ask = self.run.unless_draining(ask).await??;
        if model.info().is_metered_program {
            return Box::pin(self.attempt_program(
                call,
                (id, model),
                request.max_output_tokens(ask.output_tokens),
                has_streamed,
            ))
            .await;
        }
        let admitted = model.admit(ask.input_tokens.saturating_add(ask.output_tokens));
        let _permit = self.run.unless_draining(admitted).await??;
        let grant = meter.hold(self.run, ledger, ask).await?;

        let request = request.max_output_tokens(grant.output_tokens).max_cost(grant.cost);
        let span = spans::attempt(id, &request, self.content_in_spans());
        let mut sink = |delta: Delta<'_>| {
            if delta == Delta::Restart {
                meter.partial.clear();
            } else if let Delta::Text(text) = delta {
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
        if let Some(calls) = reply::with_written_calls(&reply, &request) {
            reply.message = calls;
            sink(Delta::Restart);
        }
        if !call.is_quiet && meter.partial.is_empty() {
            self.show(&reply.message.text());
        }
        reply.message = reply::with_sound_calls(&reply, &request, call.place);
        let replied = meter.replied(reply);
        spans::replied(&span, &replied, self.content_in_spans());
        meter.close(Event::ModelReplied(replied));
        Ok(())
    }
}
