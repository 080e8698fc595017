//! What the built-in tools have in common.

use std::sync::LazyLock;

use folkmoot_core::tool::from_fn;
use folkmoot_core::{Secret, Tool, ToolSpec};
use folkmoot_process::Queue;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

/// Where the result of a built-in tool is cut.
pub(crate) const MAX_RESULT_BYTES: usize = 50_000;

/// The programs of all tools, which may use half of the file descriptors.
pub(crate) static PROGRAMS: LazyLock<Queue> = LazyLock::new(|| Queue::with_share(50));

/// The spec of a tool whose arguments are an `A`.
pub(crate) fn spec_of<A>(name: &str, description: impl Into<String>) -> ToolSpec
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    from_fn(name, description, |_: A| async { Ok(()) }).built_in().spec()
}

pub(crate) fn redacted(text: impl Into<String>, secrets: &[Secret]) -> String {
    Secret::redact_all(text.into(), secrets).into_owned()
}

/// A line for each refusal by the sandbox that `output` seems to tell of. The user is told too.
pub(crate) fn sandbox_advice(
    sandbox: Option<&folkmoot_process::Sandbox>,
    tool: &str,
    output: &str,
) -> String {
    let advice = sandbox.map(|sandbox| sandbox.advice(output)).unwrap_or_default();
    advice
        .iter()
        .for_each(|advice| tracing::warn!("`{tool}` seems to have been refused. {advice}"));
    advice.iter().map(|advice| format!("[{advice}]\n")).collect()
}
