//! Named sessions that share one budget, one channel and one store.

mod builder;
mod scope;

use std::collections::HashMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::event::{Note, RunFinished};
use folkmoot_core::journal::StopRequest;
use folkmoot_core::{Error, Event, Media, Result, Spend, Status};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::Span;

pub use self::builder::{PoolBuilder, new_run_id};
pub use self::scope::Scope;
use crate::account::Account;
use crate::agent::Agent;
use crate::instance::{AgentInstance, Callee, PoolState};
use crate::journal::Origin;
use crate::outcome::{Outcome, Summary};
use crate::outside::OutsideBooks;
use crate::replay::Replayer;
use crate::run::{Activity, RunState};
use crate::session::Session;
use crate::shared::{PoolChannel, PoolStore};

/// How long closing waits for cancelled sends. Only one that nobody polls takes this long.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// One run: named sessions that share a budget, a channel and a store.
///
/// Closing or dropping it cancels its work, which ends the child processes of its tools, and
/// completes its trace. Prefer [`close`](Self::close), which does not block and reports a trace
/// that could not be written or a replay that differed.
pub struct Pool {
    state: Arc<PoolState>,
    sessions: Mutex<HashMap<Arc<str>, Session>>,
    ended: bool,
}

impl Pool {
    fn new(state: PoolState) -> Self {
        serve_other_processes(&state.run);
        Self { state: Arc::new(state), sessions: Mutex::default(), ended: false }
    }

    fn run(&self) -> &RunState {
        &self.state.run
    }

    /// Adds an agent. Nothing is sent until its session is.
    ///
    /// # Errors
    /// When its name or one of its tools' names is taken, its model is unknown or not set up, or
    /// a dollar cap applies and the model has no price.
    pub fn add(&self, agent: Agent) -> Result<Session> {
        let instance = self.admit(agent)?;
        self.state.shared.register(&instance.agent.name);
        if let Some(replayer) = &self.run().replayer {
            replayer.enrol(&instance.path, &instance.account.ledger);
        }
        instance.announce();
        let (name, session) = (Arc::clone(&instance.agent.name), Session::new(instance));
        self.sessions.lock().insert(name, session.clone());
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

    /// Checks all that [`add`](Self::add) would but its name, and that its model takes `attachments`.
    /// Nothing is added or recorded.
    pub fn check(&self, agent: Agent, attachments: &[Media]) -> Result<()> {
        Session::new(self.instance_of(agent)?).check_attachments(attachments)
    }

    fn instance_of(&self, agent: Agent) -> Result<Arc<AgentInstance>> {
        let instance = AgentInstance::new(Arc::clone(&self.state), agent)?;
        instance.check_subagents().map(|()| instance)
    }

    fn admit(&self, agent: Agent) -> Result<Arc<AgentInstance>> {
        let instance = self.instance_of(agent)?;
        let agent = Arc::clone(&instance.agent);
        self.name_callee(Arc::clone(&agent.name), Callee::Agent(agent)).map(|()| instance)
    }

    fn name_callee(&self, name: Arc<str>, callee: Callee) -> Result<()> {
        match self.state.callees.lock().entry(name) {
            Entry::Vacant(free) => {
                free.insert(callee);
                Ok(())
            }
            Entry::Occupied(taken) => {
                Err(Error::Invalid(format!("two agents are called `{}`; rename one", taken.key())))
            }
        }
    }

    /// The session of the agent called `name`.
    pub fn session(&self, name: &str) -> Option<Session> {
        self.sessions.lock().get(name).cloned()
    }

    /// The channel.
    pub fn channel(&self) -> PoolChannel {
        PoolChannel::new(Arc::clone(&self.state.shared))
    }

    /// The store. In concurrent tasks prefer [`Session::store`], which a replay can tell apart.
    pub fn store(&self) -> PoolStore {
        PoolStore::new(Arc::clone(&self.state.shared), None)
    }

    /// The pool's budget, to read or to carve from.
    pub fn account(&self) -> &Account {
        &self.state.account
    }

    /// What has been charged so far, across resumes.
    pub fn spent(&self) -> Spend {
        self.account().spent()
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run().id
    }

    /// The file that the trace is written to.
    pub fn trace(&self) -> Option<&Path> {
        self.run().journal.journal()?.path()
    }

    /// Leaves a remark in the trace, such as a decision and its reason.
    pub fn note(&self, kind: impl Into<String>, data: Value) {
        let (run, data) = (self.run(), self.run().runtime.redact_json(data));
        let scope = self.state.nesting.as_ref().map(|nesting| &nesting.path);
        run.remark(&run.origin(scope), Event::Note(Note::new(kind.into(), data)));
    }

    /// Does something of your own that touches the world, such as running a build, and records its
    /// result. A replay, a resume or a fork hands that result back, and does not start `work`.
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
        self.state.shared.effect(name.into(), input, work).await
    }

    /// Asks the approver for a yes or no, in the name of the orchestrating code. `id` must tell
    /// this question from the run's others. Safe to cancel.
    ///
    /// # Errors
    /// [`Error::Waiting`] if nobody responds. A resume can bring the response.
    pub async fn ask_approval(&self, id: &str, text: impl Into<String>) -> Result<Response> {
        let text = self.run().runtime.redact(&text.into()).into_owned();
        let question = Question::new(id.to_owned(), "orchestrator".to_owned(), text, true, None);
        let (run, origin) = (self.run(), self.run().origin(None));
        let asked = run
            .consult(|event| drop(run.journal.write(&origin, event)), question, async { Ok(None) });
        self.effect("approval", id.into(), asked).await
    }

    /// The books of a program that asks models itself, and is called `name` in the trace. Run the
    /// program in an [effect](Self::effect).
    #[doc(hidden)]
    pub fn outside_books(&self, name: &str) -> OutsideBooks {
        let (run, ledger) = (Arc::clone(&self.state.run), Arc::clone(&self.account().ledger));
        OutsideBooks::new(run, ledger, name.to_owned(), None)
    }

    /// Makes every send, present or later, return [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.run().cancel.cancel();
    }

    /// Lets the model calls and tools that are under way finish, at their real cost, and starts
    /// nothing new. A send that needs more returns [`Error::Cancelled`].
    pub fn drain(&self) {
        self.run().drain.cancel();
    }

    /// Runs `code`, which must be all that uses the pool, and must wait for nothing but the pool: no
    /// timer, task or I/O of its own outside an [effect](Self::effect). The ready-made patterns are such code.
    ///
    /// On a recording the pool then knows when the code can go no further, so a divergence is
    /// reported at once and for certain. For other code it can only be suspected, after some seconds.
    pub async fn drive<F: Future>(&self, code: F) -> F::Output {
        match &self.run().replayer {
            Some(replayer) => replayer.drive(code).await,
            None => code.await,
        }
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
        let mut activity = self.run().activity.subscribe();
        let idle = async {
            drop(activity.wait_for(|activity| activity.running == 0).await);
            self.state.shared.acknowledged().await;
        };
        // A send that outlasts this is left in doubt, and so charged its whole hold.
        let _ = tokio::time::timeout(WIND_DOWN, idle).await;

        let verify =
            |replayer: &Replayer| replayer.verify_end(outcome.status, outcome.output.as_deref());
        let verdict = self.run().replayer.as_ref().map_or(Ok(()), verify);
        let summary = self.record_end(outcome);
        self.ended = true;
        let synced = self.run().journal.sync().await;
        synced.and(self.run().journal.close()).and(verdict).map(|()| summary)
    }

    fn status_so_far(&self) -> Status {
        match self.run().cancel.is_cancelled() {
            true => Status::Cancelled,
            false => self.run().activity.borrow().status,
        }
    }

    fn record_end(&self, Outcome { status, output, error, cause }: Outcome) -> Summary {
        let spend = self.spent() + self.account().held();
        let redact = |text: String| self.run().runtime.redact(&text).into_owned();
        let mut finished = RunFinished::new(status, output.map(redact), error.map(redact), spend);
        let last_error = self.run().activity.borrow().last_error.clone();
        let cause = cause.or(last_error.filter(|error| Status::of(error) == status));
        finished.cause = cause.map(|error| self.run().runtime.redact_error(error));
        // A resume that never went live leaves its journal as it found it.
        if self.run().is_live() || self.run().is_replay() {
            self.run().journal.write(&Origin::default(), Event::RunFinished(finished));
        }
        *self.run().span.lock() = Span::none();
        let trace = self.trace().map(Path::to_owned);
        Summary { run_id: self.run_id().to_owned(), status, spend, trace }
    }
}

/// Lets other processes watch, drain and cancel the run, if its journal is a file.
fn serve_other_processes(run: &RunState) {
    let journal = run.journal.journal().filter(|journal| journal.path().is_some()).cloned();
    if let (Some(journal), Ok(runtime)) = (journal, tokio::runtime::Handle::try_current()) {
        let (cancel, drain) = (run.cancel.clone(), run.drain.clone());
        runtime.spawn(async move {
            while cancel.run_until_cancelled(journal.stop_request()).await
                == Some(StopRequest::Drain)
            {
                drain.cancel();
            }
            cancel.cancel();
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if !self.ended {
            let is_cut_short = |it: &Activity| it.running > 0 || it.last_was_abandoned;
            let cut_short = is_cut_short(&self.run().activity.borrow()) || std::thread::panicking();
            let status = if cut_short { Status::Cancelled } else { self.status_so_far() };
            self.cancel();
            self.record_end(Outcome::new(status));
        }
        // Their tools may hold sessions, which hold the pool's state.
        self.state.callees.lock().clear();
        if self.state.nesting.is_none()
            && let Err(error) = self.run().journal.close()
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
