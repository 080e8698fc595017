//! The back end of one process.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use folkmoot_core::backend::{Backend, Change, Changes, Row, check_name, check_size};
use folkmoot_core::text::json_len;
use folkmoot_core::{BackendError, Channel, async_trait};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::MemoryChannel;

/// A [`Backend`] in memory. A clone is the same back end.
#[derive(Debug, Clone, Default)]
pub struct MemoryBackend(Arc<Mutex<State>>);

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for MemoryBackend {}
impl std::panic::RefUnwindSafe for MemoryBackend {}

#[derive(Debug, Default)]
struct State {
    folders: HashMap<String, Folder>,
    channels: HashMap<String, Arc<MemoryChannel>>,
    last_revision: u64,
}

#[derive(Debug, Default)]
struct Folder {
    rows: BTreeMap<String, Row>,
    watchers: Vec<mpsc::UnboundedSender<Change>>,
}

impl MemoryBackend {
    /// An empty back end.
    pub fn new() -> Self {
        Self::default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    fn swap(
        &self,
        folder: &str,
        name: &str,
        expected: Option<u64>,
        value: Option<&Value>,
    ) -> Result<Option<u64>, BackendError> {
        check_name(folder).and(check_name(name))?;
        let mut state = self.state();
        state.last_revision += 1;
        let revision = state.last_revision;
        let folder = state.folders.entry(folder.to_owned()).or_default();
        if folder.rows.get(name).map(|row| row.revision) != expected {
            return Ok(None);
        }
        match value {
            Some(value) => folder.rows.insert(name.to_owned(), Row::new(value.clone(), revision)),
            None => folder.rows.remove(name),
        };
        folder.watchers.retain(|watcher| watcher.send(Change::Row(name.to_owned())).is_ok());
        Ok(Some(revision))
    }
}

#[async_trait]
impl Backend for MemoryBackend {
    fn location(&self) -> String {
        "memory".to_owned()
    }

    fn is_durable(&self) -> bool {
        false
    }

    async fn get(&self, folder: &str, name: &str) -> Result<Option<Row>, BackendError> {
        check_name(folder).and(check_name(name))?;
        Ok(self.state().folders.get(folder).and_then(|folder| folder.rows.get(name)).cloned())
    }

    async fn put(
        &self,
        folder: &str,
        name: &str,
        expected: Option<u64>,
        value: &Value,
    ) -> Result<Option<u64>, BackendError> {
        check_size(json_len(value))?;
        self.swap(folder, name, expected, Some(value))
    }

    async fn remove(&self, folder: &str, name: &str, expected: u64) -> Result<bool, BackendError> {
        Ok(self.swap(folder, name, Some(expected), None)?.is_some())
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>, BackendError> {
        check_name(folder)?;
        let state = self.state();
        Ok(state.folders.get(folder).into_iter().flat_map(|it| it.rows.keys()).cloned().collect())
    }

    async fn watch(&self, folder: &str) -> Result<Changes, BackendError> {
        check_name(folder)?;
        let (watcher, mut changes) = mpsc::unbounded_channel();
        self.state().folders.entry(folder.to_owned()).or_default().watchers.push(watcher);
        Ok(Box::pin(futures::stream::poll_fn(move |context| changes.poll_recv(context))))
    }

    fn channel(&self, scope: &str) -> Arc<dyn Channel> {
        self.state().channels.entry(scope.to_owned()).or_default().clone()
    }

    async fn remove_channel(&self, scope: &str) -> Result<(), BackendError> {
        self.state().channels.remove(scope);
        Ok(())
    }
}
