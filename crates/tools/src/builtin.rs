//! What the built-in tools have in common.

use folkmoot_core::tool::from_fn;
use folkmoot_core::{Secret, Tool, ToolError, ToolSpec};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Where the result of a built-in tool is cut.
pub(crate) const MAX_RESULT_BYTES: usize = 50_000;

/// The spec of a tool whose arguments are an `A`.
pub(crate) fn spec_of<A>(name: &str, description: impl Into<String>) -> ToolSpec
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    from_fn(name, description, |_: A| async { Ok(()) }).built_in().spec()
}

pub(crate) fn parse<A: DeserializeOwned>(arguments: Value) -> Result<A, ToolError> {
    serde_json::from_value(arguments)
        .map_err(|error| ToolError::new(format!("The arguments do not fit the schema: {error}.")))
}

pub(crate) fn redacted(text: impl Into<String>, secrets: &[Secret]) -> String {
    Secret::redact_all(text.into(), secrets).into_owned()
}
