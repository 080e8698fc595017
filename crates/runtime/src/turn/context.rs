//! What stays the same through a turn.

use std::sync::Arc;

use folkmoot_core::event::{EffectId, Place};
use folkmoot_core::model::Delta;
use folkmoot_core::{BackendError, Error, Event, ToolCall};
use parking_lot::Mutex;

use crate::conversation::{Conversation, OpenTurn};
use crate::instance::{AgentInstance, ModelChain};
use crate::journal::Origin;
use crate::replay::EarlierTries;
use crate::run::RunState;
use crate::stream::{Listener, StreamEvent};

pub(super) struct TurnContext<'a> {
    pub(super) instance: &'a Arc<AgentInstance>,
    pub(super) run: &'a RunState,
    pub(super) origin: Origin,
    pub(super) chain: Arc<ModelChain>,
    pub(super) earlier_tries: EarlierTries,
    /// Whether a hook may yet stop the answer, which must then not be streamed beforehand.
    pub(super) guards_output: bool,
    pub(super) may_stop_at_tool: bool,
    pub(super) listener: Listener,
    /// What has been recorded while the conversation was lent to a request or to tools.
    pub(super) unapplied: Mutex<Vec<Event>>,
}

/// One tool call, and where it belongs.
pub(super) struct Call<'a> {
    pub(super) tool: &'a ToolCall,
    pub(super) place: Place,
    pub(super) turn: &'a OpenTurn,
    /// Its starts in earlier tries of the turn.
    pub(super) earlier_starts: Vec<EffectId>,
}

impl Call<'_> {
    /// Tells it from all other calls that its agent has or had, in every resume alike.
    pub(super) fn label(&self) -> String {
        format!("{}.{}.{}", self.place.turn, self.place.step, self.place.call.unwrap_or(0) + 1)
    }
}

/// Why a tool call gave no output.
pub(super) enum ToolFailure {
    /// The model is told, and may react.
    Told(String),
    /// The whole turn must stop.
    Fatal(Error),
}

impl From<String> for ToolFailure {
    fn from(problem: String) -> Self {
        Self::Told(problem)
    }
}

impl From<Error> for ToolFailure {
    fn from(error: Error) -> Self {
        match error {
            Error::Backend(BackendError::UnknownAgent { .. }) | Error::Invalid(_) => {
                Self::Told(error.to_string())
            }
            _ if error.is_agents_own() => Self::Told(error.to_string()),
            _ => Self::Fatal(error),
        }
    }
}

impl TurnContext<'_> {
    /// The one way in which a live turn changes anything.
    pub(super) fn record(&self, event: Event) {
        let event = self.run.journal.write(&self.origin, event).event;
        self.listener.follow(&event);
        self.unapplied.lock().push(event);
    }

    pub(super) fn apply_to(&self, conversation: &mut Conversation) {
        self.unapplied.lock().drain(..).for_each(|event| conversation.apply(&event));
    }

    pub(super) fn stream(&self, delta: Delta<'_>) {
        self.run.journal.show_delta(&self.instance.path, delta);
        match delta {
            Delta::Text(text) => self.listener.tell(|| StreamEvent::Text(text.into())),
            Delta::Reasoning(text) => self.listener.tell(|| StreamEvent::Reasoning(text.into())),
            Delta::Activity(text) => self.listener.tell(|| StreamEvent::Activity(text.into())),
            Delta::Restart => self.listener.tell(|| StreamEvent::Restart),
            _ => {}
        }
    }

    /// Streams `text` in one piece.
    pub(super) fn show(&self, text: &str) {
        if !text.is_empty() {
            self.stream(Delta::Text(text));
        }
    }

    pub(super) fn content_in_spans(&self) -> bool {
        self.run.runtime.0.content_in_spans
    }
}
