//! What an agent keeps in mind.
//!
//! | module | what it gives | feature |
//! |---|---|---|
//! | `knowledge` | search over files, with file and line cited | `knowledge` |
//! | `memory` | notes that last across runs | `memory` |
//! | `skills` | instructions that are loaded on demand | `skills` |
//!
//! Pins, recall and compression are here too, and are used through the runtime's agents and
//! sessions.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

// The runtime's machinery, which may change with any release.
#[doc(hidden)]
pub mod context;
#[cfg(feature = "knowledge")]
pub mod knowledge;
#[cfg(feature = "memory")]
pub mod memory;
#[cfg(feature = "skills")]
pub mod skills;

pub use context::{Include, Primitive};
