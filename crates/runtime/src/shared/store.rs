//! A pool's store, as its users see it.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::Result;
use folkmoot_core::event::{SharedOp, SharedOutcome};
use serde_json::Value;

use super::backends::{Shared, wrong_outcome};
use super::operation::shallow;

/// JSON values that all agents of a pool can read and write. Every method is safe to cancel.
///
/// A value may be nested 100 levels deep.
#[derive(Clone)]
pub struct PoolStore {
    shared: Arc<Shared>,
    agent: Option<Arc<str>>,
}

impl PoolStore {
    pub(crate) fn new(shared: Arc<Shared>, agent: Option<Arc<str>>) -> Self {
        Self { shared, agent }
    }

    /// The value under `key`.
    pub async fn get(&self, key: &str) -> Result<Option<Value>> {
        match self.perform(SharedOp::Get { key: key.to_owned() }).await? {
            SharedOutcome::Found(value) => Ok(Some(value)),
            SharedOutcome::Missing => Ok(None),
            _ => Err(wrong_outcome()),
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
            _ => Err(wrong_outcome()),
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
            _ => Err(wrong_outcome()),
        }
    }

    async fn perform(&self, op: SharedOp) -> Result<SharedOutcome> {
        self.shared.perform(self.agent.clone(), op).await
    }
}

impl fmt::Debug for PoolStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolStore").field("agent", &self.agent).finish_non_exhaustive()
    }
}
