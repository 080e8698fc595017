//! Following a run's answer as it is written.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use folkmoot_core::journal::StopRequest;
use folkmoot_core::model::Delta;
use folkmoot_core::{Error, Event, Observer, Record, Status};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::app::{Run, RunReport};

/// A member with tools often says a sentence before it calls one. A reply is taken for its answer
/// only once it is longer than that.
const PREAMBLE_BYTES: usize = 400;

#[derive(Debug, Default)]
struct State {
    has_called: bool,
    /// The latest reply of a member who gives the answer.
    reply: String,
    /// How long that must be before it is passed on.
    least_bytes: usize,
    report: Option<Arc<RunReport>>,
}

#[derive(Debug, Default)]
pub(super) struct Watcher {
    state: watch::Sender<State>,
    speakers: OnceLock<Vec<(String, bool)>>,
}

/// A run that a [`Service`](super::Service) has set going. Each clone follows it by itself.
#[derive(Debug, Clone)]
pub struct Ticket {
    id: String,
    pub(super) trace: Option<PathBuf>,
    pub(super) drain: CancellationToken,
    pub(super) cancel: CancellationToken,
    state: watch::Receiver<State>,
    /// What has been given out of the answer.
    told: String,
}

/// What has become of a run's answer.
#[derive(Debug)]
pub enum Update {
    /// It goes on with this.
    More(String),
    /// What was given out was not the answer after all, which starts with this.
    Anew(String),
    /// The run has ended. If it completed, all of its answer has been given out.
    End(Arc<RunReport>),
}

impl Watcher {
    pub(super) fn ticket(
        &self,
        run: &Run,
        draining: &CancellationToken,
        cancelling: &CancellationToken,
    ) -> Ticket {
        self.speakers.get_or_init(|| run.answer_speakers.clone());
        Ticket {
            id: run.id().to_owned(),
            trace: run.trace().map(PathBuf::from),
            drain: draining.child_token(),
            cancel: cancelling.child_token(),
            state: self.state.subscribe(),
            told: String::new(),
        }
    }

    pub(super) fn end(&self, report: RunReport) {
        self.state.send_modify(|state| state.report = Some(Arc::new(report)));
    }

    /// Whether `agent` has tools, if it gives the answer.
    fn speaker(&self, agent: &str) -> Option<bool> {
        self.speakers.get()?.iter().find(|(path, _)| path == agent).map(|(_, has_tools)| *has_tools)
    }
}

impl Observer for Watcher {
    fn record(&self, record: &Record) {
        if matches!(record.event, Event::AttemptStarted(_)) {
            self.state.send_if_modified(|state| !std::mem::replace(&mut state.has_called, true));
        }
        if matches!(record.event, Event::ModelRequested(_) | Event::AttemptStarted(_)) {
            record.agent.iter().for_each(|agent| self.delta(agent, Delta::Restart));
        }
    }

    fn delta(&self, agent: &str, delta: Delta<'_>) {
        let Some(has_tools) = self.speaker(agent) else { return };
        self.state.send_modify(|state| {
            state.least_bytes = if has_tools { PREAMBLE_BYTES } else { 0 };
            match delta {
                Delta::Text(text) => state.reply.push_str(text),
                Delta::Restart => state.reply.clear(),
                _ => {}
            }
        });
    }
}

impl Ticket {
    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Cancels the run.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Something that stops the run in this way when it is dropped.
    pub fn stop_on_drop(&self, how: StopRequest) -> DropGuard {
        if how == StopRequest::Drain { &self.drain } else { &self.cancel }.clone().drop_guard()
    }

    /// Waits until the budget has granted its first call. If it ends before that, this gives its report.
    pub async fn first_call(&mut self) -> Option<Arc<RunReport>> {
        self.state.wait_for(|it| it.has_called || it.report.is_some()).await.ok()?.report.clone()
    }

    /// Waits for its end. Safe to cancel.
    pub async fn finished(&mut self) -> Arc<RunReport> {
        let report = self
            .state
            .wait_for(|it| it.report.is_some())
            .await
            .ok()
            .and_then(|it| it.report.clone());
        report.unwrap_or_else(|| {
            let error = Some(Error::Cancelled.to_string());
            Arc::new(RunReport {
                status: Status::Failed,
                error,
                run_id: Some(self.id.clone()),
                ..RunReport::default()
            })
        })
    }

    /// Waits for the next change. Safe to cancel.
    pub async fn next(&mut self) -> Update {
        loop {
            if let Some(update) = self.pending() {
                return update;
            }
            if self.state.changed().await.is_err() {
                return Update::End(self.finished().await);
            }
        }
    }

    fn pending(&mut self) -> Option<Update> {
        let state = self.state.borrow_and_update();
        let Some(report) = &state.report else {
            // The answer may come without the space around it, and a new try may repeat the old one.
            let is_due = |it: &&str| it.len() >= state.least_bytes && !self.told.starts_with(it);
            return Some(state.reply.trim())
                .filter(is_due)
                .map(|text| advance(&mut self.told, text));
        };
        let output = if self.told.is_empty() { &report.output } else { report.output.trim_start() };
        Some(
            match report.status == Status::Completed
                && self.told.trim_start() != output.trim_start()
            {
                true => advance(&mut self.told, output),
                false => Update::End(Arc::clone(report)),
            },
        )
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state.borrow().report.is_some()
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.state.same_channel(&other.state)
    }
}

fn advance(told: &mut String, text: &str) -> Update {
    match text.strip_prefix(told.as_str()) {
        Some(more) => {
            told.push_str(more);
            Update::More(more.to_owned())
        }
        None => {
            text.clone_into(told);
            Update::Anew(text.to_owned())
        }
    }
}
