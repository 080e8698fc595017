//! What folkmoot's own tests share: a [`FakeServer`] that stands in for any provider, the
//! [`conformance`] suite of the back ends, and the rule for tests that need something from outside
//! ([`require_env`], [`require_shared`]).
//!
//! The server uses no other folkmoot crate, so it cannot share a mistake with the code under test.

pub mod conformance;
mod nats;
mod outside;
pub mod samples;
mod server;

pub use nats::*;
pub use outside::{require_env, require_shared};
pub use server::{Answer, Bill, Dialect, Endless, FakeMedia, FakeRequest, FakeServer};
