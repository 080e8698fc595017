//! `read_file`.

use folkmoot_core::ToolError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{failure, shown};
use super::text::Text;
use super::{Call, Operation};
use crate::builtin::MAX_RESULT_BYTES;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadFile {
    /// The file's path from the root folder.
    path: String,
    /// The first line to show, counted from 1.
    start_line: Option<usize>,
    /// The last line to show.
    end_line: Option<usize>,
}

impl Operation for ReadFile {
    const NAME: &str = "read_file";
    const DESCRIPTION: &str = "Read a text file, or a range of its lines. Each line is shown after \
        its number and a tab, which are not part of the file. A long file is cut, with a notice of \
        where to go on. An image or a PDF is shown whole.";
    const CHANGES_FILES: bool = false;

    fn run(self, call: &Call) -> Result<String, ToolError> {
        let (first, last) =
            (self.start_line.unwrap_or(1).max(1), self.end_line.unwrap_or(usize::MAX));
        if last < first {
            return Err(ToolError::new(format!(
                "`end_line` {last} is before line {first}. Leave it out to read to the end."
            )));
        }
        let path = call.root.relative(&self.path)?;
        let stored = call.root.read(&path).map_err(failure(&path))?;
        if folkmoot_media::media_type(&stored).is_some() {
            let media = folkmoot_media::read(shown(&path), &stored)?;
            let result = format!("[The file {media}.]");
            call.context.attach(media);
            return Ok(result);
        }
        let text = Text::of(stored).map_err(failure(&path))?.visible(call.secrets());
        match text.lines().count() {
            0 => Ok("[The file is empty.]".to_owned()),
            total if first > total => Err(ToolError::new(format!(
                "`start_line` {first} is past the end: the last line is {total}."
            ))),
            total => Ok(numbered(&text, first, last, total)),
        }
    }
}

fn numbered(text: &str, first: usize, last: usize, total: usize) -> String {
    let mut result = String::new();
    for (number, line) in (1..=last).zip(text.lines()).skip(first - 1) {
        if number > first && result.len() + line.len() > MAX_RESULT_BYTES {
            result += &format!(
                "[Cut after line {} of {total}. For the rest, call again with `start_line` \
                 {number}.]\n",
                number - 1
            );
            break;
        }
        let kept = &line[..line.floor_char_boundary(MAX_RESULT_BYTES)];
        result += &format!("{number}\t{kept}\n");
        if kept.len() < line.len() {
            result += "[The line is too long and was cut. `search_files` shows the text around a \
                match anywhere in it.]\n";
        }
    }
    result.pop();
    result
}
