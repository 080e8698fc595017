//! The store of one process.

use std::collections::BTreeMap;

use folkmoot_core::{BackendError, Store, async_trait};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

/// A [`Store`] in memory.
#[derive(Debug, Default)]
pub struct MemoryStore {
    values: Mutex<BTreeMap<String, Value>>,
}

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::RefUnwindSafe for MemoryStore {}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn values(&self) -> MutexGuard<'_, BTreeMap<String, Value>> {
        self.values.lock()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &str) -> Result<Option<Value>, BackendError> {
        Ok(self.values().get(key).cloned())
    }

    async fn set(&self, key: &str, value: Value) -> Result<(), BackendError> {
        self.values().insert(key.to_owned(), value);
        Ok(())
    }

    async fn delete(&self, key: &str) -> Result<bool, BackendError> {
        Ok(self.values().remove(key).is_some())
    }

    async fn keys(&self) -> Result<Vec<String>, BackendError> {
        Ok(self.values().keys().cloned().collect())
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&Value>,
        value: Value,
    ) -> Result<bool, BackendError> {
        let mut values = self.values();
        let matches = values.get(key) == expected;
        if matches {
            values.insert(key.to_owned(), value);
        }
        Ok(matches)
    }

    fn is_durable(&self) -> bool {
        false
    }
}
