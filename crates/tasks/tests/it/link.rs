//! One process's way to the back end, which a test can break.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use folkmoot_core::backend::{Backend, Changes, Row};
use folkmoot_core::{BackendError, Channel, async_trait};
use futures::StreamExt;
use serde_json::Value;
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Up,
    /// Every operation fails.
    Down,
    /// Every operation hangs, as in a process that was stopped.
    Frozen,
    /// About a quarter of the operations fail, half of those after they took effect.
    Lossy,
}

pub(crate) struct Link {
    backend: Arc<dyn Backend>,
    mode: watch::Sender<Mode>,
    operations: AtomicUsize,
    puts: AtomicUsize,
    watches: Arc<()>,
}

impl Link {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        let (operations, puts, watches) = Default::default();
        Self { backend, mode: watch::Sender::new(Mode::Up), operations, puts, watches }
    }

    pub(crate) fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }

    /// Operations so far, where a listing counts once for every name.
    pub(crate) fn operations(&self) -> usize {
        self.operations.load(SeqCst)
    }

    pub(crate) fn puts(&self) -> usize {
        self.puts.load(SeqCst)
    }

    pub(crate) fn open_watches(&self) -> usize {
        Arc::strong_count(&self.watches) - 1
    }

    async fn carry<T>(
        &self,
        operation: impl Future<Output = Result<T, BackendError>>,
    ) -> Result<T, BackendError> {
        let away = || BackendError::Failed("the back end is away".to_owned());
        // Lets other tasks in between any two operations, as a real back end does.
        tokio::task::yield_now().await;
        let mode = *self.mode.subscribe().wait_for(|mode| *mode != Mode::Frozen).await.unwrap();
        let die = xxhash_rust::xxh3::xxh3_64(&self.operations.fetch_add(1, SeqCst).to_le_bytes());
        match (mode, die % 8) {
            (Mode::Down, _) | (Mode::Lossy, 0) => Err(away()),
            (Mode::Lossy, 1) => operation.await.and(Err(away())),
            _ => operation.await,
        }
    }
}

#[async_trait]
impl Backend for Link {
    fn location(&self) -> String {
        self.backend.location()
    }

    fn is_durable(&self) -> bool {
        self.backend.is_durable()
    }

    async fn get(&self, folder: &str, name: &str) -> Result<Option<Row>, BackendError> {
        self.carry(self.backend.get(folder, name)).await
    }

    async fn put(
        &self,
        folder: &str,
        name: &str,
        expected: Option<u64>,
        value: &Value,
    ) -> Result<Option<u64>, BackendError> {
        self.puts.fetch_add(1, SeqCst);
        self.carry(self.backend.put(folder, name, expected, value)).await
    }

    async fn remove(&self, folder: &str, name: &str, expected: u64) -> Result<bool, BackendError> {
        self.carry(self.backend.remove(folder, name, expected)).await
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>, BackendError> {
        let names = self.carry(self.backend.names(folder)).await?;
        self.operations.fetch_add(names.len(), SeqCst);
        Ok(names)
    }

    async fn watch(&self, folder: &str) -> Result<Changes, BackendError> {
        let changes = self.carry(self.backend.watch(folder)).await?;
        let counted = Arc::clone(&self.watches);
        Ok(changes.inspect(move |_| drop(Arc::clone(&counted))).boxed())
    }

    fn channel(&self, scope: &str) -> Arc<dyn Channel> {
        self.backend.channel(scope)
    }

    async fn remove_channel(&self, scope: &str) -> Result<(), BackendError> {
        self.carry(self.backend.remove_channel(scope)).await
    }
}
