//! The tool calls of one reply.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use folkmoot_core::event::{ModelReplied, Place, Prompt, ToolFinished, ToolStarted};
use folkmoot_core::hook::{Phase, Subject, ToolUse};
use folkmoot_core::text::{excerpt, grouped, suggest};
use folkmoot_core::{Event, Finish, Result, Tool, ToolCall, ToolContext, ToolResult, ToolSpec};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tracing::Instrument;

use super::approvals::Want;
use super::pool_tools::{Mishap, refusal};
use super::{Setting, Turn};
use crate::ability::Ability;
use crate::seam::{Cue, Intent};
use crate::{StreamEvent, shared, spans};

/// A longer result is cut, so that one tool cannot make the conversation too large to send.
const MAX_RESULT_BYTES: usize = 1 << 20;

const OUTCOME_UNKNOWN: &str = "The run stopped while this tool was running, and it is not safe \
    to run twice. Its outcome is unknown: check whether it did its work before calling it again.";

/// One tool call, and where it belongs.
pub(super) struct Call<'a> {
    pub(super) tool: &'a ToolCall,
    pub(super) digest: &'a str,
    place: Place,
}

impl Call<'_> {
    /// Tells it from all other calls of its agent, in every resume alike.
    pub(super) fn label(&self) -> String {
        format!("{}.{}.{}", self.place.turn, self.place.step, self.place.call.unwrap_or(0) + 1)
    }
}

/// What is to be done about a call.
enum Work<'a> {
    /// Nothing more: this is what came of it.
    Settled(Result<String, String>),
    Run(&'a Ability, &'a ToolSpec, Value),
}

impl Turn<'_> {
    /// Runs the calls at once. Each result joins the conversation as it comes, so that a cancelled
    /// turn remembers it. A call that stops the turn lets the others finish first.
    pub(super) async fn call_tools(&mut self, reply: &ModelReplied) -> Result<()> {
        let (setting, digest) = (self.setting, &self.conversation.digest(None));
        let count = reply.message.tool_calls().count();
        let mut running = FuturesUnordered::new();
        for (position, tool) in (0u32..).zip(reply.message.tool_calls()) {
            // A call that is cut off right after its name looks like one without arguments.
            let is_cut = reply.finish == Finish::Truncated
                && position as usize + 1 == count
                && tool.arguments == "{}";
            let work = match setting.prepare(tool, is_cut) {
                Ok((Ability::Primitive(_), ..)) => Work::Settled(self.run_primitive(tool)),
                Ok((ability, spec, arguments)) => Work::Run(ability, spec, arguments),
                Err(problem) => Work::Settled(Err(problem)),
            };
            let call =
                Call { tool, digest, place: Place::new(self.number, self.steps, Some(position)) };
            running
                .push(setting.call_tool(call, work).map(move |result| (position as usize, result)));
        }
        let mut stopped = Ok(());
        while let Some((position, result)) = running.next().await {
            match result {
                Ok(result) => {
                    setting.listener.tell(|| StreamEvent::ToolResult(result.clone()));
                    self.conversation.set_result(position, result);
                }
                Err(error) => stopped = stopped.and(Err(error)),
            }
        }
        stopped
    }
}

impl<'a> Setting<'a> {
    /// The tool and its arguments, or why it will not run.
    fn prepare(
        &self,
        call: &ToolCall,
        is_cut: bool,
    ) -> Result<(&'a Ability, &'a ToolSpec, Value), String> {
        let toolkit = &self.member.toolkit;
        let Some((ability, spec)) = toolkit.iter().find(|(_, spec)| spec.name == call.name) else {
            let hint = suggest(&call.name, toolkit.specs().iter().map(|spec| spec.name.as_str()));
            return Err(format!("You have no tool called `{}`; {hint}", call.name));
        };
        if is_cut {
            return Err("The output limit cut this call off, so the tool did not run.".to_owned());
        }
        let arguments = call.parsed_arguments().map_err(|error| {
            let problem = if error.is_eof() { "are cut off" } else { "are not a JSON object" };
            let shown = excerpt(&call.arguments, 300);
            format!("The tool did not run: its arguments {problem} ({error}). You sent: {shown}")
        })?;
        Ok((ability, spec, Value::Object(arguments)))
    }

    async fn call_tool(&self, call: Call<'_>, work: Work<'_>) -> Result<ToolResult> {
        self.listener.tell(|| StreamEvent::ToolCall(call.tool.clone()));
        let intent = Intent { place: call.place, digest: call.digest, model: None };
        let (effect, spare) = match self
            .seam
            .cue(&self.actor, self.claim.as_ref(), intent, &Prompt::default, &|_| ())
            .await?
        {
            Cue::Recorded { outcome: Event::ToolFinished(finished), .. } => {
                return Ok(finished.result.clone());
            }
            Cue::Recorded { .. } => return Err(crate::seam::damaged()),
            Cue::Live { effect, spare } => (effect, spare),
        };
        let was_started_before = spare.is_some();
        let (earlier, earlier_ops) =
            spare.map(|spare| (spare.outcome, spare.shared)).unwrap_or_default();

        // Approval comes before the intent, so that a run that stops to wait leaves no tool in doubt.
        let mut warnings = Vec::new();
        let work = match work {
            Work::Run(..) if earlier.is_some() => work,
            Work::Run(_, spec, _) if was_started_before && !spec.safe_to_repeat => {
                Work::Settled(Err(OUTCOME_UNKNOWN.to_owned()))
            }
            Work::Run(_, spec, _) => match self.clear(&call, spec, &mut warnings).await {
                Ok(()) => work,
                Err(Mishap::Told(problem)) => Work::Settled(Err(problem)),
                Err(Mishap::Fatal(error)) => return Err(error),
            },
            Work::Settled(_) => work,
        };
        let started = |effect| {
            Event::ToolStarted(ToolStarted::new(
                effect,
                call.place,
                call.digest.into(),
                call.tool.clone(),
            ))
        };
        let effect = effect.unwrap_or_else(|| self.seam.intend(&self.actor, started));
        if !earlier_ops.is_empty() {
            let redo = Box::pin(shared::redo(&self.member.commons, earlier_ops));
            self.seam.inside(&self.actor, effect, redo).await?;
        }

        let finished = match (earlier, work) {
            (Some(Event::ToolFinished(mut finished)), _) => {
                (finished.effect, finished.reused) = (effect, true);
                finished
            }
            (_, Work::Settled(output)) => {
                ToolFinished::new(effect, self.result_of(call.tool, output))
            }
            (_, Work::Run(ability, spec, arguments)) => {
                if spec.safe_to_repeat {
                    self.seam.flush().await?
                } else {
                    self.seam.sync().await?
                }
                let run = Box::pin(self.run(ability, spec, &call, arguments, warnings));
                ToolFinished::new(effect, self.seam.inside(&self.actor, effect, run).await?)
            }
        };
        let result = finished.result.clone();
        self.record(Event::ToolFinished(finished));
        Ok(result)
    }

    /// Runs the hooks, and gets any approval that they or the agent call for.
    async fn clear(
        &self,
        call: &Call<'_>,
        spec: &ToolSpec,
        warnings: &mut Vec<String>,
    ) -> Result<(), Mishap> {
        let subject = Subject::Tool(ToolUse::new(call.tool, spec.safe_to_repeat, None));
        let mut screened =
            self.screen(Phase::Before, subject).await.map_err(|blocked| blocked.to_string())?;
        *warnings = screened.warnings;
        if self.member.agent.ask_before.contains(&spec.name) {
            screened.asks.push("this agent must ask before it uses this tool".to_owned());
        }
        if screened.asks.is_empty() {
            return Ok(());
        }
        let response = Box::pin(self.ask(call, Want::Approval, screened.asks.join("; "))).await?;
        refusal(response)
            .map_or(Ok(()), |refusal| Err(format!("The tool did not run. {refusal}").into()))
    }

    async fn run(
        &self,
        ability: &Ability,
        spec: &ToolSpec,
        call: &Call<'_>,
        arguments: Value,
        mut warnings: Vec<String>,
    ) -> Result<ToolResult> {
        let span = spans::tool(
            self.seam.run_id(),
            &self.member.agent.name,
            call.tool,
            self.content_in_spans(),
        );
        let output = async {
            match ability {
                Ability::Tool(tool) => Ok(self.run_tool(&**tool, spec, arguments).await?),
                // Boxed, or every call of a plain tool would carry the room that these need.
                Ability::Pool(tool) => Box::pin(self.run_pool_tool(*tool, call, &arguments)).await,
                Ability::Subagent(agent) => {
                    Box::pin(self.run_subagent(agent, call, &arguments)).await
                }
                Ability::Named { name, .. } => {
                    let agent = self.member.commons.agent(name)?;
                    Box::pin(self.run_subagent(&agent, call, &arguments)).await
                }
                Ability::Primitive(_) => Err(Mishap::Fatal(crate::seam::damaged())),
            }
        };
        let mut result = match output.instrument(span.clone()).await {
            Ok(output) => self.result_of(call.tool, Ok(output)),
            Err(Mishap::Told(problem)) => self.result_of(call.tool, Err(problem)),
            Err(Mishap::Fatal(error)) => return Err(error),
        };
        spans::tool_finished(&span, &result, self.content_in_spans());
        let subject = Subject::Tool(ToolUse::new(call.tool, spec.safe_to_repeat, Some(&result)));
        warnings.extend(self.screen(Phase::After, subject).await.unwrap_or_default().warnings);
        result.content.extend(warnings.iter().flat_map(|warning| ["\n", warning]));
        Ok(result)
    }

    async fn run_tool(
        &self,
        tool: &dyn Tool,
        spec: &ToolSpec,
        arguments: Value,
    ) -> Result<String, String> {
        let secrets = self.member.commons.runtime.0.secrets.as_slice();
        let context = ToolContext::new(Arc::clone(&self.member.agent.name)).with_secrets(secrets);
        let run = AssertUnwindSafe(async { tool.call(arguments, &context).await }).catch_unwind();
        match tokio::time::timeout(spec.timeout, run).await {
            Ok(Ok(output)) => output.map_err(|error| error.to_string()),
            Ok(Err(panic)) => Err(format!("The tool crashed: {}", said(&*panic))),
            Err(_) => Err(format!("The tool was stopped at its time-out of {:?}.", spec.timeout)),
        }
    }

    fn result_of(&self, call: &ToolCall, output: Result<String, String>) -> ToolResult {
        let shown = |text: String| presentable(&self.member.commons.runtime.redact(&text));
        match output {
            Ok(output) => ToolResult::ok(call, shown(output)),
            Err(problem) => ToolResult::error(call, shown(problem)),
        }
    }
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
