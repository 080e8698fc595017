//! Keeping the books of another program's requests to models.

mod conversation;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use folkmoot_core::budget::{Ask, Grant};
use folkmoot_core::event::{EffectId, Exchanged, Prompt};
use folkmoot_core::model::Delta;
use folkmoot_core::outside::{Booking, Books};
use folkmoot_core::{Budget, BudgetExhausted, Error, Event, Ledger, Reply, Result, async_trait};
use parking_lot::Mutex;

use self::conversation::Conversation;
use crate::journal::Origin;
use crate::run::RunState;

/// With this many conversations, a new one takes the place of one that is idle.
const MANY_CONVERSATIONS: usize = 32;

/// The books of one run of a program. Dropping it charges the requests under way in full.
#[doc(hidden)]
#[derive(Debug)]
pub struct OutsideBooks(Shared);

#[derive(Clone)]
struct Shared(Arc<Program>);

struct Program {
    run: Arc<RunState>,
    ledger: Arc<dyn Ledger>,
    /// What its first conversation is called in the trace.
    path: String,
    within: Option<EffectId>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// None is left once the books are closed.
    conversations: Vec<Conversation>,
    is_closed: bool,
    refused_by: Option<BudgetExhausted>,
    cut_by: Option<BudgetExhausted>,
}

// Requests and tool contexts promise this, and parking_lot's locks do not imply it.
impl UnwindSafe for Shared {}
impl RefUnwindSafe for Shared {}

impl OutsideBooks {
    pub(crate) fn new(
        run: Arc<RunState>,
        ledger: Arc<dyn Ledger>,
        path: String,
        within: Option<EffectId>,
    ) -> Self {
        Self(Shared(Arc::new(Program { run, ledger, path, within, state: Mutex::default() })))
    }

    /// What the meter fills in.
    pub fn books(&self) -> Arc<dyn Books> {
        Arc::new(self.0.clone())
    }

    /// The cap that refused a request, if one did.
    pub fn refused_by(&self) -> Option<BudgetExhausted> {
        self.0.0.state.lock().refused_by
    }

    /// The cap whose lower output limit the latest reply ran into, if it did.
    pub fn cut_by(&self) -> Option<BudgetExhausted> {
        self.0.0.state.lock().cut_by
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.0.0.state.lock().conversations.is_empty()
    }
}

impl Drop for OutsideBooks {
    fn drop(&mut self) {
        let mut state = self.0.0.state.lock();
        state.is_closed = true;
        state.conversations.drain(..).for_each(Conversation::close);
    }
}

impl Program {
    fn origin(&self, number: usize) -> Origin {
        let path =
            if number == 0 { self.path.clone() } else { format!("{} ({})", self.path, number + 1) };
        match self.within.clone() {
            Some(call) => Origin::within_effect(&self.run.id, path.into(), call),
            None => Origin::of(path.into()),
        }
    }

    /// The conversation that `prompt` goes on with, else one that it can take over, else a new one.
    fn conversation_for(&self, conversations: &mut Vec<Conversation>, prompt: &Prompt) -> usize {
        let idle = || conversations.iter().enumerate().filter(|(_, it)| it.is_idle());
        let continued =
            idle().filter(|(_, it)| it.is_continued_by(prompt)).max_by_key(|(_, it)| it.len());
        let finished = || idle().find(|(_, it)| it.is_finished() && it.has_setup_of(prompt));
        let shortest = || {
            idle()
                .min_by_key(|(_, it)| it.len())
                .filter(|_| conversations.len() >= MANY_CONVERSATIONS)
        };
        let found = continued.or_else(finished).or_else(shortest).map(|(number, _)| number);
        found.unwrap_or_else(|| {
            conversations
                .push(Conversation::new(Arc::clone(&self.run), self.origin(conversations.len())));
            conversations.len() - 1
        })
    }
}

impl Books for Shared {
    fn caps(&self) -> Budget {
        self.0.ledger.budget()
    }

    fn begin(&self, prompt: Prompt) -> Box<dyn Booking> {
        let (program, mut state) = (Arc::clone(&self.0), self.0.state.lock());
        if state.is_closed {
            return Box::new(Request { program, conversation: 0, effect: 0, reported_start: None });
        }
        let conversation = program.conversation_for(&mut state.conversations, &prompt);
        let (effect, reported_start) = state.conversations[conversation].request(prompt);
        Box::new(Request { program, conversation, effect, reported_start })
    }

    fn record(&self, mut exchanged: Exchanged) {
        exchanged.body = self.0.run.runtime.redact(&exchanged.body).into_owned();
        self.0.run.journal.write(&Origin::default(), Event::Exchanged(exchanged));
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Books").field(&self.0.path).finish()
    }
}

struct Request {
    program: Arc<Program>,
    conversation: usize,
    effect: u64,
    reported_start: Option<(usize, u64)>,
}

impl Request {
    /// `None` once the request has been finished, or the books closed.
    fn with_conversation<T>(&self, work: impl FnOnce(&mut Conversation) -> T) -> Option<T> {
        let mut state = self.program.state.lock();
        state.conversations.get_mut(self.conversation).filter(|it| it.awaits(self.effect)).map(work)
    }
}

#[async_trait]
impl Booking for Request {
    fn reported_start(&self) -> Option<(usize, u64)> {
        self.reported_start
    }

    fn has_room_for(&self, ask: &Ask) -> bool {
        self.program.ledger.has_room_for(ask)
    }

    async fn hold(&self, ask: Ask) -> Result<Grant> {
        let Program { run, ledger, .. } = &*self.program;
        let on_wait = || self.with_conversation(|it| it.waits(&ask)).unwrap_or_default();
        let mut hold = Some(run.unless_draining(ledger.hold(ask, &on_wait)).await??);
        let grant = self.with_conversation(|it| hold.take().map(|hold| it.start(hold))).flatten();
        hold.into_iter().for_each(folkmoot_core::budget::Hold::release);
        run.journal.flush().await?;
        self.with_conversation(Conversation::may_be_sent).and(grant).ok_or(Error::Cancelled)
    }

    fn stream(&self, delta: Delta<'_>) {
        self.with_conversation(|it| it.stream(delta));
    }

    fn finish(&self, outcome: Result<Reply>, exchanged: Option<Exchanged>) {
        let refused_by = match &outcome {
            Err(Error::Budget(refusal)) => Some(*refusal),
            _ => None,
        };
        let is_reply = outcome.is_ok();
        let Some(cut_by) = self.with_conversation(|it| it.finish(outcome, exchanged)) else {
            return;
        };
        let mut state = self.program.state.lock();
        state.refused_by = state.refused_by.or(refused_by);
        if is_reply {
            state.cut_by = cut_by;
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.with_conversation(|it| it.finish(Err(Error::Cancelled), None));
    }
}
