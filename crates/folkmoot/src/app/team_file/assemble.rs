//! Turning a team file's tables into agents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use folkmoot_core::{Message, remote};
use folkmoot_hooks::{CommandHook, RoutingHook};
use folkmoot_runtime::{Agent, PoolBuilder, Runtime};
use folkmoot_tasks::RemoteAgent;

use super::agent_table::{AgentTable, Approvals};
use super::models::{Models, Source};
use super::{Connectivity, HookTable, TeamTable, Toolbox};
use crate::app::document::Fault;
use crate::app::providers::{extra_body, with};
use crate::app::sandbox::Confinement;
use crate::app::{Config, Profile};

/// All that decides what a file's agents are.
#[derive(Clone)]
pub(in crate::app) struct Assembly {
    pub(in crate::app) table: TeamTable,
    pub(in crate::app) dir: PathBuf,
    pub(in crate::app) config: Config,
    pub(in crate::app) profiles: BTreeMap<String, Profile>,
    /// The model that takes the place of all others.
    pub(in crate::app) forced_model: Option<String>,
    pub(in crate::app) default_model: String,
    pub(in crate::app) runtime: Runtime,
    pub(in crate::app) toolbox: Toolbox,
    /// Its file's sandbox, or a stricter one of a file around it.
    pub(in crate::app) confinement: Option<Confinement>,
    /// `None` where no tool is metered.
    pub(in crate::app) meter: Option<folkmoot_meter::Meter>,
    pub(in crate::app) connectivity: Connectivity,
    /// The hub's agents that the `delegate` tool can reach.
    pub(in crate::app) delegates: Vec<RemoteAgent>,
    /// The conversation that the agents start on.
    pub(in crate::app) history: Vec<Message>,
    /// Where the notes are that are kept to the run's thread.
    pub(in crate::app) thread_memory: Option<PathBuf>,
    /// The members that are teams, by name.
    pub(in crate::app) nested: BTreeMap<String, Self>,
}

impl Assembly {
    /// `confinement` around `root`, unless this system cannot confine.
    pub(in crate::app) fn sandbox(
        &self,
        confinement: Option<&Confinement>,
        root: &Path,
    ) -> Result<Option<folkmoot_tools::Sandbox>, Fault> {
        if confinement.is_some() && self.connectivity != Connectivity::Offline {
            self.config.check_sandbox().map_err(|error| {
                Fault::at("sandbox", format!("{error}; or set `sandbox = \"off\"`"))
            })?;
        }
        Ok(confinement.map(|it| it.around(root)))
    }

    /// A pool with what the file says for all its agents.
    pub(in crate::app) fn pool(&self) -> PoolBuilder {
        let routing = with(RoutingHook::new(), self.table.max_hops, RoutingHook::max_hops);
        let pool = self.runtime.collaborate().hook(self.toolbox.risk_hook()).hook(routing);
        with(pool, self.table.max_depth, PoolBuilder::max_depth)
    }

    pub(in crate::app) fn models(&self) -> Models<'_> {
        let Self { forced_model, profiles, table, default_model, .. } = self;
        Models { forced: forced_model.as_deref(), profiles, table, default: default_model }
    }

    pub(in crate::app) fn has_remote_agents(&self) -> bool {
        !self.delegates.is_empty() || !self.models().remote_profiles().is_empty()
    }

    pub(in crate::app) fn remote_delegates(&self) -> impl Iterator<Item = Agent> {
        self.delegates
            .iter()
            .filter(|_| self.table.delegates())
            .map(|it| Agent::new(&it.name).model(remote::model_of(&it.name)).cognition([]))
    }

    /// Whether the agent at `position` or its profile has a list of tools, even an empty one.
    pub(in crate::app) fn lists_tools(&self, position: usize) -> bool {
        let entry = &self.table.agents[position];
        !entry.tools.is_empty()
            || self.models().profile(entry).is_some_and(|(_, profile)| profile.tools.is_some())
    }

    /// The agent at `position`, outside any team. It carries its sub-agents, one level deep, and
    /// all of them work in `workdir`.
    pub(in crate::app) fn standalone(
        &self,
        position: usize,
        workdir: Option<&Path>,
    ) -> Result<Agent, Fault> {
        let wanted = &self.table.agents[position].subagents;
        let mut subagents =
            self.table.agents.iter().enumerate().filter(|(_, it)| wanted.contains(&it.name));
        subagents.try_fold(self.agent(position, workdir)?, |agent, (position, entry)| {
            let subagent = with(
                self.agent(position, workdir)?,
                entry.description.as_ref(),
                Agent::description,
            );
            Ok(agent.subagent(subagent))
        })
    }

    pub(super) fn model(&self, position: usize, entry: &AgentTable) -> Result<String, Fault> {
        let own =
            |key: &str, message: String| Fault::at(key, message).under(position).under("agents");
        let (model, source) = self.models().first(entry);
        match source {
            Source::Outside => Ok(model),
            Source::Agent => self.existing(&model).map_err(|error| own("model", error)),
            Source::Profile if self.models().is_coding_cli(entry) && entry.has_tools() => Err(own(
                "profile",
                "a coding CLI brings its own tools and cannot call others; give it none".into(),
            )),
            Source::Profile => self.existing(&model).map_err(|error| own("profile", error)),
            Source::Team => self.existing(&model).map_err(|error| Fault::at("model", error)),
        }
    }

    fn existing(&self, model: &str) -> Result<String, String> {
        if self.connectivity != Connectivity::Offline {
            self.runtime.model(model).map_err(|error| error.to_string())?;
        }
        Ok(model.to_owned())
    }

    pub(super) fn agent(&self, position: usize, workdir: Option<&Path>) -> Result<Agent, Fault> {
        let own = |fault: Fault| fault.under(position).under("agents");
        let entry = &self.table.agents[position];
        let model = self.model(position, entry)?;
        let is_remote = remote::profile_of(&model).is_some();
        if is_remote && entry.has_tools() {
            let problem = format!(
                "`{}` is a remote agent, which has the tools of its worker's profile; give it none here",
                entry.name
            );
            return Err(own(Fault::at("tools", problem)));
        }
        if is_remote && entry.body.is_some() {
            let problem =
                "only its worker knows a remote agent's provider; give the `body` to its profile";
            return Err(own(Fault::at("body", problem)));
        }
        self.toolbox.check_names(&entry.tools).map_err(own)?;
        let root = workdir.unwrap_or(&self.toolbox.root);
        let mut agent = Agent::new(&entry.name)
            .model(model)
            .asks_leader(entry.approver.0 == Approvals::Leader)
            .history(self.history.clone());
        agent = with(agent, workdir.or(self.table.root.as_ref().map(|_| root)), Agent::workdir);
        agent = with(agent, entry.system.as_ref(), Agent::system);
        agent = with(agent, entry.temperature, Agent::temperature);
        agent = with(agent, entry.reasoning.map(|it| it.0), Agent::reasoning);
        agent = with(agent, extra_body(entry.body.as_ref()).map_err(own)?, Agent::body);
        agent = with(agent, entry.max_output_tokens, Agent::max_output_tokens);
        agent = with(agent, entry.max_steps, Agent::max_steps);
        agent = with(agent, entry.retries, Agent::retries);
        agent = with(agent, entry.budget.as_ref().and_then(|it| it.caps().ok()?), Agent::budget);
        if let Some(schema) = &entry.output_schema {
            agent = schema.apply(agent, &self.table.included).map_err(own)?;
        }
        for fallback in self.models().fallbacks(entry) {
            agent = agent.fallback(
                self.existing(fallback).map_err(|error| own(Fault::at("fallback", error)))?,
            );
        }

        let of_profile =
            self.models().profile(entry).and_then(|(name, it)| it.confinement(name, &self.config));
        let confinement = Confinement::strictest(self.confinement.clone(), of_profile);
        if entry.tools.iter().any(|name| self.toolbox.runs_programs(name)) {
            self.sandbox(confinement.as_ref(), root)?;
        }
        let sandbox = confinement.map(|it| it.around(root));
        agent = entry
            .tools
            .iter()
            .fold(agent, |agent, name| self.toolbox.equip(agent, name, root, sandbox.clone()));
        // Without its servers, `check` cannot know all the names.
        let lacks_names = self.connectivity == Connectivity::CheckOnly
            && entry.tools.iter().any(|name| self.table.mcp.contains_key(name));
        agent = entry.ask_before.iter().filter(|_| !lacks_names).fold(agent, Agent::ask_before);
        agent = self.with_cognition(agent, entry, is_remote).map_err(own)?;
        agent = entry.guardrails.guardrails().map_err(own)?.into_iter().fold(agent, Agent::hook);
        self.with_hooks(agent, entry)
    }

    fn hook(&self, name: &str, table: &HookTable, dir: &Path) -> Result<CommandHook, Fault> {
        let hook = table.hook(name, dir, self.config.env())?;
        if self.connectivity != Connectivity::Offline {
            hook.check_program().map_err(|error| Fault::at("command", error))?;
        }
        Ok(hook)
    }

    /// Those of the file's hooks that apply to `entry`.
    pub(super) fn file_hooks(&self, entry: &AgentTable) -> Result<Vec<CommandHook>, Fault> {
        let is_wanted =
            |name: &String| entry.hooks.as_ref().is_none_or(|wanted| wanted.contains(name));
        let make = |(name, table): (&String, _)| {
            self.hook(name, table, &self.dir).map_err(|fault| fault.under(name).under("hooks"))
        };
        self.table.hooks.iter().filter(|(name, _)| is_wanted(name)).map(make).collect()
    }

    fn with_hooks(&self, agent: Agent, entry: &AgentTable) -> Result<Agent, Fault> {
        let mut agent = self.file_hooks(entry)?.into_iter().fold(agent, Agent::hook);
        let profile = self.models().profile(entry);
        if let Some((profile_name, profile)) = profile {
            let in_profile = |error: &dyn std::fmt::Display| {
                Fault::at("agents", format!("profile `{profile_name}`: {error}"))
            };
            let dir =
                self.config.profiles().dir(profile_name).map_err(|error| in_profile(&error))?;
            for (name, table) in &profile.hooks {
                agent =
                    agent.hook(self.hook(name, table, &dir).map_err(|fault| in_profile(&fault))?);
            }
        }
        let mode = entry
            .enforcement
            .or(profile.and_then(|(_, profile)| profile.enforcement))
            .or(self.table.enforcement);
        Ok(with(agent, mode.map(|mode| mode.0), Agent::enforcement))
    }
}
