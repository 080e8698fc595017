//! What the agents of a pool share: a channel and a key-value store.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::BackendError;

/// A message between agents. It is immutable, and every clone is the same instance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ChannelMessage(Arc<Fields>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Fields {
    id: String,
    #[serde(flatten)]
    draft: Draft,
    unix_ms: u64,
}

impl ChannelMessage {
    /// Seals a draft with an id that is unique in its channel, and the time of sending.
    pub fn new(draft: Draft, id: impl Into<String>, unix_ms: u64) -> Self {
        Self(Arc::new(Fields { id: id.into(), draft, unix_ms }))
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Who sent it.
    pub fn sender(&self) -> &str {
        &self.0.draft.sender
    }

    /// Who it is for; `None` for a broadcast.
    pub fn recipient(&self) -> Option<&str> {
        self.0.draft.recipient.as_deref()
    }

    /// A label of the sender's choice; `message` by default.
    pub fn kind(&self) -> &str {
        &self.0.draft.kind
    }

    /// Its text.
    pub fn content(&self) -> &str {
        &self.0.draft.content
    }

    /// See [`Draft::hops`].
    pub fn hops(&self) -> u32 {
        self.0.draft.hops
    }

    /// When it was sent, in milliseconds since the Unix epoch.
    pub fn unix_ms(&self) -> u64 {
        self.0.unix_ms
    }

    /// Whether the two are one instance, and not only equal.
    pub fn is_same_instance(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// A [`ChannelMessage`] that has not been sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Draft {
    /// Who sends it. This need not be an agent.
    pub sender: String,
    /// Who it is for; `None` for everyone but the sender.
    pub recipient: Option<String>,
    /// A label of the sender's choice.
    pub kind: String,
    /// Its text.
    pub content: String,
    /// Its place in a chain of agents' messages that answer each other; 0 if your code sends it.
    #[serde(default)]
    pub hops: u32,
}

impl Draft {
    /// A message for everyone but `sender`.
    pub fn broadcast(sender: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            sender: sender.into(),
            recipient: None,
            kind: "message".to_owned(),
            content: content.into(),
            hops: 0,
        }
    }

    /// A message for one agent.
    pub fn direct(
        sender: impl Into<String>,
        recipient: impl Into<String>,
        content: impl Into<String>,
    ) -> Self {
        Self { recipient: Some(recipient.into()), ..Self::broadcast(sender, content) }
    }

    /// Sets the label.
    #[must_use]
    pub fn kind(self, kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..self }
    }
}

/// Delivers messages to named inboxes. Order holds per sender and recipient.
#[async_trait]
pub trait Channel: Send + Sync + 'static {
    /// Gives `name` an inbox, if it has none. It must not block: a back end that has to tell
    /// others does so with its next operation.
    fn register(&self, name: &str);

    /// Delivers to the recipient, or to every inbox but the sender's.
    ///
    /// Safe to cancel: the message is delivered whole or not at all.
    async fn send(&self, message: ChannelMessage) -> Result<(), BackendError>;

    /// Takes all that is in the inbox, without waiting.
    ///
    /// A durable channel only lends the messages. This reader does not get them again, but those
    /// that it has not acknowledged when it is dropped or dies go to the next one, in order.
    ///
    /// Safe to cancel: no message is lost.
    async fn receive(&self, name: &str) -> Result<Vec<ChannelMessage>, BackendError>;

    /// Says that `name` has dealt with these messages, so that they never come again. Safe to
    /// cancel, and to repeat.
    async fn acknowledge(
        &self,
        name: &str,
        messages: &[ChannelMessage],
    ) -> Result<(), BackendError>;

    /// Waits until the inbox may hold a message, and takes nothing. Safe to cancel.
    async fn readable(&self, name: &str) -> Result<(), BackendError>;

    /// The messages that were sent, oldest first, as far as the history limit keeps them.
    /// Safe to cancel.
    async fn history(&self) -> Result<Vec<ChannelMessage>, BackendError>;

    /// Whether the content outlives the process. A resumed run refills a channel that does not.
    fn is_durable(&self) -> bool;
}

/// JSON values by key. Every method is atomic, and so safe to cancel.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The value under `key`.
    async fn get(&self, key: &str) -> Result<Option<Value>, BackendError>;

    /// Puts `value` under `key`.
    async fn set(&self, key: &str, value: Value) -> Result<(), BackendError>;

    /// Removes `key`, and says whether it was there.
    async fn delete(&self, key: &str) -> Result<bool, BackendError>;

    /// All keys, sorted.
    async fn keys(&self) -> Result<Vec<String>, BackendError>;

    /// Puts `value` under `key` if it holds `expected`, where `None` means that it is absent, and
    /// says whether it did.
    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&Value>,
        value: Value,
    ) -> Result<bool, BackendError>;

    /// Whether the content outlives the process. A resumed run refills a store that does not.
    fn is_durable(&self) -> bool;
}

#[async_trait]
impl<C: Channel + ?Sized> Channel for Arc<C> {
    fn register(&self, name: &str) {
        (**self).register(name);
    }

    async fn send(&self, message: ChannelMessage) -> Result<(), BackendError> {
        (**self).send(message).await
    }

    async fn receive(&self, name: &str) -> Result<Vec<ChannelMessage>, BackendError> {
        (**self).receive(name).await
    }

    async fn acknowledge(
        &self,
        name: &str,
        messages: &[ChannelMessage],
    ) -> Result<(), BackendError> {
        (**self).acknowledge(name, messages).await
    }

    async fn readable(&self, name: &str) -> Result<(), BackendError> {
        (**self).readable(name).await
    }

    async fn history(&self) -> Result<Vec<ChannelMessage>, BackendError> {
        (**self).history().await
    }

    fn is_durable(&self) -> bool {
        (**self).is_durable()
    }
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn get(&self, key: &str) -> Result<Option<Value>, BackendError> {
        (**self).get(key).await
    }

    async fn set(&self, key: &str, value: Value) -> Result<(), BackendError> {
        (**self).set(key, value).await
    }

    async fn delete(&self, key: &str) -> Result<bool, BackendError> {
        (**self).delete(key).await
    }

    async fn keys(&self) -> Result<Vec<String>, BackendError> {
        (**self).keys().await
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&Value>,
        value: Value,
    ) -> Result<bool, BackendError> {
        (**self).compare_and_swap(key, expected, value).await
    }

    fn is_durable(&self) -> bool {
        (**self).is_durable()
    }
}
