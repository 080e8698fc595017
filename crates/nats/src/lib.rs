//! The NATS JetStream back end of folkmoot: rows and channels that many machines share.
//!
//! ```no_run
//! use folkmoot_core::backend::Backend;
//! use folkmoot_nats::NatsBackend;
//!
//! # async fn example() -> Result<(), folkmoot_core::BackendError> {
//! let backend = NatsBackend::builder("nats://one:4222,nats://two:4222,nats://three:4222")
//!     .namespace("shop")
//!     .credentials_file("worker.creds")
//!     .connect()
//!     .await?;
//! backend.put("notes", "plan", None, &"ship it".into()).await?;
//! # Ok(())
//! # }
//! ```
//!
//! An operation rides out the election of a new leader, and gives up after 30 s, or after 5 s
//! without any server. The connection is renewed for as long as the back end lives.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod address;
mod backend;
mod builder;
mod channel;
mod cursor;
mod feed;
mod layout;
mod link;
mod log;
mod outbox;
mod parts;
mod rows;
mod scan;
mod security;

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use folkmoot_core::BackendError;

pub use crate::backend::NatsBackend;
pub use crate::builder::{NatsBackendBuilder, secrets};

fn failed(text: impl Into<String>) -> BackendError {
    BackendError::Failed(text.into())
}

/// Hex digits that no other call gives, in any process.
fn unique_id() -> String {
    // The standard library keys its hashers from the system's entropy.
    static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{:016x}{:x}", *PROCESS, COUNT.fetch_add(1, Ordering::Relaxed))
}
