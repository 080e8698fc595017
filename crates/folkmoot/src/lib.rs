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
//! | `media` | reading images and PDFs from files | |
//! | `coding-cli` | `claude`, `codex` and `gemini` as models | |
//! | `tools` | built-in tools, external commands and their sandbox | |
//! | `meter` | a hard ceiling for programs that call models themselves | |
//! | `hooks` | risk, guardrails, routing and external hooks | |
//! | `knowledge`, `memory` | search over files; notes that last across runs | |
//! | `skills` | Agent Skills: instructions that a model loads on demand | |
//! | `mcp` | MCP as a client and as a server | |
//! | `tasks` | durable tasks, workers, shared budgets and remote agents | |
//! | `file-backend`, `nats` | back ends for those and for the channel and store: a folder; NATS JetStream | |
//! | `eval` | batches, paired evaluations and tuning, under one cap | |
//! | `factory` | plans of tasks, run in waves behind gates | |
//! | `a2a` | foreign agents as members | |
//! | `otel` | span export over OTLP | |
//! | `app` | team files, profiles and the settings folder, as the command uses them | |

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "app")]
pub mod app;
#[cfg(all(doctest, feature = "app"))]
mod manual;

#[cfg(feature = "a2a")]
pub use folkmoot_a2a as a2a;
pub use folkmoot_channel::{BackendStore, MemoryBackend, MemoryChannel, MemoryStore};
#[cfg(feature = "file-backend")]
pub use folkmoot_channel::{FileBackend, FileChannel};
#[cfg(feature = "coding-cli")]
pub use folkmoot_coding_cli as coding_cli;
#[cfg(feature = "knowledge")]
pub use folkmoot_cognition::knowledge;
#[cfg(feature = "memory")]
pub use folkmoot_cognition::memory;
#[cfg(feature = "skills")]
pub use folkmoot_cognition::skills;
pub use folkmoot_core::*;
#[cfg(feature = "eval")]
pub use folkmoot_eval as eval;
#[cfg(feature = "factory")]
pub use folkmoot_factory as factory;
#[cfg(feature = "hooks")]
pub use folkmoot_hooks as hooks;
#[cfg(feature = "local")]
pub use folkmoot_local as local;
#[cfg(feature = "mcp")]
pub use folkmoot_mcp as mcp;
#[cfg(feature = "meter")]
pub use folkmoot_meter as meter;
#[cfg(feature = "nats")]
pub use folkmoot_nats as nats;
#[cfg(feature = "otel")]
pub use folkmoot_otel as otel;
#[cfg(feature = "patterns")]
pub use folkmoot_patterns as patterns;
#[cfg(feature = "http")]
pub use folkmoot_providers::http;
#[cfg(feature = "mock")]
pub use folkmoot_providers::mock;
pub use folkmoot_runtime::*;
#[cfg(feature = "tasks")]
pub use folkmoot_tasks as tasks;
#[cfg(feature = "tools")]
pub use folkmoot_tools as tools;
#[cfg(feature = "trace")]
pub use folkmoot_trace as trace;

pub mod media {
    //! Images and PDFs. With the feature `media`, `load` and `read` make one from a file.

    pub use folkmoot_core::media::*;
    #[cfg(feature = "media")]
    pub use folkmoot_media::*;
}
