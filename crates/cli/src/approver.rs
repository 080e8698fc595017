//! Approvals and questions at the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use console::style;
use folkmoot::approval::{Approver, Question, Response};
use folkmoot::async_trait;

use crate::output::{harmless, tell};
use crate::progress::Progress;

/// Shows a prompt, and gives what is typed; `None` at the end of input.
type ReadLine = fn(&str) -> Option<String>;

pub(crate) struct Terminal {
    approves_all: bool,
    /// `None` where stdin is no person's to type on.
    progress: Option<Arc<Progress>>,
    /// Agents that run at once ask one after the other.
    floor: tokio::sync::Mutex<()>,
    read: ReadLine,
}

impl Terminal {
    pub(crate) fn new(approves_all: bool, progress: Arc<Progress>) -> Self {
        let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        Self {
            approves_all,
            progress: is_attended.then_some(progress),
            floor: Default::default(),
            read: read_plainly,
        }
    }

    /// For a job of many runs, which never stops to ask.
    pub(crate) fn unattended(approves_all: bool) -> Self {
        Self { approves_all, progress: None, floor: Default::default(), read: read_plainly }
    }

    pub(crate) fn reading(self, read: ReadLine) -> Self {
        Self { read, ..self }
    }
}

#[async_trait]
impl Approver for Terminal {
    async fn ask(&self, question: &Question) -> Option<Response> {
        if question.is_permission && self.approves_all {
            return Some(Response::Approve);
        }
        let progress = self.progress.as_ref()?;
        let _floor = self.floor.lock().await;
        let _paused = progress.pause().await;
        let (question, read) = (question.clone(), self.read);
        tokio::task::spawn_blocking(move || prompt(&question, read)).await.ok()?
    }
}

/// `None` at the end of input, which leaves the run waiting.
fn prompt(question: &Question, read: ReadLine) -> Option<Response> {
    tell(&style(harmless(&question.to_string())).for_stderr().yellow().to_string());
    let line = read(if question.is_permission {
        "Allow it? [y/N, or say why not] "
    } else {
        "Your answer: "
    })?;
    Some(if question.is_permission {
        verdict(&line)
    } else {
        Response::Text(line.trim().to_owned())
    })
}

fn read_plainly(prompt: &str) -> Option<String> {
    let _ = write!(io::stderr(), "{prompt}");
    io::stdin().lines().next()?.ok()
}

/// Anything but a plain yes denies, and more than a plain no is the reason.
pub(crate) fn verdict(typed: &str) -> Response {
    match typed.trim().to_lowercase().as_str() {
        "y" | "yes" | "approve" => Response::Approve,
        "" | "n" | "no" | "deny" => Response::Deny(String::new()),
        _ => Response::Deny(typed.trim().to_owned()),
    }
}
