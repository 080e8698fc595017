//! Checks that run around what an agent does.
//!
//! A [`Hook`] only gives a [`Decision`]. What follows from it depends on the agent's
//! [`Enforcement`], so the same hook can be tried out under `log` before it is allowed to block.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Secret, ToolCall, ToolResult};

/// A check on an agent's start, messages or tool calls.
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Its name, and how the pipeline treats it.
    fn spec(&self) -> HookSpec;

    /// Whether it has anything to say here. If not, it is neither run nor recorded.
    fn applies_to(&self, occasion: &Occasion<'_>) -> bool {
        let _ = occasion;
        true
    }

    /// Decides. The future is dropped at the time-out.
    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError>;
}

#[async_trait]
impl<H: Hook + ?Sized> Hook for Arc<H> {
    fn spec(&self) -> HookSpec {
        (**self).spec()
    }

    fn applies_to(&self, occasion: &Occasion<'_>) -> bool {
        (**self).applies_to(occasion)
    }

    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError> {
        (**self).check(occasion).await
    }
}

/// Why a hook could not decide. `?` makes one from any error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HookError(String);

impl HookError {
    /// A failure with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for HookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: std::error::Error> From<E> for HookError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// The description of a [`Hook`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HookSpec {
    /// Its name in the trace.
    pub name: String,
    /// Lower runs first, and equal ones in the order in which they were added.
    pub priority: i32,
    /// How long it may take.
    pub timeout: Duration,
    /// Whether it blocks in every mode but `off`, as a guardrail does.
    pub binding: bool,
    /// Whether it runs under `off` too, as one that asks for approvals must.
    pub always_on: bool,
}

impl HookSpec {
    /// A hook of priority 100, with a time-out of 5 seconds, that blocks only under `enforce`.
    pub fn new(name: impl Into<String>) -> Self {
        let timeout = Duration::from_secs(5);
        Self { name: name.into(), priority: 100, timeout, binding: false, always_on: false }
    }

    /// Sets the priority.
    #[must_use]
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Sets the time-out.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Makes it block in every mode but `off`.
    #[must_use]
    pub fn binding(self) -> Self {
        Self { binding: true, ..self }
    }

    /// Makes it run under `off` too.
    #[must_use]
    pub fn always_on(self) -> Self {
        Self { always_on: true, ..self }
    }
}

/// What a hook is asked about. Its JSON form is what an external hook reads.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Occasion<'a> {
    /// The agent whose hook this is.
    pub agent: &'a str,
    /// Whether it has happened yet.
    pub phase: Phase,
    /// What happens.
    #[serde(flatten)]
    pub subject: Subject<'a>,
    /// The keys to keep out of a process that the hook starts.
    #[serde(skip)]
    pub secrets: &'a [Secret],
}

impl<'a> Occasion<'a> {
    /// An occasion with no keys to mind.
    pub fn new(agent: &'a str, phase: Phase, subject: Subject<'a>) -> Self {
        Self { agent, phase, subject, secrets: &[] }
    }
}

/// Whether a hook runs before or after its subject.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It can still be stopped.
    Before,
    /// It has happened, so a block counts as a flag.
    After,
}

/// What a hook looks at.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "on", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject<'a> {
    /// The agent starts its part in a run: its first turn.
    Start,
    /// A message reaches or leaves the agent.
    Message(Passage<'a>),
    /// The agent calls a tool.
    Tool(ToolUse<'a>),
}

/// A message on its way.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Passage<'a> {
    /// Which way it goes.
    pub direction: Direction,
    /// Its text.
    pub text: &'a str,
    /// For a message to other agents, the one that it is addressed to; `None` for a broadcast.
    pub recipient: Option<&'a str>,
    /// For a message to other agents, the names of all agents in the pool.
    pub agents: &'a [String],
    /// For a message to other agents, its place in a chain of messages that answer each other,
    /// from 1.
    pub hops: u32,
    /// Whether the agent takes part in a roundtable that is under way.
    pub in_roundtable: bool,
}

impl<'a> Passage<'a> {
    /// A message with no recipient and no chain behind it.
    pub fn new(direction: Direction, text: &'a str) -> Self {
        Self { direction, text, recipient: None, agents: &[], hops: 0, in_roundtable: false }
    }
}

/// Which way a message goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Direction {
    /// From the user, or the code that orchestrates, to the agent.
    Input,
    /// The agent's answer, to whoever asked.
    Output,
    /// From the agent to others, over the channel.
    ToAgents,
}

/// A tool call, and after it the result.
#[derive(Debug, Clone, Copy, Serialize, derive_new::new)]
#[non_exhaustive]
pub struct ToolUse<'a> {
    /// The call.
    pub call: &'a ToolCall,
    /// Whether the tool is declared safe to repeat.
    pub safe_to_repeat: bool,
    /// The result, in the phase after.
    pub result: Option<&'a ToolResult>,
    /// Whether the tool is declared to change nothing outside its run.
    #[new(default)]
    pub read_only: bool,
}

/// What a hook says.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The verdict.
    pub verdict: Verdict,
    /// Why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// A label to filter by, such as a risk class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
}

impl Decision {
    /// No objection.
    pub fn pass() -> Self {
        Self::default()
    }

    /// A verdict and its reason.
    pub fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, reason: reason.into(), class: None }
    }

    /// Sets the label.
    #[must_use]
    pub fn class(self, class: impl Into<String>) -> Self {
        Self { class: Some(class.into()), ..self }
    }
}

/// A hook's verdict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// No objection.
    #[default]
    Pass,
    /// Worth a record or a warning, but never stopped.
    Flag,
    /// Stopped under `enforce`, and flagged otherwise.
    Block,
    /// Stopped in every mode in which the hook runs, as at a limit.
    Halt,
    /// A tool call that needs approval, in every mode in which the hook runs.
    Ask,
}

/// What follows from a hook's objection.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Enforcement {
    /// Hooks do not run, but for those that are always on.
    Off,
    /// It is recorded.
    #[default]
    Log,
    /// It is recorded, and the user and the model are warned.
    Advise,
    /// A block takes effect, and so does a hook's failure.
    Enforce,
}

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Log => "log",
            Self::Advise => "advise",
            Self::Enforce => "enforce",
        })
    }
}
