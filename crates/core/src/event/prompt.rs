//! Putting a request together again from the journal.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::{AgentAdded, Event, ModelRequested, Pin};
use crate::model::OutputSchema;
use crate::{Message, Part, Role, ToolSpec};

/// The whole of an agent's latest request. Give it that agent's events in order.
///
/// It displays as text with a heading for each part, which is also what diffs are made of.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prompt {
    /// The model that is tried first.
    pub model: String,
    /// The temperature that the agent asks for.
    pub temperature: Option<f64>,
    /// The output limit that the agent asks for.
    pub max_output_tokens: Option<u64>,
    /// The system prompt, which is sent with the pins after it.
    pub system: Arc<str>,
    /// The pins.
    pub pins: Vec<Pin>,
    /// The tools.
    pub tools: Arc<[ToolSpec]>,
    /// The conversation.
    pub messages: Vec<Message>,
    /// The shape that the answer is constrained to.
    pub schema: Option<OutputSchema>,
    /// The tools that the agent joined with, while a toolset has given it others.
    #[serde(skip)]
    own_tools: Option<Arc<[ToolSpec]>>,
}

impl Prompt {
    /// The prompt of `agent` before it has been sent anything.
    #[doc(hidden)]
    pub fn of(agent: &AgentAdded) -> Self {
        Self {
            model: agent.models.first().cloned().unwrap_or_default(),
            temperature: agent.temperature,
            max_output_tokens: agent.max_output_tokens,
            system: Arc::clone(&agent.system),
            tools: Arc::clone(&agent.tools),
            ..Self::default()
        }
    }

    /// The prompt of `request`, which is the last event taken in.
    #[must_use]
    pub fn at(&self, request: &ModelRequested) -> Self {
        let Some(system) = request.summariser.clone() else { return self.clone() };
        Self {
            model: request.model.clone(),
            system,
            messages: request.added.clone(),
            ..Self::default()
        }
    }

    /// Takes in the next event. Those that do not shape a prompt are ignored.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::AgentAdded(agent) => {
                let (messages, pins) =
                    (std::mem::take(&mut self.messages), std::mem::take(&mut self.pins));
                let changed = self.own_tools.is_some().then(|| Arc::clone(&self.tools));
                *self = Self { messages, pins, ..Self::of(agent) };
                self.offer(changed);
            }
            Event::ToolsChanged(changed) => self.offer(changed.tools.clone()),
            Event::ModelRequested(request) if !request.is_summary() => {
                request.pins.iter().for_each(|pins| self.pins.clone_from(pins));
                self.model.clone_from(&request.model);
                self.messages.truncate(request.kept);
                self.messages.extend_from_slice(&request.added);
                self.schema.clone_from(&request.schema);
            }
            _ => {}
        }
    }

    fn offer(&mut self, tools: Option<Arc<[ToolSpec]>>) {
        let own = self.own_tools.take().unwrap_or_else(|| Arc::clone(&self.tools));
        self.own_tools = tools.is_some().then(|| Arc::clone(&own));
        self.tools = tools.unwrap_or(own);
    }
}

impl fmt::Display for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "[model] {}", self.model)?;
        if let Some(temperature) = self.temperature {
            writeln!(f, "[temperature] {temperature}")?;
        }
        if let Some(limit) = self.max_output_tokens {
            writeln!(f, "[max_output_tokens] {limit}")?;
        }
        let system = Pin::append_to(&self.system, &self.pins);
        if !system.is_empty() {
            writeln!(f, "[system]\n{system}")?;
        }
        for tool in self.tools.iter() {
            writeln!(f, "[tool {}] {}\n{}", tool.name, tool.description, tool.parameters)?;
        }
        for message in &self.messages {
            let speaker = if message.role() == Role::User { "user" } else { "assistant" };
            for part in message.parts() {
                match part {
                    Part::Text(text) => writeln!(f, "[{speaker}]\n{text}")?,
                    Part::Reasoning(text) => writeln!(f, "[reasoning]\n{text}")?,
                    Part::Refusal(text) => writeln!(f, "[refusal]\n{text}")?,
                    Part::ToolCall(call) => writeln!(f, "[call {}] {}", call.name, call.arguments)?,
                    Part::ToolResult(result) => {
                        let label = if result.is_error { "error" } else { "result" };
                        writeln!(f, "[{label} {}]\n{}", result.name, result.described())?;
                    }
                    Part::Media(media) => {
                        writeln!(f, "[{speaker}] {media}, SHA-256 {}", media.sha256())?
                    }
                    Part::Unknown(stored) => {
                        writeln!(f, "[{speaker}, of a later release] {stored}")?
                    }
                }
            }
        }
        match &self.schema {
            Some(output) => writeln!(f, "[schema {}] {}", output.name, output.schema),
            None => Ok(()),
        }
    }
}
