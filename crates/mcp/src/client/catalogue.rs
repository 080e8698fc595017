//! A server's tools, kept in step with what it announces.

use std::collections::HashSet;
use std::sync::Arc;

use folkmoot_core::text::suggest;
use folkmoot_core::tool::Toolset;
use folkmoot_core::{Tool, async_trait};
use parking_lot::Mutex;
use rmcp::model::{self, ClientRequest, ListToolsRequest, PaginatedRequestParams};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};

use super::McpServer;
use super::inbox::Inbox;
use super::remote::Remote;
use super::tool::McpTool;

const MAX_PAGES: usize = 1_000;

pub(super) struct Catalogue {
    server: McpServer,
    peer: Peer<RoleClient>,
    remote: Arc<Remote>,
    inbox: Inbox,
    /// How many of the server's announcements `tools` follows. It is locked while they are listed.
    followed: tokio::sync::Mutex<u64>,
    tools: Mutex<Arc<[Arc<dyn Tool>]>>,
}

impl Catalogue {
    pub(super) async fn new(
        server: McpServer,
        peer: Peer<RoleClient>,
        remote: Arc<Remote>,
        inbox: Inbox,
    ) -> Result<Self, String> {
        let followed = inbox.tool_changes().into();
        let catalogue = Self { server, peer, remote, inbox, followed, tools: Mutex::default() };
        let listed = catalogue.list().await?;
        let names = || listed.iter().map(|tool| &*tool.name);
        let mut wanted = catalogue.server.only.iter().flatten();
        if let Some(name) = wanted.find(|name| names().all(|known| known != *name)) {
            return Err(format!("it has no tool `{name}` for `only`; {}", suggest(name, names())));
        }
        catalogue.keep(listed);
        Ok(catalogue)
    }

    /// Sorted, so that a prompt is the same from run to run whatever order the server has.
    async fn list(&self) -> Result<Vec<model::Tool>, String> {
        let has_tools = self.peer.peer_info().is_some_and(|it| it.capabilities.tools.is_some());
        let (mut tools, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None);
        loop {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
            let page = match self.peer.send_request(request).await {
                Ok(page) => json!(page),
                Err(ServiceError::McpError(_)) if !has_tools => break,
                Err(error) => return Err(self.remote.why_no_answer(&error)),
            };
            let entries = page["tools"].as_array().ok_or("its list of tools cannot be read")?;
            tools.extend(entries.iter().filter_map(readable));
            cursor = page["nextCursor"].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
            if cursor.clone().is_none_or(|cursor| !cursors.insert(cursor)) {
                break;
            }
            if cursors.len() == MAX_PAGES {
                return Err(format!("its list of tools has more than {MAX_PAGES} pages"));
            }
        }
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools.dedup_by(|a, b| a.name == b.name);
        Ok(tools)
    }

    fn keep(&self, mut listed: Vec<model::Tool>) {
        if let Some(only) = &self.server.only {
            listed.retain(|tool| only.iter().any(|name| *name == tool.name));
        }
        let make = |tool| McpTool::new(tool, &self.server, self.peer.clone(), self.remote.clone());
        let new: Arc<[Arc<dyn Tool>]> =
            listed.into_iter().map(|it| Arc::new(make(it)) as _).collect();
        let mut tools = self.tools.lock();
        if !new.iter().map(Tool::spec).eq(tools.iter().map(Tool::spec)) {
            *tools = new;
        }
    }
}

/// A tool needs only a name. One with no schema takes no arguments.
fn readable(entry: &Value) -> Option<model::Tool> {
    let schema = entry["inputSchema"].as_object().cloned().unwrap_or_default();
    let description = entry["description"].as_str().or(entry["title"].as_str());
    let name = entry["name"].as_str().filter(|name| !name.is_empty())?;
    let mut tool =
        model::Tool::new(name.to_owned(), description.unwrap_or_default().to_owned(), schema);
    tool.annotations = serde_json::from_value(entry["annotations"].clone()).unwrap_or_default();
    Some(tool)
}

#[async_trait]
impl Toolset for Catalogue {
    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        self.tools.lock().clone()
    }

    async fn refresh(&self) {
        let mut followed = self.followed.lock().await;
        let announced = self.inbox.tool_changes();
        if *followed == announced {
            return;
        }
        // A server that cannot list its tools now keeps those that it had.
        if let Ok(Ok(listed)) = tokio::time::timeout(self.server.startup_timeout, self.list()).await
        {
            self.keep(listed);
        }
        *followed = announced;
    }
}
