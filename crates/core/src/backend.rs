//! Where processes meet: a folder that they share, or a server.
//!
//! A back end gives two things, rows and channels. The store, tasks, leases and shared budgets are
//! written once on top of those, and so behave alike on every back end.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use serde_json::Value;

use crate::{BackendError, Channel};

/// The most bytes in the name of a folder, a row, a scope or an agent: 1,024.
pub const MAX_NAME_BYTES: usize = 1_024;

/// The most bytes in a value or a message, as JSON: 64 MiB.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// Rows of JSON in named folders, and channels.
///
/// Names are free text. Every method is atomic, and so safe to cancel; but a write that is
/// cancelled, or returns an error, may have taken effect.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Where it is, for people. It holds no credential.
    fn location(&self) -> String;

    /// Whether its content outlives the process.
    fn is_durable(&self) -> bool;

    /// The row, as the latest write that has returned left it.
    async fn get(&self, folder: &str, name: &str) -> Result<Option<Row>, BackendError>;

    /// Writes the row if it is at the revision `expected`, where `None` means that it is absent.
    /// Gives the new revision, or `None` if the row was not as expected.
    async fn put(
        &self,
        folder: &str,
        name: &str,
        expected: Option<u64>,
        value: &Value,
    ) -> Result<Option<u64>, BackendError>;

    /// Removes the row if it is at the revision `expected`, and says whether it did.
    async fn remove(&self, folder: &str, name: &str, expected: u64) -> Result<bool, BackendError>;

    /// The names of the folder's rows, sorted.
    async fn names(&self, folder: &str) -> Result<Vec<String>, BackendError>;

    /// Tells of every write to the folder after this returns. It may tell of one twice, or of
    /// several to one row once.
    async fn watch(&self, folder: &str) -> Result<Changes, BackendError>;

    /// A new reader and writer of the channel called `scope`.
    fn channel(&self, scope: &str) -> Arc<dyn Channel>;

    /// Removes the channel called `scope`, with its inboxes and history.
    async fn remove_channel(&self, scope: &str) -> Result<(), BackendError>;
}

/// A value, and which write made it.
#[derive(Debug, Clone, PartialEq, Eq, derive_new::new)]
#[non_exhaustive]
pub struct Row {
    /// The value.
    pub value: Value,
    /// A number that this row never has again, even if it is removed and made anew.
    pub revision: u64,
}

/// What [`Backend::watch`] tells. It does not end while the back end lives.
pub type Changes = BoxStream<'static, Change>;

/// A reason to look at a folder again.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The row of this name was written or removed.
    Row(String),
    /// Any row may have changed, as after a lost connection.
    Unknown,
}

/// Refuses a name that is empty or over [`MAX_NAME_BYTES`].
pub fn check_name(name: &str) -> Result<(), BackendError> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    let shown = crate::text::excerpt(name, 40);
    Err(BackendError::Failed(format!(
        "the name `{shown}` has {} bytes; use one of 1 to 1,024",
        name.len()
    )))
}

/// Refuses a value or a message whose JSON has over [`MAX_VALUE_BYTES`].
pub fn check_size(bytes: usize) -> Result<(), BackendError> {
    if bytes <= MAX_VALUE_BYTES {
        return Ok(());
    }
    Err(BackendError::Failed(format!(
        "a value or message of {} bytes is over the limit of 64 MiB; make it smaller",
        crate::text::grouped(bytes as u64)
    )))
}
