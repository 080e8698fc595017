//! Named sessions that share one budget, one channel and one store.

use std::collections::HashMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::event::{Note, RunFinished};
use folkmoot_core::{Error, Event, Result, Spend, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::Span;

use crate::commons::Commons;
use crate::member::Member;
use crate::{Account, Agent, Outcome, PoolChannel, PoolStore, Session, Summary, lock};

/// How long closing waits for cancelled sends. Only one that nobody polls takes this long.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// One run: named sessions that share a budget, a channel and a store.
///
/// Closing or dropping it cancels its work, which ends the child processes of its tools, and
/// completes its trace. Prefer [`close`](Self::close), which does not block and reports a trace
/// that could not be written or a replay that differed.
pub struct Pool {
    commons: Arc<Commons>,
    sessions: Mutex<HashMap<Arc<str>, Session>>,
    ended: bool,
}

impl Pool {
    pub(crate) fn new(commons: Commons) -> Self {
        commons.seam.attend(&commons.cancel);
        Self { commons: Arc::new(commons), sessions: Mutex::default(), ended: false }
    }

    /// Adds an agent. Nothing is sent until its session is.
    ///
    /// # Errors
    /// When its name or one of its tools' names is taken, its model is unknown or not set up, or
    /// a dollar cap applies and the model has no price.
    pub fn add(&self, agent: Agent) -> Result<Session> {
        let member = self.admit(agent)?;
        self.commons.backends.register(&member.scope);
        self.commons.seam.enrol(&member.scope, &member.account.ledger);
        member.announce();
        let session = Session(member);
        lock(&self.sessions).insert(Arc::clone(&session.0.scope), session.clone());
        Ok(session)
    }

    /// Makes an agent available as a [sub-agent by name](Agent::subagent_named) and to `delegate`,
    /// without giving it a session.
    ///
    /// # Errors
    /// As for [`add`](Self::add).
    pub fn define(&self, agent: Agent) -> Result<()> {
        self.admit(agent).map(drop)
    }

    fn admit(&self, agent: Agent) -> Result<Arc<Member>> {
        let member = Member::new(Arc::clone(&self.commons), agent)?;
        member.check_subagents()?;
        match lock(&self.commons.agents).entry(Arc::clone(&member.scope)) {
            Entry::Vacant(free) => {
                free.insert(Arc::clone(&member.agent));
            }
            Entry::Occupied(taken) => {
                return Err(Error::Invalid(format!(
                    "two agents are called `{}`; rename one",
                    taken.key()
                )));
            }
        }
        Ok(member)
    }

    /// The session of the agent called `name`.
    pub fn session(&self, name: &str) -> Option<Session> {
        lock(&self.sessions).get(name).cloned()
    }

    /// The channel.
    pub fn channel(&self) -> PoolChannel {
        PoolChannel::new(Arc::clone(&self.commons))
    }

    /// The store. In concurrent tasks prefer [`Session::store`], which a replay can tell apart.
    pub fn store(&self) -> PoolStore {
        PoolStore::new(Arc::clone(&self.commons), None)
    }

    /// The pool's budget, to read or to carve from.
    pub fn account(&self) -> &Account {
        &self.commons.account
    }

    /// What has been charged so far, across resumes.
    pub fn spent(&self) -> Spend {
        self.account().spent()
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        self.commons.seam.run_id()
    }

    /// The file that the trace is written to.
    pub fn trace(&self) -> Option<&Path> {
        self.commons.seam.path()
    }

    /// Leaves a remark in the trace, such as a decision and its reason.
    pub fn note(&self, kind: impl Into<String>, data: Value) {
        let seam = &self.commons.seam;
        seam.remark(&seam.actor(None), Event::Note(Note::new(kind.into(), data)));
    }

    /// Does something of your own that touches the world, such as running a build, and records its
    /// result. A replay or a resume hands that result back, and does not start `work`.
    ///
    /// `name` and `input` tell the effect from others, so they must be the same in a replay. Work
    /// that a crash or a cancellation cut short is done again, so make it safe to repeat. It must
    /// not use the pool. Safe to cancel.
    pub async fn effect<T: Serialize + DeserializeOwned>(
        &self,
        name: impl Into<String>,
        input: Value,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        crate::shared::effect(&self.commons, name.into(), input, work).await
    }

    /// Asks the approver for a yes or no, in the name of the orchestrating code. `id` must tell
    /// this question from the run's others. Safe to cancel.
    ///
    /// # Errors
    /// [`Error::Waiting`] if nobody responds. A resume can bring the response.
    pub async fn ask_approval(&self, id: &str, text: impl Into<String>) -> Result<Response> {
        let text = self.commons.runtime.redact(&text.into()).into_owned();
        let question = Question::new(id.to_owned(), "orchestrator".to_owned(), text, true, None);
        let actor = self.commons.seam.actor(None);
        let asked = self.commons.consult(&actor, question, async { Ok(None) });
        self.effect("approval", id.into(), asked).await
    }

    /// Makes every send, present or later, return [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.commons.cancel.cancel();
    }

    /// Ends the run, with a status that follows from its turns: `budget_exhausted` or `waiting` if
    /// any ended so, and `failed` if one failed and none was started and answered after it.
    ///
    /// # Errors
    /// As for [`finish`](Self::finish).
    pub async fn close(self) -> Result<Summary> {
        let outcome = Outcome::new(self.status_so_far());
        self.finish(outcome).await
    }

    /// Ends the run and records its outcome. Cancelling this is like dropping the pool.
    ///
    /// # Errors
    /// When the trace could not be written, or a replay did not match its recording to the end.
    pub async fn finish(mut self, outcome: Outcome) -> Result<Summary> {
        self.cancel();
        let mut activity = self.commons.activity.subscribe();
        let idle = async {
            drop(activity.wait_for(|activity| activity.running == 0).await);
            self.commons.backends.acknowledged().await;
        };
        // A send that outlasts this is left in doubt, and so charged its whole hold.
        let _ = tokio::time::timeout(WIND_DOWN, idle).await;

        let seam = &self.commons.seam;
        let verdict = seam.verify_end(&outcome);
        let summary = self.record_end(outcome);
        self.ended = true;
        let synced = self.commons.seam.sync().await;
        synced.and(self.commons.seam.close()).and(verdict).map(|()| summary)
    }

    fn status_so_far(&self) -> Status {
        match self.commons.cancel.is_cancelled() {
            true => Status::Cancelled,
            false => self.commons.activity.borrow().status,
        }
    }

    fn record_end(&self, Outcome { status, output, error }: Outcome) -> Summary {
        let spend = self.spent() + self.account().held();
        let redact = |text: String| self.commons.runtime.redact(&text).into_owned();
        let finished = RunFinished::new(status, output.map(redact), error.map(redact), spend);
        self.commons.seam.conclude(Event::RunFinished(finished));
        *lock(&self.commons.span) = Span::none();
        let trace = self.trace().map(Path::to_owned);
        Summary { run_id: self.run_id().to_owned(), status, spend, trace }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if !self.ended {
            let activity = *self.commons.activity.borrow();
            let cut_short =
                activity.running > 0 || activity.last_was_abandoned || std::thread::panicking();
            let status = if cut_short { Status::Cancelled } else { self.status_so_far() };
            self.cancel();
            self.record_end(Outcome::new(status));
        }
        // Their tools may hold sessions, which hold the commons.
        lock(&self.commons.agents).clear();
        if let Err(error) = self.commons.seam.close()
            && !self.ended
        {
            tracing::warn!(%error, "the trace of a dropped pool is incomplete");
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("run_id", &self.run_id()).finish_non_exhaustive()
    }
}
