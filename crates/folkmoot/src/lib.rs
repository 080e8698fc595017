//! Make several AI agents work together.
//!
//! - **The budget is a ceiling.** However many agents run at once, a run is not billed past its cap.
//! - **Every run is a recording.** It replays offline, resumes after a crash, and forks.
//! - **Your code is the orchestrator.** There is no graph language; the patterns are optional.
//!
//! ```
//! # #[cfg(feature = "mock")]
//! # #[tokio::main] async fn main() -> folkmoot::Result<()> {
//! use folkmoot::mock::Mock;
//! use folkmoot::{Agent, Budget, Runtime};
//!
//! let runtime = Runtime::new(Mock::new());
//! let pool = runtime.collaborate().budget(Budget::usd(2.0)).open()?;
//! let writer = pool.add(Agent::new("writer").system("You write."))?;
//! let editor = pool.add(Agent::new("editor").system("You shorten."))?;
//!
//! let draft = writer.send("Announce the release.").await?;
//! println!("{}", editor.send(draft).await?);
//! pool.close().await?;
//! # Ok(()) }
//! # #[cfg(not(feature = "mock"))] fn main() {}
//! ```
//!
//! # Features
//!
//! | feature | adds | default |
//! |---|---|---|
//! | `http` | the OpenAI, Anthropic and Gemini APIs, and compatible servers | yes |
//! | `mock` | a scriptable model | yes |
//! | `patterns` | teams and small helpers | yes |
//! | `trace` | journals, replay, resume, fork and snapshots | yes |
//! | `local` | a model that runs inside the process | |
//! | `coding-cli` | `claude`, `codex` and `gemini` as models | |
//! | `tools` | built-in tools and external commands | |
//! | `app` | team files, profiles and the settings folder, as the command uses them | |

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "app")]
pub mod app;

pub use folkmoot_channel::{MemoryChannel, MemoryStore};
#[cfg(feature = "coding-cli")]
pub use folkmoot_coding_cli as coding_cli;
pub use folkmoot_core::*;
#[cfg(feature = "local")]
pub use folkmoot_local as local;
#[cfg(feature = "patterns")]
pub use folkmoot_patterns as patterns;
#[cfg(feature = "http")]
pub use folkmoot_providers::http;
#[cfg(feature = "mock")]
pub use folkmoot_providers::mock;
pub use folkmoot_runtime::*;
#[cfg(feature = "tools")]
pub use folkmoot_tools as tools;
#[cfg(feature = "trace")]
pub use folkmoot_trace as trace;
