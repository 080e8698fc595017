//! The tables of a team file, and what can be checked from the file alone.
//!
//! They are also stored in traces, as JSON, so a key may be added but never renamed.

use std::collections::{BTreeMap, HashSet};

use folkmoot_core::text::suggest;
use folkmoot_core::{Budget, Money};
use folkmoot_patterns::{MemberRole, Pattern, Team};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::config::check_version;
use crate::app::document::Fault;
use crate::app::providers::{ProviderTables, above_zero, no_secrets, seconds};
use crate::app::words::Word;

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
    #[serde(default)]
    pub(in crate::app) budget: BudgetTable,
    #[serde(default)]
    pub(in crate::app) providers: ProviderTables,
    #[serde(default)]
    pub(super) tools: BTreeMap<String, ToolTable>,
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

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolTable {
    pub(super) command: Vec<String>,
    #[serde(default)]
    pub(super) description: String,
    pub(super) parameters: Option<Value>,
    #[serde(default)]
    pub(super) safe_to_repeat: bool,
    pub(super) timeout_seconds: Option<f64>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) pass_env: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentTable {
    pub(super) name: String,
    pub(super) system: Option<String>,
    pub(super) role: Word<MemberRole>,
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
            tools: BTreeMap::new(),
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
        for (name, tool) in &self.tools {
            tool.validate().map_err(|fault| fault.under(name).under("tools"))?;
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

impl ToolTable {
    fn validate(&self) -> Result<(), Fault> {
        seconds("timeout_seconds", self.timeout_seconds)?;
        no_secrets(
            "env",
            &self.env,
            "set it in the environment, and list its name under `pass_env`",
        )
    }
}

impl AgentTable {
    pub(super) fn solo(name: String, system: Option<String>, profile: Option<String>) -> Self {
        Self { name, system, profile, ..Self::default() }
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
        let known = || team.tools.keys().map(String::as_str);
        let mut listed = HashSet::new();
        for (position, name) in self.tools.iter().enumerate() {
            let problem = if !known().any(|known| known == name) {
                format!(
                    "there is no tool `{name}`, built in or under [tools]; {}",
                    suggest(name, known())
                )
            } else if !listed.insert(name) {
                format!("the tool `{name}` is listed twice; remove one")
            } else {
                continue;
            };
            return Err(Fault::at(position, problem).under("tools"));
        }
        Ok(())
    }
}
