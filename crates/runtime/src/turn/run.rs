//! The agent loop: from where the conversation stands, to the end of the turn.

use std::sync::Arc;

use folkmoot_core::event::{Cognition, Ending, RepairAsked, ToolsChanged};
use folkmoot_core::hook::Direction;
use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Error, Event, Malformed, Message, Result};

use super::context::TurnContext;
use super::next_step::{Step, has_called_final_tool, next_step};
use crate::answer::Answer;
use crate::conversation::Conversation;
use crate::replay::OutputParser;

impl TurnContext<'_> {
    /// An error is one that interrupts the turn, such as a hook's or a tool's.
    pub(super) async fn run(
        &self,
        conversation: &mut Conversation,
        schema: Option<&OutputSchema>,
        parse: OutputParser<'_>,
    ) -> Result<Ending> {
        let agent = &self.instance.agent;
        if let Some(turn) = conversation.turn.as_deref().filter(|turn| turn.step == 0) {
            for id in conversation.pins().expired(turn.number) {
                self.record(Event::Cognition(Cognition::Expired(id)));
            }
            let input = turn.messages.first().map(Message::text).unwrap_or_default();
            self.screen_start(turn.number == 1).await?;
            self.screen_message(Direction::Input, &input).await?;
        }
        loop {
            self.apply_to(conversation);
            let Some(turn) = conversation.turn.as_deref() else { return Ok(Ending::Abandoned) };
            if self.may_stop_at_tool && has_called_final_tool(agent, turn) {
                return Ok(Ending::Answered);
            }
            match next_step(agent, conversation, turn) {
                Step::Summarise(text, max_tokens) => self.summarise(turn, text, max_tokens).await?,
                Step::Compress(compression) => {
                    self.record(Event::Cognition(Cognition::Compressed(compression)))
                }
                Step::CallModel => match self.tool_news(conversation).await {
                    Some(changed) => self.record(Event::ToolsChanged(changed)),
                    None => self.call_model(conversation, turn, schema).await?,
                },
                Step::RunTools(reply) => self.run_tools(conversation, turn, reply).await?,
                Step::Fail(error) => return Ok(Ending::Failed(error)),
                Step::Judge(reply) => {
                    let answer = Answer::new(reply, turn.spend);
                    let Err(problem) = parse(&answer) else {
                        self.screen_message(Direction::Output, answer.text()).await?;
                        self.show(if self.guards_output { answer.text() } else { "" });
                        return Ok(Ending::Answered);
                    };
                    if let Some(cap) = answer.cut_by() {
                        return Ok(Ending::Failed(Error::Budget(cap)));
                    }
                    if turn.repairs >= agent.repairs || answer.refusal().is_some() {
                        let (name, reply) = (agent.name.to_string(), answer.text().to_owned());
                        let malformed = Malformed::new(name, turn.repairs + 1, problem, reply);
                        return Ok(Ending::Failed(Box::new(malformed).into()));
                    }
                    let repair = format!(
                        "That cannot be used: {problem}. Answer again with the JSON alone."
                    );
                    self.record(Event::RepairAsked(RepairAsked::new(Message::user(repair))));
                }
            }
        }
    }

    /// The agent's tools, if they are no longer those that the conversation offers.
    async fn tool_news(&self, conversation: &Conversation) -> Option<ToolsChanged> {
        let now = match self.instance.toolkit.has_sets() {
            true => Box::pin(self.instance.changed_tools()).await,
            false => None,
        };
        let is_known =
            now.as_ref().map(Arc::as_ptr) == conversation.changed_tools().map(Arc::as_ptr);
        (!is_known).then(|| ToolsChanged::new(now))
    }
}
