//! Setting up a pool.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use folkmoot_channel::{MemoryChannel, MemoryStore};
use folkmoot_cognition::context::Primitive;
use folkmoot_core::approval::{Approver, Question, Response};
use folkmoot_core::budget::{Layered, MemoryLedger};
use folkmoot_core::clock::unix_ms;
use folkmoot_core::event::{Resumed, RunStarted};
use folkmoot_core::journal::Mode;
use folkmoot_core::{
    Budget, Channel, Enforcement, Error, Event, Hook, Ledger, Media, Observer, Record, Result,
    Store, Tape,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Pool;
use crate::account::Account;
use crate::instance::{Defaults, PoolState};
use crate::journal::JournalWriter;
use crate::replay::{Playback, Replayer};
use crate::run::RunState;
use crate::runtime::Runtime;
use crate::shared::Shared;
use crate::spans;

/// Sets up a [`Pool`]. [`Runtime::collaborate`] makes one.
#[must_use]
pub struct PoolBuilder {
    runtime: Runtime,
    name: Option<String>,
    run_id: Option<String>,
    input: Value,
    attachments: Vec<Media>,
    budget: Option<Budget>,
    parent: Option<Arc<dyn Ledger>>,
    outer: Vec<Arc<dyn Ledger>>,
    defaults: Defaults,
    approver: Option<Arc<dyn Approver>>,
    responses: HashMap<String, Response>,
    channel: Option<Arc<dyn Channel>>,
    store: Option<Arc<dyn Store>>,
    has_blank_backends: bool,
    tape: Tape,
    observers: Vec<Arc<dyn Observer>>,
}

impl Runtime {
    /// Starts to set up a pool.
    pub fn collaborate(&self) -> PoolBuilder {
        PoolBuilder {
            defaults: Defaults {
                model: None,
                cognition: self.0.cognition.clone(),
                hooks: Vec::new(),
                enforcement: Enforcement::default(),
                max_depth: 4,
            },
            approver: None,
            responses: HashMap::new(),
            has_blank_backends: false,
            runtime: self.clone(),
            name: None,
            run_id: None,
            input: Value::Null,
            attachments: Vec::new(),
            budget: None,
            parent: None,
            outer: Vec::new(),
            channel: None,
            store: None,
            tape: Tape::default(),
            observers: Vec::new(),
        }
    }
}

impl PoolBuilder {
    /// Names the run in its trace.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gives a new run this id, of ASCII letters and digits, in place of a random one.
    pub fn run_id(self, run_id: impl Into<String>) -> Self {
        Self { run_id: Some(run_id.into()), ..self }
    }

    /// Stores in the trace whatever your code needs to start this run again.
    pub fn input(self, input: Value) -> Self {
        Self { input, ..self }
    }

    /// Stores images and PDFs with a new run's [`input`](Self::input). A trace holds each file once,
    /// however often it is sent.
    pub fn attachments(self, media: impl IntoIterator<Item = Media>) -> Self {
        Self { attachments: media.into_iter().collect(), ..self }
    }

    /// Sets the caps. The default is none, or on a recording those that it ended with.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Carves the pool's budget from another pool's, so that its spend counts there too.
    pub fn within(self, parent: &Account) -> Self {
        Self { parent: Some(Arc::clone(&parent.ledger)), ..self }
    }

    /// Takes every hold in `ledger` too, such as a budget that many machines share. It can be
    /// given several. What a resume or a replay hands back is not charged there again.
    pub fn within_ledger(mut self, ledger: Arc<dyn Ledger>) -> Self {
        self.outer.push(ledger);
        self
    }

    /// Sets the model of agents that name none. The default is the runtime's, or on a recording
    /// the one that it ended with.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.defaults.model = Some(model.into());
        self
    }

    /// Sets what models may do with their own context, where their agent does not say. The default
    /// is the runtime's list.
    pub fn cognition(mut self, primitives: impl IntoIterator<Item = Primitive>) -> Self {
        self.defaults.cognition = crate::agent::distinct(primitives);
        self
    }

    /// Adds a hook to every agent.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.defaults.hooks.push(Arc::new(hook));
        self
    }

    /// Sets what follows from a hook's objection, where an agent does not say. The default is `log`.
    pub fn enforcement(mut self, mode: Enforcement) -> Self {
        self.defaults.enforcement = mode;
        self
    }

    /// Sets who approves tool calls and answers questions. Without one, a send that needs either
    /// ends in [`Error::Waiting`].
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.approver = Some(Arc::new(approver));
        self
    }

    /// Gives a resumed run the response to a question that it stopped for.
    pub fn respond(mut self, question: &Question, response: Response) -> Self {
        self.responses.insert(question.id.clone(), response);
        self
    }

    /// Sets how deep sub-agents may nest. The default is 4.
    pub fn max_depth(mut self, depth: u32) -> Self {
        self.defaults.max_depth = depth;
        self
    }

    /// Sets the channel's back end. The default is in memory.
    pub fn channel(self, channel: impl Channel) -> Self {
        Self { channel: Some(Arc::new(channel)), ..self }
    }

    /// Uses a channel in memory that keeps only the latest `messages` in its history.
    pub fn history_limit(self, messages: usize) -> Self {
        self.channel(MemoryChannel::new().history_limit(messages))
    }

    /// Sets the store's back end. The default is in memory.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Says that a fork's lasting channel and store are its own and still empty, so that it must
    /// put there what its reused steps sent and stored.
    #[doc(hidden)]
    pub fn blank_backends(self, has_blank_backends: bool) -> Self {
        Self { has_blank_backends, ..self }
    }

    /// Records to this tape, or replays, resumes or forks what is on it.
    pub fn tape(self, tape: Tape) -> Self {
        Self { tape, ..self }
    }

    /// Adds something that is told of every record, and of text as it arrives.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.push(Arc::new(observer));
        self
    }

    /// Opens the pool and starts its trace. Its wall time starts now.
    ///
    /// # Errors
    /// When the journal cannot be created.
    pub fn open(self) -> Result<Pool> {
        let Tape { mode, mut journal, mut records, .. } = self.tape;
        let is_new = matches!(mode, Mode::Record | Mode::Fork(_));
        let recorded = if is_new { None } else { Some(settings_at_end(&records)?) };
        let run_id = recorded
            .as_ref()
            .map(|it| it.run_id.clone())
            .or(self.run_id)
            .unwrap_or_else(new_run_id);
        let budget = self.budget.or(recorded.as_ref().map(|it| it.budget)).unwrap_or_default();
        let model =
            self.defaults.model.clone().or(recorded.as_ref().and_then(|it| it.model.clone()));
        let model = model.or_else(|| self.runtime.0.default_model.clone());
        let own = match &self.parent {
            Some(parent) => parent.carve(budget),
            None => Arc::new(MemoryLedger::new(budget)),
        };
        let layer = |own, outer| Arc::new(Layered::new(own, outer)) as Arc<dyn Ledger>;
        let account = Account::root(self.outer.into_iter().fold(own, layer));
        let span = Mutex::new(spans::run(&run_id, self.name.as_deref()));

        let mut resumed = None;
        match (&mode, &recorded) {
            (Mode::Replay, _) => {}
            (_, Some(recorded)) => {
                let input = if self.input == recorded.input { Value::Null } else { self.input };
                resumed = Some(Resumed::new(0, budget, model.clone(), Vec::new(), input));
            }
            (_, None) => {
                let parent =
                    if let Mode::Fork(parent) = &mode { Some(parent.clone()) } else { None };
                let reused = parent.as_ref().map(|it| Playback::reused_by_fork(records, it.step));
                let mut started = RunStarted::new(
                    run_id.clone(),
                    self.name,
                    budget,
                    model.clone(),
                    parent,
                    self.input,
                );
                started.attachments = self.attachments;
                records = vec![Record::new(1, unix_ms(), None, Event::RunStarted(started))];
                records.extend(reused.into_iter().flatten());
                if let (None, Some(recorder)) = (&journal, &self.runtime.0.recorder) {
                    journal = Some(recorder.start(&run_id)?);
                }
            }
        }
        if let Some(journal) = journal.as_ref().filter(|_| resumed.is_none()) {
            // A replay writes its own ending.
            let is_ending = |it: &&Record| {
                matches!(it.event, Event::RunFinished(_)) && Some(*it) == records.last()
            };
            records.iter().filter(|it| !is_ending(it)).for_each(|record| journal.append(record));
        }

        let journal = Arc::new(JournalWriter::new(journal, self.observers, &records));
        let channel = self.channel.unwrap_or_else(|| Arc::new(MemoryChannel::new()));
        let store = self.store.unwrap_or_else(|| Arc::new(MemoryStore::new()));
        let shared =
            Shared::prepare((channel, store), self.has_blank_backends, (&run_id, &records));
        let replayer = if mode == Mode::Record {
            records.iter().for_each(|record| journal.show(record));
            None
        } else {
            let has_other_caps = recorded.is_some_and(|it| it.budget != budget);
            let playback =
                Playback::new(records, &mode, resumed, has_other_caps, Arc::clone(&account.ledger));
            Some(Replayer::new(playback, Arc::clone(&journal), mode == Mode::Replay))
        };
        let cancel = CancellationToken::new();
        let run = Arc::new(RunState {
            id: run_id.into(),
            runtime: self.runtime,
            account,
            journal,
            replayer,
            drain: cancel.child_token(),
            cancel,
            approver: self.approver,
            responses: self.responses,
            span,
            activity: Default::default(),
            warnings: Mutex::default(),
        });
        let (shared, defaults) =
            (Arc::new(shared(Arc::clone(&run))), Defaults { model, ..self.defaults });
        Ok(Pool::new(PoolState {
            account: run.account.clone(),
            run,
            shared,
            defaults: Arc::new(defaults),
            nesting: None,
            callees: Mutex::default(),
            used_paths: Mutex::default(),
            specs: Default::default(),
        }))
    }
}

/// How a recorded run started, with the caps, model and input of its latest resume.
fn settings_at_end(records: &[Record]) -> Result<RunStarted> {
    let Some(Event::RunStarted(started)) = records.first().map(|record| &record.event) else {
        return Err(Error::Invalid("the recording holds no run; start a new one".to_owned()));
    };
    let mut started = started.clone();
    records.iter().for_each(|record| started.apply(&record.event));
    Ok(started)
}

/// An id that is random from its first character, so that a short prefix is unique.
#[doc(hidden)]
pub fn new_run_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder").field("budget", &self.budget).finish_non_exhaustive()
    }
}
