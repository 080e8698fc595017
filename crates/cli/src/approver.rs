//! Approvals and questions at the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use console::style;
use folkmoot::approval::{Approver, Question, Response};
use folkmoot::async_trait;
use tokio::sync::oneshot;

use crate::output::{harmless, tell};
use crate::progress::Progress;

pub(crate) struct Terminal {
    approves_all: bool,
    /// `None` where stdin is no person's to type on.
    progress: Option<Arc<Progress>>,
    /// Agents that run at once ask one after the other.
    floor: Arc<tokio::sync::Mutex<()>>,
}

impl Terminal {
    pub(crate) fn new(approves_all: bool, progress: Arc<Progress>) -> Self {
        let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        Self { approves_all, progress: is_attended.then_some(progress), floor: Default::default() }
    }

    /// For a job of many runs, which never stops to ask.
    pub(crate) fn unattended(approves_all: bool) -> Self {
        Self { approves_all, progress: None, floor: Default::default() }
    }
}

#[async_trait]
impl Approver for Terminal {
    async fn ask(&self, question: &Question) -> Option<Response> {
        if question.is_permission && self.approves_all {
            return Some(Response::Approve);
        }
        let progress = self.progress.as_ref()?;
        let floor = Arc::clone(&self.floor).lock_owned().await;
        let _paused = progress.pause().await;
        let (question, (sender, response)) = (question.clone(), oneshot::channel());
        tokio::task::spawn_blocking(move || {
            let typed = prompt(&question, || sender.is_closed());
            drop(floor);
            sender.send(typed)
        });
        response.await.ok()?
    }
}

/// `None` at the end of input, which leaves the run waiting.
fn prompt(question: &Question, is_withdrawn: impl Fn() -> bool) -> Option<Response> {
    tell(&style(harmless(&question.to_string())).for_stderr().yellow().to_string());
    let cue =
        if question.is_permission { "Allow it? [y/N, or say why not] " } else { "Your answer: " };
    let _ = write!(io::stderr(), "{cue}");
    let line = wait_for_line(is_withdrawn).then(|| io::stdin().lines().next()?.ok())??;
    Some(if question.is_permission {
        verdict(&line)
    } else {
        Response::Text(line.trim().to_owned())
    })
}

/// Says whether a line can be read. A question that was cancelled, or answered in the dashboard, must
/// leave no reader behind that takes the next line, and no half-typed one for the next question.
#[cfg(unix)]
fn wait_for_line(is_withdrawn: impl Fn() -> bool) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let (stdin, pause) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: 10_000_000 });
    loop {
        let is_ready = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&pause))
            .is_ok_and(|ready| ready > 0);
        if is_withdrawn() {
            let _ = rustix::termios::tcflush(&stdin, rustix::termios::QueueSelector::IFlush);
            tell("(no longer asked)");
            return false;
        }
        if is_ready {
            return true;
        }
    }
}

#[cfg(not(unix))]
fn wait_for_line(_: impl Fn() -> bool) -> bool {
    true
}

/// Anything but a plain yes denies, and more than a plain no is the reason.
pub(crate) fn verdict(typed: &str) -> Response {
    match typed.trim().to_lowercase().as_str() {
        "y" | "yes" | "approve" => Response::Approve,
        "" | "n" | "no" | "deny" => Response::Deny(String::new()),
        _ => Response::Deny(typed.trim().to_owned()),
    }
}
