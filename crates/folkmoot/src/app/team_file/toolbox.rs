//! The tools that a team's agents can list by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::tool::Toolset;
use folkmoot_core::{Env, Secret, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use folkmoot_hooks::{Risk, RiskHook};
use folkmoot_mcp::McpClient;
use folkmoot_meter::Meter;
use folkmoot_runtime::{Agent, PoolTool};
use folkmoot_tools::{CommandTool, FetchUrl, FileTools, Sandbox, Shell};
use serde_json::Value;

use super::TeamTable;
use crate::app::document::Fault;
use crate::app::providers::with;

/// The tools of each MCP server, as a run found them.
pub(in crate::app) type McpListing = BTreeMap<String, Vec<ToolSpec>>;

/// How much of the outside world a team is assembled with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::app) enum Connectivity {
    /// None, for a replay.
    Offline,
    /// Models and programs must be there, but nothing is started.
    CheckOnly,
    /// MCP servers are started too.
    Live,
}

#[derive(Clone, Default)]
pub(in crate::app) struct Toolbox {
    by_name: BTreeMap<String, Vec<Arc<dyn Tool>>>,
    /// Each with the meter that it passes through, if any.
    commands: BTreeMap<String, (CommandTool, Option<Meter>)>,
    /// The tools of the servers that are running.
    sets: BTreeMap<String, Arc<dyn Toolset>>,
    /// The risk class that the files give each tool, if any, and each server's later tools.
    risks: BTreeMap<String, Option<Risk>>,
    set_risks: Vec<(Arc<dyn Toolset>, Risk)>,
    pub(in crate::app) listing: McpListing,
    /// Where the built-in tools work, unless an agent is given a folder of its own.
    pub(super) root: PathBuf,
    env: Env,
}

pub(in crate::app) fn built_in_names() -> impl Iterator<Item = &'static str> {
    let pool_tools = PoolTool::ALL.iter().map(|tool| tool.name());
    FileTools::NAMES.iter().copied().chain([Shell::NAME, FetchUrl::NAME]).chain(pool_tools)
}

impl Toolbox {
    /// Makes every tool that an agent lists. `workdir` is the default root of the built-in ones.
    /// Dropping the clients ends their servers.
    pub(in crate::app) async fn fill(
        table: &TeamTable,
        (dir, workdir): (&Path, &Path),
        (env, secrets, meter): (&Env, &[Secret], Option<&Meter>),
        connectivity: Connectivity,
        recorded: &McpListing,
    ) -> Result<(Self, Vec<McpClient>), Fault> {
        let is_listed = |name: &str| table.lists(name);
        let check = |result: &dyn Fn() -> folkmoot_core::Result<()>, key: &str| match connectivity {
            Connectivity::Offline => Ok(()),
            Connectivity::CheckOnly | Connectivity::Live => {
                result().map_err(|error| Fault::at(key, error))
            }
        };
        let root = table.root.as_ref().map_or_else(|| workdir.to_owned(), |root| dir.join(root));
        let (by_name, commands, sets, set_risks, listing) = Default::default();
        let risks = built_in_names()
            .filter(|name| is_listed(name))
            .map(|name| (name.to_owned(), None))
            .collect();
        let mut toolbox =
            Self { by_name, commands, sets, risks, set_risks, listing, root, env: env.clone() };
        let mut clients = Vec::new();

        let fetch = table.allow_hosts.iter().fold(FetchUrl::new(), FetchUrl::allow_host);
        fetch.check().map_err(|error| Fault::at("allow_hosts", error))?;
        if FileTools::NAMES.iter().chain(&[Shell::NAME]).any(|name| is_listed(name)) {
            check(&|| FileTools::new(&toolbox.root).check(), "root")?;
        }
        toolbox.by_name.insert(FetchUrl::NAME.to_owned(), vec![Arc::new(fetch)]);

        for (name, entry) in &table.tools {
            let tool = entry.tool(name, dir, env).and_then(|tool| match is_listed(name) {
                true => check(&|| tool.check(), "command").map(|()| tool),
                false => Ok(tool),
            });
            let tool = tool.map_err(|fault| fault.under(name).under("tools"))?;
            toolbox.add_risk(name.clone(), entry.risk.map(|it| it.0));
            toolbox.commands.insert(name.clone(), (tool, meter.filter(|_| entry.metered).cloned()));
        }

        for (name, entry) in &table.mcp {
            let locate = |fault: Fault| fault.under(name).under("mcp");
            let server = entry.server(name, dir, env, secrets).map_err(locate)?;
            let unset = entry.headers_env.values().find(|variable| env.get(variable).is_none());
            let tools = match (connectivity, unset) {
                _ if !is_listed(name) => continue,
                (Connectivity::Offline, _) => {
                    let specs = recorded.get(name).into_iter().flatten();
                    specs
                        .map(|spec| Arc::new(RecordedTool(spec.clone())) as Arc<dyn Tool>)
                        .collect()
                }
                (_, Some(variable)) => {
                    return Err(locate(Fault::at(
                        "headers_env",
                        format!("the variable {variable} is not set; set it"),
                    )));
                }
                (Connectivity::CheckOnly, _) => {
                    check(&|| server.check(), "command").map(|()| Vec::new()).map_err(locate)?
                }
                (Connectivity::Live, _) => {
                    let key = if entry.url.is_some() { "url" } else { "command" };
                    let metered = meter.filter(|_| entry.metered).map(Meter::server).transpose();
                    let metered = metered.map_err(|error| locate(Fault::at("metered", error)))?;
                    let variables = metered.iter().flat_map(|it| it.variables(env));
                    let server =
                        variables.fold(server, |server, (name, value)| server.var(name, value));
                    let client =
                        server.connect().await.map_err(|error| locate(Fault::at(key, error)))?;
                    let set = with(client.toolset(), metered, |set, metered| metered.toolset(set));
                    toolbox.set_risks.extend(entry.risk.map(|risk| (set.clone(), risk.0)));
                    toolbox.sets.insert(name.clone(), set);
                    clients.push_mut(client).tools()
                }
            };
            toolbox.listing.insert(name.clone(), tools.iter().map(|tool| tool.spec()).collect());
            toolbox.add(name, tools, entry.risk.map(|it| it.0));
        }
        Ok((toolbox, clients))
    }

    fn add(&mut self, name: &str, tools: Vec<Arc<dyn Tool>>, risk: Option<Risk>) {
        tools.iter().for_each(|tool| self.add_risk(tool.spec().name, risk));
        self.by_name.insert(name.to_owned(), tools);
    }

    fn add_risk(&mut self, tool: String, risk: Option<Risk>) {
        let known = self.risks.entry(tool).or_default();
        *known = risk.or(*known);
    }

    /// Whether a sandbox changes what the tool called `name` can do.
    pub(super) fn runs_programs(&self, name: &str) -> bool {
        self.commands.contains_key(name)
            || (name == Shell::NAME && !self.by_name.contains_key(name))
    }

    /// Takes in what the run as a whole needs of the toolbox of the team that `member` is.
    pub(in crate::app) fn absorb(&mut self, member: &str, inner: &Self) -> Result<(), Fault> {
        self.listing.extend(
            inner
                .listing
                .iter()
                .map(|(server, specs)| (format!("{member}/{server}"), specs.clone())),
        );
        self.set_risks.extend(inner.set_risks.iter().cloned());
        for (name, risk) in &inner.risks {
            if self.risks.entry(name.clone()).or_insert(*risk) != risk {
                let problem = format!(
                    "another file of the team has a tool `{name}` with another `risk`; rename one, or give both the same"
                );
                return Err(Fault::at(name, problem).under("tools"));
            }
        }
        Ok(())
    }

    pub(super) fn risk_hook(&self) -> RiskHook {
        let hook = self
            .set_risks
            .iter()
            .fold(RiskHook::new(), |hook, (set, risk)| hook.toolset(set.clone(), *risk));
        self.risks
            .iter()
            .fold(hook, |hook, (name, risk)| with(hook, *risk, |hook, risk| hook.tool(name, risk)))
    }

    /// Refuses a list in which a server has a tool of the same name as another entry.
    pub(super) fn check_names(&self, listed: &[String]) -> Result<(), Fault> {
        let mut owners: BTreeMap<String, &String> = BTreeMap::new();
        for entry in listed {
            let specs = self
                .listing
                .get(entry)
                .map(|specs| specs.iter().map(|it| it.name.clone()).collect());
            for name in specs.unwrap_or_else(|| vec![entry.clone()]) {
                let Some(other) = owners.insert(name.clone(), entry) else { continue };
                let server = if self.listing.contains_key(entry) { entry } else { other };
                return Err(Fault::at(
                    "tools",
                    format!(
                        "`{other}` and `{entry}` both give a tool called `{name}`; set \
                     `prefix = \"{server}_\"` under [mcp.{server}], or choose its tools with `only`"
                    ),
                ));
            }
        }
        Ok(())
    }

    /// `agent` with what `name` stands for. A table of the file goes before a built-in tool.
    pub(super) fn equip(
        &self,
        agent: Agent,
        name: &str,
        root: &Path,
        sandbox: Option<Sandbox>,
    ) -> Agent {
        if let Some((tool, meter)) = self.commands.get(name) {
            let tool = with(tool.clone(), sandbox, CommandTool::sandbox);
            return match meter {
                Some(meter) => agent.tool(meter.command_tool(tool)),
                None => agent.tool(tool),
            };
        }
        if let Some(set) = self.sets.get(name) {
            return agent.toolset(set.clone());
        }
        match (self.by_name.get(name), PoolTool::ALL.iter().find(|tool| tool.name() == name)) {
            (Some(tools), _) => tools.iter().cloned().fold(agent, Agent::tool),
            (None, Some(tool)) => agent.pool_tool(*tool),
            (None, None) if name == Shell::NAME => {
                agent.tool(with(Shell::new(root).env(self.env.clone()), sandbox, Shell::sandbox))
            }
            (None, None) => FileTools::new(root)
                .protect_git(sandbox.is_some())
                .tool(name)
                .into_iter()
                .fold(agent, Agent::tool),
        }
    }
}

/// A server's tool in a replay, which only describes it.
struct RecordedTool(ToolSpec);

#[async_trait]
impl Tool for RecordedTool {
    fn spec(&self) -> ToolSpec {
        self.0.clone()
    }

    async fn call(&self, _: Value, _: &ToolContext) -> Result<String, ToolError> {
        Err(ToolError::new("A replay runs no tools."))
    }
}
