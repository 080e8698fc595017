//! Back ends for a pool's [`Channel`](folkmoot_core::Channel) and
//! [`Store`](folkmoot_core::Store), and for the [`Backend`](folkmoot_core::backend::Backend) that
//! tasks and shared budgets run on.
//!
//! Those in memory serve one process. The feature `files` adds `FileBackend` and `FileChannel`, in a
//! folder that the processes of one machine share.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backend_store;
#[cfg(feature = "files")]
mod files;
mod memory_backend;
mod memory_channel;
mod memory_store;

pub use backend_store::BackendStore;
#[cfg(feature = "files")]
pub use files::{FileBackend, FileChannel};
pub use memory_backend::MemoryBackend;
pub use memory_channel::MemoryChannel;
pub use memory_store::MemoryStore;
