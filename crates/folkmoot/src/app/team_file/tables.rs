//! The top level and the budget of a team file, and what can be checked from the file alone.
//!
//! They are also stored in traces, as JSON, so a key may be added but never renamed.

use std::collections::{BTreeMap, HashSet};

use folkmoot_core::text::suggest;
use folkmoot_core::{Budget, Enforcement, Money};
use folkmoot_patterns::{MemberRole, Pattern, Team};
use folkmoot_runtime::{PoolTool, Primitive};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Texts;
use super::agent_table::{AgentTable, Role};
use super::extensions::{HookTable, McpTable, ToolTable};
use crate::app::config::check_version;
use crate::app::document::Fault;
use crate::app::providers::{ProviderTables, above_zero, is_credential, seconds};
use crate::app::unset::is_unset;
use crate::app::words::Word;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::app) struct TeamTable {
    /// The format's version: 1.
    pub(in crate::app) version: Option<u32>,
    /// For traces, and as an MCP tool. The default is the file's name.
    pub(in crate::app) name: Option<String>,
    /// What an MCP host is told of the team.
    pub(in crate::app) description: Option<String>,
    /// How the members work together.
    pub(in crate::app) pattern: Word<Pattern>,
    /// The default model of the agents, as provider/model.
    pub(in crate::app) model: Option<String>,
    /// The rounds of a debate or a roundtable, from 1 to 5. The default is 2.
    pub(in crate::app) rounds: Option<u32>,
    /// Whether a sequence passes on all outputs so far, and not only the last.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) pass_full_context: bool,
    /// How many characters of them. The default is 100,000.
    pub(in crate::app) context_char_budget: Option<usize>,
    /// Who runs when the router names nobody.
    pub(in crate::app) default_specialist: Option<String>,
    /// Guides the router, in place of keywords and specialties.
    pub(in crate::app) classifier_prompt: Option<String>,
    /// Where the file tools and `shell` work. The default is the current folder.
    pub(in crate::app) root: Option<String>,
    /// Private hosts that `fetch_url` may reach.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) allow_hosts: Texts,
    /// What agents may do with their own context, unless they say otherwise.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) cognition: Vec<Word<Primitive>>,
    /// What follows from a hook's objection, unless an agent says otherwise.
    pub(in crate::app) enforcement: Option<Word<Enforcement>>,
    /// How deep sub-agents may nest. The default is 4.
    pub(in crate::app) max_depth: Option<u32>,
    /// How long a chain of agents' messages may get. The default is 8.
    pub(in crate::app) max_hops: Option<u32>,
    /// Names a lasting channel and store, shared by all runs that name it.
    pub(in crate::app) share: Option<String>,
    /// A draft can be checked, but not run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::app) draft: bool,
    /// The caps of a run.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) budget: BudgetTable,
    /// Providers to add, or settings for those known by name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) providers: ProviderTables,
    /// External commands that agents can list as tools.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) tools: BTreeMap<String, ToolTable>,
    /// MCP servers whose tools agents can list.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) mcp: BTreeMap<String, McpTable>,
    /// External commands that check what agents do.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) hooks: BTreeMap<String, HookTable>,
    /// The agents.
    pub(in crate::app) agents: Vec<AgentTable>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::app) struct BudgetTable {
    /// Input plus output tokens. The default is 300,000, and 0 is unlimited.
    max_tokens: Option<u64>,
    /// US dollars.
    max_cost_usd: Option<f64>,
    /// Model calls.
    max_calls: Option<u64>,
    /// Wall time.
    max_seconds: Option<f64>,
    /// How many members the team may have. The default is 12.
    pub(in crate::app) max_members: Option<usize>,
}

impl TeamTable {
    pub(in crate::app) fn new(pattern: Word<Pattern>, agents: Vec<AgentTable>) -> Self {
        Self {
            version: None,
            name: None,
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
            share: None,
            draft: false,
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

    /// Whether any agent has a tool that uses the channel or the store.
    pub(in crate::app) fn uses_channel_or_store(&self) -> bool {
        use PoolTool::{ReadMessages, SendMessage, SharedGet, SharedSet};
        [SendMessage, ReadMessages, SharedGet, SharedSet].iter().any(|tool| self.lists(tool.name()))
    }

    pub(in crate::app) fn delegates(&self) -> bool {
        self.lists(PoolTool::Delegate.name())
    }

    /// Whether any agent lists the tool called `name`.
    pub(super) fn lists(&self, name: &str) -> bool {
        self.agents.iter().any(|agent| agent.tools.iter().any(|tool| tool == name))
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
        if self.share.as_ref().is_some_and(|name| name.trim().is_empty() || name.len() > 200) {
            return Err(Fault::at("share", "`share` takes a name of 1 to 200 bytes"));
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
    pub(in crate::app) fn has_token_cap(&self) -> bool {
        self.max_tokens.is_some()
    }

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
