//! The tools, run for real.

#![cfg(unix)]

mod command;
#[cfg(feature = "files")]
mod confinement;
#[cfg(feature = "fetch")]
mod fetch;
#[cfg(feature = "files")]
mod files;
mod shell;

use folkmoot_core::{Env, Secret, Tool, ToolContext};
use serde_json::Value;

const KEY: &str = "sk-planted-123456";

fn path_only() -> Env {
    Env::empty().with("PATH", "/usr/bin:/bin")
}

async fn call(tool: impl Tool, arguments: Value) -> Result<String, String> {
    let context = ToolContext::new("clerk").with_secrets([Secret::new(KEY)]);
    tool.call(arguments, &context).await.map_err(|error| error.to_string())
}
