//! What outlasts an attempt: the provider's bill, what tools have done, and a lasting channel and store.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use folkmoot::{BackendError, Channel, ChannelMessage, Store, async_trait};
use serde_json::Value;

use super::scenario::Scenario;

#[derive(Clone)]
pub(super) struct World(Arc<Mutex<State>>);

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct State {
    pub(super) billed_tokens: u64,
    pub(super) billed_calls: u64,
    /// What has been done that must not be done twice.
    pub(super) deeds: Vec<String>,
    pub(super) inboxes: BTreeMap<String, Vec<ChannelMessage>>,
    pub(super) history: Vec<ChannelMessage>,
    pub(super) values: BTreeMap<String, Value>,
    /// How often the lasting channel and store have been changed.
    pub(super) writes: usize,
}

impl World {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let inboxes =
            scenario.members.iter().map(|role| (role.name.to_owned(), Vec::new())).collect();
        Self(Arc::new(Mutex::new(State { inboxes, ..State::default() })))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Starts a new bill and a new list of deeds, and gives the world as it then is.
    pub(super) fn for_fork(&self) -> State {
        let mut state = self.state();
        (state.billed_tokens, state.billed_calls, state.deeds) = (0, 0, Vec::new());
        state.clone()
    }

    /// The lasting channel, as one process has it.
    pub(super) fn channel(&self) -> impl Channel + use<> {
        LastingChannel { world: self.clone(), lent: Mutex::default() }
    }
}

struct LastingChannel {
    world: World,
    lent: Mutex<HashSet<(String, String)>>,
}

#[async_trait]
impl Channel for LastingChannel {
    fn register(&self, _: &str) {}

    async fn send(&self, message: ChannelMessage) -> Result<(), BackendError> {
        {
            let mut state = self.world.state();
            let is_for =
                |name: &str| message.recipient().map_or(name != message.sender(), |to| to == name);
            state
                .inboxes
                .iter_mut()
                .filter(|(name, _)| is_for(name))
                .for_each(|(_, it)| it.push(message.clone()));
            state.history.push(message);
            state.writes += 1;
        }
        // A process may die before it learns that the message has gone.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn receive(&self, name: &str) -> Result<Vec<ChannelMessage>, BackendError> {
        let (mut lent, inbox) =
            (self.lent.lock().unwrap(), self.world.state().inboxes[name].clone());
        Ok(inbox
            .into_iter()
            .filter(|it| lent.insert((name.to_owned(), it.id().to_owned())))
            .collect())
    }

    async fn acknowledge(
        &self,
        name: &str,
        messages: &[ChannelMessage],
    ) -> Result<(), BackendError> {
        let mut state = self.world.state();
        let inbox = state.inboxes.get_mut(name).unwrap();
        // To acknowledge a message again changes nothing.
        let removed = inbox.extract_if(.., |it| messages.contains(it)).count();
        state.writes += removed;
        Ok(())
    }

    async fn readable(&self, _: &str) -> Result<(), BackendError> {
        std::future::pending().await
    }

    async fn history(&self) -> Result<Vec<ChannelMessage>, BackendError> {
        Ok(self.world.state().history.clone())
    }

    fn is_durable(&self) -> bool {
        true
    }
}

#[async_trait]
impl Store for World {
    async fn get(&self, key: &str) -> Result<Option<Value>, BackendError> {
        Ok(self.state().values.get(key).cloned())
    }

    async fn set(&self, key: &str, value: Value) -> Result<(), BackendError> {
        let mut state = self.state();
        state.values.insert(key.to_owned(), value);
        state.writes += 1;
        Ok(())
    }

    async fn delete(&self, key: &str) -> Result<bool, BackendError> {
        Ok(self.state().values.remove(key).is_some())
    }

    async fn keys(&self) -> Result<Vec<String>, BackendError> {
        Ok(self.state().values.keys().cloned().collect())
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&Value>,
        value: Value,
    ) -> Result<bool, BackendError> {
        let is_expected = self.state().values.get(key) == expected;
        if is_expected {
            self.set(key, value).await?;
        }
        Ok(is_expected)
    }

    fn is_durable(&self) -> bool {
        true
    }
}
