//! Pools of agents that share a budget, a channel and a store.
//!
//! A [`Pool`] is not a runner. Nothing happens until your code calls [`Session::send`], and who
//! speaks next is always your decision.
//!
//! ```
//! use folkmoot_core::Budget;
//! use folkmoot_providers::mock::Mock;
//! use folkmoot_runtime::{Agent, Runtime};
//!
//! # #[tokio::main] async fn main() -> folkmoot_core::Result<()> {
//! let runtime = Runtime::new(Mock::new().script("poet", ["A leaf falls."]));
//! let pool = runtime.collaborate().budget(Budget::tokens(10_000)).open()?;
//! let poet = pool.add(Agent::new("poet").system("You write haiku."))?;
//!
//! assert_eq!(poet.send("Autumn").await?.text(), "A leaf falls.");
//! pool.close().await?;
//! # Ok(()) }
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod ability;
mod account;
mod agent;
mod answer;
mod commons;
mod consult;
mod conversation;
mod gate;
mod member;
mod outcome;
mod pool;
mod pool_builder;
mod retry;
mod runtime;
mod seam;
mod session;
mod shared;
mod spans;
mod stream;
mod toolkit;
mod turn;
mod typed;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use ability::PoolTool;
pub use account::Account;
pub use agent::Agent;
pub use answer::Answer;
pub use folkmoot_cognition::context::{Include, Primitive};
pub use outcome::{Outcome, Summary};
pub use pool::Pool;
pub use pool_builder::{PoolBuilder, new_run_id};
pub use runtime::{Runtime, RuntimeBuilder};
pub use session::{RoundtableSeat, Sending, Session};
pub use shared::{PoolChannel, PoolStore};
pub use stream::{AnswerStream, StreamEvent};

/// No critical section here leaves its data half-changed, so poison carries no information.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
