//! A pool's channel and store, as its users see them: every operation passes the seam.

mod backends;
mod effect;

use std::fmt;
use std::sync::Arc;

use folkmoot_core::event::{SharedOp, SharedOutcome};
use folkmoot_core::shared::Draft;
use folkmoot_core::{ChannelMessage, Error, Result};
use serde_json::Value;

use self::backends::perform;
pub(crate) use self::backends::{Backends, redo};
pub(crate) use self::effect::effect;
use crate::commons::Commons;
use crate::seam::damaged;

/// JSON readers stop at 128 levels, and a value must leave room for the record around it.
const MAX_VALUE_DEPTH: usize = 100;

/// Messages between the agents of a pool. Every method is safe to cancel.
///
/// An agent's model sees nothing of its inbox until your code puts it in a prompt.
#[derive(Clone)]
pub struct PoolChannel(Arc<Commons>);

impl PoolChannel {
    pub(crate) fn new(commons: Arc<Commons>) -> Self {
        Self(commons)
    }

    /// Delivers a message.
    ///
    /// # Errors
    /// When its recipient is no agent of the pool.
    pub async fn send(&self, draft: Draft) -> Result<ChannelMessage> {
        match perform(&self.0, Some(draft.sender.as_str().into()), SharedOp::Send { draft }).await?
        {
            SharedOutcome::Sent(message) => Ok(message),
            _ => Err(damaged()),
        }
    }

    /// Delivers `content` to every agent but `sender`.
    pub async fn broadcast(
        &self,
        sender: &str,
        content: impl Into<String>,
    ) -> Result<ChannelMessage> {
        self.send(Draft::broadcast(sender, content)).await
    }

    /// Takes all that is in the inbox of `name`, without waiting.
    pub async fn receive(&self, name: &str) -> Result<Vec<ChannelMessage>> {
        self.messages(Some(name), SharedOp::Receive { name: name.to_owned(), wait: false }).await
    }

    /// Like [`receive`](Self::receive), but waits until there is a message, the pool is cancelled
    /// or its time runs out.
    pub async fn wait(&self, name: &str) -> Result<Vec<ChannelMessage>> {
        self.messages(Some(name), SharedOp::Receive { name: name.to_owned(), wait: true }).await
    }

    /// The messages that were sent, oldest first, as far as the history limit keeps them.
    pub async fn history(&self) -> Result<Vec<ChannelMessage>> {
        self.messages(None, SharedOp::History).await
    }

    async fn messages(&self, agent: Option<&str>, op: SharedOp) -> Result<Vec<ChannelMessage>> {
        match perform(&self.0, agent.map(Arc::from), op).await? {
            SharedOutcome::Messages(messages) => Ok(messages),
            _ => Err(damaged()),
        }
    }
}

/// JSON values that all agents of a pool can read and write. Every method is safe to cancel.
///
/// A value may be nested 100 levels deep.
#[derive(Clone)]
pub struct PoolStore {
    commons: Arc<Commons>,
    agent: Option<Arc<str>>,
}

impl PoolStore {
    pub(crate) fn new(commons: Arc<Commons>, agent: Option<Arc<str>>) -> Self {
        Self { commons, agent }
    }

    /// The value under `key`.
    pub async fn get(&self, key: &str) -> Result<Option<Value>> {
        match self.perform(SharedOp::Get { key: key.to_owned() }).await? {
            SharedOutcome::Found(value) => Ok(Some(value)),
            SharedOutcome::Missing => Ok(None),
            _ => Err(damaged()),
        }
    }

    /// Puts `value` under `key`.
    pub async fn set(&self, key: &str, value: impl Into<Value>) -> Result<()> {
        let value = shallow(value.into())?;
        self.change(SharedOp::Set { key: key.to_owned(), value }).await.map(drop)
    }

    /// Removes `key`, and says whether it was there.
    pub async fn delete(&self, key: &str) -> Result<bool> {
        self.change(SharedOp::Delete { key: key.to_owned() }).await
    }

    /// All keys, sorted.
    pub async fn keys(&self) -> Result<Vec<String>> {
        match self.perform(SharedOp::Keys).await? {
            SharedOutcome::Keys(keys) => Ok(keys),
            _ => Err(damaged()),
        }
    }

    /// Puts `value` under `key` if it holds `expected`, where `None` means that it is absent, and
    /// says whether it did.
    pub async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<Value>,
        value: impl Into<Value>,
    ) -> Result<bool> {
        let (expected, value) = (expected.map(shallow).transpose()?, shallow(value.into())?);
        self.change(SharedOp::CompareAndSwap { key: key.to_owned(), expected, value }).await
    }

    async fn change(&self, op: SharedOp) -> Result<bool> {
        match self.perform(op).await? {
            SharedOutcome::Changed(changed) => Ok(changed),
            _ => Err(damaged()),
        }
    }

    async fn perform(&self, op: SharedOp) -> Result<SharedOutcome> {
        perform(&self.commons, self.agent.clone(), op).await
    }
}

fn shallow(value: Value) -> Result<Value> {
    fn fits(value: &Value, levels: usize) -> bool {
        let inner = |value| levels > 0 && fits(value, levels - 1);
        match value {
            Value::Array(items) => items.iter().all(inner),
            Value::Object(fields) => fields.values().all(inner),
            _ => true,
        }
    }
    if fits(&value, MAX_VALUE_DEPTH) {
        return Ok(value);
    }
    Err(Error::Invalid(format!(
        "the value is nested over {MAX_VALUE_DEPTH} levels deep; flatten it, or store it as text"
    )))
}

impl fmt::Debug for PoolChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolChannel").finish_non_exhaustive()
    }
}

impl fmt::Debug for PoolStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolStore").field("agent", &self.agent).finish_non_exhaustive()
    }
}
