//! What an agent keeps in mind.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod context;
#[cfg(feature = "knowledge")]
pub mod knowledge;
#[cfg(feature = "memory")]
pub mod memory;
