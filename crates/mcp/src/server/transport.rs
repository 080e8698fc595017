//! The streams that a host speaks on.

use std::io::{self, BufRead, Cursor};
use std::thread;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

/// Stdin, read on a thread of its own. With Tokio's, a runtime could not shut down until the host
/// next wrote, as after a Ctrl-C.
pub(super) fn stdin() -> io::Result<impl AsyncRead + Send + Unpin + 'static> {
    let (sender, mut chunks) = mpsc::channel(4);
    thread::Builder::new().name("mcp-stdin".to_owned()).spawn(move || {
        let mut stdin = io::stdin().lock();
        loop {
            let chunk = match stdin.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok([]) | Err(_) => return,
                Ok(chunk) => chunk.to_vec(),
            };
            stdin.consume(chunk.len());
            if sender.blocking_send(io::Result::Ok(Cursor::new(chunk))).is_err() {
                return;
            }
        }
    })?;
    Ok(StreamReader::new(futures::stream::poll_fn(move |context| chunks.poll_recv(context))))
}

/// Says at once when the input ends. `rmcp` would first wait for the running calls.
pub(super) struct Watched<R: AsyncRead, W: AsyncWrite> {
    inner: AsyncRwTransport<RoleServer, R, W>,
    gone: CancellationToken,
}

impl<R, W> Watched<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    pub(super) fn new(input: R, output: W, gone: CancellationToken) -> Self {
        Self { inner: AsyncRwTransport::new_server(input, output), gone }
    }
}

impl<R, W> Transport<RoleServer> for Watched<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.inner.receive().await;
        if message.is_none() {
            self.gone.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}
