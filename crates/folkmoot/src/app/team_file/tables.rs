//! The tables of a team file, and what can be checked from the file alone.
//!
//! They are also stored in traces, as JSON, so a key may be added but never renamed.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use folkmoot_core::text::suggest;
use folkmoot_core::{Budget, Enforcement, Money};
use folkmoot_patterns::{MemberRole, Pattern, Team};
use folkmoot_runtime::Primitive;
use serde::{Deserialize, Serialize};

use super::extensions::{GuardrailsTable, HookTable, McpTable, ToolTable};
use super::toolbox::built_in_names;
use crate::app::config::check_version;
use crate::app::document::Fault;
use crate::app::providers::{ProviderTables, above_zero, is_credential, seconds};
use crate::app::words::{Vocabulary, Word};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::app) struct TeamTable {
    version: Option<u32>,
    pub(super) name: Option<String>,
    pub(super) description: Option<String>,
    pub(in crate::app) pattern: Word<Pattern>,
    pub(super) model: Option<String>,
    pub(super) rounds: Option<u32>,
    #[serde(default)]
    pub(super) pass_full_context: bool,
    pub(super) context_char_budget: Option<usize>,
    pub(super) default_specialist: Option<String>,
    pub(super) classifier_prompt: Option<String>,
    pub(super) root: Option<String>,
    #[serde(default)]
    pub(super) allow_hosts: Texts,
    #[serde(default)]
    pub(super) cognition: Vec<Word<Primitive>>,
    pub(super) enforcement: Option<Word<Enforcement>>,
    pub(super) max_depth: Option<u32>,
    pub(super) max_hops: Option<u32>,
    #[serde(default)]
    pub(in crate::app) budget: BudgetTable,
    #[serde(default)]
    pub(in crate::app) providers: ProviderTables,
    #[serde(default)]
    pub(super) tools: BTreeMap<String, ToolTable>,
    #[serde(default)]
    pub(super) mcp: BTreeMap<String, McpTable>,
    #[serde(default)]
    pub(super) hooks: BTreeMap<String, HookTable>,
    pub(super) agents: Vec<AgentTable>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::app) struct BudgetTable {
    max_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    max_calls: Option<u64>,
    max_seconds: Option<f64>,
    pub(super) max_members: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentTable {
    pub(super) name: String,
    pub(super) system: Option<String>,
    pub(super) description: Option<String>,
    role: Option<Word<Role>>,
    pub(super) model: Option<String>,
    pub(super) fallback: Texts,
    pub(super) profile: Option<String>,
    pub(super) tools: Texts,
    pub(super) temperature: Option<f64>,
    pub(super) max_output_tokens: Option<u64>,
    pub(super) max_steps: Option<u32>,
    pub(super) retries: Option<u32>,
    pub(super) keywords: Texts,
    pub(super) specialties: Texts,
    pub(super) optional: bool,
    pub(super) failure_markers: Texts,
    pub(super) subagents: Texts,
    pub(super) cognition: Option<Vec<Word<Primitive>>>,
    pub(super) pin_budget_fraction: Option<f64>,
    pub(super) knowledge: Texts,
    pub(super) memory: MemorySetting,
    pub(super) guardrails: GuardrailsTable,
    pub(super) hooks: Option<Texts>,
    pub(super) enforcement: Option<Word<Enforcement>>,
    pub(super) ask_before: Texts,
    pub(super) approver: Word<Approvals>,
}

/// A member's role; `None` for an agent that runs only as a sub-agent.
#[derive(Debug, Clone, Copy)]
struct Role(Option<MemberRole>);

impl Vocabulary for Role {
    const ALL: &[Self] = &[
        Self(Some(MemberRole::Participant)),
        Self(Some(MemberRole::Router)),
        Self(Some(MemberRole::Synthesizer)),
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

#[derive(Debug, Clone, Serialize, Deserialize)]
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

/// A list of texts, of which one may be written without brackets.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected text in quotes, or a list of such, as in [\"a\", \"b\"]")]
pub(in crate::app) enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Default for Texts {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl std::ops::Deref for Texts {
    type Target = [String];

    fn deref(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

impl TeamTable {
    pub(super) fn new(name: &str, pattern: Word<Pattern>, agents: Vec<AgentTable>) -> Self {
        Self {
            version: None,
            name: Some(name.to_owned()),
            description: None,
            pattern,
            model: None,
            rounds: None,
            pass_full_context: false,
            context_char_budget: None,
            default_specialist: None,
            classifier_prompt: None,
            budget: BudgetTable::default(),
            providers: ProviderTables::new(),
            root: None,
            allow_hosts: Texts::default(),
            cognition: Vec::new(),
            enforcement: None,
            max_depth: None,
            max_hops: None,
            tools: BTreeMap::new(),
            mcp: BTreeMap::new(),
            hooks: BTreeMap::new(),
            agents,
        }
    }

    /// The profiles that its agents name, each with the agent's position.
    pub(in crate::app) fn profiles(&self) -> impl Iterator<Item = (usize, &str)> {
        self.agents
            .iter()
            .enumerate()
            .filter_map(|(position, agent)| Some((position, agent.profile.as_deref()?)))
    }

    /// Each agent's role. One that names none is a participant, unless another lists it as a
    /// sub-agent; where all are listed, the first stays one.
    pub(super) fn roles(&self) -> impl Iterator<Item = Option<MemberRole>> {
        let called: HashSet<&String> =
            self.agents.iter().flat_map(|agent| agent.subagents.iter()).collect();
        let has_others = self.agents.iter().any(|agent| !called.contains(&agent.name));
        self.agents.iter().enumerate().map(move |(position, agent)| match agent.role {
            Some(Word(Role(role))) => role,
            None if called.contains(&agent.name) && (position > 0 || has_others) => None,
            None => Some(MemberRole::Participant),
        })
    }

    /// The variables whose values are keys for a tool or a server.
    pub(in crate::app) fn secret_variables(&self) -> impl Iterator<Item = &String> {
        let passed = self
            .tools
            .values()
            .flat_map(|it| it.pass_env.iter())
            .chain(self.mcp.values().flat_map(|it| it.pass_env.iter()));
        passed
            .filter(|name| is_credential(name))
            .chain(self.mcp.values().flat_map(|server| server.headers_env.values()))
    }

    pub(super) fn validate(&self) -> Result<(), Fault> {
        check_version(self.version)?;
        self.budget.caps()?;
        if let Some(rounds) = self.rounds.filter(|rounds| !(1..=Team::MAX_ROUNDS).contains(rounds))
        {
            return Err(Fault::at(
                "rounds",
                format!("`rounds` is {rounds}; use 1 to {}", Team::MAX_ROUNDS),
            ));
        }
        if let Some(name) = self.mcp.keys().find(|name| self.tools.contains_key(*name)) {
            return Err(Fault::at(
                name,
                format!("`{name}` is both a tool and an MCP server; rename one"),
            )
            .under("mcp"));
        }
        let mut names = HashSet::new();
        for (position, agent) in self.agents.iter().enumerate() {
            let checked = match names.insert(&agent.name) {
                true => agent.validate(self),
                false => Err(Fault::at(
                    "name",
                    format!("two agents are called `{}`; rename one", agent.name),
                )),
            };
            checked.map_err(|fault| fault.under(position).under("agents"))?;
        }
        match &self.default_specialist {
            Some(name) if !names.contains(name) => {
                let hint = suggest(name, self.agents.iter().map(|agent| agent.name.as_str()));
                Err(Fault::at(
                    "default_specialist",
                    format!("`default_specialist` is `{name}`, which is no agent; {hint}"),
                ))
            }
            _ => Ok(()),
        }
    }
}

impl BudgetTable {
    pub(in crate::app) fn caps(&self) -> Result<Budget, Fault> {
        let caps = || {
            above_zero("max_calls", self.max_calls)?;
            let cost = self.max_cost_usd.map(Money::from_usd).transpose();
            Ok(Budget::unlimited()
                .with_tokens(
                    Some(self.max_tokens.unwrap_or(Team::DEFAULT_MAX_TOKENS))
                        .filter(|max| *max > 0),
                )
                .with_cost(cost.map_err(|error| Fault::at("max_cost_usd", error))?)
                .with_calls(self.max_calls)
                .with_time(seconds("max_seconds", self.max_seconds)?))
        };
        caps().map_err(|fault: Fault| fault.under("budget"))
    }
}

impl AgentTable {
    pub(super) fn solo(name: String, system: Option<String>, profile: Option<String>) -> Self {
        Self { name, system, profile, ..Self::default() }
    }

    pub(super) fn has_tools(&self) -> bool {
        let has_memory = !matches!(self.memory, MemorySetting::Own(false));
        let lists = [&self.tools, &self.subagents, &self.knowledge];
        has_memory
            || lists.iter().any(|list| !list.is_empty())
            || self.cognition.as_ref().is_some_and(|it| !it.is_empty())
    }

    fn validate(&self, team: &TeamTable) -> Result<(), Fault> {
        if self.name.trim().is_empty() {
            return Err(Fault::at("name", "this agent has no `name`; give it one"));
        }
        above_zero("max_output_tokens", self.max_output_tokens)?;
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

/// Checks that the list under `key` names each thing once, and only those that are `known`.
fn check_list(key: &str, thing: &str, list: &[String], known: &[&str]) -> Result<(), Fault> {
    let mut listed = HashSet::new();
    for (position, name) in list.iter().enumerate() {
        let problem = if !known.contains(&name.as_str()) {
            format!("there is no {thing} `{name}`; {}", suggest(name, known.iter().copied()))
        } else if !listed.insert(name) {
            format!("the {thing} `{name}` is listed twice; remove one")
        } else {
            continue;
        };
        return Err(Fault::at(position, problem).under(key));
    }
    Ok(())
}
