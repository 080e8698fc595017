//! Models for folkmoot. Each kind is behind a feature of its own.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "mock")]
pub mod mock;
