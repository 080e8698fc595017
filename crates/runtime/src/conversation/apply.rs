//! How each event changes a conversation.

use std::sync::Arc;

use folkmoot_cognition::context::bound_of;
use folkmoot_core::event::{Cognition, Ending, ModelReplied, ModelRequested, Pin};
use folkmoot_core::text::json_len;
use folkmoot_core::{
    Error, Event, Finish, Message, ModelErrorKind, Part, Role, ToolCall, ToolResult, ToolSpec,
};

use super::description::{Description, is_same_agent, tool_bound};
use super::state::{Anchor, CallState, Conversation, NO_REPLY, OpenRequest, OpenTurn};

/// After each, the summariser is given half as much.
const MOST_SUMMARY_OVERFLOWS: u32 = 2;
const BLANK_INPUT: &str = "(empty message)";
const BLANK_REPLY: &str = "(no answer)";
const ENDED_BY_TOOL: &str = "(my turn ended with that call)";
const NO_RESULT: &str = "The call was interrupted. Whether the tool did its work is unknown.";

impl Conversation {
    /// Takes in the agent's next event.
    pub(crate) fn apply(&mut self, event: &Event) {
        if let Some(turn) = &mut self.turn {
            turn.apply(event);
        }
        match event {
            Event::AgentAdded(agent) => {
                let tool_bytes = json_bytes(&agent.tools);
                self.describe(&Arc::new(Description::new(agent.clone(), tool_bytes, 0)));
            }
            Event::ToolsChanged(changed) => {
                let with_bound =
                    |it: &Arc<[ToolSpec]>| (Arc::clone(it), tool_bound(it, json_bytes(it)));
                self.changed_tools = changed.tools.as_ref().map(with_bound);
                self.window.set_fixed(self.fixed_bound());
                self.forget_usage();
            }
            Event::TurnStarted(started) => {
                self.end_turn(NO_REPLY);
                self.turns = self.turns.max(started.turn);
                self.turn =
                    Some(Box::new(OpenTurn { number: started.turn, ..OpenTurn::default() }));
                self.window.begin_turn();
                self.push_user(&started.input);
                self.find_attachments();
            }
            Event::ModelRequested(request) if !request.is_summary() => self.apply_request(request),
            Event::ModelReplied(replied) => {
                self.last_reply_effect = replied.effect;
                if self.turn.as_ref().is_some_and(|turn| turn.reply.is_some()) {
                    self.apply_usage(replied);
                    self.push_reply(&replied.message);
                }
            }
            // The provider has the last word, whatever its window is said to be.
            Event::ModelFailed(_) if self.has_unmended_overflow() => {
                let (measured, unmeasured) = self.window.size();
                self.refused_tokens = Some(measured + unmeasured);
            }
            Event::ToolFinished(_) => self.push_results(false),
            Event::RepairAsked(repair) => self.push_user(&repair.message),
            Event::Cognition(change) => self.apply_cognition(change),
            Event::TurnFinished(it) if it.ending == Ending::Answered => {
                self.end_turn(ENDED_BY_TOOL)
            }
            Event::TurnFinished(_) => self.end_turn(NO_REPLY),
            _ => {}
        }
    }

    /// Applies the `AgentAdded` in `description`, whose size has been worked out already.
    pub(crate) fn describe(&mut self, description: &Arc<Description>) {
        let before = std::mem::replace(&mut self.description, Arc::clone(description));
        let (before, now) = (&before.agent, &description.agent);
        if is_same_agent(before, now) {
            return;
        }
        if (&before.models, before.context_window) != (&now.models, now.context_window) {
            (self.was_compressed, self.refused_tokens) = (false, None);
        }
        self.system = Pin::append_to(&now.system, self.pins.active()).into();
        self.window.set_fixed(self.fixed_bound());
        self.forget_usage();
    }

    /// Bounds the next request by its bytes, since what was reported may not hold for it.
    pub(crate) fn forget_usage(&mut self) {
        self.anchor = None;
    }

    /// Another release may have worded the messages differently. From there on the journal lacks
    /// ours, and its usage says nothing about them.
    fn apply_request(&mut self, request: &ModelRequested) {
        let ours = self.messages().iter().skip(request.kept);
        let is_same =
            |(own, recorded): &(&Message, &Message)| own.is_clone_of(recorded) || own == recorded;
        if request.kept <= self.journaled.0 {
            self.journaled.0 = request.kept + ours.zip(&request.added).take_while(is_same).count();
        }
        request.pins.iter().for_each(|pins| self.journaled.1.clone_from(pins));
    }

    fn apply_usage(&mut self, replied: &ModelReplied) {
        let Some(usage) = replied.reported().filter(|usage| usage.input_tokens > 0) else { return };
        self.window.measure(usage.input_tokens);
        let was_our_prompt = self.journaled.0 == self.messages().len()
            && self.journaled.1 == self.pins.active()
            && replied.reused.is_none();
        // Opaque reasoning may stand for more tokens than it has bytes.
        let hidden = usage.output_tokens.saturating_sub(bound_of(&replied.message));
        let hidden = if replied.message.has_verbatim() { hidden } else { 0 };
        self.anchor = was_our_prompt.then(|| Anchor {
            model: replied.model.as_str().into(),
            tokens: usage.input_tokens.saturating_add(hidden),
            bound: self.totals().1,
        });
    }

    fn apply_cognition(&mut self, change: &Cognition) {
        match change {
            Cognition::Compressed(compression) => {
                self.was_compressed = true;
                let intact = self.window.apply(compression);
                self.rewritten_from(intact);
            }
            Cognition::Pinned(_) | Cognition::Unpinned(_) | Cognition::Expired(_) => {
                self.pins.apply(change);
                let system = Pin::append_to(&self.description.agent.system, self.pins.active());
                self.window.add_fixed(system.len().saturating_sub(self.system.len()) as u64);
                self.system = system.into();
                self.forget_usage();
            }
            _ => {}
        }
    }

    fn find_attachments(&mut self) {
        let Some(turn) = self.turn.as_mut().filter(|_| self.has_media) else { return };
        let mut inputs = self.window.messages().iter().filter(|it| it.role() == Role::User);
        let latest = inputs.rfind(|input| input.media().next().is_some());
        turn.attachments = latest.into_iter().flat_map(Message::media).cloned().collect();
    }

    fn push_user(&mut self, message: &Message) {
        let is_blank = message.parts().iter().all(is_blank_text);
        self.push(if is_blank { Message::user(BLANK_INPUT) } else { message.clone() });
    }

    fn push_reply(&mut self, reply: &Message) {
        if reply.tool_calls().next().is_none() && reply.text().trim().is_empty() {
            let refusal = reply.refusal().filter(|reason| !reason.trim().is_empty());
            self.push(Message::assistant(refusal.unwrap_or(BLANK_REPLY)));
        } else if reply.parts().iter().any(is_blank_text) {
            let parts = reply.parts().iter().filter(|part| !is_blank_text(part)).cloned();
            self.push(reply.clone().with_parts(parts));
        } else {
            self.push(reply.clone());
        }
    }

    /// Makes a message of the results, in the order of the calls, once all are there or none will
    /// come any more.
    fn push_results(&mut self, is_ending: bool) {
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.calls.is_empty()) else { return };
        if !is_ending && turn.calls.iter().any(|call| call.result.is_none()) {
            return;
        }
        let Some(reply) = turn.reply.take() else { return };
        let results = reply.message.tool_calls().zip(turn.calls.drain(..));
        let message = Message::results(results.map(|(call, state)| {
            state.result.unwrap_or_else(|| ToolResult::error(call, NO_RESULT))
        }));
        (turn.tool_steps, turn.acted_on) = (turn.tool_steps + 1, Some(reply));
        self.push(message);
    }

    fn has_unmended_overflow(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.overflows == 1 && !turn.is_compressed)
    }

    /// An input that got no reply is forgotten, so that sending it again does not double it.
    /// Anything further along is kept, and is rounded off with `last_words` if it lacks an answer.
    fn end_turn(&mut self, last_words: &str) {
        // A refusal that compression could not mend says nothing about the window.
        if self.has_unmended_overflow() {
            self.refused_tokens = None;
        }
        self.push_results(true);
        let Some(mut turn) = self.turn.take() else { return };
        if turn.messages.len() <= 1 {
            self.window.drop_turn();
            return self.rewritten_from(self.messages().len());
        }
        if turn.messages.last().is_some_and(|last| last.role() != Role::Assistant) {
            self.push(turn.messages.push_mut(Message::assistant(last_words)).clone());
        }
        self.archive.insert(turn.number, turn.messages);
    }
}

impl OpenTurn {
    fn apply(&mut self, event: &Event) {
        self.spend += event.charge().unwrap_or_default();
        match event {
            Event::ModelRequested(request) => {
                let restated = self.request.take().filter(|open| open.effect == request.effect);
                self.request = Some(OpenRequest {
                    effect: request.effect,
                    is_summary: request.is_summary(),
                    first_digest: restated
                        .map_or_else(|| request.digest.clone(), |it| it.first_digest),
                    digest: request.digest.clone(),
                    model: request.model.clone(),
                });
                (self.step, self.reply) = (request.place.step, None);
            }
            Event::ModelReplied(replied) => self.apply_reply(replied),
            Event::ModelFailed(failed) => {
                let is_summary = self.request.take().is_some_and(|request| request.is_summary);
                let is_overflow = matches!(&failed.error, Error::Model(it) if it.kind() == ModelErrorKind::ContextOverflow);
                let (count, most) = match is_summary {
                    true => (&mut self.summary_overflows, MOST_SUMMARY_OVERFLOWS),
                    false => (&mut self.overflows, 1),
                };
                *count += u32::from(is_overflow);
                self.is_compressed = !(is_overflow && *count <= most);
                self.failure = Some(failed.error.clone());
            }
            Event::Cognition(Cognition::Compressed(_)) => {
                (self.is_compressed, self.summary, self.failure) = (true, None, None);
            }
            Event::ToolStarted(started) => {
                let call = started.place.call.and_then(|call| self.calls.get_mut(call as usize));
                call.into_iter().for_each(|call| call.effect = Some(started.effect));
            }
            Event::ToolFinished(finished) => {
                let call = self.calls.iter_mut().find(|call| call.effect == Some(finished.effect));
                call.into_iter().for_each(|call| call.result = Some(finished.result.clone()));
            }
            Event::Asked(asked)
                if self.questions.iter().all(|(id, _)| *id != asked.question.id) =>
            {
                self.questions.push((asked.question.id.clone(), None));
            }
            Event::Responded(responded) => {
                let question = self.questions.iter_mut().find(|(id, _)| *id == responded.id);
                question.into_iter().for_each(|it| it.1 = Some(responded.response.clone()));
            }
            Event::RepairAsked(_) => (self.reply, self.repairs) = (None, self.repairs + 1),
            _ => {}
        }
    }

    fn apply_reply(&mut self, replied: &ModelReplied) {
        let summary_request = self.request.take().filter(|request| request.is_summary);
        let calls: Vec<_> = replied.message.tool_calls().map(|_| CallState::default()).collect();
        match (replied.cut_by, summary_request) {
            // Half an answer is worth keeping, and half a summary or half a tool call is not.
            (Some(cap), request) if request.is_some() || !calls.is_empty() => {
                (self.failure, self.is_compressed) = (Some(Error::Budget(cap)), true);
            }
            (_, Some(request)) => {
                self.summary = Some((request.digest, replied.message.text().into()))
            }
            (_, None) => {
                (self.reply, self.calls, self.failure) = (Some(replied.clone()), calls, None);
                (self.overflows, self.summary_overflows, self.is_compressed) = (0, 0, false);
                self.cut_calls = if has_cut_call(replied) { self.cut_calls + 1 } else { 0 };
                self.questions.clear();
            }
        }
    }
}

/// Whether the output limit ended `reply` inside its last tool call. A call that is cut right after
/// its name looks like one without arguments.
fn has_cut_call(reply: &ModelReplied) -> bool {
    let is_cut = |call: &ToolCall| call.arguments == "{}" || call.parsed_arguments().is_err();
    reply.finish == Finish::Truncated && reply.message.tool_calls().last().is_some_and(is_cut)
}

fn json_bytes(tools: &[ToolSpec]) -> u64 {
    tools.iter().map(|tool| json_len(tool) as u64).sum()
}

fn is_blank_text(part: &Part) -> bool {
    matches!(part, Part::Text(text) if text.trim().is_empty())
}
