//! The [`Backend`] in a folder.

use std::io;
use std::path::Path;
use std::sync::Arc;

use folkmoot_core::backend::{Backend, Changes, Row, check_name, check_size};
use folkmoot_core::{BackendError, Channel, async_trait};
use serde_json::Value;

use super::disk::Disk;
use super::rows::{self, Rows};
use super::{FileChannel, file_name};

/// How deep a value may nest. What is much deeper could be written and never read.
const MAX_DEPTH: usize = 120;

/// A [`Backend`] in a folder, which any number of processes on one machine share. A clone is the
/// same connection.
///
/// A row is changed without a lock, so a process that is frozen or killed holds nobody up, and its
/// write is refused if it wakes too late. A row's content is synced to disk before it takes effect:
/// a power cut can undo the latest writes, but leaves no row half written. A damaged row is moved to
/// `damaged/`, with a warning through `tracing`, and is then absent.
///
/// Its channels are [`FileChannel`]s with the default limits.
#[derive(Debug, Clone)]
pub struct FileBackend(Arc<Disk>);

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for FileBackend {}
impl std::panic::RefUnwindSafe for FileBackend {}

impl FileBackend {
    /// The back end in `folder`, which is made if it is missing. This blocks for a few file
    /// operations.
    ///
    /// # Errors
    /// If the folder cannot be used, or is in a newer format.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, BackendError> {
        Ok(Self(Arc::new(Disk::open(folder.as_ref())?)))
    }

    async fn with_row<T: Send + 'static>(
        &self,
        folder: &str,
        name: &str,
        work: impl FnOnce(&Rows, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BackendError> {
        check_name(folder).and(check_name(name))?;
        let (rows, name) = (Rows::new(&self.0, folder), name.to_owned());
        self.0.run(move || work(&rows, &name)).await
    }
}

#[async_trait]
impl Backend for FileBackend {
    fn location(&self) -> String {
        self.0.root.display().to_string()
    }

    fn is_durable(&self) -> bool {
        true
    }

    async fn get(&self, folder: &str, name: &str) -> Result<Option<Row>, BackendError> {
        self.with_row(folder, name, Rows::get).await
    }

    async fn put(
        &self,
        folder: &str,
        name: &str,
        expected: Option<u64>,
        value: &Value,
    ) -> Result<Option<u64>, BackendError> {
        if nests_deeper(value, MAX_DEPTH) {
            return Err(BackendError::Failed(format!(
                "the value nests over {MAX_DEPTH} levels deep; make it flatter"
            )));
        }
        let value = serde_json::value::to_raw_value(value)
            .map_err(|error| BackendError::Failed(format!("the value is not JSON: {error}")))?;
        check_size(value.get().len())?;
        self.with_row(folder, name, move |rows, name| rows.put(name, expected, &value)).await
    }

    async fn remove(&self, folder: &str, name: &str, expected: u64) -> Result<bool, BackendError> {
        self.with_row(folder, name, move |rows, name| rows.remove(name, expected)).await
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>, BackendError> {
        check_name(folder)?;
        let rows = Rows::new(&self.0, folder);
        self.0.run(move || rows.names()).await
    }

    async fn watch(&self, folder: &str) -> Result<Changes, BackendError> {
        check_name(folder)?;
        let (disk, topic) = (Arc::clone(&self.0), rows::topic(folder));
        // The stream owns the disk, whose feed has to outlive the subscription.
        let state = self.0.run(move || Ok((disk.feed.subscribe(topic)?, disk))).await?;
        Ok(Box::pin(futures::stream::unfold(state, |state| async {
            Some((state.0.next().await, state))
        })))
    }

    fn channel(&self, scope: &str) -> Arc<dyn Channel> {
        Arc::new(FileChannel::at(Arc::clone(&self.0), place(scope)))
    }

    async fn remove_channel(&self, scope: &str) -> Result<(), BackendError> {
        let (disk, place) = (Arc::clone(&self.0), place(scope)?);
        self.0.run(move || disk.discard(&disk.root.join(place))).await
    }
}

/// Where the channel `scope` is, below the root.
fn place(scope: &str) -> Result<String, BackendError> {
    check_name(scope).map(|()| format!("channels/{}/", file_name::encode(scope)))
}

fn nests_deeper(value: &Value, levels: usize) -> bool {
    let is_too_deep = |inner| levels == 0 || nests_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}
