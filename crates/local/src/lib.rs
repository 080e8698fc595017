//! The `local` provider: a Llama-family model that runs on the CPU, inside the process.
//!
//! ```no_run
//! use folkmoot_core::{Env, Message, Provider, Request};
//! use folkmoot_local::LocalProvider;
//!
//! # async fn example() -> Result<(), folkmoot_core::ModelError> {
//! let provider = LocalProvider::new(&Env::from_process());
//! let model = provider.model("default")?;
//!
//! // The first call downloads and loads the model.
//! let messages = [Message::user("Name a river.")];
//! let reply = model.generate(&Request::new(&messages), &mut |_| {}).await?;
//! println!("{}", reply.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! A program that depends on this crate should optimise it in debug builds too:
//!
//! ```toml
//! [profile.dev.package.folkmoot-local]
//! opt-level = 3
//! debug-assertions = false
//! overflow-checks = false
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod batch;
mod chat;
mod engine;
mod generation;
mod grammar;
mod hub;
mod load;
mod model;
mod net;
mod prefixes;
mod provider;
mod sampler;
mod source;
mod worker;

pub use provider::{DEFAULT_MODEL, LocalProvider, Progress};

/// What is wrong with a model's files or its arithmetic. It becomes a `ModelError` at the place
/// that knows which model it is and what the user can do.
type Fault = Box<dyn std::error::Error + Send + Sync>;
