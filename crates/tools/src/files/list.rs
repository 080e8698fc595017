//! `list_files`.

use folkmoot_core::ToolError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::Page;
use super::root::shown;
use super::walk::{Kind, Walk};
use super::{Call, Operation};

const MAX_FILES: usize = 1_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListFiles {
    /// The folder to list. The default is the root folder.
    path: Option<String>,
    /// Only files that match this, such as `*.rs` or `src/**/*.py`.
    glob: Option<String>,
    /// How many levels to go down; 1 is the folder alone. The default is all.
    depth: Option<usize>,
    /// How many files to pass over, to go on after a cut.
    skip: Option<usize>,
}

impl Operation for ListFiles {
    const NAME: &str = "list_files";
    const DESCRIPTION: &str = "List the files in a folder and below it, as paths from the root \
        folder. What .gitignore names is left out. A folder that was not entered ends in `/`.";
    const CHANGES_FILES: bool = false;

    fn run(self, call: &Call) -> Result<String, ToolError> {
        let walk = Walk::new(&call.root, self.path.as_deref(), self.glob.as_deref(), self.depth)?;
        let mut page = Page::new(self.skip, MAX_FILES);
        walk.visit(call, |path, kind| {
            page.push(|| shown(path) + if kind == Kind::Folder { "/" } else { "" })
        })?;
        Ok(page.finish("files"))
    }
}
