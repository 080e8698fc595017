//! The tool calls of one reply.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use folkmoot_core::event::{ModelReplied, Place, Prompt, ToolFinished, ToolStarted};
use folkmoot_core::text::{excerpt, grouped, suggest};
use folkmoot_core::{Event, Finish, Result, Tool, ToolCall, ToolContext, ToolResult, ToolSpec};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tracing::Instrument;

use super::{Setting, Turn};
use crate::seam::{Cue, Intent};
use crate::{StreamEvent, shared, spans};

/// A longer result is cut, so that one tool cannot make the conversation too large to send.
const MAX_RESULT_BYTES: usize = 1 << 20;

const OUTCOME_UNKNOWN: &str = "The run stopped while this tool was running, and it is not safe \
    to run twice. Its outcome is unknown: check whether it did its work before calling it again.";

impl Turn<'_> {
    /// Runs the calls at once. Each result joins the conversation as it comes, so that a cancelled
    /// turn remembers it.
    pub(super) async fn call_tools(&mut self, step: Place, reply: &ModelReplied) -> Result<()> {
        let setting = self.setting;
        let digest = &self.conversation.digest(&setting.member.preamble, None);
        let count = reply.message.tool_calls().count();
        let mut calls: FuturesUnordered<_> = (0u32..)
            .zip(reply.message.tool_calls())
            .map(|(position, call)| {
                let place = Place::new(step.turn, step.step, Some(position));
                let position = position as usize;
                // A call that is cut off right after its name looks like one without arguments.
                let is_cut = reply.finish == Finish::Truncated && position + 1 == count;
                let is_cut = is_cut && call.arguments == "{}";
                setting.call_tool(place, digest, call, is_cut).map(move |result| (position, result))
            })
            .collect();
        while let Some((position, result)) = calls.next().await {
            let result = result?;
            setting.listener.tell(|| StreamEvent::ToolResult(result.clone()));
            self.conversation.set_result(position, result);
        }
        Ok(())
    }
}

impl Setting<'_> {
    async fn call_tool(
        &self,
        place: Place,
        digest: &str,
        call: &ToolCall,
        is_cut: bool,
    ) -> Result<ToolResult> {
        self.listener.tell(|| StreamEvent::ToolCall(call.clone()));
        let intent = Intent { place, digest, model: None };
        let event = |effect| {
            Event::ToolStarted(ToolStarted::new(effect, place, digest.into(), call.clone()))
        };
        let cue = self.seam.begin(
            &self.actor,
            self.claim.as_ref(),
            intent,
            event,
            &Prompt::default,
            &|_| (),
        );
        let (effect, spare) = match cue.await? {
            Cue::Recorded { outcome: Event::ToolFinished(finished), .. } => {
                return Ok(finished.result.clone());
            }
            Cue::Recorded { .. } => return Err(crate::seam::damaged()),
            Cue::Live { effect, spare } => (effect, spare),
        };

        let was_started_before = spare.is_some();
        let mut earlier = None;
        if let Some(spare) = spare {
            let redo = shared::redo(&self.member.commons, spare.shared);
            self.seam.inside(&self.actor, effect, redo).await?;
            earlier = spare.outcome;
        }
        let finished = match (earlier, self.prepare(call, is_cut)) {
            (Some(Event::ToolFinished(mut finished)), _) => {
                (finished.effect, finished.reused) = (effect, true);
                finished
            }
            (_, Err(problem)) => ToolFinished::new(effect, ToolResult::error(call, problem)),
            (_, Ok((_, spec, _))) if was_started_before && !spec.safe_to_repeat => {
                ToolFinished::new(effect, ToolResult::error(call, OUTCOME_UNKNOWN))
            }
            (_, Ok((tool, spec, arguments))) => {
                if spec.safe_to_repeat {
                    self.seam.flush().await?
                } else {
                    self.seam.sync().await?
                }
                let run = self.run_tool(tool, spec, call, arguments);
                ToolFinished::new(effect, self.seam.inside(&self.actor, effect, run).await)
            }
        };
        let result = finished.result.clone();
        self.record(Event::ToolFinished(finished));
        Ok(result)
    }

    /// The tool and its arguments, or why it will not run.
    fn prepare(
        &self,
        call: &ToolCall,
        is_cut: bool,
    ) -> Result<(&dyn Tool, &ToolSpec, Value), String> {
        let specs = &self.member.tools;
        let mut tools = self.member.agent.tools.iter().zip(specs.iter());
        let Some((tool, spec)) = tools.find(|(_, spec)| spec.name == call.name) else {
            let hint = suggest(&call.name, specs.iter().map(|spec| spec.name.as_str()));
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
        Ok((&**tool, spec, Value::Object(arguments)))
    }

    async fn run_tool(
        &self,
        tool: &dyn Tool,
        spec: &ToolSpec,
        call: &ToolCall,
        arguments: Value,
    ) -> ToolResult {
        let (agent, runtime) = (&self.member.agent.name, &self.member.commons.runtime);
        let context =
            ToolContext::new(Arc::clone(agent)).with_secrets(runtime.0.secrets.as_slice());
        let span = spans::tool(agent, call, self.content_in_spans());
        let run = AssertUnwindSafe(async { tool.call(arguments, &context).await }).catch_unwind();
        let mut result =
            match tokio::time::timeout(spec.timeout, run).instrument(span.clone()).await {
                Ok(Ok(Ok(output))) => ToolResult::ok(call, output),
                Ok(Ok(Err(error))) => ToolResult::error(call, error.to_string()),
                Ok(Err(panic)) => {
                    ToolResult::error(call, format!("The tool crashed: {}", said(&*panic)))
                }
                Err(_) => ToolResult::error(
                    call,
                    format!("The tool was stopped at its time-out of {:?}.", spec.timeout),
                ),
            };
        result.content = presentable(&runtime.redact(&result.content));
        spans::tool_finished(&span, &result, self.content_in_spans());
        result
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
