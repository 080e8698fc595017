//! A hard ceiling for programs that call models themselves.
//!
//! A [`Meter`] gives such a program an address on loopback and a stand-in for its key. Each request
//! that arrives there takes a hold from the run's budget, has its output limit lowered to what
//! fits, goes to the provider with the real key, and is charged and recorded.
//!
//! ```
//! use folkmoot_coding_cli::{CodingCli, Program};
//! use folkmoot_core::Env;
//! use folkmoot_meter::Meter;
//! use folkmoot_providers::http::HttpProvider;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let env = Env::empty().with("ANTHROPIC_API_KEY", "sk-ant-example");
//! let anthropic = HttpProvider::named("anthropic", &env).ok_or("no such provider")?.build()?;
//! let meter = Meter::new().provider("anthropic", anthropic);
//!
//! // A model and a provider, like the program itself.
//! let claude = meter.coding_cli(CodingCli::new(Program::Claude, &env));
//! # Ok(()) }
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod coding_cli;
mod endpoint;
mod environment;
mod forward;
mod playback;
mod program;
mod reply;
mod request;
mod route;
mod tools;

use std::collections::BTreeMap;
use std::path::PathBuf;

use folkmoot_core::{ModelError, Price, Provider, Secret};
use folkmoot_providers::http::HttpProvider;

pub use self::coding_cli::MeteredCli;
#[doc(hidden)]
pub use self::endpoint::{Endpoint, Visit};
#[doc(hidden)]
pub use self::environment::OuterMeter;
#[doc(hidden)]
pub use self::playback::Playback;
pub use self::program::ProgramAgent;
pub use self::tools::{MeteredServer, MeteredTool};

/// The providers that other programs may reach on a run's account. It sends to no other address.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Meter {
    /// Each provider, or why it cannot be used.
    providers: BTreeMap<String, Result<HttpProvider, ModelError>>,
    /// What takes the place of every model's own price.
    price: Option<Price>,
    sandbox_helper: Option<PathBuf>,
}

impl Meter {
    /// A meter with no providers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a provider. Programs find `openai`, `anthropic`, `gemini` and the other
    /// [named ones](folkmoot_providers::http::named_providers) through their usual variables.
    pub fn provider(self, name: impl Into<String>, provider: HttpProvider) -> Self {
        self.try_provider(name, Ok(provider))
    }

    /// Adds a provider, or the error that its requests get.
    #[doc(hidden)]
    pub fn try_provider(
        mut self,
        name: impl Into<String>,
        provider: Result<HttpProvider, ModelError>,
    ) -> Self {
        self.providers.insert(name.into(), provider);
        self
    }

    /// Names the `folkmoot` command, through which a program in a sandbox reaches the meter.
    pub fn sandbox_helper(self, command: impl Into<PathBuf>) -> Self {
        Self { sandbox_helper: Some(command.into()), ..self }
    }

    fn secrets(&self) -> Vec<Secret> {
        self.providers.values().flatten().flat_map(Provider::secrets).collect()
    }
}
