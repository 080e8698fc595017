//! Keeping a turn's requests inside the window, and the model's own pins and recalls.

use folkmoot_cognition::context::PrimitiveCall;
use folkmoot_core::event::{Cognition, ModelReplied};
use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Error, Event, ModelErrorKind, Result, ToolCall};

use super::Turn;

impl Turn<'_> {
    pub(super) fn change(&mut self, change: Cognition) {
        self.conversation.apply(&change);
        self.setting.seam.remark(&self.setting.actor, Event::Cognition(change));
    }

    /// Gets a reply, compressing first if need be, and once more if the provider finds the request
    /// too long all the same.
    pub(super) async fn reply(&mut self, schema: Option<&OutputSchema>) -> Result<ModelReplied> {
        self.compress().await?;
        match self.call_model(schema).await {
            Err(Error::Model(error)) if error.kind() == ModelErrorKind::ContextOverflow => {
                self.conversation.was_refused();
                if self.compress().await? {
                    return self.call_model(schema).await;
                }
                self.conversation.forget_refusal();
                Err(error.into())
            }
            other => other,
        }
    }

    /// Says whether it changed anything.
    async fn compress(&mut self) -> Result<bool> {
        let output_tokens = self.setting.member.agent.output_limit();
        let Some((plan, limits)) = self.conversation.plan(self.setting.window, output_tokens)
        else {
            return Ok(false);
        };
        let summary = match plan.to_summarise() {
            Some(text) => self.summarise(text, limits.summary_tokens()).await?,
            None => String::new(),
        };
        self.change(Cognition::Compressed(plan.complete(&summary)));
        Ok(true)
    }

    /// Carries out `pin`, `unpin` or `recall`. These depend on the conversation alone, so a replay
    /// carries them out too.
    pub(super) fn run_primitive(&mut self, call: &ToolCall) -> Result<String, String> {
        let (change, said) = match PrimitiveCall::parse(call)? {
            PrimitiveCall::Pin(pin) => {
                let budget = self.setting.member.pin_budget(self.setting.window);
                let pin = self.conversation.admit_pin(pin, self.number, budget)?;
                let said = format!("Pinned as {}, in turn {}.", pin.id, self.number);
                (Cognition::Pinned(pin), said)
            }
            PrimitiveCall::Unpin(id) => {
                self.conversation.require_pin(id)?;
                (Cognition::Unpinned(id), "Unpinned.".to_owned())
            }
            PrimitiveCall::Recall(turn, include) => {
                (Cognition::Recalled(turn), self.conversation.recall(turn, include)?)
            }
            _ => return Err(format!("`{}` is not available.", call.name)),
        };
        self.change(change);
        Ok(said)
    }
}
