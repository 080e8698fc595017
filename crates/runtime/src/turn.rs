//! One send, from its input to its answer.
//!
//! A turn that the recording holds whole is only read. Any other is folded as far as it is
//! recorded, and then handed to the loop, which knows nothing of recordings.

mod approval;
mod context;
mod hooks;
mod media;
mod metered;
mod model;
mod next_step;
mod pool_tools;
mod recorded;
mod remote;
mod reply;
mod run;
mod sizing;
mod tools;

use std::borrow::Cow;
use std::sync::Arc;

use folkmoot_core::event::{EffectId, Ending, TurnFinished, TurnStarted};
use folkmoot_core::model::{MAX_REQUEST_BYTES, OutputSchema};
use folkmoot_core::{Error, Event, Message, Part, Result, Role};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::MutexGuard;
use tracing::{Instrument, Span};

use self::context::TurnContext;
pub(crate) use self::media::check_attachments;
use crate::answer::Answer;
use crate::instance::{AgentInstance, History};
use crate::journal::Origin;
use crate::replay::{Claim, EarlierTries, OutputParser, Request};
use crate::stream::Listener;
use crate::{digest, spans, typed};

type JsonReader = Box<dyn Fn(Value) -> Result<(), String> + Send + Sync>;

/// What a session is sent.
pub(crate) struct Input {
    pub(crate) message: Message,
    pub(crate) key: Option<Arc<SendKey>>,
    /// For a typed answer, its shape and what reads it.
    pub(crate) output: Option<(OutputSchema, JsonReader)>,
    pub(crate) listener: Listener,
    /// For a sub-agent, its calls in earlier tries of its leader's turn.
    pub(crate) earlier_calls: Vec<EffectId>,
}

/// What a send is known by in a recording, in place of its words.
pub(crate) struct SendKey {
    pub(crate) name: String,
    /// A digest of what its words were made from.
    pub(crate) arguments: String,
}

impl SendKey {
    /// The key of a send that its place alone tells from all others.
    fn of(name: &str) -> Option<Arc<Self>> {
        Some(Arc::new(Self { name: name.to_owned(), arguments: String::new() }))
    }
}

impl Input {
    pub(crate) fn new(message: Message, key: Option<Arc<SendKey>>) -> Self {
        Self { message, key, output: None, listener: Listener::none(), earlier_calls: Vec::new() }
    }
}

/// A turn under way. However it is left, dropping it mends the history and records the ending.
struct Turn<'a> {
    context: &'a TurnContext<'a>,
    history: MutexGuard<'a, History>,
    claim: Option<Claim<'a>>,
    number: u32,
    setbacks_at_start: u64,
    ending: Ending,
    /// The cap that cut its answer short.
    cut_by: Option<Error>,
}

/// One turn of `instance`. Called inside a tool, it belongs to that tool's call, even if it is spawned.
pub(crate) fn take(
    instance: Arc<AgentInstance>,
    input: Input,
) -> BoxFuture<'static, Result<Answer>> {
    let origin = instance.origin();
    Box::pin(async move { take_as(&instance, origin, input).await })
}

/// [`take`], for an answer that `read` makes of JSON in the shape of `schema`.
pub(crate) fn take_typed<T: Send + 'static>(
    instance: Arc<AgentInstance>,
    input: Input,
    schema: OutputSchema,
    read: impl Fn(Value) -> Result<T, String> + Send + Sync + 'static,
) -> BoxFuture<'static, Result<T>> {
    // The value goes round the loop, which so is compiled once and not for each type.
    let value = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&value);
    let keep = move |json| read(json).map(|it| *slot.lock() = Some(it));
    let answer = take(instance, Input { output: Some((schema, Box::new(keep))), ..input });
    Box::pin(async move { answer.await.and_then(|_| value.lock().take().ok_or(Error::Cancelled)) })
}

async fn take_as(instance: &Arc<AgentInstance>, origin: Origin, input: Input) -> Result<Answer> {
    let (run, Input { message, key, output, listener, earlier_calls }) = (instance.run(), input);
    let mut started = TurnStarted::new(0, admit(instance, &origin, message)?, None);
    (started.key, started.arguments) =
        key.map(|it| (it.name.clone(), it.arguments.clone())).unzip();
    // A sub-agent's send has no arguments, since its place alone tells it from others.
    if let Some(arguments) = started.arguments.as_mut().filter(|it| !it.is_empty()) {
        arguments.extend(started.input.media().flat_map(|media| ["+", media.sha256()]));
    }
    // An `extract` needs its value, and so goes on past a tool that would end a `send`.
    let (may_stop_at_tool, data) = (output.is_none(), Arc::new(Mutex::new(None)));
    let output = output.or_else(|| own_output(instance, &data));
    if let Some((schema, _)) = &output {
        started.arguments.get_or_insert_with(|| digest::of_json(&started.input));
        started.input = typed::with_schema(started.input, schema);
    }
    let parse = |answer: &Answer| match &output {
        Some(_) if may_stop_at_tool && answer.message().tool_calls().next().is_some() => Ok(()),
        Some((_, read)) => typed::parse(answer, read),
        None => Ok(()),
    };

    let request = Request::Turn(&started, &parse);
    let claim = run.claim(&origin, request).await?;
    let history = instance.history().await;
    let conversation = &history.conversation;
    let claim = match (claim, &run.replayer) {
        (None, Some(replayer)) => replayer.restore(&origin, request, Some(conversation)),
        // Another send has come between a tool's turn and its resumption.
        (Some(claim), _)
            if claim.ending.is_none() && conversation.turns > recorded::number(&claim) =>
        {
            None
        }
        (claim, _) => claim,
    };
    let number = claim.as_ref().map_or(conversation.turns + 1, recorded::number);
    (started.turn, started.context_window) = (number, conversation.context_window());

    let parent = if origin.is_nested() { Span::current() } else { run.span.lock().clone() };
    let span = spans::turn(&parent, &run.id, &instance.agent.name, number);
    drop(parent);
    let (chain, guards_output) = (instance.chain(), hooks::guards_output(instance));
    let earlier_tries = match origin.is_nested() {
        true => EarlierTries::InCalls(earlier_calls),
        false => EarlierTries::OfSend {
            agent: Arc::clone(&instance.path),
            key: started.key.clone(),
            turn: number,
        },
    };
    let context = &TurnContext {
        instance,
        run,
        origin,
        chain,
        earlier_tries,
        guards_output,
        may_stop_at_tool,
        listener,
        unapplied: Mutex::default(),
    };
    let (setbacks_at_start, ending) = (run.turn_started(), Ending::Abandoned);
    let mut turn =
        Turn { context, history, claim, number, setbacks_at_start, ending, cut_by: None };
    let result = turn
        .finish(started, output.as_ref().map(|it| &it.0), &parse)
        .instrument(span.clone())
        .await;
    let mut answer = result.inspect_err(|error| spans::failed(&span, error))?;
    answer.data = data.lock().take();
    Ok(answer)
}

/// The agent's own output schema, with a reader that leaves what it takes in `data`.
fn own_output(
    instance: &AgentInstance,
    data: &Arc<Mutex<Option<Value>>>,
) -> Option<(OutputSchema, JsonReader)> {
    let (output, data) = (Arc::clone(instance.agent.output.as_ref()?), Arc::clone(data));
    let schema = output.0.clone();
    Some((schema, Box::new(move |json| (output.1)(&json).map(|()| *data.lock() = Some(json)))))
}

/// Refuses a send that cannot work, and takes keys out of its text.
fn admit(instance: &AgentInstance, origin: &Origin, input: Message) -> Result<Message> {
    let (name, run) = (&instance.agent.name, instance.run());
    if run.journal.is_closed() {
        return Err(Error::Cancelled);
    }
    if let Some(chain) = origin.cycle() {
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
    if let Some(model) = instance.chain().first() {
        check_attachments(input.media(), model).map_err(Error::Invalid)?;
    }
    let has_key = |part: &Part| matches!(part, Part::Text(text) if matches!(run.runtime.redact_content(text), Cow::Owned(_)));
    if !input.has_verbatim() && !input.parts().iter().any(has_key) {
        return Ok(input);
    }
    let redacted = input.parts().iter().map(|part| match part {
        Part::Text(text) => Part::Text(run.runtime.redact_content(text).into_owned()),
        other => other.clone(),
    });
    Ok(Message::new(Role::User, redacted))
}

impl Turn<'_> {
    async fn finish(
        &mut self,
        started: TurnStarted,
        schema: Option<&OutputSchema>,
        parse: OutputParser<'_>,
    ) -> Result<Answer> {
        let TurnContext { instance, run, .. } = *self.context;
        let ending = self.reach_ending(started, schema, parse).await;
        self.ending = ending.unwrap_or_else(Ending::Interrupted);
        let conversation = &self.history.conversation;
        let answer = match (&self.claim, conversation.turn.as_deref()) {
            (Some(claim), _) if claim.ending.is_some() => claim.answer(),
            (_, turn) => turn.and_then(|turn| {
                Some(Answer::new(turn.reply.as_ref().or(turn.acted_on.as_ref())?, turn.spend))
            }),
        };
        match (self.ending.error().cloned(), answer.filter(|_| self.ending == Ending::Answered)) {
            (Some(Error::StepLimit(mut limit)), _) => {
                limit.work = conversation.messages_of(self.number).unwrap_or_default().to_vec();
                Err(limit.into())
            }
            (None, Some(answer)) => {
                self.cut_by = answer.cut_by().map(Error::Budget);
                if answer.is_truncated() && self.cut_by.is_none() && !run.is_replay() {
                    tracing::warn!(
                        "the output limit cut the answer of `{}` short; raise `max_output_tokens`",
                        instance.path
                    );
                }
                Ok(answer)
            }
            (error, _) => Err(error.unwrap_or(Error::Cancelled)),
        }
    }

    async fn reach_ending(
        &mut self,
        started: TurnStarted,
        schema: Option<&OutputSchema>,
        parse: OutputParser<'_>,
    ) -> Result<Ending> {
        let (context, TurnContext { instance, run, .. }) = (self.context, self.context);
        match &self.claim {
            Some(claim) => {
                run.unless_cancelled(Box::pin(context.play(claim))).await?;
                instance.catch_up(&mut self.history);
            }
            None => context.record(Event::TurnStarted(started)),
        }
        context.apply_to(&mut self.history.conversation);
        if run.replayer.is_some() && run.is_live() {
            Box::pin(instance.pool.shared.catch_up()).await?;
        }
        if let Some(ending) = self.claim.as_ref().and_then(|claim| claim.ending.clone()) {
            return Ok(ending);
        }
        tokio::select! {
            biased;
            error = run.interruption(&*instance.account.ledger) => Err(error),
            ending = context.run(&mut self.history.conversation, schema, parse) => ending,
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let TurnContext { instance, run, origin, .. } = self.context;
        let finished = Event::TurnFinished(TurnFinished::new(self.number, self.ending.clone()));
        let is_ours_to_end =
            self.claim.as_ref().is_none_or(|it| it.ending.is_none() && it.has_started());
        if self.claim.take().is_some() {
            instance.catch_up(&mut self.history);
        }
        self.context.apply_to(&mut self.history.conversation);
        if is_ours_to_end {
            self.history.conversation.apply(&finished);
            run.remark(origin, finished);
        }
        let ending = self.cut_by.take().map_or_else(|| self.ending.clone(), Ending::Failed);
        run.turn_ended((!origin.is_nested()).then_some(&ending), self.setbacks_at_start);
    }
}
