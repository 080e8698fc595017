//! A pool's channel, as its users see it.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::event::{SharedOp, SharedOutcome};
use folkmoot_core::shared::Draft;
use folkmoot_core::{ChannelMessage, Result};

use super::backends::{Shared, wrong_outcome};

/// Messages between the agents of a pool. Every method is safe to cancel.
///
/// An agent's model sees nothing of its inbox until your code puts it in a prompt.
#[derive(Clone)]
pub struct PoolChannel(Arc<Shared>);

impl PoolChannel {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(shared)
    }

    /// Delivers a message.
    ///
    /// # Errors
    /// When its recipient is no agent of the pool.
    pub async fn send(&self, draft: Draft) -> Result<ChannelMessage> {
        match self.0.perform(Some(draft.sender.as_str().into()), SharedOp::Send { draft }).await? {
            SharedOutcome::Sent(message) => Ok(message),
            _ => Err(wrong_outcome()),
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
        match self.0.perform(agent.map(Arc::from), op).await? {
            SharedOutcome::Messages(messages) => Ok(messages),
            _ => Err(wrong_outcome()),
        }
    }
}

impl fmt::Debug for PoolChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolChannel").finish_non_exhaustive()
    }
}
