//! The tables of a plan file, and what can be checked from the file alone.
//!
//! [`WorkTable`] is also stored in traces, as JSON, so a key may be added but never renamed.

use std::collections::BTreeMap;

use folkmoot_core::Enforcement;
use folkmoot_factory::{Gate, Plan, PlanError, PlanTask, TaskRisk};
use folkmoot_patterns::Pattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::document::Fault;
use crate::app::providers::{ProviderTables, seconds, with};
use crate::app::sandbox::SandboxMode;
use crate::app::team_file::{
    AgentTable, BudgetTable, HookTable, McpTable, TeamTable, Texts, ToolTable,
};
use crate::app::unset::is_unset;
use crate::app::words::Word;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PlanTable {
    /// The format's version: 1.
    version: Option<u32>,
    /// For traces. The default is the file's name.
    name: Option<String>,
    /// What the whole plan is to achieve.
    goal: String,
    /// The repository or folder to work on. The default is the current folder.
    repo: Option<String>,
    /// The agent that drafts the tasks, where the file has none.
    planner: Option<String>,
    /// Shell commands that must succeed after each wave.
    #[serde(default)]
    verify: Texts,
    /// How long a verify command may take.
    verify_timeout_seconds: Option<f64>,
    /// How often work may be sent back before the run stops.
    max_reworks: Option<u32>,
    /// How many tasks of a wave run at once.
    max_parallel: Option<usize>,
    /// The tasks.
    #[serde(default)]
    tasks: Vec<TaskTable>,
    /// What each wave must pass.
    #[serde(default)]
    gate: GateTable,
    /// The default model of the agents, as provider/model.
    model: Option<String>,
    /// Confines `shell`, command tools, and the verify commands. The default is `off`.
    sandbox: Option<Word<SandboxMode>>,
    /// Further paths that they may read.
    #[serde(default)]
    sandbox_read: Texts,
    /// Further paths that they may write to.
    #[serde(default)]
    sandbox_write: Texts,
    /// Whether they may reach the network.
    #[serde(default)]
    sandbox_network: bool,
    /// Private hosts that `fetch_url` may reach.
    #[serde(default)]
    allow_hosts: Texts,
    /// What follows from a hook's objection, unless an agent says otherwise.
    enforcement: Option<Word<Enforcement>>,
    /// The caps of the whole run.
    #[serde(default)]
    budget: BudgetTable,
    /// Providers to add, or settings for those known by name.
    #[serde(default)]
    providers: ProviderTables,
    /// External commands that agents can list as tools.
    #[serde(default)]
    tools: BTreeMap<String, ToolTable>,
    /// MCP servers whose tools agents can list.
    #[serde(default)]
    mcp: BTreeMap<String, McpTable>,
    /// External commands that check what agents do.
    #[serde(default)]
    hooks: BTreeMap<String, HookTable>,
    /// The agents. A name that is none of these is a profile or a remote agent.
    #[serde(default)]
    agents: Vec<AgentTable>,
}

/// What a plan has and a team does not.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::app) struct WorkTable {
    pub(in crate::app) goal: String,
    pub(super) repo: Option<String>,
    pub(super) planner: Option<String>,
    verify: Texts,
    verify_timeout_seconds: Option<f64>,
    max_reworks: Option<u32>,
    max_parallel: Option<usize>,
    tasks: Vec<TaskTable>,
    gate: GateTable,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskTable {
    /// Its name, unique in the plan.
    id: String,
    /// Who does it: one of the agents, a profile, or a remote agent.
    agent: String,
    /// What to do.
    description: String,
    /// The tasks whose work it needs.
    #[serde(default, skip_serializing_if = "is_unset")]
    depends_on: Texts,
    /// Shell commands that must succeed on its work.
    #[serde(default, skip_serializing_if = "is_unset")]
    verify: Texts,
    /// How much harm a mistake in it would do.
    risk: Option<Word<TaskRisk>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct GateTable {
    /// The agents who review each wave.
    #[serde(skip_serializing_if = "is_unset")]
    reviewers: Texts,
    /// The consensus that a wave needs, from 0 to 1.
    threshold: Option<f64>,
    /// The rounds of the reviewers' roundtable.
    rounds: Option<u32>,
    /// The risk from which a person must approve a wave.
    approval_from: Option<Word<TaskRisk>>,
}

impl PlanTable {
    pub(super) fn split(self) -> Result<(TeamTable, WorkTable), Fault> {
        let Self {
            goal,
            repo,
            planner,
            verify,
            verify_timeout_seconds,
            max_reworks,
            max_parallel,
            tasks,
            gate,
            ..
        } = self;
        let work = WorkTable {
            goal,
            repo,
            planner,
            verify,
            verify_timeout_seconds,
            max_reworks,
            max_parallel,
            tasks,
            gate,
        };
        drop(work.plan()?);
        for (position, agent) in self.agents.iter().enumerate() {
            agent.check_outside_team().map_err(|fault| fault.under(position).under("agents"))?;
        }

        let mut team = TeamTable::new(Word(Pattern::Parallel), self.agents);
        (team.version, team.name, team.model) = (self.version, self.name, self.model);
        (team.allow_hosts, team.enforcement, team.budget) =
            (self.allow_hosts, self.enforcement, self.budget);
        (team.sandbox, team.sandbox_network) = (self.sandbox, self.sandbox_network);
        (team.sandbox_read, team.sandbox_write) = (self.sandbox_read, self.sandbox_write);
        (team.providers, team.tools, team.mcp, team.hooks) =
            (self.providers, self.tools, self.mcp, self.hooks);
        for (name, _) in work.mentions() {
            if team.agents.iter().all(|agent| agent.name != name) {
                team.agents.push(AgentTable::known_as(name));
            }
        }
        Ok((team, work))
    }
}

impl WorkTable {
    pub(in crate::app) fn plan(&self) -> Result<Plan, Fault> {
        let gate =
            with(Gate::new(self.gate.reviewers.iter()), self.gate.threshold, Gate::threshold);
        let gate = with(gate, self.gate.rounds, Gate::rounds);
        let gate = with(gate, self.gate.approval_from.map(|risk| risk.0), Gate::approval_from);
        let mut plan = self.verify.iter().fold(Plan::new(&self.goal).gate(gate), Plan::verify);
        plan = with(
            plan,
            seconds("verify_timeout_seconds", self.verify_timeout_seconds)?,
            Plan::verify_timeout,
        );
        plan = with(plan, self.max_reworks, Plan::max_reworks);
        plan = with(plan, self.max_parallel, Plan::max_parallel);
        for entry in &self.tasks {
            let task = PlanTask::new(&entry.id, &entry.agent, &entry.description)
                .depends_on(entry.depends_on.iter());
            let task = with(task, entry.risk.map(|risk| risk.0), PlanTask::risk);
            plan = plan.task(entry.verify.iter().fold(task, PlanTask::verify));
        }
        if plan.waves().map_err(fault_of)?.is_empty() && self.planner.is_none() {
            return Err(Fault::at(
                "goal",
                "the plan has no [[tasks]]; add some, or name a `planner` to draft them",
            ));
        }
        Ok(plan)
    }

    /// Every agent that the plan names, with the keys that lead to the place.
    pub(in crate::app) fn mentions(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        let path = |keys: &[&str]| keys.iter().map(|key| (*key).to_owned()).collect();
        let doers = self.tasks.iter().enumerate().map(move |(position, task)| {
            (task.agent.as_str(), path(&["tasks", &position.to_string(), "agent"]))
        });
        let reviewers = self
            .gate
            .reviewers
            .iter()
            .map(move |name| (name.as_str(), path(&["gate", "reviewers"])));
        doers.chain(reviewers).chain(self.planner.as_deref().map(|name| (name, path(&["planner"]))))
    }

    /// Whether a verify command may run. A planner may draft some.
    pub(super) fn may_verify(&self) -> bool {
        !self.verify.is_empty()
            || self.tasks.is_empty()
            || self.tasks.iter().any(|it| !it.verify.is_empty())
    }

    /// Whether `name` may be given a task: by the file, or else by the planner.
    pub(in crate::app) fn gives_work_to(&self, name: &str) -> bool {
        if self.tasks.is_empty() {
            return self.mentions().all(|(other, _)| other != name);
        }
        self.tasks.iter().any(|task| task.agent == name)
    }
}

fn fault_of(error: PlanError) -> Fault {
    let fault = Fault::at(error.key(), &error);
    match (error.task_index(), error.key()) {
        (Some(position), _) => fault.under(position).under("tasks"),
        (None, "reviewers" | "threshold" | "rounds" | "approval_from") => fault.under("gate"),
        (None, _) => fault,
    }
}
