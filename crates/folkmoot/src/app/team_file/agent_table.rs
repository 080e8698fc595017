//! An `[[agents]]` table. It is also stored in traces, so a key may be added but never renamed.

use std::collections::BTreeMap;
use std::fmt;

use folkmoot_core::{Enforcement, Reasoning};
use folkmoot_patterns::MemberRole;
use folkmoot_runtime::Primitive;
use folkmoot_tools::FileTools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::accept::AcceptTable;
use super::budget::MemberBudget;
use super::extensions::GuardrailsTable;
use super::typed::SchemaSource;
use super::{TeamTable, Texts, built_in_names, check_list};
use crate::app::document::Fault;
use crate::app::providers::{Body, above_zero, extra_body};
use crate::app::unset::is_unset;
use crate::app::words::{Vocabulary, Word};

/// The keys that say how a pattern uses a member.
const MEMBER_KEYS: &[&str] = &["handoffs", "for_each", "max_parallel", "samples", "accept"];
/// What a foreign agent settles for itself.
const MODEL_KEYS: &[&str] = &[
    "model",
    "profile",
    "tools",
    "temperature",
    "reasoning",
    "body",
    "subagents",
    "handoffs",
    "skills",
    "cognition",
    "knowledge",
    "memory",
    "memory_scope",
    "ask_before",
];
/// What else a member that is a team can have.
const TEAM_KEYS: &[&str] = &[
    "name",
    "team",
    "description",
    "role",
    "model",
    "keywords",
    "specialties",
    "optional",
    "failure_markers",
    "budget",
    "hooks",
    "enforcement",
];

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::app) struct AgentTable {
    /// Free text, unique in the file.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) name: String,
    /// The system prompt.
    pub(in crate::app) system: Option<String>,
    /// A file with the system prompt.
    pub(super) system_file: Option<String>,
    /// Another team file, whose whole team this member is.
    pub(in crate::app) team: Option<String>,
    /// The address of a foreign agent that speaks A2A 1.0, which this member is.
    pub(super) a2a: Option<String>,
    /// Headers for that agent, each with the name of the variable that holds its value.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) headers_env: BTreeMap<String, String>,
    /// The JSON Schema of its answers: a file, or a table.
    pub(super) output_schema: Option<SchemaSource>,
    /// What a router, a leader, a planner or an agent that can hand over is told of it.
    pub(in crate::app) description: Option<String>,
    /// What it does in the team. The default is `participant`.
    pub(super) role: Option<Word<Role>>,
    /// Its model, as provider/model; `remote/PROFILE` for a worker elsewhere.
    pub(in crate::app) model: Option<String>,
    /// Models to try, in order, when a call fails.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) fallback: Texts,
    /// The profile whose identity it takes.
    pub(in crate::app) profile: Option<String>,
    /// Built-in tools, `[tools]` tables and `[mcp]` servers, by name.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) tools: Texts,
    /// From 0 to 2.
    pub(in crate::app) temperature: Option<f64>,
    /// How much its model reasons. The default is the model's own.
    pub(in crate::app) reasoning: Option<Word<Reasoning>>,
    /// Fields to merge into each request.
    pub(in crate::app) body: Option<Body>,
    /// The output limit of each call. The default is 8,192.
    pub(in crate::app) max_output_tokens: Option<u64>,
    /// Model calls in one turn while it calls tools. The default is 25.
    pub(in crate::app) max_steps: Option<u32>,
    /// Further attempts on each model after transient errors.
    pub(in crate::app) retries: Option<u32>,
    /// Words that should lead a router to it.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) keywords: Texts,
    /// What a router is told that it is good at.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) specialties: Texts,
    /// Whether the team goes on when it fails.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) optional: bool,
    /// Phrases, in any letter case, that make an answer a failure.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) failure_markers: Texts,
    /// The agents that it can call as tools.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) subagents: Texts,
    /// The members to whom it can hand the conversation over.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) handoffs: Texts,
    /// A JSON pointer to a list in the typed answer before it. It works on each item by itself.
    pub(in crate::app) for_each: Option<String>,
    /// How many items it works on at once. The default is 4.
    pub(super) max_parallel: Option<usize>,
    /// How often it answers in a vote.
    pub(in crate::app) samples: Option<u32>,
    /// When a cascade takes its answer.
    pub(super) accept: Option<AcceptTable>,
    /// Caps of its own, for all its turns, items and samples together.
    pub(super) budget: Option<MemberBudget>,
    /// Agent Skills, or folders of them.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) skills: Texts,
    /// What it may do with its own context.
    pub(super) cognition: Option<Vec<Word<Primitive>>>,
    /// The share of its window that pins may take. The default is 0.5.
    pub(in crate::app) pin_budget_fraction: Option<f64>,
    /// Files and folders that it can search.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) knowledge: Texts,
    /// `true` for notes of its own that last across runs, or the name of shared ones.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) memory: MemorySetting,
    /// `thread` keeps its notes to the thread in which they were taken. The default is `global`.
    pub(super) memory_scope: Option<Word<MemoryScope>>,
    /// Rules for its input and its answers.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) guardrails: GuardrailsTable,
    /// Which of the file's hooks apply. The default is all.
    pub(in crate::app) hooks: Option<Texts>,
    /// What follows from a hook's objection.
    pub(in crate::app) enforcement: Option<Word<Enforcement>>,
    /// Tools whose every call needs approval.
    #[serde(skip_serializing_if = "is_unset")]
    pub(in crate::app) ask_before: Texts,
    /// Whom it asks for approval as a sub-agent.
    #[serde(skip_serializing_if = "is_unset")]
    pub(super) approver: Word<Approvals>,
}

/// A member's role; `None` for an agent that runs only as a sub-agent.
#[derive(Debug, Clone, Copy)]
pub(super) struct Role(pub(super) Option<MemberRole>);

impl Vocabulary for Role {
    const ALL: &[Self] = &[
        Self(Some(MemberRole::Participant)),
        Self(Some(MemberRole::Router)),
        Self(Some(MemberRole::Synthesizer)),
        Self(Some(MemberRole::Standby)),
        Self(None),
    ];
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(role) => role.fmt(f),
            None => f.write_str("subagent"),
        }
    }
}

/// Whom a sub-agent asks for approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Approvals {
    #[default]
    User,
    Leader,
}

impl Vocabulary for Approvals {
    const ALL: &[Self] = &[Self::User, Self::Leader];
}

impl fmt::Display for Approvals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::User { "user" } else { "leader" })
    }
}

/// Which runs see an agent's notes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryScope {
    Global,
    Thread,
}

impl Vocabulary for MemoryScope {
    const ALL: &[Self] = &[Self::Global, Self::Thread];
}

impl fmt::Display for MemoryScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Global { "global" } else { "thread" })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false, or a name in quotes")]
pub(super) enum MemorySetting {
    Own(bool),
    Named(String),
}

impl Default for MemorySetting {
    fn default() -> Self {
        Self::Own(false)
    }
}

impl AgentTable {
    pub(super) fn solo(name: String, system: Option<String>, profile: Option<String>) -> Self {
        Self { name, system, profile, ..Self::default() }
    }

    /// An agent that is a model, if `name` has a slash, and else a profile.
    pub(in crate::app) fn known_as(name: &str) -> Self {
        let (model, profile) =
            if name.contains('/') { (Some(name.into()), None) } else { (None, Some(name.into())) };
        Self { name: name.to_owned(), model, profile, ..Self::default() }
    }

    pub(in crate::app) fn give_file_tools(&mut self) {
        FileTools::NAMES.iter().for_each(|name| self.tools.add(name));
    }

    pub(super) fn has_tools(&self) -> bool {
        let has_memory =
            self.memory_scope.is_some() || !matches!(self.memory, MemorySetting::Own(false));
        let lists = [&self.tools, &self.subagents, &self.knowledge, &self.skills, &self.handoffs];
        has_memory
            || lists.iter().any(|list| !list.is_empty())
            || self.cognition.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// The first key that it sets and that `is_wrong`, as a fault that gives `reason`.
    fn refuse_keys(&self, is_wrong: impl Fn(&str) -> bool, reason: &str) -> Result<(), Fault> {
        let table = json!(self);
        let mut fields = table.as_object().into_iter().flatten();
        match fields.find(|(key, value)| !value.is_null() && is_wrong(key)) {
            Some((key, _)) => {
                Err(Fault::at(key, format!("`{}` cannot have `{key}`, since {reason}", self.name)))
            }
            None => Ok(()),
        }
    }

    /// For an agent of a plan.
    pub(in crate::app) fn check_outside_team(&self) -> Result<(), Fault> {
        let is_for_teams = |key: &str| {
            MEMBER_KEYS.contains(&key)
                || ["team", "a2a", "output_schema", "memory_scope"].contains(&key)
        };
        self.refuse_keys(is_for_teams, "that is for team files; remove it")
    }

    fn check_keys(&self, team: &TeamTable, role: Option<MemberRole>) -> Result<(), Fault> {
        if self.team.is_some() {
            let is_for_agents =
                |key: &str| !MEMBER_KEYS.contains(&key) && !TEAM_KEYS.contains(&key);
            self.refuse_keys(is_for_agents, "it is a team; set that in the team's own file")?;
        }
        if self.a2a.is_some() {
            let is_for_models = |key: &str| MODEL_KEYS.contains(&key);
            self.refuse_keys(
                is_for_models,
                "it is a foreign agent, with its own model and tools; remove that",
            )?;
        } else {
            self.refuse_keys(
                |key| key == "headers_env",
                "it has no `a2a`; add that, or remove this",
            )?;
        }
        if role.is_none() {
            self.refuse_keys(
                |key| MEMBER_KEYS.contains(&key),
                "it is only a sub-agent; remove that",
            )?;
        }
        let is_called = !self.handoffs.is_empty()
            && team.agents.iter().any(|it| it.subagents.contains(&self.name));
        let conflicts = [
            (
                "handoffs",
                is_called,
                "it is a sub-agent too, which must answer its leader; remove one of the two",
            ),
            ("system_file", self.system.is_some(), "it has `system`; keep one of them"),
            (
                "max_parallel",
                self.for_each.is_none(),
                "it has no `for_each`; add that, or remove this",
            ),
        ];
        conflicts
            .iter()
            .filter(|(_, applies, _)| *applies)
            .try_for_each(|(wrong, _, reason)| self.refuse_keys(|key| key == *wrong, reason))
    }

    pub(super) fn validate(&self, team: &TeamTable, role: Option<MemberRole>) -> Result<(), Fault> {
        if self.name.trim().is_empty() {
            let number = team.agents.iter().take_while(|it| !std::ptr::eq(*it, self)).count() + 1;
            return Err(Fault::at("name", format!("agent {number} has no `name`; give it one")));
        }
        self.check_keys(team, role)?;
        self.check_foreign()?;
        self.budget.iter().try_for_each(|budget| budget.caps().map(drop))?;
        above_zero("max_output_tokens", self.max_output_tokens)?;
        extra_body(self.body.as_ref())?;
        above_zero("max_steps", self.max_steps)?;
        if let Some(temperature) = self.temperature.filter(|it| !(0.0..=2.0).contains(it)) {
            return Err(Fault::at(
                "temperature",
                format!("`temperature` is {temperature}; use 0 to 2"),
            ));
        }
        if self.pin_budget_fraction.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            return Err(Fault::at(
                "pin_budget_fraction",
                "`pin_budget_fraction` is a share; use 0 to 1",
            ));
        }
        let mut tools: Vec<&str> = built_in_names().collect();
        tools.extend(team.tools.keys().chain(team.mcp.keys()).map(String::as_str));
        let agents: Vec<&str> = team
            .agents
            .iter()
            .filter(|_| !self.subagents.is_empty())
            .map(|it| it.name.as_str())
            .collect();
        let hooks: Vec<&str> = team.hooks.keys().map(String::as_str).collect();
        check_list("tools", "tool", &self.tools, &tools)?;
        check_list("subagents", "agent", &self.subagents, &agents)?;
        check_list("hooks", "hook", self.hooks.as_deref().unwrap_or_default(), &hooks)
    }
}
