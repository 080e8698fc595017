//! `write_file`.

use std::path::is_separator;

use folkmoot_core::ToolError;
use folkmoot_core::text::grouped;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{failure, refusal, shown};
use super::{Call, Operation};

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteFile {
    /// The file's path from the root folder.
    path: String,
    /// All that the file is to hold.
    content: String,
}

impl Operation for WriteFile {
    const NAME: &str = "write_file";
    const DESCRIPTION: &str = "Create a text file, with any folders that it needs, or replace all \
        that a file holds.";
    const CHANGES_FILES: bool = true;

    fn run(self, call: &Call) -> Result<String, ToolError> {
        let path = call.root.relative(&self.path)?;
        if self.path.ends_with(is_separator) {
            return Err(refusal(&path, "it is written as a folder; name a file in it"));
        }
        call.go_on()?;
        let existed = call.root.replace(&path, self.content.as_bytes()).map_err(failure(&path))?;
        let verb = if existed { "Replaced" } else { "Created" };
        Ok(format!("{verb} `{}` ({} bytes).", shown(&path), grouped(self.content.len() as u64)))
    }
}
