//! Teams as the tools of an MCP server.

mod handler;
mod names;
mod teams;
mod transport;

use folkmoot_core::{BackendError, Error};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use self::handler::Handler;
pub use self::teams::{Call, Finished, Offer, Progress, Teams};
use self::transport::Watched;

/// Serves `teams` on stdin and stdout, as [`serve`] does. Nothing else may write to stdout.
///
/// # Errors
/// As for [`serve`].
pub async fn serve_stdio(teams: impl Teams) -> Result<(), Error> {
    serve(teams, transport::stdin().map_err(failed)?, tokio::io::stdout()).await
}

/// Serves each of the offers as a tool with one argument, `request`, until `input` ends.
///
/// Calls run concurrently. When `input` ends, the running ones are cancelled and get five seconds
/// to finish. Cancelling this future cancels them too, and does not wait.
///
/// # Errors
/// When the other end does not speak MCP.
pub async fn serve(
    teams: impl Teams,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), Error> {
    let gone = CancellationToken::new();
    let _on_drop = gone.clone().drop_guard();
    let transport = Watched::new(input, output, gone.clone());
    match Box::pin(Handler::new(teams, gone).serve(transport)).await {
        Ok(session) => session.waiting().await.map(drop).map_err(failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(ServerInitializeError::ExpectedInitializeRequest(_)) => {
            Err(failed("the host did not begin with `initialize`; start this from an MCP host"))
        }
        Err(error) => Err(failed(error)),
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    BackendError::Failed(format!("serving MCP failed: {cause}")).into()
}
