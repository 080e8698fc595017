//! The contracts that every other folkmoot crate is written against.
//!
//! Depend on this crate alone to write a [`Model`], a [`Tool`], a [`Channel`], a [`Store`], a
//! [`Ledger`] or a [`Journal`]. It touches no network, file or process.
//!
//! | module | what it fixes |
//! |---|---|
//! | [`message`], [`media`] | what a conversation is made of |
//! | [`model`] | one attempt at one model call |
//! | [`tool`] | what an agent can do |
//! | [`hook`], [`approval`] | checks around what an agent does |
//! | [`budget`] | caps, holds and the ledger that enforces them |
//! | [`shared`] | the channel and the key-value store of a pool |
//! | [`backend`], [`remote`] | where processes meet, and agents that run in another |
//! | [`event`], [`journal`] | what a run records, and where it goes |

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod approval;
pub mod backend;
pub mod budget;
#[doc(hidden)]
pub mod clock;
mod env;
mod error;
pub mod event;
pub mod hook;
pub mod journal;
pub mod media;
pub mod message;
pub mod model;
mod money;
#[doc(hidden)]
pub mod outside;
pub mod remote;
pub mod shared;
#[doc(hidden)]
pub mod text;
pub mod tool;
mod usage;

pub use approval::{Approver, Question, Response};
pub use async_trait::async_trait;

pub use budget::{Budget, BudgetExhausted, Ledger, Spend};
pub use env::{Env, Secret};
pub use error::{BackendError, Blocked, Divergence, Error, Malformed, Result, StepLimit};
pub use event::{Event, Record, Status};
pub use hook::{Enforcement, Hook};
pub use journal::{Journal, Observer, Tape};
pub use media::Media;
pub use message::{Message, Part, Role, ToolCall, ToolResult};
pub use model::{Finish, Model, ModelError, ModelErrorKind, Provider, Reasoning, Reply, Request};
pub use money::{InvalidMoney, Money, Price};
pub use shared::{Channel, ChannelMessage, Draft, Store};
pub use tool::{Tool, ToolContext, ToolError, ToolSpec};
pub use usage::Usage;
