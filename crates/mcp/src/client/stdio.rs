//! A child process as a transport.

use std::future::ready;
use std::io;

use folkmoot_process::{Command, Error, Input, Process};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};

use super::inbox::{self, Inbox, MAX_MESSAGE_BYTES};
use super::log::Log;
use super::pump::Pump;

pub(super) struct Pipes {
    /// Whole lines are queued, so a dropped send never leaves half a message on the wire.
    outgoing: Option<UnboundedSender<Vec<u8>>>,
    incoming: Receiver<ServerJsonRpcMessage>,
}

pub(super) fn start(command: Command, inbox: Inbox) -> Result<(Pipes, Pump, Log), Error> {
    let (process, input) = command.output_limit(MAX_MESSAGE_BYTES).spawn_interactive()?;
    let log = Log::new(process.stderr_tail());
    let (outgoing, lines) = mpsc::unbounded_channel();
    let (messages, incoming) = mpsc::channel(16);
    let (reading, writing) = (read(process, messages, inbox, log.clone()), write(input, lines));
    let pump = Pump::spawn(async {
        tokio::pin!(reading);
        tokio::select! {
            () = &mut reading => {}
            () = writing => reading.await,
        }
    });
    Ok((Pipes { outgoing: Some(outgoing), incoming }, pump, log))
}

async fn write(mut input: Input, mut lines: UnboundedReceiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await {
        // A server that has died is the reader's to report, with its last words.
        let _ = input.write(&line).await;
    }
}

async fn read(
    mut process: Process,
    messages: Sender<ServerJsonRpcMessage>,
    inbox: Inbox,
    log: Log,
) {
    let ended = loop {
        let (line, is_cut) = match process.next_line_or_its_ends().await {
            Ok(Some(line)) => line,
            Ok(None) => break process.wait().await,
            Err(error) => break Err(error),
        };
        let line = line.trim_start_matches('\u{feff}').trim();
        match if is_cut { inbox::too_long(line) } else { inbox.read(line) } {
            // Once the session is over, reading on lets the server finish.
            Some(message) => drop(messages.send(message).await),
            None if line.is_empty() => {}
            None => log.skip(line),
        }
        // One read can bring thousands of lines, and others are waiting for this thread.
        tokio::task::coop::consume_budget().await;
    };
    log.end_with(match ended {
        Ok(status) => format!("it has ended ({status})"),
        Err(error) => error.to_string(),
    });
}

impl Pipes {
    fn queue(&self, message: &ClientJsonRpcMessage) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let queued = self.outgoing.as_ref().and_then(|outgoing| outgoing.send(line).ok());
        queued.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        ready(self.queue(&message))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outgoing = None;
        Ok(())
    }
}
