//! The store on any back end.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::backend::Backend;
use folkmoot_core::{BackendError, Store, async_trait};
use serde_json::Value;

/// A [`Store`] whose values are the rows of one folder of a [`Backend`].
#[derive(Clone)]
pub struct BackendStore {
    backend: Arc<dyn Backend>,
    folder: String,
}

impl BackendStore {
    /// The store called `scope`.
    pub fn new(backend: Arc<dyn Backend>, scope: &str) -> Self {
        Self { backend, folder: format!("store/{scope}") }
    }

    /// Writes `value` if `allows` what is there, looking again whenever another writer was first.
    async fn put_if(
        &self,
        key: &str,
        value: &Value,
        allows: impl Fn(Option<&Value>) -> bool,
    ) -> Result<bool, BackendError> {
        loop {
            let row = self.backend.get(&self.folder, key).await?;
            if !allows(row.as_ref().map(|row| &row.value)) {
                return Ok(false);
            }
            let revision = row.map(|row| row.revision);
            if self.backend.put(&self.folder, key, revision, value).await?.is_some() {
                return Ok(true);
            }
        }
    }
}

#[async_trait]
impl Store for BackendStore {
    async fn get(&self, key: &str) -> Result<Option<Value>, BackendError> {
        Ok(self.backend.get(&self.folder, key).await?.map(|row| row.value))
    }

    async fn set(&self, key: &str, value: Value) -> Result<(), BackendError> {
        self.put_if(key, &value, |_| true).await.map(drop)
    }

    async fn delete(&self, key: &str) -> Result<bool, BackendError> {
        while let Some(row) = self.backend.get(&self.folder, key).await? {
            if self.backend.remove(&self.folder, key, row.revision).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn keys(&self) -> Result<Vec<String>, BackendError> {
        self.backend.names(&self.folder).await
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&Value>,
        value: Value,
    ) -> Result<bool, BackendError> {
        self.put_if(key, &value, |present| present == expected).await
    }

    fn is_durable(&self) -> bool {
        self.backend.is_durable()
    }
}

impl fmt::Debug for BackendStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackendStore").field("folder", &self.folder).finish_non_exhaustive()
    }
}
