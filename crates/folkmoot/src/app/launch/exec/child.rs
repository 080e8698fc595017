//! The process of a program under `exec`, which has the user's terminal.

use std::process::ExitStatus;
use std::time::Duration;

use folkmoot_core::{Error, Result};
use folkmoot_process::{Attached, Command, Signaller};
use tokio::sync::{mpsc, oneshot};

const HANGUP: i32 = 1;
const INTERRUPT: i32 = 2;
const TERMINATE: i32 = 15;
/// A shell gives this plus the signal's number for a program that a signal ended.
const SIGNALLED: i32 = 128;
/// How long a program that is asked to end has to put its terminal back.
const WIND_DOWN: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Child {
    command: Command,
    process: Option<Attached>,
    /// Where it is in a sandbox, the program itself.
    arriving: oneshot::Receiver<Signaller>,
    confined: Option<Signaller>,
}

impl Child {
    pub(super) fn new((command, arriving): (Command, oneshot::Receiver<Signaller>)) -> Self {
        Self { command, process: None, arriving, confined: None }
    }

    /// Starts the program, and gives its exit code. If this is dropped, the program goes on.
    pub(super) async fn run(&mut self, signals: &mut mpsc::Receiver<i32>) -> Result<u8> {
        let failed = |error: &dyn std::fmt::Display| Error::Invalid(error.to_string());
        let process = self.process.insert(self.command.spawn_attached().map_err(|it| failed(&it))?);
        let is_confined = self.command.confinement().is_some();
        loop {
            tokio::select! {
                status = process.child.wait() => return status.map(code_of).map_err(|it| failed(&it)),
                Ok(program) = &mut self.arriving, if !self.arriving.is_terminated() => self.confined = Some(program),
                Some(signal) = signals.recv(), if !is_confined || self.confined.is_some() => match &self.confined {
                    Some(program) => program.send(signal),
                    None => process.signal(signal),
                },
            }
        }
    }

    /// Ends a program that still runs.
    pub(super) async fn stop(self) {
        let Some(mut process) = self.process else { return };
        match &self.confined {
            Some(program) => program.send(TERMINATE),
            None => process.signal(TERMINATE),
        }
        let _ = tokio::time::timeout(WIND_DOWN, process.child.wait()).await;
    }
}

pub(super) fn is_interruption(code: u8) -> bool {
    [HANGUP, INTERRUPT, TERMINATE].contains(&(i32::from(code) - SIGNALLED))
}

fn code_of(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    let signalled = std::os::unix::process::ExitStatusExt::signal(&status).map(|it| SIGNALLED + it);
    #[cfg(not(unix))]
    let signalled = None;
    status.code().or(signalled).and_then(|code| code.try_into().ok()).unwrap_or(1)
}
