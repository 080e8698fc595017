//! The greeting, and the list of tools.

use std::sync::Arc;

use folkmoot_core::{Error, Tool};
use futures::future::BoxFuture;
use rmcp::model::{ClientCapabilities, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, serve_client_with_lifecycle};

use super::pump::Pump;
use super::remote::Remote;
use super::setup::Place;
use super::tool::McpTool;
use super::{McpClient, McpServer, Session, http, stdio};

const MAX_PAGES: usize = 1_000;

pub(super) fn connect(server: &McpServer) -> BoxFuture<'_, Result<McpClient, Error>> {
    Box::pin(async move {
        let mut remote = server.remote();
        let starting = async {
            let (session, process) = greet(server, &mut remote).await?;
            let tools = list(&session, &remote).await?;
            Ok::<_, String>((session, process, tools))
        };
        let started = tokio::time::timeout(server.startup_timeout, starting).await;
        let started = started.unwrap_or_else(|_| {
            Err(format!(
                "it did not answer within {:?}; check that it speaks MCP there, or give it longer",
                server.startup_timeout
            ))
        });
        let (session, process, tools) = started.map_err(|problem| {
            Error::Invalid(remote.report(&format!("could not be connected: {problem}"), &[]))
        })?;
        let remote = Arc::new(remote);
        let tools = tools.into_iter().map(|tool| {
            let tool =
                McpTool::new(tool, session.peer().clone(), remote.clone(), server.call_timeout);
            Arc::new(tool) as Arc<dyn Tool>
        });
        Ok(McpClient { name: server.name.clone(), tools: tools.collect(), session, process })
    })
}

/// Tries `initialize` first, which nearly every server knows; a probe with the newer
/// `server/discover` can crash an old one or be met with silence. Only a server that turns
/// `initialize` down is started again and asked the new way.
async fn greet(server: &McpServer, remote: &mut Remote) -> Result<(Session, Option<Pump>), String> {
    let refusal = match attempt(server, remote, ClientLifecycleMode::Initialize).await? {
        Ok(greeted) => return Ok(greeted),
        Err(error @ ClientInitializeError::JsonRpcError(_)) => remote.why_no_session(&error),
        Err(error) => return Err(remote.why_no_session(&error)),
    };
    let discover =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    attempt(server, remote, discover).await?.map_err(|_| refusal)
}

/// The outer error is a failure to set up the transport.
async fn attempt(
    server: &McpServer,
    remote: &mut Remote,
    mode: ClientLifecycleMode,
) -> Result<Result<(Session, Option<Pump>), ClientInitializeError>, String> {
    let mut config = ClientConfig::new(ClientCapabilities::default(), crate::implementation());
    config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    Ok(match &server.place {
        Place::Stdio(command) => {
            let (pipes, pump, log) =
                stdio::start(&server.with_vars(command)).map_err(|error| error.to_string())?;
            remote.log = Some(log);
            let session = serve_client_with_lifecycle(config, pipes, mode).await;
            session.map(|session| (session, Some(pump)))
        }
        Place::Http(url) => {
            let transport = http::transport(url, &server.headers, &server.env).await;
            let transport = transport.map_err(|error| error.to_string())?;
            let session = serve_client_with_lifecycle(config, transport, mode).await;
            session.map(|session| (session, None))
        }
    })
}

/// Sorted, so that a prompt is the same from run to run whatever order the server has.
async fn list(session: &Session, remote: &Remote) -> Result<Vec<rmcp::model::Tool>, String> {
    let has_tools = session.peer_info().is_some_and(|info| info.capabilities.tools.is_some());
    let mut tools = match session.list_all_tools_with_max_pages(MAX_PAGES).await {
        Ok(list) => list.items,
        Err(rmcp::ServiceError::McpError(_)) if !has_tools => Vec::new(),
        Err(error) => return Err(remote.why_no_answer(&error)),
    };
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    tools.dedup_by(|a, b| a.name == b.name);
    Ok(tools)
}
