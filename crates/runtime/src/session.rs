//! An agent in a pool.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use folkmoot_core::event::{AgentAdded, Note};
use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Error, Event, Message, Model, Result, ToolSpec};
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::commons::Commons;
use crate::conversation::{Conversation, Preamble};
use crate::stream::Listener;
use crate::turn::{self, Goal};
use crate::typed::Typed;
use crate::{Account, Agent, Answer, AnswerStream, PoolChannel, PoolStore, lock};

/// An agent in a pool, with its own history. A clone is the same session.
///
/// Two sends on one session run one after the other. Every send is safe to cancel: the history
/// stays valid and remembers tools that already ran, and a request that was under way is charged
/// its whole hold.
#[derive(Clone)]
pub struct Session(Arc<Member>);

pub(crate) struct Member {
    pub(crate) commons: Arc<Commons>,
    pub(crate) agent: Agent,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) preamble: Preamble,
    pub(crate) account: Account,
    pub(crate) chain: Mutex<Arc<Chain>>,
    pub(crate) conversation: tokio::sync::Mutex<Conversation>,
}

/// An agent's model, then its fallbacks.
pub(crate) struct Chain {
    pub(crate) ids: Vec<String>,
    /// Empty in a replay.
    pub(crate) models: Vec<Arc<dyn Model>>,
}

impl Chain {
    fn new(
        commons: &Commons,
        first: String,
        agent: &Agent,
        account: &Account,
    ) -> Result<Arc<Self>> {
        let ids: Vec<String> = [first].into_iter().chain(agent.fallbacks.iter().cloned()).collect();
        Ok(Arc::new(Self { models: commons.models(&ids, &*account.ledger)?, ids }))
    }

    pub(crate) fn first_id(&self) -> &str {
        self.ids.first().map_or("", String::as_str)
    }
}

impl Member {
    pub(crate) fn description(&self) -> AgentAdded {
        AgentAdded::new(
            lock(&self.chain).ids.clone(),
            Arc::clone(&self.agent.system),
            Arc::clone(&self.tools),
            self.agent.temperature,
            self.agent.max_output_tokens,
        )
    }
}

impl Session {
    pub(crate) fn new(commons: Arc<Commons>, mut agent: Agent) -> Result<Self> {
        agent.validate()?;
        let name = Arc::clone(&agent.name);
        let account = agent.account.take().unwrap_or_else(|| commons.account.clone());
        if !account.is_in_same_pool(&commons.account) {
            return Err(Error::Invalid(format!(
                "agent `{name}` has an account of another pool; carve it from this pool's"
            )));
        }
        let account = agent.budget.map_or(account.clone(), |budget| account.carve(budget));
        let model =
            agent.model.clone().or_else(|| commons.default_model.clone()).ok_or_else(|| {
                Error::Invalid(format!("agent `{name}` has no model; name one, or set a default"))
            })?;
        agent.system = commons.runtime.redact(&agent.system).into();
        let tools: Arc<[ToolSpec]> = agent.tools.iter().map(|tool| tool.spec()).collect();
        Ok(Self(Arc::new(Member {
            chain: Mutex::new(Chain::new(&commons, model, &agent, &account)?),
            preamble: Preamble::new(&agent, &tools),
            conversation: Default::default(),
            commons,
            agent,
            tools,
            account,
        })))
    }

    /// Makes the agent known to the channel and the trace, once the pool has taken it.
    pub(crate) fn join(&self) {
        self.0.commons.backends.register(self.name());
        self.0.commons.seam.enrol(&self.0.agent.name, &self.0.account.ledger);
        self.remark(Event::AgentAdded(self.0.description()));
    }

    /// Runs the tool loop on `input` to an answer.
    pub fn send(&self, input: impl Into<Message>) -> Sending<Answer> {
        self.start(input.into(), turn::AnyAnswer, Listener::none())
    }

    /// Like [`send`](Self::send), but yields text, tool and usage events on the way.
    pub fn stream(&self, input: impl Into<Message>) -> AnswerStream {
        AnswerStream::new(|listener| self.start(input.into(), turn::AnyAnswer, listener))
    }

    /// Like [`send`](Self::send), but asks for JSON in the shape of `T` and reads it.
    ///
    /// JSON is found inside prose and code fences. A reply with none that fits is sent back with
    /// the reason, up to [`Agent::repairs`] times, and then [`Error::Malformed`] shows it.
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

    fn start<G: Goal>(&self, input: Message, goal: G, listener: Listener) -> Sending<G::Output> {
        // Taken now, so that a send that a tool spawns still belongs to that tool's call.
        let actor = self.0.commons.seam.actor(Some(&self.0.agent.name));
        let member = Arc::clone(&self.0);
        Sending(Box::pin(async move { turn::take(&member, actor, input, goal, listener).await }))
    }

    /// Moves the conversation to another model, from its next turn on.
    ///
    /// # Errors
    /// When [`Pool::add`](crate::Pool::add) would refuse that model.
    pub fn set_model(&self, model: impl Into<String>) -> Result<()> {
        let Member { commons, agent, account, chain, .. } = &*self.0;
        *lock(chain) = Chain::new(commons, model.into(), agent, account)?;
        self.remark(Event::AgentAdded(self.0.description()));
        Ok(())
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.0.agent.name
    }

    /// Its model, as `provider/model`.
    pub fn model(&self) -> String {
        lock(&self.0.chain).first_id().to_owned()
    }

    /// The conversation, once sends that are under way have ended. Safe to cancel.
    pub async fn history(&self) -> Vec<Message> {
        self.0.conversation.lock().await.messages().to_vec()
    }

    /// The account that the agent is charged to.
    pub fn account(&self) -> &Account {
        &self.0.account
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
        self.remark(Event::Note(Note::new(kind.into(), data)));
    }

    fn remark(&self, event: Event) {
        let seam = &self.0.commons.seam;
        seam.remark(&seam.actor(Some(&self.0.agent.name)), event);
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.name()).finish()
    }
}

/// A send. It borrows nothing, so it can be spawned, joined or raced as it is.
#[must_use = "nothing is sent until this is awaited"]
pub struct Sending<T>(BoxFuture<'static, Result<T>>);

impl<T> Future for Sending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Sending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").finish_non_exhaustive()
    }
}
