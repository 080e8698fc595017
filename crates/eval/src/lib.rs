//! Is a team worth its cost? This crate runs many cases under one hard budget, and says.
//!
//! | to | use |
//! |---|---|
//! | run one [`Arm`] over many [`Cases`] | [`Batch`] |
//! | compare arms by a [`Scorer`], case by case | [`Eval`] |
//! | find the cheapest arm that is as good | [`Tune`] |
//!
//! Each runs as a [`Job`], which has the cap and is recorded, so that it can be resumed. Each case
//! is an ordinary run with a trace of its own.
//!
//! ```
//! use folkmoot_core::Budget;
//! use folkmoot_eval::{Arm, Case, Cases, Eval, Job, Scorer, Verdict};
//! use folkmoot_providers::mock::Mock;
//! use folkmoot_runtime::{Agent, Runtime};
//! use folkmoot_trace::TraceDir;
//!
//! # #[tokio::main] async fn main() -> folkmoot_core::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! let runtime = Runtime::new(Mock::from_fn(|_| "It is 7.".into()));
//! let cases = Cases::new((1..=10).map(|n| Case::new(n, format!("{n} + {n}?")).with_target(2 * n)))?;
//! let own = Arm::new("doubler", &runtime, async |_pool, case| Ok(format!("{}", 2 * case.id().as_u64().unwrap_or(0))));
//!
//! let job = Job::new(&TraceDir::new(folder.path())).budget(Budget::usd(1.0));
//! let eval = Eval::new(cases, Scorer::number()).arm(own).arm(Arm::agent(&runtime, Agent::new("solo")));
//! let report = eval.run(job).await?;
//! assert_eq!(report.comparisons[0].verdict, Verdict::Better);
//! println!("{}", report.summary);
//! # Ok(()) }
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arm;
mod batch;
mod cases;
mod eval;
mod export;
mod job;
mod report;
mod result;
mod scorer;
mod stats;
mod tune;

pub use arm::Arm;
#[doc(hidden)]
pub use arm::{CaseRun, Solution, Solver};
pub use batch::{Batch, BatchReport};
pub use cases::{Case, CaseReader, Cases};
pub use eval::Eval;
pub use job::{Job, JobEvent, JobProgress};
#[doc(hidden)]
pub use job::{JobHandle, JobKind, JobRecording};
pub use report::{ArmReport, Comparison, EvalReport, Flip, Verdict};
pub use result::{CaseResult, Ending};
pub use scorer::Scorer;
#[doc(hidden)]
pub use scorer::last_match;
pub use tune::{Tune, TuneReport, VariantReport};
