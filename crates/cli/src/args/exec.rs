//! The arguments of `exec`.

use std::ffi::OsString;
use std::path::PathBuf;

use folkmoot::Money;
use folkmoot::app::SandboxMode;

#[derive(Debug, clap::Args)]
pub(crate) struct ExecArgs {
    /// Cap the program's cost in US dollars
    #[arg(long, value_name = "USD")]
    pub(crate) max_cost: Option<Money>,
    /// Cap its tokens (0 for no cap) [default: 300,000 where nothing else is capped]
    #[arg(long, value_name = "N")]
    pub(crate) max_tokens: Option<u64>,
    /// Cap its requests to models
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) max_calls: Option<u64>,
    #[command(flatten)]
    pub(crate) attribution: super::Attribution,
    /// Confine it to the current folder, with no network but the meter: off, workspace or read-only
    #[arg(long, value_name = "MODE")]
    pub(crate) sandbox: Option<SandboxMode>,
    /// Let it read this path too (repeatable)
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    pub(crate) sandbox_read: Vec<String>,
    /// Let it write to this path too (repeatable)
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    pub(crate) sandbox_write: Vec<String>,
    /// Let it reach the network
    #[arg(long, requires = "sandbox")]
    pub(crate) sandbox_network: bool,
    /// Let it have this variable, though it looks like a key (repeatable)
    #[arg(long, value_name = "NAME")]
    pub(crate) pass_env: Vec<String>,
    /// Answer it from this run's recording, with no key or network
    #[arg(long, value_name = "RUN", conflicts_with = "trace")]
    pub(crate) replay: Option<String>,
    /// Write the trace to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,
    /// Print nothing but errors beside the program's own output
    #[arg(long, short)]
    pub(crate) quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub(crate) command: Vec<OsString>,
}
