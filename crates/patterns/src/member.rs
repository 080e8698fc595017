//! An agent's place in a team.

use std::fmt;

use folkmoot_runtime::Agent;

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
}

impl fmt::Display for MemberRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Participant => "participant",
            Self::Router => "router",
            Self::Synthesizer => "synthesizer",
        })
    }
}

/// An agent and its place in a [`Team`](crate::Team). An [`Agent`] converts to a participant.
#[derive(Debug, Clone)]
#[must_use]
pub struct Member {
    pub(crate) agent: Agent,
    pub(crate) role: MemberRole,
    pub(crate) keywords: Vec<String>,
    pub(crate) specialties: Vec<String>,
    pub(crate) is_optional: bool,
    pub(crate) failure_markers: Vec<String>,
}

impl Member {
    /// A member with this role.
    pub fn new(agent: Agent, role: MemberRole) -> Self {
        Self {
            agent,
            role,
            keywords: Vec::new(),
            specialties: Vec::new(),
            is_optional: false,
            failure_markers: Vec::new(),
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

    /// The agent's name.
    pub fn name(&self) -> &str {
        self.agent.name()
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
