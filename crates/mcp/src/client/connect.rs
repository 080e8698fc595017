//! The greeting.

use std::sync::Arc;

use folkmoot_core::Error;
use futures::future::BoxFuture;
use rmcp::model::{ClientCapabilities, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, serve_client_with_lifecycle};

use super::catalogue::Catalogue;
use super::inbox::Inbox;
use super::pump::Pump;
use super::remote::Remote;
use super::setup::Place;
use super::{McpClient, McpServer, Session, http, stdio};

pub(super) fn connect(server: &McpServer) -> BoxFuture<'_, Result<McpClient, Error>> {
    Box::pin(async move {
        let (mut remote, inbox) = (server.remote(), Inbox::default());
        let starting = async {
            let (session, process) = greet(server, &mut remote, &inbox).await?;
            let (peer, remote) = (session.peer().clone(), Arc::new(remote.clone()));
            let tools = Arc::new(Catalogue::new(server.clone(), peer, remote, inbox).await?);
            Ok(McpClient { name: server.name.clone(), tools, session, process })
        };
        let started = tokio::time::timeout(server.startup_timeout, starting).await;
        let started = started.unwrap_or_else(|_| {
            Err(format!(
                "it did not answer within {:?}; check that it speaks MCP there, or give it longer",
                server.startup_timeout
            ))
        });
        started.map_err(|problem| {
            Error::Invalid(remote.report(&format!("could not be connected: {problem}"), &[]))
        })
    })
}

/// Tries `initialize` first, which nearly every server knows; a probe with the newer
/// `server/discover` can crash an old one or be met with silence. Only a server that turns
/// `initialize` down is started again and asked the new way.
async fn greet(
    server: &McpServer,
    remote: &mut Remote,
    inbox: &Inbox,
) -> Result<(Session, Option<Pump>), String> {
    let refusal =
        match attempt(server, remote, inbox.clone(), ClientLifecycleMode::Initialize).await? {
            Ok(greeted) => return Ok(greeted),
            Err(error @ ClientInitializeError::JsonRpcError(_)) => remote.why_no_session(&error),
            Err(error) => return Err(remote.why_no_session(&error)),
        };
    let discover =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    attempt(server, remote, inbox.clone(), discover).await?.map_err(|_| refusal)
}

/// The outer error is a failure to set up the transport.
async fn attempt(
    server: &McpServer,
    remote: &mut Remote,
    inbox: Inbox,
    mode: ClientLifecycleMode,
) -> Result<Result<(Session, Option<Pump>), ClientInitializeError>, String> {
    let mut config = ClientConfig::new(ClientCapabilities::default(), crate::implementation());
    config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    Ok(match &server.place {
        Place::Stdio(command) => {
            let (pipes, pump, log) = stdio::start(server.with_vars(command), inbox)
                .map_err(|error| error.to_string())?;
            remote.log = Some(log);
            let session = serve_client_with_lifecycle(config, pipes, mode).await;
            session.map(|session| (session, Some(pump)))
        }
        Place::Http(url) => {
            let transport = http::transport(url, &server.headers, &server.env, inbox).await;
            let transport = transport.map_err(|error| error.to_string())?;
            let session = serve_client_with_lifecycle(config, transport, mode).await;
            session.map(|session| (session, None))
        }
    })
}
