//! The tools that a team's agents can list by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::{Env, Secret, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use folkmoot_hooks::RiskHook;
use folkmoot_mcp::McpClient;
use folkmoot_runtime::{Agent, PoolTool};
use folkmoot_tools::{FetchUrl, FileTools, Shell};
use serde_json::Value;

use super::TeamTable;
use crate::app::document::Fault;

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

#[derive(Clone)]
pub(in crate::app) struct Toolbox {
    by_name: BTreeMap<String, Vec<Arc<dyn Tool>>>,
    pub(in crate::app) risk: RiskHook,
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
        (env, secrets): (&Env, &[Secret]),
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
        let (by_name, listing) = Default::default();
        let mut toolbox = Self { by_name, risk: RiskHook::new(), listing, root, env: env.clone() };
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
            toolbox.add(
                name,
                vec![Arc::new(tool.map_err(|fault| fault.under(name).under("tools"))?)],
                entry.risk.map(|it| it.0),
            );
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
                        .map(|spec| {
                            Arc::new(McpTool { spec: spec.clone(), tool: None }) as Arc<dyn Tool>
                        })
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
                    let client =
                        server.connect().await.map_err(|error| locate(Fault::at(key, error)))?;
                    let tools = clients.push_mut(client).tools();
                    tools.into_iter().map(|tool| McpTool::under(&entry.prefix, tool)).collect()
                }
            };
            toolbox.listing.insert(name.clone(), tools.iter().map(|tool| tool.spec()).collect());
            toolbox.add(name, tools, entry.risk.map(|it| it.0));
        }
        Ok((toolbox, clients))
    }

    fn add(&mut self, name: &str, tools: Vec<Arc<dyn Tool>>, risk: Option<folkmoot_hooks::Risk>) {
        for (tool, risk) in tools.iter().filter_map(|tool| Some((tool, risk?))) {
            self.risk = self.risk.clone().tool(tool.spec().name, risk);
        }
        self.by_name.insert(name.to_owned(), tools);
    }

    /// `agent` with what `name` stands for. A table of the file goes before a built-in tool.
    pub(super) fn equip(&self, agent: Agent, name: &str, root: &Path) -> Agent {
        match (self.by_name.get(name), PoolTool::ALL.iter().find(|tool| tool.name() == name)) {
            (Some(tools), _) => tools.iter().cloned().fold(agent, Agent::tool),
            (None, Some(tool)) => agent.pool_tool(*tool),
            (None, None) if name == Shell::NAME => {
                agent.tool(Shell::new(root).env(self.env.clone()))
            }
            (None, None) => FileTools::new(root).tool(name).into_iter().fold(agent, Agent::tool),
        }
    }
}

/// A server's tool, as the model knows it.
struct McpTool {
    spec: ToolSpec,
    /// `None` in a replay, which only describes it.
    tool: Option<Arc<dyn Tool>>,
}

impl McpTool {
    fn under(prefix: &str, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let mut spec = tool.spec();
        spec.name.insert_str(0, prefix);
        Arc::new(Self { spec, tool: Some(tool) })
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let tool = self.tool.as_ref().ok_or_else(|| ToolError::new("A replay runs no tools."))?;
        tool.call(arguments, context).await
    }
}
