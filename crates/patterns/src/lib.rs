//! Ready-made ways for agents to work together.
//!
//! All of it is optional, and uses only what your own code can use, so each pattern is also an
//! example to copy. A [`Team`] runs one of seven [`Pattern`]s with guards and a [`Report`]; a
//! [`Roundtable`] and the free functions work on sessions that you already have.
//!
//! ```
//! use folkmoot_patterns::{Member, Pattern, Team};
//! use folkmoot_providers::mock::Mock;
//! use folkmoot_runtime::{Agent, Runtime};
//!
//! # #[tokio::main] async fn main() -> folkmoot_core::Result<()> {
//! let team = Team::new(Pattern::Debate)
//!     .member(Agent::new("optimist").system("Argue for shipping."))
//!     .member(Agent::new("sceptic").system("Argue for waiting."))
//!     .member(Member::synthesizer(Agent::new("judge")));
//!
//! let pool = Runtime::new(Mock::new().script("judge", ["Ship."])).collaborate().open()?;
//! let report = team.run(&pool, "Do we ship on Friday?").await?;
//! assert_eq!((report.output(), report.steps().len()), ("Ship.", 5));
//! pool.finish(report.outcome()).await?;
//! # Ok(()) }
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod accept;
mod critic;
mod leader;
mod member;
mod planner;
mod pointer;
mod prompts;
mod report;
mod roundtable;
mod team;
mod thread;
mod transcript;

pub use accept::Accept;
pub use critic::{Review, Reviewed, critic_loop};
pub use leader::{Assignment, Led, lead_workers};
pub use member::{Member, MemberRole};
pub use planner::{Executed, plan_and_execute, plan_execute_critique};
#[doc(hidden)]
pub use pointer::{allows, schemas_at};
pub use prompts::{Prompt, fill};
pub use report::{Report, Step};
pub use roundtable::{Meeting, Minutes, Remark, RemarkKind, Roundtable, Trigger};
#[doc(hidden)]
pub use team::TeamFault;
pub use team::{MostCalls, Pattern, Team};
pub use thread::Thread;
