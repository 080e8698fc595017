//! Somebody else's agent as a member of a team, through A2A 1.0 over JSON-RPC.
//!
//! ```
//! use folkmoot_a2a::A2aAgent;
//! use folkmoot_core::{Env, Model, Secret};
//!
//! let agent = A2aAgent::new("https://agents.example/travel", &Env::empty())?
//!     .secret_header("Authorization", Secret::new("Bearer 0123456789"))?;
//! assert_eq!(agent.info().id, "a2a/https://agents.example/travel");
//! # Ok::<(), folkmoot_core::ModelError>(())
//! ```
//!
//! The protocol carries no cost, so no cap on tokens or dollars covers such an agent. Each of its
//! turns counts as one call without a price.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agent;
mod connection;
mod progress;

pub use agent::{A2aAgent, Cancellations, PROVIDER};
