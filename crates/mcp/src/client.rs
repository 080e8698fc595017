//! The tools of an MCP server, for agents to call.

mod catalogue;
mod connect;
mod events;
mod http;
mod inbox;
mod log;
mod pump;
mod remote;
mod result;
mod setup;
mod stdio;
mod tool;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::Tool;
use folkmoot_core::tool::Toolset;
use rmcp::RoleClient;
use rmcp::model::ClientConfig;
use rmcp::service::RunningService;

use self::pump::Pump;
pub use self::setup::McpServer;

/// How long a server is given for each step of a polite goodbye.
const GOODBYE: Duration = Duration::from_secs(2);

type Session = RunningService<RoleClient, ClientConfig>;

/// A connection to an MCP server, from [`McpServer::connect`].
///
/// Keep it for as long as its tools are in use. Closing or dropping it ends a stdio server with all
/// that it started, and from then on the tools give error results.
#[must_use = "dropping it ends the connection"]
pub struct McpClient {
    name: String,
    tools: Arc<dyn Toolset>,
    session: Session,
    process: Option<Pump>,
}

impl McpClient {
    /// The name that the server was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tools that the server had when they were last listed, in the order of their names.
    ///
    /// One is safe to repeat only if the server marks it as read-only or idempotent. Dropping a
    /// call cancels it at the server.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools.tools().to_vec()
    }

    /// Its tools as a set that follows the server: an agent that has it is offered a new tool from
    /// the model call after the server announces it.
    pub fn toolset(&self) -> Arc<dyn Toolset> {
        self.tools.clone()
    }

    /// Ends the session. Unlike a drop, it gives a stdio server two seconds to exit by itself.
    ///
    /// Cancelling it ends the server at once.
    pub async fn close(mut self) {
        // However that goes, the drop ends what is left.
        let _ = self.session.close_with_timeout(GOODBYE).await;
        if let Some(process) = &mut self.process {
            let _ = tokio::time::timeout(GOODBYE, process.finished()).await;
        }
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpClient")
            .field("name", &self.name)
            .field("tools", &self.tools.tools().len())
            .finish_non_exhaustive()
    }
}
