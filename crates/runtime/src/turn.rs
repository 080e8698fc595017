//! One send, from its input to its answer.

mod approvals;
mod attempt;
mod context;
mod hooks;
mod model_call;
mod pool_tools;
mod remote_call;
mod sizing;
mod tool_calls;

use std::borrow::Cow;
use std::sync::Arc;

use folkmoot_core::event::{Ending, RepairAsked, TurnFinished, TurnStarted};
use folkmoot_core::model::{Delta, MAX_REQUEST_BYTES, OutputSchema};
use folkmoot_core::{Error, Event, Malformed, Message, Part, Result, Role, Spend, StepLimit};
use futures::future::BoxFuture;
use tokio::sync::MutexGuard;
use tracing::{Instrument, Span};

use crate::conversation::{Conversation, State};
use crate::member::{Chain, Member};
use crate::seam::{Actor, Claim, Seam};
use crate::stream::Listener;
use crate::{Answer, StreamEvent, spans};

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
    member: &'a Arc<Member>,
    seam: &'a Seam,
    actor: Actor,
    chain: Arc<Chain>,
    window: Option<u64>,
    /// What a sub-agent was asked, for its leader to rule by.
    task: String,
    guards_output: bool,
    listener: Listener,
    /// The turn in the recording, if it is there.
    claim: Option<Claim<'a>>,
}

/// A turn under way. However it is left, dropping it mends the history and records the ending.
struct Turn<'a> {
    setting: &'a Setting<'a>,
    conversation: MutexGuard<'a, Conversation>,
    /// The conversation before a recorded turn.
    checkpoint: Option<State>,
    number: u32,
    /// Its model calls so far.
    steps: u32,
    spend: Spend,
    setbacks_at_start: u64,
    /// Whether an error comes from a hook or a tool call, and not from the turn's own calls.
    is_interrupted: bool,
    ending: Ending,
}

/// One turn of `member`. Called inside a tool, it belongs to that tool's call, even if it is spawned.
pub(crate) fn take<G: Goal>(
    member: Arc<Member>,
    input: Message,
    goal: G,
    listener: Listener,
) -> BoxFuture<'static, Result<G::Output>> {
    let actor = member.actor();
    Box::pin(async move { take_as(&member, actor, input, goal, listener).await })
}

async fn take_as<G: Goal>(
    member: &Arc<Member>,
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
    // A sub-agent starts afresh even where an interrupted try of it is recorded.
    let number = if member.leader.is_some() {
        1
    } else {
        seam.start_turn(&actor, claim.as_ref(), &mut conversation)
    };
    let chain = member.chain();
    let window = claim.as_ref().map_or_else(|| chain.context_window(), Claim::context_window);
    if claim.is_none() {
        seam.record(&actor, Event::TurnStarted(TurnStarted::new(number, input.clone(), window)));
    }
    let checkpoint = claim.as_ref().map(|_| conversation.checkpoint());
    let task = member.leader.as_ref().map(|_| input.text().into_owned()).unwrap_or_default();
    conversation.begin(number, input);

    let parent = if actor.is_nested() { Span::current() } else { commons.span() };
    let span = spans::turn(&parent, seam.run_id(), &member.agent.name, number);
    drop(parent);
    let guards_output = hooks::guards_output(member);
    let setting =
        Setting { member, seam, actor, chain, window, task, guards_output, listener, claim };
    let mut turn = Turn {
        setting: &setting,
        conversation,
        checkpoint,
        number,
        steps: 0,
        spend: Spend::default(),
        setbacks_at_start: commons.turn_started(),
        is_interrupted: false,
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
    let runtime = &member.commons.runtime;
    let has_key = |part: &Part| matches!(part, Part::Text(text) if matches!(runtime.redact(text), Cow::Owned(_)));
    if !input.has_verbatim() && !input.parts().iter().any(has_key) {
        return Ok(input);
    }
    let redacted = input.parts().iter().map(|part| match part {
        Part::Text(text) => Part::Text(runtime.redact(text).into_owned()),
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
                Err(error) if self.is_interrupted => (Ending::Interrupted(error.clone()), Err(error)),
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
        let setting = self.setting;
        let (agent, has_tools) =
            (&setting.member.agent, !setting.member.toolkit.specs().is_empty());
        self.conversation.expiries(self.number).into_iter().for_each(|expiry| self.change(expiry));
        let input = self.conversation.this_turn().first().map(Message::text).unwrap_or_default();
        setting
            .screen_input(self.number == 1, &input)
            .await
            .inspect_err(|_| self.is_interrupted = true)?;

        // APIs constrain only to an object, and a constrained model cannot call tools.
        let schema = goal.schema().filter(|output| !has_tools && output.schema["type"] == "object");
        let (mut tool_steps, mut repairs) = (0, 0);
        loop {
            let reply = self.reply(schema).await?;
            if reply.message.tool_calls().next().is_some() {
                self.call_tools(&reply).await.inspect_err(|_| self.is_interrupted = true)?;
                tool_steps += 1;
                if tool_steps >= agent.max_steps {
                    let work = self.conversation.this_turn().to_vec();
                    return Err(
                        Box::new(StepLimit::new(agent.name.to_string(), tool_steps, work)).into()
                    );
                }
                continue;
            }

            let answer = Answer::new(reply.message, reply.finish, self.spend);
            let problem = match goal.accept(&answer) {
                Ok(output) => {
                    setting
                        .screen_answer(answer.text())
                        .await
                        .inspect_err(|_| self.is_interrupted = true)?;
                    setting.show(answer.text(), !setting.guards_output);
                    return Ok(output);
                }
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
                self.checkpoint
                    .take()
                    .into_iter()
                    .for_each(|before| self.conversation.restore(before));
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
        member
            .commons
            .turn_ended((!actor.is_nested()).then_some(&self.ending), self.setbacks_at_start);
    }
}

impl Setting<'_> {
    fn record(&self, event: Event) {
        self.seam.record(&self.actor, event);
    }

    fn delta(&self, delta: Delta<'_>) {
        self.seam.delta(&self.member.scope, delta);
        match delta {
            Delta::Text(text) => self.listener.tell(|| StreamEvent::Text(text.into())),
            Delta::Reasoning(text) => self.listener.tell(|| StreamEvent::Reasoning(text.into())),
            Delta::Activity(text) => self.listener.tell(|| StreamEvent::Activity(text.into())),
            _ => {}
        }
    }

    /// Streams `text` in one piece.
    fn show(&self, text: &str, is_quiet: bool) {
        if !is_quiet && !text.is_empty() {
            self.delta(Delta::Text(text));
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
