//! `search_files`.

use std::io::ErrorKind;
use std::ops::ControlFlow;

use folkmoot_core::ToolError;
use folkmoot_core::text::excerpt;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::Page;
use super::root::{MAX_FILE_BYTES, shown};
use super::text::Text;
use super::walk::{Kind, Walk};
use super::{Call, Operation};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 400;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchFiles {
    /// A regular expression, without look-around. Start it with `(?i)` to ignore case.
    pattern: String,
    /// The folder or file to search. The default is the root folder.
    path: Option<String>,
    /// Only files that match this, such as `*.rs` or `src/**/*.py`.
    glob: Option<String>,
    /// How many matches to pass over, to go on after a cut.
    skip: Option<usize>,
}

impl Operation for SearchFiles {
    const NAME: &str = "search_files";
    const DESCRIPTION: &str = "Find the lines of text files that match a regular expression, each \
        as `file:line:text`. What .gitignore names is left out.";
    const CHANGES_FILES: bool = false;

    fn run(self, call: &Call) -> Result<String, ToolError> {
        let pattern = Regex::new(&self.pattern).map_err(|error| {
            ToolError::new(format!(
                "`pattern` is not usable. To find a sign such as `(`, put `\\` before it.\n{}",
                excerpt(&error.to_string(), 1_000)
            ))
        })?;
        let walk = Walk::new(&call.root, self.path.as_deref(), self.glob.as_deref(), None)?;
        let mut page = Page::new(self.skip, MAX_MATCHES);
        let (mut first_missed, mut missed) = (None, 0);
        walk.visit(call, |path, kind| {
            let text = match kind {
                Kind::File => Text::read(&call.root, path),
                Kind::Folder => Err(ErrorKind::PermissionDenied.into()),
                Kind::Other => return ControlFlow::Continue(()),
            };
            let text = match text {
                Ok(text) => text.visible(call.secrets()),
                Err(error) => {
                    if error.kind() != ErrorKind::InvalidData {
                        first_missed.get_or_insert_with(|| shown(path));
                        missed += 1;
                    }
                    return ControlFlow::Continue(());
                }
            };
            for (number, line) in (1..).zip(text.lines()) {
                if let Some(found) = pattern.find(line) {
                    page.push(|| {
                        format!("{}:{number}:{}", shown(path), around(line, found.start()))
                    })?;
                }
            }
            ControlFlow::Continue(())
        })?;
        let mut result = page.finish("matches");
        if let Some(first) = first_missed {
            result += &format!(
                "\n[Not searched, being unreadable or over {} MiB: `{first}` ({missed} in all).]",
                MAX_FILE_BYTES >> 20
            );
        }
        Ok(result)
    }
}

/// The line, or of a long one the part near `at`.
fn around(line: &str, at: usize) -> String {
    let latest_start = line.len().saturating_sub(MAX_LINE_BYTES);
    let start = line.ceil_char_boundary(at.saturating_sub(MAX_LINE_BYTES / 4).min(latest_start));
    let end = line.floor_char_boundary(start + MAX_LINE_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}
