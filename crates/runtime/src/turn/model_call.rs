//! One model call: from the recording if it is there, else over retries and fallbacks.

use folkmoot_core::event::{ModelFailed, ModelReplied, ModelRequested, Place, Prompt};
use folkmoot_core::model::{Delta, OutputSchema};
use folkmoot_core::{Error, Event, Request, Result, Spend};

use super::Turn;
use super::attempt::Attempt;
use crate::retry::{self, Retries};
use crate::seam::{Cue, Intent};

impl Turn<'_> {
    /// Gets a reply to the conversation, and adds it.
    pub(super) async fn call_model(
        &mut self,
        place: Place,
        schema: Option<&OutputSchema>,
    ) -> Result<ModelReplied> {
        let setting = self.setting;
        let member = setting.member;
        let digest = self.conversation.digest(&member.preamble, schema);
        let (kept, added) = self.conversation.take_unjournaled();
        let model = setting.chain.first_id();
        let intent = Intent { place, digest: &digest, model: Some(model) };
        let added = added.to_vec();
        let event = |effect| {
            let (model, digest, schema) = (model.to_owned(), digest.clone(), schema.cloned());
            Event::ModelRequested(ModelRequested::new(
                effect, place, model, digest, kept, added, schema,
            ))
        };
        let prompt = || {
            let mut prompt = Prompt::of(&member.description());
            prompt.messages = self.conversation.messages().to_vec();
            prompt.schema = schema.cloned();
            prompt
        };
        let show = |text: &str| setting.delta(Delta::Text(text));

        let claim = setting.claim.as_ref();
        let outcome =
            match setting.seam.begin(&setting.actor, claim, intent, event, &prompt, &show).await? {
                Cue::Recorded { outcome, spend } => {
                    setting.charged(&mut self.spend, spend);
                    outcome.clone()
                }
                Cue::Live { effect, spare } => match spare.and_then(|spare| spare.outcome) {
                    Some(outcome) => self.reuse(effect, outcome),
                    None => self.attempts(effect, schema).await,
                },
            };
        let replied = match outcome {
            Event::ModelReplied(replied) => replied,
            Event::ModelFailed(failed) => return Err(failed.error),
            _ => return Err(crate::seam::damaged()),
        };
        if replied.charge.usage.input_tokens > 0 && !replied.charge.is_estimated() {
            self.conversation.anchor(&replied.model, replied.charge.usage, &replied.message);
        }
        self.conversation.push_reply(&replied.message);
        Ok(replied)
    }

    fn reuse(&self, effect: u64, mut outcome: Event) -> Event {
        match &mut outcome {
            Event::ModelReplied(replied) => {
                (replied.effect, replied.charge, replied.reused) = (effect, Spend::default(), true);
                self.setting.delta(Delta::Text(&replied.message.text()));
            }
            Event::ModelFailed(failed) => failed.effect = effect,
            _ => {}
        }
        self.setting.record(outcome.clone());
        outcome
    }

    /// Tries each model until one replies, and records the outcome.
    async fn attempts(&mut self, effect: u64, schema: Option<&OutputSchema>) -> Event {
        match self.try_models(effect, schema).await {
            Ok(replied) => Event::ModelReplied(replied),
            Err(error) => {
                let failed = Event::ModelFailed(ModelFailed::new(effect, error));
                self.setting.record(failed.clone());
                failed
            }
        }
    }

    async fn try_models(
        &mut self,
        effect: u64,
        schema: Option<&OutputSchema>,
    ) -> Result<ModelReplied> {
        let setting = self.setting;
        let (member, agent) = (setting.member, &setting.member.agent);
        let request = Request::new(self.conversation.messages())
            .agent(&agent.name)
            .system(&agent.system)
            .tools(&member.tools)
            .schema(schema)
            .temperature(agent.temperature);

        let mut failure = crate::seam::damaged();
        let mut attempts = 0;
        for (position, (id, model)) in
            setting.chain.ids.iter().zip(&setting.chain.models).enumerate()
        {
            let has_fallback = position + 1 < setting.chain.models.len();
            let mut retries =
                Retries::new(agent.retries, has_fallback, member.commons.runtime.0.backoff);
            let conversation = &*self.conversation;
            let attempt =
                Attempt { setting, conversation, effect, id, model: &**model, has_fallback };
            loop {
                attempts += 1;
                let (error, wait) =
                    match attempt.make(request, &mut retries, &mut self.spend).await? {
                        Ok(replied) => return Ok(replied),
                        Err(failed) => failed,
                    };
                match wait {
                    Some(wait) => tokio::time::sleep(wait).await,
                    None => {
                        failure = Error::Model(retry::given_up(error, attempts));
                        break;
                    }
                }
            }
        }
        Err(failure)
    }
}
