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

// The modules stack: none uses one of a later group.
mod account;
mod answer;
mod digest;
mod journal;
mod outcome;
mod retry;
mod runtime;
mod saved;
mod spans;

mod agent;
mod conversation;
mod stream;
mod typed;

mod replay;

mod run;

mod meter;
mod shared;

mod instance;
mod outside;

mod turn;

mod session;

mod pool;

pub use account::Account;
pub use agent::{Agent, PoolTool};
pub use answer::Answer;
pub use folkmoot_cognition::context::{Include, Primitive};
pub use outcome::{Outcome, Summary};
#[doc(hidden)]
pub use outside::OutsideBooks;
pub use pool::{Pool, PoolBuilder, Scope, new_run_id};
pub use runtime::{Runtime, RuntimeBuilder};
pub use saved::SavedConversation;
pub use session::{RoundtableSeat, Session};
pub use shared::{PoolChannel, PoolStore};
pub use stream::{AnswerStream, Sending, StreamEvent};
