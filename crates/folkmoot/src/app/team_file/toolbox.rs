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
pub(in crate::app) enum Reach {
    /// None, for a replay.
    Offline,
    /// Models and programs must be there, but nothing is started.
    Look,
    /// MCP servers are started too.
    Live,
}

pub(in crate::app) struct Toolbox {
    by_name: BTreeMap<String, Vec<Arc<dyn Tool>>>,
    pub(in crate::app) risk: RiskHook,
    pub(in crate::app) listing: McpListing,
    /// Dropping these ends their servers.
    pub(in crate::app) clients: Vec<McpClient>,
}

pub(super) fn built_in_names() -> impl Iterator<Item = &'static str> {
    let pool_tools = PoolTool::ALL.iter().map(|tool| tool.name());
    FileTools::NAMES.iter().copied().chain([Shell::NAME, FetchUrl::NAME]).chain(pool_tools)
}

impl Toolbox {
    /// Makes every tool that an agent lists. `workdir` is the default root of the built-in ones.
    pub(in crate::app) async fn fill(
        table: &TeamTable,
        (dir, workdir): (&Path, &Path),
        (env, secrets): (&Env, &[Secret]),
        reach: Reach,
        recorded: &McpListing,
    ) -> Result<Self, Fault> {
        let is_listed = |name: &str| {
            table.agents.iter().any(|agent| agent.tools.iter().any(|tool| tool == name))
        };
        let check = |result: &dyn Fn() -> folkmoot_core::Result<()>, key: &str| match reach {
            Reach::Offline => Ok(()),
            Reach::Look | Reach::Live => result().map_err(|error| Fault::at(key, error)),
        };
        let mut toolbox = Self {
            by_name: BTreeMap::new(),
            risk: RiskHook::new(),
            listing: McpListing::new(),
            clients: Vec::new(),
        };

        let root: PathBuf =
            table.root.as_ref().map_or_else(|| workdir.to_owned(), |root| dir.join(root));
        let files = FileTools::new(&root);
        let fetch = table.allow_hosts.iter().fold(FetchUrl::new(), FetchUrl::allow_host);
        fetch.check().map_err(|error| Fault::at("allow_hosts", error))?;
        if FileTools::NAMES.iter().chain(&[Shell::NAME]).any(|name| is_listed(name)) {
            check(&|| files.check(), "root")?;
        }
        let others: [Arc<dyn Tool>; 2] =
            [Arc::new(Shell::new(&root).env(env.clone())), Arc::new(fetch)];
        for tool in FileTools::NAMES
            .iter()
            .filter(|name| is_listed(name))
            .filter_map(|name| files.tool(name))
            .chain(others)
        {
            toolbox.by_name.insert(tool.spec().name, vec![tool]);
        }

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
            let tools = match (reach, unset) {
                _ if !is_listed(name) => continue,
                (Reach::Offline, _) => {
                    let specs = recorded.get(name).into_iter().flatten();
                    specs
                        .map(|spec| {
                            Arc::new(Served { spec: spec.clone(), tool: None }) as Arc<dyn Tool>
                        })
                        .collect()
                }
                (_, Some(variable)) => {
                    return Err(locate(Fault::at(
                        "headers_env",
                        format!("the variable {variable} is not set; set it"),
                    )));
                }
                (Reach::Look, _) => {
                    check(&|| server.check(), "command").map(|()| Vec::new()).map_err(locate)?
                }
                (Reach::Live, _) => {
                    let key = if entry.url.is_some() { "url" } else { "command" };
                    let client =
                        server.connect().await.map_err(|error| locate(Fault::at(key, error)))?;
                    let tools = toolbox.clients.push_mut(client).tools();
                    tools.into_iter().map(|tool| Served::under(&entry.prefix, tool)).collect()
                }
            };
            toolbox.listing.insert(name.clone(), tools.iter().map(|tool| tool.spec()).collect());
            toolbox.add(name, tools, entry.risk.map(|it| it.0));
        }
        Ok(toolbox)
    }

    fn add(&mut self, name: &str, tools: Vec<Arc<dyn Tool>>, risk: Option<folkmoot_hooks::Risk>) {
        for (tool, risk) in tools.iter().filter_map(|tool| Some((tool, risk?))) {
            self.risk = self.risk.clone().tool(tool.spec().name, risk);
        }
        self.by_name.insert(name.to_owned(), tools);
    }

    /// `agent` with what `name` stands for. A table of the file goes before a built-in tool.
    pub(super) fn equip(&self, agent: Agent, name: &str) -> Agent {
        match (self.by_name.get(name), PoolTool::ALL.iter().find(|tool| tool.name() == name)) {
            (Some(tools), _) => tools.iter().cloned().fold(agent, Agent::tool),
            (None, Some(tool)) => agent.pool_tool(*tool),
            (None, None) => agent,
        }
    }
}

/// A server's tool, as the model knows it.
struct Served {
    spec: ToolSpec,
    /// `None` in a replay, which only describes it.
    tool: Option<Arc<dyn Tool>>,
}

impl Served {
    fn under(prefix: &str, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let mut spec = tool.spec();
        spec.name.insert_str(0, prefix);
        Arc::new(Self { spec, tool: Some(tool) })
    }
}

#[async_trait]
impl Tool for Served {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let tool = self.tool.as_ref().ok_or_else(|| ToolError::new("A replay runs no tools."))?;
        tool.call(arguments, context).await
    }
}
