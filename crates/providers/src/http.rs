//! Models behind an HTTP API: OpenAI (Chat Completions and Responses), Anthropic, Gemini, and every
//! server that speaks one of those dialects.
//!
//! ```
//! use folkmoot_core::{Env, Provider};
//! use folkmoot_providers::http::{Api, HttpProvider};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let env = Env::empty().with("ANTHROPIC_API_KEY", "sk-ant-example");
//! let anthropic = HttpProvider::named("anthropic", &env).ok_or("no such provider")?.build()?;
//! assert!(anthropic.model("claude-haiku-4-5")?.info().price.is_some());
//!
//! let lab = HttpProvider::builder("lab", Api::OpenAiChat, "http://127.0.0.1:8080")
//!     .context_window(32_768)
//!     .max_concurrency(4)
//!     .build()?;
//! assert_eq!(lab.base_url(), "http://127.0.0.1:8080/v1");
//! # Ok(())
//! # }
//! ```
//!
//! A model makes one attempt. Its [`ModelError`](folkmoot_core::ModelError) says whether another
//! may succeed, how long to wait, and whether the attempt can have been billed.

// Three things are kept apart: the `dialect` (a wire format), the `endpoint` (where requests go)
// and the `quirks` (how one server departs from its dialect).
mod abilities;
mod adapt;
mod api;
mod builder;
mod client;
mod cut_prompt;
mod dialect;
mod draft;
mod effort;
mod endpoint;
mod facts;
mod failure;
mod history;
mod idle_timeout;
mod key;
mod limits;
mod model;
mod named;
mod prefix_cache;
mod provider;
mod quirks;
mod reader;
#[doc(hidden)]
pub mod relay;
mod schema;
mod think;
mod wire_name;

pub use self::api::Api;
pub use self::builder::HttpProviderBuilder;
pub use self::facts::ModelFacts;
pub use self::key::KeySource;
pub use self::limits::SharedLimits;
pub use self::named::{NamedProvider, named_providers};
pub use self::provider::HttpProvider;
