//! An agent in a pool.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use folkmoot_cognition::context::Include;
use folkmoot_core::event::{Cognition, Note, Pin, TurnRejected};
use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Enforcement, Error, Event, Media, Message, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::account::Account;
use crate::answer::Answer;
use crate::conversation::Conversation;
use crate::digest;
use crate::instance::AgentInstance;
use crate::saved::SavedConversation;
use crate::shared::{PoolChannel, PoolStore};
use crate::stream::{AnswerStream, Sending};
use crate::turn::{self, Input, SendKey};

/// An agent in a pool, with its own history. A clone is the same session.
///
/// Two sends on one session run one after the other. Every send is safe to cancel: the history
/// stays valid and remembers tools that already ran, and a request that was under way is charged
/// its whole hold.
#[derive(Clone)]
pub struct Session {
    instance: Arc<AgentInstance>,
    key: Option<Arc<SendKey>>,
}

impl Session {
    pub(crate) fn new(instance: Arc<AgentInstance>) -> Self {
        Self { instance, key: None }
    }

    /// The same session, whose sends a recording knows by `key` and `arguments`, and not by their
    /// words. Make a prompt from `arguments` alone, and you can reword it later: its recordings
    /// still replay and resume.
    ///
    /// ```
    /// # async fn example(critic: folkmoot_runtime::Session, draft: &str) -> folkmoot_core::Result<()> {
    /// let review = critic.keyed("review", draft).send(format!("Review this:\n{draft}")).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn keyed(&self, key: impl Into<String>, arguments: &(impl Serialize + ?Sized)) -> Self {
        let key = SendKey { name: key.into(), arguments: digest::of_json(arguments) };
        Self { instance: Arc::clone(&self.instance), key: Some(Arc::new(key)) }
    }

    /// Runs the tool loop on `input` to an answer. That is a text, a [`Message`], or a list of
    /// [`Part`](folkmoot_core::Part)s with images and PDFs among them.
    pub fn send(&self, input: impl Into<Message>) -> Sending<Answer> {
        Sending(turn::take(Arc::clone(&self.instance), Input::new(input.into(), self.key.clone())))
    }

    /// Like [`send`](Self::send), but yields text, tool and usage events on the way.
    pub fn stream(&self, input: impl Into<Message>) -> AnswerStream {
        let input = Input::new(input.into(), self.key.clone());
        AnswerStream::new(|listener| {
            Sending(turn::take(Arc::clone(&self.instance), Input { listener, ..input }))
        })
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
        let input = Input::new(input.into(), self.key.clone());
        Sending(turn::take_typed(Arc::clone(&self.instance), input, schema, read))
    }

    /// Another session of this agent, with no history and the same account, for one item or sample
    /// among many. In the trace it is `NAME/LABEL`, and it is freed when it is dropped.
    ///
    /// # Errors
    /// When this session has had a copy with that label.
    pub fn fresh(&self, label: &str) -> Result<Self> {
        let instance = self.instance.copy(label)?;
        instance.announce();
        Ok(Self::new(instance))
    }

    /// Its conversation, once sends that are under way have ended. Safe to cancel.
    pub async fn save(&self) -> SavedConversation {
        self.instance.history().await.conversation.save()
    }

    /// Checks that its model takes `attachments`, as a send does. It spends nothing.
    ///
    /// # Errors
    /// With the first file that the model does not take.
    pub fn check_attachments(&self, attachments: &[Media]) -> Result<()> {
        let check = |model| turn::check_attachments(attachments, model).map_err(Error::Invalid);
        self.instance.chain().first().map_or(Ok(()), check)
    }

    /// Says that your code cannot go on from this agent's last answer or failure. If the run then
    /// ends without completing, a resume asks the model again in place of handing that back.
    pub fn reject_last_turn(&self, reason: &str) {
        let reason = self.instance.run().runtime.redact(reason).into_owned();
        self.instance.remark(Event::TurnRejected(TurnRejected::new(reason)));
    }

    /// Whether the run's recording has another turn of this agent. It lets a pattern that has
    /// dropped a send still follow a recording of a release that made it.
    #[doc(hidden)]
    pub fn has_recorded_turn(&self) -> bool {
        self.instance.run().replayer.iter().any(|it| it.has_turn_left(&self.instance.path))
    }

    /// Whether the run is a replay, in which nothing can be sent that its recording lacks.
    #[doc(hidden)]
    pub fn is_replaying(&self) -> bool {
        self.instance.run().is_replay()
    }

    /// Keeps `pin` in every later request of this agent, through any compression, and returns its
    /// id. Text that is pinned already keeps its id. It waits for sends that are under way, and is
    /// safe to cancel.
    ///
    /// # Errors
    /// When pins would take more than their share of the window. Nothing is evicted.
    pub async fn pin(&self, mut pin: Pin) -> Result<u32> {
        let conversation = &mut self.instance.history().await.conversation;
        let turn = conversation.turns + 1;
        for id in conversation.pins().expired(turn) {
            self.change(conversation, Cognition::Expired(id));
        }
        pin.content = self.instance.run().runtime.redact(&pin.content).into_owned();
        let pin = self.instance.admit_pin(conversation, pin, turn).map_err(Error::Invalid)?;
        let id = pin.id;
        self.change(conversation, Cognition::Pinned(pin));
        Ok(id)
    }

    /// Removes a pin. Safe to cancel.
    pub async fn unpin(&self, id: u32) -> Result<()> {
        let conversation = &mut self.instance.history().await.conversation;
        conversation.pins().require(id).map_err(Error::Invalid)?;
        self.change(conversation, Cognition::Unpinned(id));
        Ok(())
    }

    /// The pins that apply to the next turn. Safe to cancel.
    pub async fn pins(&self) -> Vec<Pin> {
        let conversation = &self.instance.history().await.conversation;
        let applies = |pin: &&Pin| pin.until_turn.is_none_or(|last| last > conversation.turns);
        conversation.pins().active().iter().filter(applies).cloned().collect()
    }

    /// An earlier turn, counted from 1, whole and as text, even after compression. Safe to cancel.
    pub async fn recall(&self, turn: u32, include: Include) -> Result<String> {
        self.instance.history().await.conversation.recall(turn, include).map_err(Error::Invalid)
    }

    fn change(&self, conversation: &mut Conversation, change: Cognition) {
        let event = Event::Cognition(change);
        conversation.apply(&event);
        self.instance.remark(event);
    }

    /// Moves the conversation to another model, from its next turn on.
    ///
    /// # Errors
    /// When [`Pool::add`](crate::Pool::add) would refuse that model.
    pub fn set_model(&self, model: impl Into<String>) -> Result<()> {
        self.instance.set_model(model.into())
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.instance.agent.name
    }

    /// Its model, as `provider/model`.
    pub fn model(&self) -> String {
        self.instance.chain().first_id().to_owned()
    }

    /// The conversation as the model would see it, once sends that are under way have ended.
    /// Safe to cancel.
    pub async fn history(&self) -> Vec<Message> {
        self.instance.history().await.conversation.messages().to_vec()
    }

    /// The account that the agent is charged to.
    pub fn account(&self) -> &Account {
        &self.instance.account
    }

    /// What follows from an objection of one of its hooks.
    pub fn enforcement(&self) -> Enforcement {
        self.instance.enforcement
    }

    /// Whether [another process](folkmoot_core::remote) runs it, which is so for `remote/PROFILE`.
    pub fn is_remote(&self) -> bool {
        folkmoot_core::remote::profile_of(self.instance.chain().first_id()).is_some()
    }

    /// Marks the agent as taking part in a roundtable, until the result is dropped. Hooks are told
    /// so of its messages, and the routing hook lets them pass.
    pub fn at_roundtable(&self) -> RoundtableSeat {
        self.instance.roundtables.fetch_add(1, Ordering::Relaxed);
        RoundtableSeat(self.clone())
    }

    /// The pool's channel.
    pub fn channel(&self) -> PoolChannel {
        PoolChannel::new(Arc::clone(&self.instance.pool.shared))
    }

    /// The pool's store, used in this agent's name.
    pub fn store(&self) -> PoolStore {
        PoolStore::new(
            Arc::clone(&self.instance.pool.shared),
            Some(Arc::clone(&self.instance.agent.name)),
        )
    }

    /// Leaves a remark in the trace, in this agent's name.
    pub fn note(&self, kind: impl Into<String>, data: Value) {
        self.instance.remark(Event::Note(Note::new(
            kind.into(),
            self.instance.run().runtime.redact_json(data),
        )));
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
        self.0.instance.roundtables.fetch_sub(1, Ordering::Relaxed);
    }
}
