//! A running program and its three pipes.

use std::future::pending;
use std::io::{self, Cursor};
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, mem};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until};

use crate::Error;
use crate::group::Group;

const READ_BYTES: usize = 16 << 10;
const STDERR_KEPT_BYTES: usize = 16 << 10;
/// How long an empty pipe is watched after the exit. Only a daemon can still hold it open by then.
const PIPE_GRACE: Duration = Duration::from_secs(1);

/// A running program. Dropping it ends the program and what it started.
///
/// The pipes move only while one of its methods is awaited.
#[must_use = "dropping it ends the program"]
pub struct Process {
    group: Group,
    stdin: Option<ChildStdin>,
    input: Cursor<Vec<u8>>,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    /// How much of the start of stdout's buffer is known to hold no line feed.
    searched: usize,
    limit: usize,
    exit: Option<(ExitStatus, Instant)>,
}

/// What a program left behind.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// All of stdout that was not taken as lines.
    pub stdout: Vec<u8>,
    /// The last 16 KiB of stderr.
    pub stderr: String,
}

impl Process {
    pub(crate) fn new(mut group: Group, input: Vec<u8>, limit: usize) -> Self {
        let (stdin, stdout, stderr) = group.take_pipes();
        Self {
            group,
            stdin: stdin.filter(|_| !input.is_empty()),
            input: Cursor::new(input),
            stdout: Pipe::new(stdout),
            stderr: Pipe::new(stderr),
            searched: 0,
            limit,
            exit: None,
        }
    }

    /// The next line of stdout without its line ending, or `None` once the program has ended.
    /// Bytes that are not UTF-8 are replaced.
    ///
    /// Safe to cancel: nothing is lost.
    ///
    /// # Errors
    /// When the program goes past its output limit, or cannot be read.
    pub async fn next_line(&mut self) -> Result<Option<String>, Error> {
        let length = loop {
            let unread = &self.stdout.buffer;
            if let Some(at) = unread[self.searched..].iter().position(|byte| *byte == b'\n') {
                break self.searched + at + 1;
            }
            self.searched = unread.len();
            if self.advance().await?.is_some() {
                break self.searched;
            }
        };
        self.searched = 0;
        let line: Vec<u8> = self.stdout.buffer.drain(..length).collect();
        let text = || String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned();
        Ok((length > 0).then(text))
    }

    /// Runs the program to its end.
    ///
    /// Cancelling it ends the program.
    ///
    /// # Errors
    /// When the program goes past its output limit, or cannot be read.
    pub async fn output(mut self) -> Result<Output, Error> {
        loop {
            if let Some(status) = self.advance().await? {
                let stdout = mem::take(&mut self.stdout.buffer);
                return Ok(Output { status, stdout, stderr: self.stderr() });
            }
        }
    }

    /// The last 16 KiB that the program has written to stderr so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.buffer).into_owned()
    }

    /// Waits for one thing to happen. Gives the status once there is nothing left to wait for.
    async fn advance(&mut self) -> Result<Option<ExitStatus>, Error> {
        if self.stdout.total.max(self.stderr.total) > self.limit {
            self.group.kill();
            return Err(Error::TooMuchOutput { limit: self.limit });
        }
        if let (Some((status, _)), None, None) = (self.exit, &self.stdout.end, &self.stderr.end) {
            return Ok(Some(status));
        }
        let exit = self.exit;
        let grace_over = async {
            match exit {
                Some((_, at)) => sleep_until(at + PIPE_GRACE).await,
                None => pending().await,
            }
        };
        tokio::select! {
            // In this order, what is in a pipe is read however late we get to it.
            biased;
            status = self.group.wait(), if exit.is_none() => {
                self.exit = Some((status.map_err(Error::Io)?, Instant::now()));
                self.stdin = None;
            }
            () = feed(&mut self.stdin, &mut self.input) => {}
            read = self.stdout.read() => read.map_err(Error::Io)?,
            read = self.stderr.read() => {
                read.map_err(Error::Io)?;
                let excess = self.stderr.buffer.len().saturating_sub(STDERR_KEPT_BYTES);
                self.stderr.buffer.drain(..excess);
            }
            () = grace_over => (self.stdout.end, self.stderr.end) = (None, None),
        }
        Ok(None)
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("exit", &self.exit).finish_non_exhaustive()
    }
}

/// Writes the input and closes the pipe. A program is free not to read it, so errors are no fault.
async fn feed(stdin: &mut Option<ChildStdin>, input: &mut Cursor<Vec<u8>>) {
    let Some(pipe) = stdin else { return pending().await };
    if pipe.write_all_buf(input).await.is_ok() {
        let _ = pipe.flush().await;
    }
    *stdin = None;
}

struct Pipe<R> {
    end: Option<R>,
    buffer: Vec<u8>,
    total: usize,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(end: Option<R>) -> Self {
        Self { end, buffer: Vec::new(), total: 0 }
    }

    /// Reads once. On a closed pipe it waits for ever.
    async fn read(&mut self) -> io::Result<()> {
        let Some(end) = &mut self.end else { return pending().await };
        self.buffer.reserve(READ_BYTES);
        match end.take(READ_BYTES as u64).read_buf(&mut self.buffer).await? {
            0 => self.end = None,
            count => self.total = self.total.saturating_add(count),
        }
        Ok(())
    }
}
