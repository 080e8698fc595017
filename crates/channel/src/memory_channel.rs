//! The channel of one process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use folkmoot_core::{BackendError, Channel, ChannelMessage, async_trait};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

/// A [`Channel`] in memory. Inboxes have no size limit.
#[derive(Debug, Default)]
pub struct MemoryChannel {
    state: Mutex<State>,
    history_limit: Option<usize>,
}

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::RefUnwindSafe for MemoryChannel {}

#[derive(Debug, Default)]
struct State {
    inboxes: BTreeMap<String, Inbox>,
    history: VecDeque<ChannelMessage>,
}

#[derive(Debug, Default)]
struct Inbox {
    messages: Vec<ChannelMessage>,
    arrival: Arc<Notify>,
}

impl MemoryChannel {
    /// A channel that keeps its whole history.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the latest `messages` in the history. Delivery is not affected, even by 0.
    #[must_use]
    pub fn history_limit(self, messages: usize) -> Self {
        Self { history_limit: Some(messages), ..self }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    fn with_inbox<T>(
        &mut self,
        name: &str,
        action: impl FnOnce(&mut Inbox) -> T,
    ) -> Result<T, BackendError> {
        let done = self.inboxes.get_mut(name).map(action);
        done.ok_or_else(|| {
            BackendError::unknown_agent(name, self.inboxes.keys().map(String::as_str))
        })
    }
}

impl Inbox {
    fn deliver(&mut self, message: &ChannelMessage) {
        self.messages.push(message.clone());
        self.arrival.notify_waiters();
    }
}

#[async_trait]
impl Channel for MemoryChannel {
    fn register(&self, name: &str) {
        self.state().inboxes.entry(name.to_owned()).or_default();
    }

    async fn send(&self, message: ChannelMessage) -> Result<(), BackendError> {
        let mut state = self.state();
        match message.recipient() {
            Some(name) => state.with_inbox(name, |inbox| inbox.deliver(&message))?,
            None => state
                .inboxes
                .iter_mut()
                .filter(|(name, _)| *name != message.sender())
                .for_each(|(_, inbox)| inbox.deliver(&message)),
        }
        state.history.push_back(message);
        if self.history_limit.is_some_and(|limit| state.history.len() > limit) {
            state.history.pop_front();
        }
        Ok(())
    }

    async fn receive(&self, name: &str) -> Result<Vec<ChannelMessage>, BackendError> {
        self.state().with_inbox(name, |inbox| std::mem::take(&mut inbox.messages))
    }

    async fn acknowledge(&self, _: &str, _: &[ChannelMessage]) -> Result<(), BackendError> {
        Ok(())
    }

    async fn readable(&self, name: &str) -> Result<(), BackendError> {
        // Made under the lock, so that no arrival falls between the look and the wait.
        let arrival = self.state().with_inbox(name, |inbox| {
            inbox.messages.is_empty().then(|| Arc::clone(&inbox.arrival).notified_owned())
        })?;
        if let Some(arrival) = arrival {
            arrival.await;
        }
        Ok(())
    }

    async fn history(&self) -> Result<Vec<ChannelMessage>, BackendError> {
        Ok(self.state().history.iter().cloned().collect())
    }

    fn is_durable(&self) -> bool {
        false
    }
}
