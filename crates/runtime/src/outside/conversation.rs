//! One conversation of another program, recorded as an agent's would be.
//!
//! The program says nothing of turns or tools. A turn is taken to go on for as long as each request
//! brings the results of the calls in the reply before it.

use std::sync::Arc;

use folkmoot_core::budget::{Ask, Grant, Hold};
use folkmoot_core::event::{
    AgentAdded, Ending, Exchanged, ModelFailed, ModelRequested, Place, Prompt, ToolFinished,
    ToolStarted, TurnFinished, TurnStarted,
};
use folkmoot_core::model::Delta;
use folkmoot_core::{
    BudgetExhausted, Error, Event, Message, Part, Reply, Result, Role, ToolCall, ToolResult,
};

use crate::journal::Origin;
use crate::meter::Meter;
use crate::run::RunState;

type OwnedMeter = Meter<'static, Box<dyn Fn(Event) + Send + Sync>>;

pub(super) struct Conversation {
    run: Arc<RunState>,
    origin: Origin,
    /// That of its latest request.
    prompt: Prompt,
    /// The input tokens that were reported for that.
    reported: Option<u64>,
    turn: u32,
    /// 0 between turns.
    step: u32,
    /// The calls of the latest reply, each with its effect.
    calls: Vec<(u64, ToolCall)>,
    request: Option<(u64, OwnedMeter)>,
}

impl Conversation {
    pub(super) fn new(run: Arc<RunState>, origin: Origin) -> Self {
        // A resume must not number its turns as those before it.
        let is_used = |turn: &u32| {
            run.replayer
                .as_ref()
                .zip(origin.agent.as_ref())
                .is_some_and(|(it, agent)| it.last_step(agent, *turn) > 0)
        };
        let turn = (1..).take_while(is_used).last().unwrap_or(0);
        Self {
            run,
            origin,
            prompt: Prompt::default(),
            reported: None,
            turn,
            step: 0,
            calls: Vec::new(),
            request: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.prompt.messages.len()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.request.is_none()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.step == 0
    }

    pub(super) fn awaits(&self, effect: u64) -> bool {
        self.request.as_ref().is_some_and(|(open, _)| *open == effect)
    }

    pub(super) fn has_setup_of(&self, prompt: &Prompt) -> bool {
        let own = &self.prompt;
        (&own.model, &own.system, &own.tools) == (&prompt.model, &prompt.system, &prompt.tools)
    }

    pub(super) fn is_continued_by(&self, prompt: &Prompt) -> bool {
        let is_awaited = |result: &ToolResult| {
            self.calls.iter().any(|(_, call)| !call.id.is_empty() && call.id == result.call_id)
        };
        (self.len() > 0 && prompt.messages.starts_with(&self.prompt.messages))
            || prompt.messages.last().is_some_and(|last| last.tool_results().any(is_awaited))
    }

    /// Records a request. Gives its effect, and what was reported for the messages that it starts with.
    pub(super) fn request(&mut self, prompt: Prompt) -> (u64, Option<(usize, u64)>) {
        let kept = self
            .prompt
            .messages
            .iter()
            .zip(&prompt.messages)
            .take_while(|(old, new)| old == new)
            .count();
        let has_same_setup = self.has_setup_of(&prompt);
        let reported = self.reported.take().filter(|_| has_same_setup);
        let added: Vec<Message> =
            prompt.messages[kept..].iter().map(|it| self.redacted(it)).collect();

        if !self.finish_tools(&added) {
            self.end_turn(Ending::Answered);
        }
        if !has_same_setup {
            let system = self.run.runtime.redact(&prompt.system).into();
            let mut agent = AgentAdded::new(
                vec![prompt.model.clone()],
                system,
                Arc::clone(&prompt.tools),
                None,
                None,
            );
            agent.is_outside = true;
            self.record(Event::AgentAdded(agent));
        }
        if self.step == 0 {
            self.turn += 1;
            let said = prompt.messages.iter().rfind(|it| it.role() == Role::User);
            let input = said.map_or_else(|| Message::user(""), |it| self.redacted(it));
            self.record(Event::TurnStarted(TurnStarted::new(self.turn, input, None)));
        }
        self.step += 1;
        let (effect, place) =
            (self.run.journal.next_effect(&self.origin), Place::new(self.turn, self.step, None));
        let requested = ModelRequested::new(
            effect,
            place,
            prompt.model.clone(),
            String::new(),
            kept,
            added,
            None,
        );
        self.record(Event::ModelRequested(requested));

        let (run, origin) = (Arc::clone(&self.run), self.origin.clone());
        let record = move |event| drop(run.journal.write(&origin, event));
        self.request = Some((effect, Meter::new(effect, prompt.model.clone(), Box::new(record))));
        self.prompt = prompt;
        (effect, reported.map(|tokens| (kept, tokens)))
    }

    /// Records the results in `added` of the calls that are open. Says whether there were any.
    fn finish_tools(&mut self, added: &[Message]) -> bool {
        let results: Vec<&ToolResult> = added.iter().flat_map(Message::tool_results).collect();
        let calls = std::mem::take(&mut self.calls);
        // Gemini's calls have no ids, and their results come in order.
        let in_order = &results[results.len().saturating_sub(calls.len())..];
        let mut has_any = false;
        for (position, (effect, call)) in calls.iter().enumerate() {
            let by_id = results.iter().rfind(|it| !call.id.is_empty() && it.call_id == call.id);
            let Some(result) = by_id.or(in_order.get(position).filter(|it| it.name == call.name))
            else {
                continue;
            };
            let mut named = ToolResult::ok(call, &result.content);
            (named.is_error, has_any) = (result.is_error, true);
            self.record(Event::ToolFinished(ToolFinished::new(*effect, named)));
        }
        has_any
    }

    pub(super) fn waits(&mut self, ask: &Ask) {
        self.request.iter().for_each(|(_, meter)| meter.waits(ask));
    }

    pub(super) fn start(&mut self, hold: Hold) -> Grant {
        let grant = hold.grant();
        if let Some((_, meter)) = &mut self.request {
            meter.start(hold);
        }
        grant
    }

    pub(super) fn may_be_sent(&mut self) {
        self.request.iter_mut().for_each(|(_, meter)| meter.may_have_been_sent = true);
    }

    pub(super) fn stream(&mut self, delta: Delta<'_>) {
        let (Some((_, meter)), Some(agent)) = (&mut self.request, &self.origin.agent) else {
            return;
        };
        if let Delta::Text(text) = delta {
            meter.partial.push_str(text);
            self.run
                .journal
                .journal()
                .into_iter()
                .for_each(|it| it.streamed(agent, &meter.partial));
        }
    }

    /// Gives the cap whose lower output limit the reply ran into, if it did.
    pub(super) fn finish(
        &mut self,
        outcome: Result<Reply>,
        exchanged: Option<Exchanged>,
    ) -> Option<BudgetExhausted> {
        let (effect, mut meter) = self.request.take()?;
        if let Some(mut exchanged) = exchanged {
            exchanged.body = self.run.runtime.redact(&exchanged.body).into_owned();
            self.record(Event::Exchanged(exchanged));
        }
        let mut reply = match outcome.map_err(|error| self.run.runtime.redact_error(error)) {
            Ok(reply) => reply,
            Err(error) => {
                if let Error::Model(failure) = &error {
                    meter.fail(failure, None);
                }
                drop(meter);
                self.record(Event::ModelFailed(ModelFailed::new(effect, error.clone())));
                self.end_turn(Ending::Failed(error));
                return None;
            }
        };
        // What goes back to the provider is the program's business.
        reply.message = self.redacted(&reply.message);
        let replied = meter.replied(reply);
        let (cut_by, message) = (replied.cut_by, replied.message.clone());
        self.reported = replied.reported().map(|usage| usage.input_tokens);
        meter.close(Event::ModelReplied(replied));

        for (position, call) in (0..).zip(message.tool_calls()) {
            let (effect, place) = (
                self.run.journal.next_effect(&self.origin),
                Place::new(self.turn, self.step, Some(position)),
            );
            self.record(Event::ToolStarted(ToolStarted::new(
                effect,
                place,
                String::new(),
                call.clone(),
            )));
            self.calls.push((effect, call.clone()));
        }
        if self.calls.is_empty() {
            self.end_turn(Ending::Answered);
        }
        cut_by
    }

    pub(super) fn close(mut self) {
        self.finish(Err(Error::Cancelled), None);
        self.end_turn(Ending::Answered);
    }

    fn end_turn(&mut self, ending: Ending) {
        if std::mem::take(&mut self.step) > 0 {
            self.record(Event::TurnFinished(TurnFinished::new(self.turn, ending)));
        }
    }

    fn record(&self, event: Event) {
        self.run.journal.write(&self.origin, event);
    }

    fn redacted(&self, message: &Message) -> Message {
        let redact = |text: &mut String| *text = self.run.runtime.redact_content(text).into_owned();
        let mut parts = message.parts().to_vec();
        for part in &mut parts {
            match part {
                Part::Text(text) | Part::Reasoning(text) | Part::Refusal(text) => redact(text),
                Part::ToolCall(call) => redact(&mut call.arguments),
                Part::ToolResult(result) => redact(&mut result.content),
                _ => {}
            }
        }
        Message::new(message.role(), parts)
    }
}
