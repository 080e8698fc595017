//! What everything in one run needs: its journal, its recording, and the reasons to stop.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use folkmoot_core::approval::{Approver, Question, Response};
use folkmoot_core::event::{Asked, Ending, Responded};
use folkmoot_core::{Error, Event, Ledger, Result, Status};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use crate::account::Account;
use crate::journal::{JournalWriter, Origin};
use crate::replay::{Claim, Replayer, Request};
use crate::runtime::Runtime;

pub(crate) struct RunState {
    pub(crate) id: Arc<str>,
    pub(crate) runtime: Runtime,
    pub(crate) account: Account,
    pub(crate) journal: Arc<JournalWriter>,
    pub(crate) replayer: Option<Replayer>,
    pub(crate) cancel: CancellationToken,
    /// Once this is cancelled nothing new starts. It is a child of `cancel`.
    pub(crate) drain: CancellationToken,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    /// Responses that a resume brings, by the question's id.
    pub(crate) responses: HashMap<String, Response>,
    /// Replaced at the end of the run, so that the span closes though sessions live on.
    pub(crate) span: Mutex<Span>,
    pub(crate) activity: watch::Sender<Activity>,
    pub(crate) warnings: Mutex<HashSet<String>>,
}

/// How the run's turns are going.
#[derive(Debug, Default)]
pub(crate) struct Activity {
    pub(crate) running: usize,
    pub(crate) last_was_abandoned: bool,
    pub(crate) status: Status,
    /// The latest error of a turn or an effect.
    pub(crate) last_error: Option<Error>,
    setbacks: u64,
}

/// A response, and the leader that gave it if the user did not.
pub(crate) type GivenResponse = Option<(Response, Option<String>)>;

impl RunState {
    pub(crate) fn origin(&self, agent: Option<&Arc<str>>) -> Origin {
        Origin::here(&self.id, agent)
    }

    /// Logs `warning`, unless this run has done so before.
    pub(crate) fn warn_once(&self, warning: String) {
        if self.warnings.lock().insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.replayer.as_ref().is_some_and(Replayer::is_replay)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.replayer.as_ref().is_none_or(Replayer::is_live)
    }

    /// Records something that the code says or does for itself, unless the recording has it.
    pub(crate) fn remark(&self, origin: &Origin, event: Event) {
        let event = match &self.replayer {
            Some(replayer) => replayer.take(origin, event),
            None => Some(event),
        };
        event.into_iter().for_each(|event| drop(self.journal.write(origin, event)));
    }

    /// The recorded operation for `request`; `None` when the run is live and has none.
    pub(crate) async fn claim(
        &self,
        origin: &Origin,
        request: Request<'_>,
    ) -> Result<Option<Claim<'_>>> {
        match &self.replayer {
            Some(replayer) => {
                self.unless_cancelled(Box::pin(replayer.claim(origin, request))).await
            }
            None => Ok(None),
        }
    }

    /// Waits for the recording, unless the pool is cancelled first.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        wait: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            result = wait => result,
            () = self.cancel.cancelled() => Err(Error::Cancelled),
        }
    }

    /// Waits for something that only leads up to new work, unless no new work may start.
    pub(crate) async fn unless_draining<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        self.drain.run_until_cancelled(wait).await.ok_or(Error::Cancelled)
    }

    /// Resolves when live work on `ledger` must stop, with the reason.
    pub(crate) async fn interruption(&self, ledger: &dyn Ledger) -> Error {
        let out_of_time = async {
            let Some((at, error)) = ledger.deadline() else { return std::future::pending().await };
            tokio::time::sleep_until(at).await;
            Error::Budget(error)
        };
        // Every poll locks the token, so each turn has its own.
        let cancel = self.cancel.child_token();
        cancel.run_until_cancelled(out_of_time).await.unwrap_or(Error::Cancelled)
    }

    /// The response that a resume brought, else the leader's, else the approver's, else
    /// [`Error::Waiting`].
    pub(crate) async fn consult(
        &self,
        record: impl Fn(Event),
        question: Question,
        leader: impl Future<Output = Result<GivenResponse>>,
    ) -> Result<Response> {
        record(Event::Asked(Asked::new(question.clone())));
        let mut given = match self.responses.get(&question.id) {
            Some(response) => Some((response.clone(), None)),
            None => leader.await?,
        };
        if let (None, Some(approver)) = (&given, &self.approver) {
            self.journal.flush().await?;
            given = self.unless_draining(approver.ask(&question)).await?.map(|it| (it, None));
        }
        let Some((mut response, leader)) = given else {
            return Err(Error::Waiting(Box::new(question)));
        };
        if let Response::Text(text) | Response::Deny(text) = &mut response {
            *text = self.runtime.redact_content(text).into_owned();
        }
        record(Event::Responded(Responded::new(question.id, response.clone(), leader)));
        Ok(response)
    }

    /// Returns the setbacks so far, to be given back when the turn ends.
    pub(crate) fn turn_started(&self) -> u64 {
        let mut setbacks = 0;
        self.activity.send_modify(|activity| {
            activity.running += 1;
            setbacks = activity.setbacks;
        });
        setbacks
    }

    /// A failure stands until a turn that started after it is answered. `ending` is `None` for a
    /// turn inside a tool call, which speaks through its caller's.
    pub(crate) fn turn_ended(&self, ending: Option<&Ending>, setbacks_at_start: u64) {
        self.activity.send_modify(|activity| {
            activity.running -= 1;
            let Some(ending) = ending else { return };
            activity.last_was_abandoned = *ending == Ending::Abandoned;
            if let Some(error) = ending.error() {
                (activity.setbacks, activity.last_error) =
                    (activity.setbacks + 1, Some(error.clone()));
            }
            let is_final = matches!(activity.status, Status::BudgetExhausted | Status::Waiting);
            let has_recovered =
                *ending == Ending::Answered && activity.setbacks == setbacks_at_start;
            if !is_final && (has_recovered || ending.error().is_some()) {
                activity.status = ending.status();
            }
        });
    }

    /// Notes that an effect of the code ended in `error`.
    pub(crate) fn effect_failed(&self, error: &Error) {
        self.activity.send_modify(|activity| {
            activity.last_error = Some(error.clone());
            if matches!(error, Error::Waiting(_) | Error::Budget(_)) {
                activity.status = Status::of(error);
            }
        });
    }
}
