//! A running program and its three pipes.

use std::future::pending;
use std::io::{self, Cursor};
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, mem};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until};

use crate::group::Group;
use crate::sandbox::Cleanup;
use crate::{Error, Input, StderrTail};

const READ_BYTES: usize = 16 << 10;
const KEPT_END_BYTES: usize = 1 << 10;
/// How long an empty pipe is watched after the exit. Only a daemon can still hold it open by then.
const PIPE_GRACE: Duration = Duration::from_secs(1);

/// A running program. Dropping it ends the program and what it started.
///
/// The pipes move only while one of its methods is awaited.
#[must_use = "dropping it ends the program"]
pub struct Process {
    group: Group,
    /// Dropped after the group, when nothing runs any more.
    _cleanup: Cleanup,
    stdin: Option<ChildStdin>,
    input: Cursor<Vec<u8>>,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    stderr_tail: StderrTail,
    /// How much of the start of stdout's buffer is known to hold no line feed.
    searched: usize,
    limit: usize,
    /// Such a program may run for days, so the limit is on a line and not on all of them.
    is_interactive: bool,
    exit: Option<(ExitStatus, Instant)>,
    /// Whether the middle of the line that is being read has been dropped.
    is_line_cut: bool,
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
    pub(crate) fn new(
        (mut group, cleanup): (Group, Cleanup),
        input: Vec<u8>,
        limit: usize,
    ) -> Self {
        let (stdin, stdout, stderr) = group.take_pipes();
        Self {
            stdin: stdin.filter(|_| !input.is_empty()),
            input: Cursor::new(input),
            ..Self::reading((group, cleanup), stdout, stderr, limit)
        }
    }

    pub(crate) fn interactive(
        (mut group, cleanup): (Group, Cleanup),
        limit: usize,
    ) -> (Self, Input) {
        let (stdin, stdout, stderr) = group.take_pipes();
        (
            Self { is_interactive: true, ..Self::reading((group, cleanup), stdout, stderr, limit) },
            Input(stdin),
        )
    }

    fn reading(
        (group, _cleanup): (Group, Cleanup),
        stdout: Option<ChildStdout>,
        stderr: Option<ChildStderr>,
        limit: usize,
    ) -> Self {
        Self {
            group,
            _cleanup,
            stdin: None,
            input: Cursor::default(),
            stdout: Pipe::new(stdout),
            stderr: Pipe::new(stderr),
            stderr_tail: StderrTail::new(),
            searched: 0,
            limit,
            is_interactive: false,
            exit: None,
            is_line_cut: false,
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
        self.read_line(false).await
    }

    /// The same, but a line that is past the output limit does not end the program. Only its start
    /// and its end are given, with `true`.
    ///
    /// # Errors
    /// When the program cannot be read.
    pub async fn next_line_or_its_ends(&mut self) -> Result<Option<(String, bool)>, Error> {
        let line = self.read_line(true).await?;
        Ok(line.map(|line| (line, mem::take(&mut self.is_line_cut))))
    }

    async fn read_line(&mut self, may_cut: bool) -> Result<Option<String>, Error> {
        let length = loop {
            let unread = &self.stdout.buffer;
            if let Some(at) = unread[self.searched..].iter().position(|byte| *byte == b'\n') {
                break self.searched + at + 1;
            }
            let length = unread.len();
            if may_cut && (self.is_line_cut || length > self.limit) {
                let start = KEPT_END_BYTES.min(length);
                self.stdout.buffer.drain(start..length.saturating_sub(KEPT_END_BYTES).max(start));
                self.is_line_cut = true;
            }
            self.searched = self.stdout.buffer.len();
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
        let status = self.wait().await?;
        Ok(Output { status, stdout: mem::take(&mut self.stdout.buffer), stderr: self.stderr() })
    }

    /// Waits for the program to end, and keeps its output for [`stdout`](Self::stdout) and
    /// [`stderr`](Self::stderr).
    ///
    /// Safe to cancel: nothing is lost.
    ///
    /// # Errors
    /// When the program goes past its output limit, or cannot be read.
    pub async fn wait(&mut self) -> Result<ExitStatus, Error> {
        loop {
            if let Some(status) = self.advance().await? {
                return Ok(status);
            }
        }
    }

    /// What the program has written to stdout so far, less what was taken as lines.
    pub fn stdout(&self) -> &[u8] {
        &self.stdout.buffer
    }

    /// The last 16 KiB that the program has written to stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr_tail.text()
    }

    /// A view of stderr for use while the process is borrowed, or after it is gone.
    pub fn stderr_tail(&self) -> StderrTail {
        self.stderr_tail.clone()
    }

    /// Waits for one thing to happen. Gives the status once there is nothing left to wait for.
    async fn advance(&mut self) -> Result<Option<ExitStatus>, Error> {
        let written = if self.is_interactive {
            self.stdout.buffer.len()
        } else {
            self.stdout.total.max(self.stderr.total)
        };
        if written > self.limit {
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
                self.stderr_tail.append(&mut self.stderr.buffer);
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
