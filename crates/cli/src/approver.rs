//! Approvals and questions at the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use console::style;
use folkmoot::approval::{Approver, Question, Response};
use folkmoot::async_trait;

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
        tell(&style(harmless(&question.to_string())).for_stderr().yellow().to_string());
        let cue = if question.is_permission {
            "Allow it? [y/N, or say why not] "
        } else {
            "Your answer: "
        };
        let _ = write!(io::stderr(), "{cue}");
        #[cfg(unix)]
        wait_for_line().await;
        // The end of input leaves the run waiting.
        let read = move || (io::stdin().lines().next(), floor).0;
        let line = tokio::task::spawn_blocking(read).await.ok()??.ok()?;
        Some(if question.is_permission {
            verdict(&line)
        } else {
            Response::Text(line.trim().to_owned())
        })
    }
}

/// A question that was cancelled, or answered in the dashboard, must leave no reader behind that
/// takes the next line, and no half-typed one for the next question.
#[cfg(unix)]
async fn wait_for_line() {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::termios::{QueueSelector, tcflush};

    struct Withdrawal;
    impl Drop for Withdrawal {
        fn drop(&mut self) {
            let _ = tcflush(io::stdin(), QueueSelector::IFlush);
            tell("(no longer asked)");
        }
    }

    let withdrawal = Withdrawal;
    while !poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Timespec::default()))
        .is_ok_and(|ready| ready > 0)
    {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    std::mem::forget(withdrawal);
}

/// Anything but a plain yes denies, and more than a plain no is the reason.
pub(crate) fn verdict(typed: &str) -> Response {
    match typed.trim().to_lowercase().as_str() {
        "y" | "yes" | "approve" => Response::Approve,
        "" | "n" | "no" | "deny" => Response::Deny(String::new()),
        _ => Response::Deny(typed.trim().to_owned()),
    }
}
