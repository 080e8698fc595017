//! An agent in a pool.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use folkmoot_core::event::{Cognition, Note, Pin};
use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Enforcement, Error, Event, Message, Result};
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::conversation::Conversation;
use crate::member::Member;
use crate::stream::Listener;
use crate::turn::{self, Goal};
use crate::typed::Typed;
use crate::{Account, Answer, AnswerStream, Include, PoolChannel, PoolStore};

/// An agent in a pool, with its own history. A clone is the same session.
///
/// Two sends on one session run one after the other. Every send is safe to cancel: the history
/// stays valid and remembers tools that already ran, and a request that was under way is charged
/// its whole hold.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Member>);

impl Session {
    /// Runs the tool loop on `input` to an answer.
    pub fn send(&self, input: impl Into<Message>) -> Sending<Answer> {
        self.answer(input.into(), Listener::none())
    }

    /// Like [`send`](Self::send), but yields text, tool and usage events on the way.
    pub fn stream(&self, input: impl Into<Message>) -> AnswerStream {
        AnswerStream::new(|listener| self.answer(input.into(), listener))
    }

    /// Like [`send`](Self::send), but asks for JSON in the shape of `T` and reads it.
    ///
    /// JSON is found inside prose and code fences. A reply with none that fits is sent back with
    /// the reason, up to [`Agent::repairs`](crate::Agent::repairs) times, and then [`Error::Malformed`] shows it.
    pub fn extract<T>(&self, input: impl Into<Message>) -> Sending<T>
    where
        T: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let read = |json| serde_json::from_value(json).map_err(|error| error.to_string());
        self.extract_with(input, OutputSchema::of::<T>(), read)
    }

    /// Like [`extract`](Self::extract), for a schema made at run time or a rule that a schema
    /// cannot express. What `read` returns as an error is shown to the model.
    pub fn extract_with<T: Send + 'static>(
        &self,
        input: impl Into<Message>,
        schema: OutputSchema,
        read: impl Fn(Value) -> Result<T, String> + Send + Sync + 'static,
    ) -> Sending<T> {
        let goal = Typed::new(schema, read);
        self.start(goal.instruct(input.into()), goal, Listener::none())
    }

    /// Not generic, so that the loop is compiled here and not in every crate that sends.
    fn answer(&self, input: Message, listener: Listener) -> Sending<Answer> {
        self.start(input, turn::AnyAnswer, listener)
    }

    fn start<G: Goal>(&self, input: Message, goal: G, listener: Listener) -> Sending<G::Output> {
        Sending(turn::take(Arc::clone(&self.0), input, goal, listener))
    }

    /// Keeps `pin` in every later request of this agent, through any compression, and returns its
    /// id. Text that is pinned already keeps its id. It waits for sends that are under way, and is
    /// safe to cancel.
    ///
    /// # Errors
    /// When pins would take more than their share of the window. Nothing is evicted.
    pub async fn pin(&self, mut pin: Pin) -> Result<u32> {
        let mut conversation = self.0.conversation.lock().await;
        let turn = conversation.turns() + 1;
        conversation
            .expiries(turn)
            .into_iter()
            .for_each(|expiry| self.change(&mut conversation, expiry));
        pin.content = self.0.commons.runtime.redact(&pin.content).into_owned();
        let pin = conversation
            .admit_pin(pin, turn, self.0.pin_budget(self.0.context_window()))
            .map_err(Error::Invalid)?;
        let id = pin.id;
        self.change(&mut conversation, Cognition::Pinned(pin));
        Ok(id)
    }

    /// Removes a pin. Safe to cancel.
    pub async fn unpin(&self, id: u32) -> Result<()> {
        let mut conversation = self.0.conversation.lock().await;
        conversation.require_pin(id).map_err(Error::Invalid)?;
        self.change(&mut conversation, Cognition::Unpinned(id));
        Ok(())
    }

    /// The pins that apply to the next turn. Safe to cancel.
    pub async fn pins(&self) -> Vec<Pin> {
        let conversation = self.0.conversation.lock().await;
        let applies = |pin: &&Pin| pin.until_turn.is_none_or(|last| last > conversation.turns());
        conversation.pins().iter().filter(applies).cloned().collect()
    }

    /// An earlier turn, counted from 1, whole and as text, even after compression. Safe to cancel.
    pub async fn recall(&self, turn: u32, include: Include) -> Result<String> {
        self.0.conversation.lock().await.recall(turn, include).map_err(Error::Invalid)
    }

    fn change(&self, conversation: &mut Conversation, change: Cognition) {
        conversation.apply(&change);
        self.0.remark(Event::Cognition(change));
    }

    /// Moves the conversation to another model, from its next turn on.
    ///
    /// # Errors
    /// When [`Pool::add`](crate::Pool::add) would refuse that model.
    pub fn set_model(&self, model: impl Into<String>) -> Result<()> {
        self.0.set_model(model.into())
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.0.agent.name
    }

    /// Its model, as `provider/model`.
    pub fn model(&self) -> String {
        self.0.chain().first_id().to_owned()
    }

    /// The conversation as the model would see it, once sends that are under way have ended.
    /// Safe to cancel.
    pub async fn history(&self) -> Vec<Message> {
        self.0.conversation.lock().await.messages().to_vec()
    }

    /// The account that the agent is charged to.
    pub fn account(&self) -> &Account {
        &self.0.account
    }

    /// What follows from an objection of one of its hooks.
    pub fn enforcement(&self) -> Enforcement {
        self.0.enforcement
    }

    /// Whether [another process](folkmoot_core::remote) runs it, which is so for `remote/PROFILE`.
    pub fn is_remote(&self) -> bool {
        folkmoot_core::remote::profile_of(self.0.chain().first_id()).is_some()
    }

    /// Marks the agent as taking part in a roundtable, until the result is dropped. Hooks are told
    /// so of its messages, and the routing hook lets them pass.
    pub fn at_roundtable(&self) -> RoundtableSeat {
        self.0.roundtables.fetch_add(1, Ordering::Relaxed);
        RoundtableSeat(self.clone())
    }

    /// The pool's channel.
    pub fn channel(&self) -> PoolChannel {
        PoolChannel::new(Arc::clone(&self.0.commons))
    }

    /// The pool's store, used in this agent's name.
    pub fn store(&self) -> PoolStore {
        PoolStore::new(Arc::clone(&self.0.commons), Some(Arc::clone(&self.0.agent.name)))
    }

    /// Leaves a remark in the trace, in this agent's name.
    pub fn note(&self, kind: impl Into<String>, data: Value) {
        self.0.remark(Event::Note(Note::new(kind.into(), data)));
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.name()).finish()
    }
}

/// See [`Session::at_roundtable`].
#[derive(Debug)]
#[must_use = "the agent leaves the roundtable when this is dropped"]
pub struct RoundtableSeat(Session);

impl Drop for RoundtableSeat {
    fn drop(&mut self) {
        (self.0).0.roundtables.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A send. It borrows nothing, so it can be spawned, joined or raced as it is.
#[must_use = "nothing is sent until this is awaited"]
pub struct Sending<T>(BoxFuture<'static, Result<T>>);

impl<T> Future for Sending<T> {
    type Output = Result<T>;

    fn poll(mut self: std::pin::Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Sending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").finish_non_exhaustive()
    }
}
