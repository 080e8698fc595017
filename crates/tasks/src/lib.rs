//! Durable tasks, workers and shared budgets for folkmoot, on any back end.
//!
//! All of it is written once over [`Backend`](folkmoot_core::backend::Backend), so memory, files
//! and NATS behave alike.
//!
//! | type | its job |
//! |---|---|
//! | [`Hub`] | where processes meet: tasks, the registry of agents, budgets |
//! | [`Delegator`] | the sender's side: waiting, callbacks and questions |
//! | [`Worker`], [`Lease`] | the assignee's side |
//! | [`SharedBudget`] | one ceiling for many processes |
//! | [`RemoteProvider`] | a worker's profile as the model `remote/PROFILE` |
//!
//! ```
//! use std::sync::Arc;
//!
//! use folkmoot_channel::MemoryBackend;
//! use folkmoot_tasks::{Hub, Lease, NewTask, TaskError, Work, Worker};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), TaskError> {
//! let hub = Hub::new(Arc::new(MemoryBackend::new()));
//! let task = hub.delegate(NewTask::new("lead", "crier", "hear ye")).await?;
//!
//! let shout = async |lease: Lease| Work::completed(lease.task().description().to_uppercase());
//! Worker::new(hub.clone(), "crier").once(true).run(shout, std::future::pending()).await?;
//!
//! assert_eq!(hub.wait(task.id()).await?.output(), Some("HEAR YE"));
//! # Ok(())
//! # }
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod background;
mod budget;
mod delegator;
mod error;
mod feeds;
mod folders;
mod heartbeat;
mod hub;
mod journal;
mod lease;
mod limits;
mod lock;
mod remote;
mod rows;
mod table;
mod task;
mod worker;

pub use budget::{Allowance, Period, Renewal, SharedBudget};
pub use delegator::Delegator;
pub use error::TaskError;
pub use hub::{Health, Hub, RemoteAgent, WorkerInfo};
pub use lease::Lease;
pub use limits::{MAX_CHAIN, MAX_ID_BYTES, MAX_LOST_LEASES, MAX_RESULT_BYTES, MAX_TASK_BYTES};
#[doc(hidden)]
pub use lock::HubLock;
pub use remote::RemoteProvider;
#[doc(hidden)]
pub use table::Table;
pub use task::{Briefing, NewTask, Priority, Task, TaskStatus, Transition, Work};
pub use worker::{Worker, WorkerSummary};
