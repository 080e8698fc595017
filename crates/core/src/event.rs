//! What a run records.
//!
//! Every effect leaves its intent before it starts and its outcome after, tied together by the
//! agent's name and a counter. `docs/journal.md` describes the stored form.

mod cognition;
mod effect;
mod exchange;
mod media;
mod oversight;
mod prompt;
mod run;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::cognition::{Cognition, Compression, Pin, Summarised};
pub use self::effect::{
    AttemptFailed, AttemptStarted, BudgetWaited, ModelFailed, ModelReplied, ModelRequested,
    SharedFinished, SharedOp, SharedOutcome, SharedRequested, ToolFinished, ToolStarted,
    ToolsChanged,
};
pub use self::exchange::Exchanged;
pub use self::oversight::{Asked, Consequence, HookDecided, Responded};
pub use self::prompt::Prompt;
pub use self::run::{
    AgentAdded, Carried, Ending, Note, Parent, RepairAsked, Resumed, Revised, RunFinished,
    RunStarted, Status, TurnFinished, TurnRejected, TurnStarted,
};
use crate::Spend;

/// One line of a journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_new::new)]
#[non_exhaustive]
pub struct Record {
    /// Its place in the journal, from 1.
    pub seq: u64,
    /// When it was made, in milliseconds since the Unix epoch.
    pub unix_ms: u64,
    /// The agent; `None` for the run itself and for the orchestrating code.
    pub agent: Option<Arc<str>>,
    /// The tool call in which it happened, when a tool used the pool.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<EffectId>,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    /// The effect that this record is part of.
    pub fn effect_id(&self) -> Option<EffectId> {
        Some(EffectId::new(self.agent.clone(), self.event.effect()?))
    }

    /// The record as work that is used again, and so costs nothing now.
    #[doc(hidden)]
    #[must_use]
    pub fn reused(mut self) -> Self {
        match &mut self.event {
            Event::ModelReplied(replied) => {
                replied.reused = replied.reused.or(Some(std::mem::take(&mut replied.charge)));
            }
            Event::AttemptFailed(failed) => failed.charge = Spend::default(),
            Event::ToolFinished(finished) => finished.reused = true,
            _ => {}
        }
        self
    }
}

/// The identity of an effect.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, derive_new::new)]
#[non_exhaustive]
pub struct EffectId {
    /// Whose it is.
    pub agent: Option<Arc<str>>,
    /// Which of theirs, from 1.
    pub effect: u64,
}

/// Where in an agent's conversation a model call or a tool call belongs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, derive_new::new)]
#[non_exhaustive]
pub struct Place {
    /// The turn, from 1.
    pub turn: u32,
    /// The model call within the turn, from 1.
    pub step: u32,
    /// For a tool call, its position in that step's reply, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<u32>,
}

/// Something that happened in a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A pool was opened.
    RunStarted(RunStarted),
    /// A stopped run went on.
    Resumed(Resumed),
    /// A resume or a fork decided which earlier records stand.
    Revised(Revised),
    /// An agent joined the pool, or changed.
    AgentAdded(AgentAdded),
    /// An agent was sent a message.
    TurnStarted(TurnStarted),
    /// An agent needs a reply from its model.
    ModelRequested(ModelRequested),
    /// The call's hold has to wait for others to settle.
    BudgetWaited(BudgetWaited),
    /// A request is about to be sent.
    AttemptStarted(AttemptStarted),
    /// A request brought no reply.
    AttemptFailed(AttemptFailed),
    /// The model replied.
    ModelReplied(ModelReplied),
    /// No attempt succeeded, or the budget refused the call.
    ModelFailed(ModelFailed),
    /// A tool is about to run.
    ToolStarted(ToolStarted),
    /// A tool gave its result.
    ToolFinished(ToolFinished),
    /// A typed answer was sent back to be mended.
    RepairAsked(RepairAsked),
    /// What is in an agent's context window changed.
    Cognition(Cognition),
    /// A hook gave its decision.
    HookDecided(HookDecided),
    /// An agent needs an approval or an answer.
    Asked(Asked),
    /// It got one.
    Responded(Responded),
    /// A turn ended.
    TurnFinished(TurnFinished),
    /// The orchestrating code cannot go on from the agent's last turn.
    TurnRejected(TurnRejected),
    /// The channel or the store is about to be used.
    SharedRequested(SharedRequested),
    /// The channel or the store answered.
    SharedFinished(SharedFinished),
    /// The orchestrating code left a remark.
    Note(Note),
    /// The pool was closed.
    RunFinished(RunFinished),
    /// A toolset gave an agent other tools.
    ToolsChanged(ToolsChanged),
    /// A program under `folkmoot exec` got a reply. It is kept as it was sent, for a replay.
    Exchanged(Exchanged),
    /// An event from a later version. Readers skip it.
    #[serde(other)]
    Unknown,
}

impl Event {
    /// The counter of the effect that this event is part of.
    pub fn effect(&self) -> Option<u64> {
        match self {
            Self::ModelRequested(ModelRequested { effect, .. })
            | Self::BudgetWaited(BudgetWaited { effect, .. })
            | Self::AttemptStarted(AttemptStarted { effect, .. })
            | Self::AttemptFailed(AttemptFailed { effect, .. })
            | Self::ModelReplied(ModelReplied { effect, .. })
            | Self::ModelFailed(ModelFailed { effect, .. })
            | Self::ToolStarted(ToolStarted { effect, .. })
            | Self::ToolFinished(ToolFinished { effect, .. })
            | Self::SharedRequested(SharedRequested { effect, .. })
            | Self::SharedFinished(SharedFinished { effect, .. }) => Some(*effect),
            _ => None,
        }
    }

    /// Whether this event is the outcome of its effect.
    #[doc(hidden)]
    pub fn is_outcome(&self) -> bool {
        matches!(
            self,
            Self::ModelReplied(_)
                | Self::ModelFailed(_)
                | Self::ToolFinished(_)
                | Self::SharedFinished(_)
        )
    }

    /// What this event charged to the budget.
    pub fn charge(&self) -> Option<Spend> {
        match self {
            Self::AttemptFailed(AttemptFailed { charge, .. })
            | Self::ModelReplied(ModelReplied { charge, .. }) => Some(*charge),
            _ => None,
        }
    }
}
