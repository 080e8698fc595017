//! Setting up a pool.

use std::fmt;
use std::sync::{Arc, Mutex};

use folkmoot_channel::{MemoryChannel, MemoryStore};
use folkmoot_core::approval::{Approver, Question, Response};
use folkmoot_core::budget::{Layered, MemoryLedger};
use folkmoot_core::event::{Resumed, RunStarted};
use folkmoot_core::journal::Mode;
use folkmoot_core::{
    Budget, Channel, Enforcement, Error, Event, Hook, Ledger, Observer, Result, Store, Tape,
};
use serde_json::Value;

use crate::commons::{Commons, Defaults};
use crate::seam::Seam;
use crate::shared::Backends;
use crate::{Account, Pool, Primitive, Runtime, spans};

/// Sets up a [`Pool`]. [`Runtime::collaborate`] makes one.
#[must_use]
pub struct PoolBuilder {
    runtime: Runtime,
    name: Option<String>,
    run_id: Option<String>,
    input: Value,
    budget: Option<Budget>,
    parent: Option<Arc<dyn Ledger>>,
    outer: Vec<Arc<dyn Ledger>>,
    defaults: Defaults,
    channel: Option<Arc<dyn Channel>>,
    store: Option<Arc<dyn Store>>,
    tape: Tape,
    observers: Vec<Arc<dyn Observer>>,
}

impl PoolBuilder {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            defaults: Defaults {
                model: None,
                cognition: runtime.0.cognition.clone(),
                hooks: Vec::new(),
                enforcement: Enforcement::default(),
                approver: None,
                responses: Default::default(),
                max_depth: 4,
            },
            runtime,
            name: None,
            run_id: None,
            input: Value::Null,
            budget: None,
            parent: None,
            outer: Vec::new(),
            channel: None,
            store: None,
            tape: Tape::default(),
            observers: Vec::new(),
        }
    }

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
        self.defaults.approver = Some(Arc::new(approver));
        self
    }

    /// Gives a resumed run the response to a question that it stopped for.
    pub fn respond(mut self, question: &Question, response: Response) -> Self {
        self.defaults.responses.insert(question.id.clone(), response);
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
    pub fn open(mut self) -> Result<Pool> {
        let recorded = Recorded::on(&self.tape)?;
        let run_id = recorded.run_id.or(self.run_id).unwrap_or_else(new_run_id);
        let budget = self.budget.or(recorded.budget).unwrap_or_default();
        let model = self
            .defaults
            .model
            .take()
            .or(recorded.model)
            .or_else(|| self.runtime.0.default_model.clone());
        let own = match &self.parent {
            Some(parent) => parent.carve(budget),
            None => Arc::new(MemoryLedger::new(budget)),
        };
        let layer = |own, outer| Arc::new(Layered::new(own, outer)) as Arc<dyn Ledger>;
        let account = Account::root(self.outer.into_iter().fold(own, layer));

        let started = |parent, input| {
            let (name, model) = (self.name.clone(), model.clone());
            Event::RunStarted(RunStarted::new(run_id.clone(), name, budget, model, parent, input))
        };
        let opening = match &self.tape.mode {
            Mode::Replay => None,
            Mode::Resume(from) => {
                let kept = self.tape.timeline.last().map_or(0, |record| record.seq);
                let carried = from.carried.clone();
                Some(Event::Resumed(Resumed::new(kept, budget, model.clone(), carried, self.input)))
            }
            Mode::Fork(parent) => Some(started(Some(parent.clone()), self.input)),
            _ => Some(started(None, self.input)),
        };
        if let (None, Some(Event::RunStarted(_)), Some(recorder)) =
            (&self.tape.journal, &opening, &self.runtime.0.recorder)
        {
            self.tape.journal = Some(recorder.start(&run_id)?);
        }

        let span = spans::run(&run_id, self.name.as_deref());
        let seam = Seam::new(run_id, self.tape, self.observers, &account.ledger, opening);
        let backends = Backends::new(
            self.channel.unwrap_or_else(|| Arc::new(MemoryChannel::new())),
            self.store.unwrap_or_else(|| Arc::new(MemoryStore::new())),
            seam.has_timeline(),
        );
        Ok(Pool::new(Commons {
            runtime: self.runtime,
            account,
            defaults: Defaults { model, ..self.defaults },
            agents: Mutex::default(),
            catalogue: Default::default(),
            seam,
            backends,
            cancel: Default::default(),
            span: Mutex::new(span),
            activity: Default::default(),
        }))
    }
}

/// The settings that a recording ended with.
#[derive(Default)]
struct Recorded {
    run_id: Option<String>,
    budget: Option<Budget>,
    model: Option<String>,
}

impl Recorded {
    fn on(tape: &Tape) -> Result<Self> {
        let mut recorded = Self::default();
        for record in &tape.timeline {
            let (budget, model) = match &record.event {
                Event::RunStarted(started) => {
                    recorded.run_id = Some(started.run_id.clone());
                    (started.budget, &started.model)
                }
                Event::Resumed(resumed) => (resumed.budget, &resumed.model),
                _ => continue,
            };
            (recorded.budget, recorded.model) = (Some(budget), model.clone());
        }
        if let Mode::Resume(from) = &tape.mode {
            recorded.budget = Some(from.budget);
        }
        if recorded.run_id.is_none() && matches!(tape.mode, Mode::Replay | Mode::Resume(_)) {
            return Err(Error::Invalid("the recording holds no run; start a new one".to_owned()));
        }
        Ok(recorded)
    }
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
