//! Tools whose programs ask models themselves.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::tool::Toolset;
use folkmoot_core::{Env, ModelError, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use folkmoot_tools::CommandTool;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Endpoint, Meter, Visit};

type Tools = Arc<[Arc<dyn Tool>]>;

/// A tool whose requests to models are on the account of the agent that calls it. When the budget
/// refuses one, that agent's turn stops.
pub struct MeteredTool(Inner);

enum Inner {
    /// Each call has an endpoint of its own.
    Command(Meter, Box<CommandTool>),
    OfServer(Arc<Endpoint>, Arc<dyn Tool>),
}

/// The meter of one long-lived program, such as an MCP server. [`Meter::server`] makes one.
///
/// A request does not say which call it serves. It is charged to the earliest call that is under
/// way, and is refused when there is none.
#[derive(Debug, Clone)]
pub struct MeteredServer(Arc<Endpoint>);

impl Meter {
    /// `tool`, with its program pointed at this meter.
    pub fn command_tool(&self, tool: CommandTool) -> MeteredTool {
        MeteredTool(Inner::Command(self.clone(), Box::new(tool)))
    }

    /// Starts to listen for a server. It must be called within a Tokio runtime.
    ///
    /// # Errors
    /// When no port on loopback can be had.
    pub fn server(&self) -> Result<MeteredServer, ModelError> {
        Ok(MeteredServer(Arc::new(self.open(None)?)))
    }
}

impl MeteredServer {
    /// The variables to set for the server, whose environment is otherwise made from `env`.
    pub fn variables(&self, env: &Env) -> Vec<(String, String)> {
        self.0.variables(env)
    }

    /// The server's tools, metered.
    pub fn toolset(&self, tools: Arc<dyn Toolset>) -> Arc<dyn Toolset> {
        Arc::new(MeteredToolset {
            endpoint: Arc::clone(&self.0),
            inner: tools,
            latest: Mutex::default(),
        })
    }
}

fn visit(endpoint: &Endpoint, context: &ToolContext) -> Result<Visit, ToolError> {
    let books = context.books().ok_or_else(|| {
        ToolError::new("A metered tool needs a budget; give it to an agent of a pool.")
    })?;
    Ok(endpoint.visit(Arc::clone(books)))
}

#[async_trait]
impl Tool for MeteredTool {
    fn spec(&self) -> ToolSpec {
        let mut spec = match &self.0 {
            Inner::Command(_, tool) => tool.spec(),
            Inner::OfServer(_, tool) => tool.spec(),
        };
        spec.is_metered = true;
        spec
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        match &self.0 {
            Inner::Command(meter, tool) => {
                let endpoint = meter.open(None)?;
                let visit = visit(&endpoint, context)?;
                let command =
                    tool.command(context.secrets()).vars(endpoint.variables(tool.environment()));
                let result = tool.call_with(endpoint.tunnel(command)?.0, arguments, context).await;
                visit.end().await;
                result
            }
            Inner::OfServer(endpoint, tool) => {
                let visit = visit(endpoint, context)?;
                let result = tool.call(arguments, context).await;
                visit.end().await;
                result
            }
        }
    }
}

impl fmt::Debug for MeteredTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MeteredTool").field(&self.spec().name).finish()
    }
}

struct MeteredToolset {
    endpoint: Arc<Endpoint>,
    inner: Arc<dyn Toolset>,
    /// The server's own tools as they were last seen, and those metered.
    latest: Mutex<Option<(Tools, Tools)>>,
}

#[async_trait]
impl Toolset for MeteredToolset {
    fn tools(&self) -> Tools {
        let (own, mut latest) = (self.inner.tools(), self.latest.lock());
        latest.take_if(|(seen, _)| !Arc::ptr_eq(seen, &own));
        let metered = |tool: &Arc<dyn Tool>| {
            Arc::new(MeteredTool(Inner::OfServer(Arc::clone(&self.endpoint), Arc::clone(tool))))
                as Arc<dyn Tool>
        };
        Arc::clone(
            &latest.get_or_insert_with(|| (Arc::clone(&own), own.iter().map(metered).collect())).1,
        )
    }

    async fn refresh(&self) {
        self.inner.refresh().await;
    }
}
