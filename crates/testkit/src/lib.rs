//! What folkmoot's own tests share: a [`FakeServer`] that stands in for any provider, and the rule
//! for tests that need something from outside ([`require_env`], [`require_shared`]).
//!
//! It depends on no other folkmoot crate, so it cannot share a mistake with the code under test.

mod outside;
mod server;

pub use outside::{require_env, require_shared};
pub use server::{Answer, Bill, Dialect, Endless, FakeRequest, FakeServer};
