//! The tool calls of one reply.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use folkmoot_cognition::context::PrimitiveCall;
use folkmoot_core::event::{
    Cognition, ModelReplied, Place, SharedOp, SharedOutcome, ToolFinished, ToolStarted,
};
use folkmoot_core::hook::{Phase, Subject, ToolUse};
use folkmoot_core::text::{excerpt, grouped, suggest};
use folkmoot_core::{Error, Event, Result, Tool, ToolCall, ToolContext, ToolResult, ToolSpec};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tracing::Instrument;

use super::approval::Wanted;
use super::context::{Call, ToolFailure, TurnContext};
use super::pool_tools::refusal;
use crate::agent::{Ability, PoolTool, Toolkit};
use crate::conversation::{Conversation, OpenTurn};
use crate::outside::OutsideBooks;
use crate::replay::EarlierCall;
use crate::spans;

/// A longer result is cut, so that one tool cannot make the conversation too large to send.
const MAX_RESULT_BYTES: usize = 1 << 20;

const OUTCOME_UNKNOWN: &str = "The run stopped while this tool was running, and it is not safe \
    to run twice. Its outcome is unknown: check whether it did its work before calling it again.";

/// What is to be done about a call.
enum Work<'a> {
    /// Nothing more: this is what came of it.
    Settled(Result<String, String>),
    Run(&'a Ability, &'a ToolSpec, Value),
}

impl TurnContext<'_> {
    /// Runs the calls that have no result at once, and lets the others finish if one stops the turn.
    /// A call that works on the conversation runs alone, so that the next one sees what it did.
    pub(super) async fn run_tools(
        &self,
        conversation: &Conversation,
        turn: &OpenTurn,
        reply: &ModelReplied,
    ) -> Result<()> {
        let toolkit = self.instance.present_toolkit();
        let (digest, mut running) = (&conversation.digest(None), FuturesUnordered::new());
        let calls = (0u32..).zip(reply.message.tool_calls().zip(&turn.calls));
        for (position, (tool, state)) in calls.filter(|(_, (_, state))| state.result.is_none()) {
            let is_cut = turn.cut_calls > 0 && position as usize + 1 == turn.calls.len();
            let call = Call {
                tool,
                place: Place::new(turn.number, turn.step, Some(position)),
                turn,
                earlier_starts: Vec::new(),
            };
            let work = match prepare(&toolkit, tool, is_cut) {
                Ok((Ability::Primitive(_), ..)) => {
                    let effect = self.start(&call, digest, state.effect);
                    let output = self.run_primitive(conversation, &call, state.effect.is_some());
                    self.record(Event::ToolFinished(ToolFinished::new(
                        effect,
                        self.result_of(tool, output),
                    )));
                    return Ok(());
                }
                Ok((ability, spec, arguments)) => Work::Run(ability, spec, arguments),
                Err(problem) => Work::Settled(Err(problem)),
            };
            running.push(self.call_tool(call, digest, state.effect, work));
        }
        let mut stopped = Ok(());
        while let Some(result) = running.next().await {
            stopped = stopped.and(result);
        }
        stopped
    }

    /// Carries out `pin`, `unpin` or `recall`.
    fn run_primitive(
        &self,
        conversation: &Conversation,
        call: &Call<'_>,
        was_started: bool,
    ) -> Result<String, String> {
        let turn = call.turn.number;
        let (change, said) = match PrimitiveCall::parse(call.tool)? {
            PrimitiveCall::Pin(pin) => {
                let pin = self.instance.admit_pin(conversation, pin, turn)?;
                let said = format!("Pinned as {}, in turn {turn}.", pin.id);
                (Cognition::Pinned(pin), said)
            }
            PrimitiveCall::Unpin(id) => {
                if !was_started {
                    conversation.pins().require(id)?;
                }
                (Cognition::Unpinned(id), "Unpinned.".to_owned())
            }
            PrimitiveCall::Recall(turn, include) => {
                (Cognition::Recalled(turn), conversation.recall(turn, include)?)
            }
            _ => return Err(format!("`{}` is not available.", call.tool.name)),
        };
        self.record(Event::Cognition(change));
        Ok(said)
    }

    /// Records the call's intent, unless it was `started` before, and gives its effect.
    fn start(&self, call: &Call<'_>, digest: &str, started: Option<u64>) -> u64 {
        started.unwrap_or_else(|| {
            let effect = self.run.journal.next_effect(&self.origin);
            self.record(Event::ToolStarted(ToolStarted::new(
                effect,
                call.place,
                digest.into(),
                call.tool.clone(),
            )));
            effect
        })
    }

    async fn call_tool(
        &self,
        mut call: Call<'_>,
        digest: &str,
        started: Option<u64>,
        mut work: Work<'_>,
    ) -> Result<()> {
        let mut warnings = Vec::new();
        if let Work::Run(ability, spec, _) = work {
            // What the pool itself does is recorded step by step, and so can go on from anywhere.
            let runs_once = matches!(ability, Ability::Tool(_)) && !spec.safe_to_repeat;
            let EarlierCall { starts, finished, shared } =
                self.earlier_call(&call, ability, runs_once).unwrap_or_default();
            call.earlier_starts = starts;
            match finished {
                Some(finished) => {
                    return Box::pin(self.reuse(
                        &call,
                        self.start(&call, digest, started),
                        finished,
                        shared,
                    ))
                    .await;
                }
                None if runs_once && (started.is_some() || !call.earlier_starts.is_empty()) => {
                    work = Work::Settled(Err(OUTCOME_UNKNOWN.to_owned()));
                }
                // Approval comes before the intent, so that a run that stops to wait leaves no tool in doubt.
                _ => match self.clear(&call, spec, &mut warnings).await {
                    Ok(()) if self.run.drain.is_cancelled() => return Err(Error::Cancelled),
                    Ok(()) => {}
                    Err(ToolFailure::Told(problem)) => work = Work::Settled(Err(problem)),
                    Err(ToolFailure::Fatal(error)) => return Err(error),
                },
            }
        }
        let effect = self.start(&call, digest, started);
        let mut refused_by = None;
        let result = match work {
            Work::Settled(output) => self.result_of(call.tool, output),
            Work::Run(ability, spec, arguments) => {
                match spec.safe_to_repeat {
                    true => self.run.journal.flush().await?,
                    false => self.run.journal.sync().await?,
                }
                let outside =
                    spec.is_metered.then(|| self.outside_books(&spec.name, call.place, effect));
                let context = ToolContext::new(Arc::clone(&self.instance.agent.name))
                    .with_secrets(self.run.runtime.0.secrets.as_slice())
                    .with_books(outside.as_ref().map(OutsideBooks::books));
                let run = Box::pin(self.run_ability(
                    (ability, spec),
                    &call,
                    (arguments, context),
                    warnings,
                ));
                let result = self.origin.enter(&self.run.id, effect, run).await?;
                refused_by = outside.and_then(|it| it.refused_by());
                // With no result on record, a resume under a higher cap runs it again.
                if let Some(refusal) = refused_by.filter(|_| spec.safe_to_repeat) {
                    return Err(refusal.into());
                }
                result
            }
        };
        self.record(Event::ToolFinished(ToolFinished::new(effect, result)));
        refused_by.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// The same call in a try of this turn that was set aside, unless it is one to make afresh.
    fn earlier_call(
        &self,
        call: &Call<'_>,
        ability: &Ability,
        runs_once: bool,
    ) -> Option<EarlierCall> {
        use PoolTool::{ReadMessages, SharedGet, SharedSet};
        let is_fresh = match ability {
            Ability::Tool(_) => !runs_once,
            other => matches!(other, Ability::Pool(ReadMessages | SharedGet | SharedSet)),
        };
        let replayer = self.run.replayer.as_ref().filter(|_| !is_fresh)?;
        Some(replayer.earlier_call(&self.earlier_tries, &call.turn.messages, call.place.call?))
    }

    async fn reuse(
        &self,
        call: &Call<'_>,
        effect: u64,
        mut finished: ToolFinished,
        shared: Vec<(Option<Arc<str>>, SharedOp, SharedOutcome)>,
    ) -> Result<()> {
        for (agent, op, outcome) in &shared {
            let adopt = self.instance.pool.shared.adopt(agent.as_ref(), op, outcome);
            self.origin.enter(&self.run.id, effect, adopt).await?;
        }
        (finished.effect, finished.reused) = (effect, true);
        finished.result.call_id.clone_from(&call.tool.id);
        self.record(Event::ToolFinished(finished));
        Ok(())
    }

    /// Runs the hooks, and gets any approval that they or the agent call for.
    async fn clear(
        &self,
        call: &Call<'_>,
        spec: &ToolSpec,
        warnings: &mut Vec<String>,
    ) -> Result<(), ToolFailure> {
        let subject = tool_use(call.tool, spec, None);
        let mut screened =
            self.screen(Phase::Before, subject).await.map_err(|blocked| blocked.to_string())?;
        *warnings = screened.warnings;
        if self.instance.agent.ask_before.contains(&spec.name) {
            screened.asks.push("this agent must ask before it uses this tool".to_owned());
        }
        if screened.asks.is_empty() {
            return Ok(());
        }
        let response = Box::pin(self.ask(call, Wanted::Approval, screened.asks.join("; "))).await?;
        refusal(response)
            .map_or(Ok(()), |refusal| Err(format!("The tool did not run. {refusal}").into()))
    }

    async fn run_ability(
        &self,
        (ability, spec): (&Ability, &ToolSpec),
        call: &Call<'_>,
        (arguments, context): (Value, ToolContext),
        mut warnings: Vec<String>,
    ) -> Result<ToolResult> {
        let span = spans::tool(
            &self.run.id,
            &self.instance.agent.name,
            call.tool,
            self.content_in_spans(),
        );
        let output = async {
            match ability {
                Ability::Tool(tool) => Ok(run_tool(&**tool, spec, arguments, &context).await?),
                // Boxed, or every call of a plain tool would carry the room that these need.
                Ability::Pool(tool) => Box::pin(self.run_pool_tool(*tool, call, &arguments)).await,
                Ability::Subagent { name, .. } => {
                    Box::pin(self.run_subagent(name, call, &arguments)).await
                }
                Ability::Primitive(spec) => {
                    Err(format!("`{}` is not available.", spec.name).into())
                }
            }
        };
        let mut result = match output.instrument(span.clone()).await {
            Ok(output) => self.result_of(call.tool, Ok(output)),
            Err(ToolFailure::Told(problem)) => self.result_of(call.tool, Err(problem)),
            Err(ToolFailure::Fatal(error)) => return Err(error),
        };
        result.media = context.take_attached();
        spans::tool_finished(&span, &result, self.content_in_spans());
        let subject = tool_use(call.tool, spec, Some(&result));
        warnings.extend(self.screen(Phase::After, subject).await.unwrap_or_default().warnings);
        result.content.extend(warnings.iter().flat_map(|warning| ["\n", warning]));
        Ok(result)
    }

    fn result_of(&self, call: &ToolCall, output: Result<String, String>) -> ToolResult {
        let shown = |text: String| presentable(&self.run.runtime.redact_content(&text));
        match output {
            Ok(output) => ToolResult::ok(call, shown(output)),
            Err(problem) => ToolResult::error(call, shown(problem)),
        }
    }
}

/// The tool and its arguments, or why it will not run.
fn prepare<'a>(
    toolkit: &'a Toolkit,
    call: &ToolCall,
    is_cut: bool,
) -> Result<(&'a Ability, &'a ToolSpec, Value), String> {
    let Some((ability, spec)) = toolkit.iter().find(|(_, spec)| spec.name == call.name) else {
        let hint = suggest(&call.name, toolkit.specs().iter().map(|spec| spec.name.as_str()));
        return Err(format!("You have no tool called `{}`; {hint}", call.name));
    };
    if is_cut {
        return Err(
            "The tool did not run: your reply reached its output limit, and the call was cut \
            off. The same call would be cut again, so do the work in smaller calls."
                .to_owned(),
        );
    }
    let arguments = call.parsed_arguments().map_err(|error| {
        let problem = if error.is_eof() { "are cut off" } else { "are not a JSON object" };
        let shown = excerpt(&call.arguments, 300);
        format!("The tool did not run: its arguments {problem} ({error}). You sent: {shown}")
    })?;
    Ok((ability, spec, Value::Object(arguments)))
}

async fn run_tool(
    tool: &dyn Tool,
    spec: &ToolSpec,
    arguments: Value,
    context: &ToolContext,
) -> Result<String, String> {
    let run = AssertUnwindSafe(async { tool.call(arguments, context).await }).catch_unwind();
    match tokio::time::timeout(spec.timeout, run).await {
        Ok(Ok(output)) => output.map_err(|error| error.to_string()),
        Ok(Err(panic)) => Err(format!("The tool crashed: {}", said(&*panic))),
        Err(_) => Err(format!("The tool was stopped at its time-out of {:?}.", spec.timeout)),
    }
}

fn tool_use<'a>(
    call: &'a ToolCall,
    spec: &ToolSpec,
    result: Option<&'a ToolResult>,
) -> Subject<'a> {
    let mut tool = ToolUse::new(call, spec.safe_to_repeat, result);
    tool.read_only = spec.read_only;
    Subject::Tool(tool)
}

fn said(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("it gave no reason")
}

fn presentable(content: &str) -> String {
    if content.trim().is_empty() {
        return "(no output)".to_owned();
    }
    match content.floor_char_boundary(MAX_RESULT_BYTES) {
        end if end == content.len() => content.to_owned(),
        end => {
            let left_out = grouped((content.len() - end) as u64);
            format!("{}\n[cut: {left_out} more bytes]", &content[..end])
        }
    }
}
