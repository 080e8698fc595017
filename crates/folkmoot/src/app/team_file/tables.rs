//! The top level of a team file, and what can be checked from the file alone.
//!
//! It is also stored in traces, as JSON, so a key may be added but never renamed.

use std::collections::{BTreeMap, HashSet};

use folkmoot_core::Enforcement;
use folkmoot_core::text::suggest;
use folkmoot_patterns::{MemberRole, Pattern, Team};
use folkmoot_runtime::{PoolTool, Primitive};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accept::{AcceptTable, answer_key};
use super::agent_table::{AgentTable, Role};
use super::extensions::{HookTable, McpTable, ToolTable};
use super::included::Included;
use super::{BudgetTable, Texts};
use crate::app::config::check_version;
use crate::app::document::Fault;
use crate::app::providers::{ProviderTables, is_credential};
use crate::app::sandbox::{SandboxKeys, SandboxMode};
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
    /// Guides the router, before the list of specialists.
    pub(in crate::app) classifier_prompt: Option<String>,
    /// How often each participant of a vote answers, unless it says otherwise. The default is 1.
    pub(in crate::app) samples: Option<u32>,
    /// A regular expression whose last match, or its first group, is what a vote or a cascade compares.
    pub(in crate::app) answer_pattern: Option<String>,
    /// When a cascade takes an answer, unless its member says otherwise.
    pub(in crate::app) accept: Option<AcceptTable>,
    /// Where the file tools and `shell` work. The default is the current folder.
    pub(in crate::app) root: Option<String>,
    /// Confines `shell` and command tools. The default is `off`.
    pub(in crate::app) sandbox: Option<Word<SandboxMode>>,
    /// Further paths that they may read.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) sandbox_read: Texts,
    /// Further paths that they may write to.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) sandbox_write: Texts,
    /// Whether they may reach the network.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) sandbox_network: bool,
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
    /// Values for `{{name}}` in system prompts and `[prompts]`, which `--var` can replace.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) vars: BTreeMap<String, Value>,
    /// Replaces built-in wording. `folkmoot prompts PATTERN` prints the defaults.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub(in crate::app) prompts: BTreeMap<String, String>,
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
    #[serde(rename = "_included", default, skip_serializing_if = "is_unset")]
    #[schemars(skip)]
    pub(in crate::app) included: Included,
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
            samples: None,
            answer_pattern: None,
            accept: None,
            vars: BTreeMap::new(),
            prompts: BTreeMap::new(),
            included: Included::default(),
            budget: BudgetTable::default(),
            providers: ProviderTables::new(),
            root: None,
            sandbox: None,
            sandbox_read: Texts::default(),
            sandbox_write: Texts::default(),
            sandbox_network: false,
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
    /// sub-agent or hands over to it. The first stays one where all are listed, and so do a router's
    /// specialists.
    pub(in crate::app) fn roles(&self) -> impl Iterator<Item = Option<MemberRole>> {
        let listed = |list: fn(&AgentTable) -> &Texts| {
            self.agents.iter().flat_map(|it| list(it).iter()).collect::<HashSet<_>>()
        };
        let (called, receivers) = (listed(|it| &it.subagents), listed(|it| &it.handoffs));
        let has_others = self.agents.iter().any(|agent| !called.contains(&agent.name));
        let has_router = self.pattern.0 == Pattern::Router;
        self.agents.iter().enumerate().map(move |(position, agent)| {
            let is_receiver = receivers.contains(&agent.name);
            let role = match agent.role {
                Some(Word(Role(role))) => role,
                None if called.contains(&agent.name) && (position > 0 || has_others) => None,
                None if is_receiver && position > 0 && !has_router => None,
                None => Some(MemberRole::Participant),
            };
            role.or((is_receiver || agent.team.is_some()).then_some(MemberRole::Standby))
        })
    }

    /// Whether any agent, in nested teams too, has a tool that uses the channel or the store.
    pub(in crate::app) fn uses_channel_or_store(&self) -> bool {
        use PoolTool::{ReadMessages, SendMessage, SharedGet, SharedSet};
        let tools = [SendMessage, ReadMessages, SharedGet, SharedSet];
        self.tree().iter().any(|table| tools.iter().any(|tool| table.lists(tool.name())))
    }

    pub(in crate::app) fn delegates(&self) -> bool {
        self.lists(PoolTool::Delegate.name())
    }

    /// Whether any agent lists the tool called `name`.
    pub(super) fn lists(&self, name: &str) -> bool {
        self.agents.iter().any(|agent| agent.tools.iter().any(|tool| tool == name))
    }

    pub(in crate::app) fn sandbox_keys(&self) -> SandboxKeys {
        let (read, write) = (self.sandbox_read.clone(), self.sandbox_write.clone());
        SandboxKeys { mode: self.sandbox, read, write, network: self.sandbox_network }
    }

    pub(in crate::app) fn has_metered_tools(&self) -> bool {
        self.tools.values().any(|tool| tool.metered)
            || self.mcp.values().any(|server| server.metered)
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
            .chain(self.agents.iter().flat_map(|entry| entry.headers_env.values()))
    }

    fn check_pattern_keys(&self) -> Result<(), Fault> {
        use Pattern::{Cascade, Vote};
        let keys: [(_, _, &[Pattern]); 3] = [
            ("samples", self.samples.is_some(), &[Vote]),
            ("accept", self.accept.is_some(), &[Cascade]),
            ("answer_pattern", self.answer_pattern.is_some(), &[Vote, Cascade]),
        ];
        let pattern = self.pattern.0;
        if let Some((key, ..)) =
            keys.iter().find(|(_, is_set, homes)| *is_set && !homes.contains(&pattern))
        {
            return Err(Fault::at(
                key,
                format!(
                    "a {pattern} team has no use for `{key}`; remove it, or change the pattern"
                ),
            ));
        }
        if let Some(samples) = self.samples.filter(|it| !(1..=Team::MAX_SAMPLES).contains(it)) {
            return Err(Fault::at(
                "samples",
                format!("`samples` is {samples}; use 1 to {}", Team::MAX_SAMPLES),
            ));
        }
        self.answer_pattern.iter().try_for_each(|pattern| answer_key(pattern).map(drop))
    }

    pub(super) fn validate(&self) -> Result<(), Fault> {
        check_version(self.version)?;
        self.budget.caps()?;
        self.check_vars()?;
        self.sandbox_keys().validate()?;
        self.check_pattern_keys()?;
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
        for (position, (agent, role)) in self.agents.iter().zip(self.roles()).enumerate() {
            let checked = match names.insert(&agent.name) {
                true => agent.validate(self, role),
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
