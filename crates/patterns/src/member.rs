//! An agent's place in a team.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::Budget;
use folkmoot_runtime::Agent;
use serde_json::{Value, json};

use crate::pointer::moved_to;
use crate::{Accept, Team};

/// What a member does in its team.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemberRole {
    /// Works on the request. In a router team it is a specialist.
    #[default]
    Participant,
    /// Picks the specialist.
    Router,
    /// Speaks last, and makes one answer of the others'.
    Synthesizer,
    /// Runs only when another member hands over to it, or calls it as a sub-agent.
    Standby,
}

impl fmt::Display for MemberRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Participant => "participant",
            Self::Router => "router",
            Self::Synthesizer => "synthesizer",
            Self::Standby => "standby",
        })
    }
}

/// An agent or a team, and its place in a [`Team`]. An [`Agent`] converts to a participant.
#[derive(Debug, Clone)]
#[must_use]
pub struct Member {
    pub(crate) performer: Performer,
    pub(crate) role: MemberRole,
    pub(crate) keywords: Vec<String>,
    pub(crate) specialties: Vec<String>,
    pub(crate) is_optional: bool,
    pub(crate) failure_markers: Vec<String>,
    pub(crate) handoffs: Vec<String>,
    pub(crate) for_each: Option<String>,
    pub(crate) max_parallel: usize,
    pub(crate) samples: Option<u32>,
    pub(crate) accept: Option<Accept>,
    pub(crate) budget: Option<Budget>,
    description: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Performer {
    Agent(Box<Agent>),
    Team { name: String, team: Arc<Team> },
}

impl Member {
    /// A member with this role.
    pub fn new(agent: Agent, role: MemberRole) -> Self {
        Self::of(Performer::Agent(Box::new(agent)), role)
    }

    /// A whole team as a member called `name`. It runs in a [scope](folkmoot_runtime::Scope), on the
    /// same budget and trace, and other members can call it [as a sub-agent](Agent::subagent_named).
    pub fn team(name: impl Into<String>, team: Team, role: MemberRole) -> Self {
        Self::of(Performer::Team { name: name.into(), team: Arc::new(team) }, role)
    }

    fn of(performer: Performer, role: MemberRole) -> Self {
        Self {
            performer,
            role,
            keywords: Vec::new(),
            specialties: Vec::new(),
            is_optional: false,
            failure_markers: Vec::new(),
            handoffs: Vec::new(),
            for_each: None,
            max_parallel: 4,
            samples: None,
            accept: None,
            budget: None,
            description: None,
        }
    }

    /// A participant, or in a router team a specialist.
    pub fn participant(agent: Agent) -> Self {
        Self::new(agent, MemberRole::Participant)
    }

    /// The member that picks the specialist.
    pub fn router(agent: Agent) -> Self {
        Self::new(agent, MemberRole::Router)
    }

    /// The member that speaks last.
    pub fn synthesizer(agent: Agent) -> Self {
        Self::new(agent, MemberRole::Synthesizer)
    }

    /// Sets words that should lead a router to this member.
    pub fn keywords(self, keywords: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keywords: keywords.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets what a router is told that this member is good at.
    pub fn specialties(self, specialties: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { specialties: specialties.into_iter().map(Into::into).collect(), ..self }
    }

    /// Lets the team go on, with the last good output, when this member fails.
    pub fn optional(self, is_optional: bool) -> Self {
        Self { is_optional, ..self }
    }

    /// Sets phrases that, in any letter case, make an answer a failure.
    pub fn failure_markers(self, markers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { failure_markers: markers.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets what a router, and members that can hand over to it, are told of it. The default is its
    /// agent's description.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Gives it the tool `handoff`, with which it passes its turn to one of these members. The
    /// receiver sees the conversation, and answers in its place.
    pub fn handoffs(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { handoffs: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// In a sequence, has it work on each item of the list at this JSON pointer in the typed answer
    /// before it. Each item gets a fresh transcript, and the outputs keep the items' order.
    pub fn for_each(self, pointer: impl Into<String>) -> Self {
        Self { for_each: Some(pointer.into()), ..self }
    }

    /// Sets how many items it works on at once. The default is 4.
    pub fn max_parallel(self, max_parallel: usize) -> Self {
        Self { max_parallel, ..self }
    }

    /// Sets how often it answers in a vote, each time with a fresh transcript. The default is once.
    pub fn samples(self, samples: u32) -> Self {
        Self { samples: Some(samples), ..self }
    }

    /// Sets the test that its answer must pass in a cascade. Without one, any answer is taken that
    /// is no failure.
    pub fn accept(self, accept: Accept) -> Self {
        Self { accept: Some(accept), ..self }
    }

    /// Gives it caps of its own, for all its turns, items and samples together.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        match &self.performer {
            Performer::Agent(agent) => agent.name(),
            Performer::Team { name, .. } => name,
        }
    }

    pub(crate) fn agent(&self) -> Option<&Agent> {
        match &self.performer {
            Performer::Agent(agent) => Some(agent),
            Performer::Team { .. } => None,
        }
    }

    pub(crate) fn about(&self) -> &str {
        self.description.as_deref().or(self.agent().map(Agent::described_as)).unwrap_or_default()
    }

    /// One line of a list from which a model chooses.
    pub(crate) fn introduction(&self) -> String {
        let about = [self.about()].into_iter().chain(self.specialties.iter().map(String::as_str));
        let about: Vec<&str> = about.map(str::trim).filter(|text| !text.is_empty()).collect();
        let mut line = format!("- {}", self.name());
        if !about.is_empty() {
            line += &format!(": {}", about.join("; "));
        }
        if !self.keywords.is_empty() {
            line += &format!(" (keywords: {})", self.keywords.join(", "));
        }
        line
    }

    pub(crate) fn answer_schema(&self) -> Option<Value> {
        let schema = match &self.performer {
            Performer::Agent(agent) => agent.answer_schema()?.schema.clone(),
            Performer::Team { team, .. } => team.answer_schema()?,
        };
        Some(if self.for_each.is_some() {
            json!({"type": "array", "items": moved_to(schema, "/items")})
        } else {
            schema
        })
    }

    /// Its role.
    pub fn role(&self) -> MemberRole {
        self.role
    }

    /// The first failure marker in `answer`. Models mix straight and curly apostrophes freely.
    pub(crate) fn marker_in(&self, answer: &str) -> Option<&str> {
        let fold = |text: &str| text.to_uppercase().replace('’', "'");
        let answer = fold(answer);
        self.failure_markers
            .iter()
            .map(String::as_str)
            .find(|marker| answer.contains(&fold(marker)))
    }
}

impl From<Agent> for Member {
    fn from(agent: Agent) -> Self {
        Self::participant(agent)
    }
}
