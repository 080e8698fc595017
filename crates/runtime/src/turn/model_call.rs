//! One model call: from the recording if it is there, else over retries and fallbacks.

use std::sync::Arc;

use folkmoot_cognition::context::SUMMARISER;
use folkmoot_core::event::{ModelFailed, ModelReplied, ModelRequested, Place, Prompt};
use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Error, Event, Message, Request, Result, Spend};

use super::attempt::Attempt;
use super::{Setting, Turn};
use crate::conversation::{PER_REQUEST, Size, mix_all};
use crate::retry::{self, Retries};
use crate::seam::{Cue, Intent};

/// A request, and what the steps around it need to know.
pub(super) struct ModelCall<'a> {
    pub(super) request: Request<'a>,
    pub(super) size: Size,
    /// Whether its text is kept from listeners.
    pub(super) is_quiet: bool,
    /// Its intent, but for the counter.
    pub(super) intent: ModelRequested,
}

impl Turn<'_> {
    fn next_place(&mut self) -> Place {
        self.steps += 1;
        Place::new(self.number, self.steps, None)
    }

    /// Gets a reply to the conversation, and adds it.
    pub(super) async fn call_model(
        &mut self,
        schema: Option<&OutputSchema>,
    ) -> Result<ModelReplied> {
        let (setting, place) = (self.setting, self.next_place());
        let (member, conversation) = (setting.member, &mut *self.conversation);
        let (kept, added, pins) = conversation.take_unjournaled();
        let (model, digest) = (setting.chain.first_id().to_owned(), conversation.digest(schema));
        let mut intent = ModelRequested::new(0, place, model, digest, kept, added, schema.cloned());
        intent.pins = pins;
        let mut request = Request::new(conversation.messages())
            .agent(&member.agent.name)
            .system(conversation.system())
            .tools(member.toolkit.specs())
            .schema(schema)
            .max_output_tokens(member.agent.output_limit())
            .temperature(member.agent.temperature)
            .workdir(member.agent.workdir.as_deref());
        request.memo = Some(conversation.memo());
        let call = ModelCall {
            request,
            size: conversation.size(),
            is_quiet: setting.guards_output,
            intent,
        };
        let prompt = || {
            let mut prompt = Prompt::of(&member.description());
            (prompt.messages, prompt.pins, prompt.schema) =
                (request.messages.to_vec(), conversation.pins().to_vec(), schema.cloned());
            prompt
        };

        let replied = setting.perform(&call, &prompt, &mut self.spend).await?;
        if let Some(usage) = replied.reported().filter(|usage| usage.input_tokens > 0) {
            conversation.anchor(&replied.model, usage, &replied.message);
        }
        conversation.push_reply(&replied.message);
        Ok(replied)
    }

    /// Has the agent's model summarise `text`, apart from the conversation.
    pub(super) async fn summarise(&mut self, text: &str, max_tokens: u64) -> Result<String> {
        let (setting, place) = (self.setting, self.next_place());
        let messages = [Message::user(text)];
        let (model, digest) = (
            setting.chain.first_id().to_owned(),
            format!("{:016x}", mix_all(0, &[SUMMARISER, text])),
        );
        let mut intent = ModelRequested::new(0, place, model, digest, 0, messages.to_vec(), None);
        intent.summariser = Some(Arc::from(SUMMARISER));
        let bytes = 2 * PER_REQUEST + (SUMMARISER.len() + text.len()) as u64;
        let request = Request::new(&messages)
            .agent(&setting.member.agent.name)
            .system(SUMMARISER)
            .max_output_tokens(max_tokens);
        let call = ModelCall {
            request,
            size: Size { bytes, anchored: None, estimate: (0, bytes) },
            is_quiet: true,
            intent,
        };
        let prompt = || Prompt::default().at(&call.intent);
        Ok(setting.perform(&call, &prompt, &mut self.spend).await?.message.text().into_owned())
    }
}

impl Setting<'_> {
    async fn perform(
        &self,
        call: &ModelCall<'_>,
        prompt: &(dyn Fn() -> Prompt + Sync),
        spend: &mut Spend,
    ) -> Result<ModelReplied> {
        let ModelRequested { place, digest, model, .. } = &call.intent;
        let intent = Intent { place: *place, digest, model: Some(model) };
        let show = |text: &str| self.show(text, call.is_quiet);
        let intend = |effect| {
            let mut intent = call.intent.clone();
            intent.effect = effect;
            Event::ModelRequested(intent)
        };
        let outcome =
            match self.seam.cue(&self.actor, self.claim.as_ref(), intent, prompt, &show).await? {
                Cue::Recorded { outcome, spend: recorded } => {
                    self.charged(spend, recorded);
                    outcome.clone()
                }
                Cue::Live { effect, spare } => {
                    let effect = effect.unwrap_or_else(|| self.seam.intend(&self.actor, intend));
                    match spare.and_then(|spare| spare.outcome) {
                        Some(outcome) => self.reuse(effect, outcome, &show),
                        None => {
                            return self.try_models(effect, call, spend).await.inspect_err(
                                |error| {
                                    self.record(Event::ModelFailed(ModelFailed::new(
                                        effect,
                                        error.clone(),
                                    )));
                                },
                            );
                        }
                    }
                }
            };
        match outcome {
            Event::ModelReplied(replied) => Ok(replied),
            Event::ModelFailed(failed) => Err(failed.error),
            _ => Err(crate::seam::damaged()),
        }
    }

    fn reuse(&self, effect: u64, mut outcome: Event, show: &dyn Fn(&str)) -> Event {
        match &mut outcome {
            Event::ModelReplied(replied) => {
                replied.reused = Some(replied.reused.unwrap_or(replied.charge));
                (replied.effect, replied.charge) = (effect, Spend::default());
                show(&replied.message.text());
            }
            Event::ModelFailed(failed) => failed.effect = effect,
            _ => {}
        }
        self.record(outcome.clone());
        outcome
    }

    async fn try_models(
        &self,
        effect: u64,
        call: &ModelCall<'_>,
        spend: &mut Spend,
    ) -> Result<ModelReplied> {
        let (member, chain) = (self.member, &self.chain);
        let mut failure = None;
        let mut attempts = 0;
        for (position, (id, model)) in chain.ids.iter().zip(&chain.models).enumerate() {
            let has_fallback = position + 1 < chain.models.len();
            if let Some(remote) = model.remote() {
                match Box::pin(self.call_remote(effect, call, (id, remote))).await {
                    Err(error @ Error::Model(_)) => failure = Some(error),
                    other => return other,
                }
                continue;
            }
            let mut retries =
                Retries::new(member.agent.retries, has_fallback, member.commons.runtime.0.backoff);
            let attempt =
                Attempt { setting: self, call, effect, id, model: &**model, has_fallback };
            loop {
                attempts += 1;
                match attempt.make(&mut retries, spend).await? {
                    Ok(replied) => return Ok(replied),
                    Err((_, Some(wait))) => tokio::time::sleep(wait).await,
                    Err((error, None)) => {
                        failure = Some(Error::Model(retry::given_up(error, attempts)));
                        break;
                    }
                }
            }
        }
        Err(failure.unwrap_or_else(crate::seam::damaged))
    }
}
