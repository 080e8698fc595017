//! One send, from its input to its answer.

mod attempt;
mod model_call;
mod sizing;
mod tool_calls;

use std::sync::Arc;

use folkmoot_core::event::{Ending, Place, RepairAsked, TurnFinished, TurnStarted};
use folkmoot_core::model::{Delta, MAX_REQUEST_BYTES, OutputSchema};
use folkmoot_core::{Error, Event, Malformed, Message, Part, Result, Role, Spend, StepLimit};
use tokio::sync::MutexGuard;
use tracing::{Instrument, Span};

use crate::conversation::Conversation;
use crate::seam::{Actor, Claim, Seam};
use crate::session::{Chain, Member};
use crate::stream::Listener;
use crate::{Answer, StreamEvent, lock, spans};

/// What a turn is after.
pub(crate) trait Goal: Send + Sync + 'static {
    type Output: Send + 'static;

    fn schema(&self) -> Option<&OutputSchema> {
        None
    }

    /// The turn's result, or what the model must mend.
    fn accept(&self, answer: &Answer) -> Result<Self::Output, String>;
}

pub(crate) struct AnyAnswer;

impl Goal for AnyAnswer {
    type Output = Answer;

    fn accept(&self, answer: &Answer) -> Result<Answer, String> {
        Ok(answer.clone())
    }
}

/// What stays the same through a turn.
struct Setting<'a> {
    member: &'a Member,
    seam: &'a Seam,
    actor: Actor,
    chain: Arc<Chain>,
    listener: Listener,
    /// The turn in the recording, if it is there.
    claim: Option<Claim<'a>>,
}

/// A turn under way. However it is left, dropping it mends the history and records the ending.
struct Turn<'a> {
    setting: &'a Setting<'a>,
    conversation: MutexGuard<'a, Conversation>,
    number: u32,
    spend: Spend,
    ending: Ending,
}

pub(crate) async fn take<G: Goal>(
    member: &Member,
    actor: Actor,
    input: Message,
    goal: G,
    listener: Listener,
) -> Result<G::Output> {
    let (commons, seam) = (&*member.commons, &member.commons.seam);
    let input = admit(member, &actor, input)?;
    let claim = seam.until(&commons.cancel, seam.claim_turn(&actor, &input)).await?;
    let mut conversation = match member.conversation.try_lock() {
        Ok(free) => free,
        Err(_) => member.conversation.lock().await,
    };
    let number = seam.start_turn(&actor, claim.as_ref(), &mut conversation);
    if claim.is_none() {
        seam.record(&actor, Event::TurnStarted(TurnStarted::new(number, input.clone())));
    }
    conversation.begin(number, input);
    commons.turn_started();

    let parent = if actor.is_nested() { Span::current() } else { commons.span() };
    let span = spans::turn(&parent, seam.run_id(), &member.agent.name, number);
    drop(parent);
    let chain = Arc::clone(&lock(&member.chain));
    let setting = Setting { member, seam, actor, chain, listener, claim };
    let mut turn = Turn {
        setting: &setting,
        conversation,
        number,
        spend: Spend::default(),
        ending: Ending::Abandoned,
    };
    let result = turn.run(&goal).instrument(span.clone()).await;
    result.inspect_err(|error| spans::failed(&span, error))
}

/// Refuses a send that cannot work, and takes keys out of its text.
fn admit(member: &Member, actor: &Actor, input: Message) -> Result<Message> {
    let name = &member.agent.name;
    if let Some(chain) = actor.cycle() {
        return Err(Error::Invalid(format!(
            "`{name}` is waiting for this tool call and cannot answer it ({chain}); send to \
             another agent"
        )));
    }
    let is_call = |part: &Part| matches!(part, Part::ToolCall(_) | Part::ToolResult(_));
    if input.role() != Role::User || input.parts().iter().any(is_call) {
        let problem = format!("`{name}` can be sent a user's message only; send its text instead");
        return Err(Error::Invalid(problem));
    }
    if input.byte_len() > MAX_REQUEST_BYTES {
        return Err(Error::Invalid(format!(
            "the message for `{name}` is over the limit of {} MiB; send less at a time",
            MAX_REQUEST_BYTES >> 20
        )));
    }
    let redacted = input.parts().iter().map(|part| match part {
        Part::Text(text) => Part::Text(member.commons.runtime.redact(text).into_owned()),
        other => other.clone(),
    });
    Ok(Message::new(Role::User, redacted))
}

impl Turn<'_> {
    async fn run<G: Goal>(&mut self, goal: &G) -> Result<G::Output> {
        let Setting { member, claim, seam, .. } = self.setting;
        let recorded_interruption = async {
            match claim {
                Some(claim) => claim.interruption().await,
                None => std::future::pending().await,
            }
        };
        let (ending, result) = tokio::select! {
            biased;
            error = member.commons.interruption(&*member.account.ledger) => {
                self.ending = Ending::Interrupted(error.clone());
                return Err(error);
            }
            error = recorded_interruption => (Ending::Interrupted(error.clone()), Err(error)),
            result = self.converse(goal) => match result {
                Ok(output) => (Ending::Answered, Ok(output)),
                Err(error) => (Ending::Failed(error.clone()), Err(error)),
            },
        };
        let matched = match claim {
            Some(claim) => seam.until(&member.commons.cancel, claim.finish_turn(&ending)).await,
            None => Ok(()),
        };
        self.ending = matched.clone().map_or_else(Ending::Failed, |()| ending);
        matched.and(result)
    }

    async fn converse<G: Goal>(&mut self, goal: &G) -> Result<G::Output> {
        let agent = &self.setting.member.agent;
        // APIs constrain only to an object, and a constrained model cannot call tools.
        let schema = goal
            .schema()
            .filter(|output| agent.tools.is_empty() && output.schema["type"] == "object");
        let (mut step, mut repairs) = (0, 0);
        loop {
            step += 1;
            let place = Place::new(self.number, step, None);
            let reply = self.call_model(place, schema).await?;
            if reply.message.tool_calls().next().is_some() {
                self.call_tools(place, &reply).await?;
                if step - repairs >= agent.step_limit() {
                    let work = self.conversation.this_turn().to_vec();
                    let limit = StepLimit::new(agent.name.to_string(), agent.step_limit(), work);
                    return Err(Box::new(limit).into());
                }
                continue;
            }

            let answer = Answer::new(reply.message, reply.finish, self.spend);
            let problem = match goal.accept(&answer) {
                Ok(output) => return Ok(output),
                Err(problem) => problem,
            };
            if repairs == agent.repairs || answer.refusal().is_some() {
                let (name, reply) = (agent.name.to_string(), answer.text().to_owned());
                return Err(Box::new(Malformed::new(name, repairs + 1, problem, reply)).into());
            }
            repairs += 1;
            let message = Message::user(format!(
                "That cannot be used: {problem}. Answer again with the JSON alone."
            ));
            let repair = Event::RepairAsked(RepairAsked::new(message.clone()));
            self.setting.seam.remark(&self.setting.actor, repair);
            self.conversation.push_user(message);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Setting { member, seam, actor, claim, .. } = self.setting;
        match claim.as_ref().filter(|claim| claim.has_end()) {
            Some(claim) if claim.is_played() => self.conversation.seal(),
            // The recorded turn may have got further before it was cut off than this one did.
            Some(claim) => {
                self.conversation.rewind();
                self.conversation.absorb(claim.events());
            }
            None => {
                self.conversation.seal();
                let finished = TurnFinished::new(self.number, self.ending.clone());
                seam.record(actor, Event::TurnFinished(finished));
            }
        }
        if let Some(claim) = claim {
            claim.give_up();
        }
        member.commons.turn_ended(&self.ending);
    }
}

impl Setting<'_> {
    fn record(&self, event: Event) {
        self.seam.record(&self.actor, event);
    }

    fn delta(&self, delta: Delta<'_>) {
        self.seam.delta(&self.member.agent.name, delta);
        match delta {
            Delta::Text(text) => self.listener.tell(|| StreamEvent::Text(text.into())),
            Delta::Reasoning(text) => self.listener.tell(|| StreamEvent::Reasoning(text.into())),
            Delta::Activity(text) => self.listener.tell(|| StreamEvent::Activity(text.into())),
            _ => {}
        }
    }

    fn charged(&self, turn_spend: &mut Spend, charge: Spend) {
        *turn_spend += charge;
        if charge.calls > 0 {
            self.listener.tell(|| StreamEvent::Usage(charge));
        }
    }

    fn content_in_spans(&self) -> bool {
        self.member.commons.runtime.0.content_in_spans
    }
}
