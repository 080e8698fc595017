//! `edit_file`.

use folkmoot_core::ToolError;
use memchr::{memchr, memchr_iter, memmem, memrchr};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{failure, shown};
use super::text::Text;
use super::{Call, Operation};

#[derive(Deserialize, JsonSchema)]
pub(super) struct EditFile {
    /// The file's path from the root folder.
    path: String,
    /// The text to replace, exactly as it stands in the file, without line numbers.
    old: String,
    /// The text to put in its place.
    new: String,
}

impl Operation for EditFile {
    const NAME: &str = "edit_file";
    const DESCRIPTION: &str = "Replace one passage of a text file. `old` must occur exactly once, \
        indentation included, so give enough of the lines around it.";
    const CHANGES_FILES: bool = true;

    fn run(self, call: &Call) -> Result<String, ToolError> {
        let path = call.root.relative(&self.path)?;
        let mut text = Text::read(&call.root, &path).map_err(failure(&path))?;
        let line = replace_once(&mut text.bytes, &self.old, &self.new).map_err(|problem| {
            ToolError::new(format!("`{}` was not changed: {problem}.", shown(&path)))
        })?;
        call.go_on()?;
        call.root.replace(&path, &text.encode()).map_err(failure(&path))?;
        Ok(format!("Edited `{}` at line {line}.", shown(&path)))
    }
}

/// Replaces `old` and gives its line. A model cannot see line ends, so either kind matches either,
/// and `new` gets the kind that the file has at that place.
fn replace_once(text: &mut Vec<u8>, old: &str, new: &str) -> Result<usize, String> {
    if old.is_empty() {
        return Err("`old` is empty; give the text to replace".to_owned());
    }
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    // Where each byte of `plain` starts in `text`: a CRLF counts as one, which starts at the CR.
    let starts = || (0..text.len()).filter(|&at| !ends_crlf(text, at));
    let plain: Vec<u8> =
        starts().map(|at| if ends_crlf(text, at + 1) { b'\n' } else { text[at] }).collect();
    let line_at = |at: usize| memchr_iter(b'\n', &plain[..at]).count() + 1;

    let Some(found) = memmem::find(&plain, old.as_bytes()) else {
        return Err("`old` is not in it; read the file again and copy the text exactly".to_owned());
    };
    if let Some(further) = memmem::find(&plain[found + 1..], old.as_bytes()) {
        return Err(format!(
            "`old` occurs more than once, first at lines {} and {}; add lines around it",
            line_at(found),
            line_at(found + 1 + further)
        ));
    }
    let [start, end] = [found, found + old.len()].map(|at| starts().nth(at).unwrap_or(text.len()));
    let nearest_line_end =
        memchr(b'\n', &text[start..]).map(|at| start + at).or_else(|| memrchr(b'\n', text));
    let uses_crlf = nearest_line_end.is_some_and(|at| ends_crlf(text, at));
    let new = if uses_crlf { new.replace('\n', "\r\n") } else { new };
    text.splice(start..end, new.into_bytes());
    Ok(line_at(found))
}

fn ends_crlf(text: &[u8], at: usize) -> bool {
    at > 0 && text.get(at - 1..=at) == Some(b"\r\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn edited(text: &str, old: &str, new: &str) -> Option<String> {
        let mut bytes = text.as_bytes().to_vec();
        replace_once(&mut bytes, old, new).ok().map(|_| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn mixed_line_ends_stay_as_they_are() {
        assert_eq!(edited("a\nb\r\nc\n", "b", "x\ny").unwrap(), "a\nx\r\ny\r\nc\n");
        assert_eq!(edited("a\nb\r\nc\n", "c", "x\r\ny").unwrap(), "a\nb\r\nx\ny\n");
    }

    #[test]
    fn overlapping_matches_are_two() {
        assert_eq!(edited("aaa", "aa", "b"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_crlf_file_is_edited_like_an_lf_file(
            text in "[aé\n]{0,4}\n[aé\n]{0,4}",
            old in "[aé\n]{1,2}",
            new in "[x\n]{0,3}",
        ) {
            let places = text.char_indices().filter(|(at, _)| text[*at..].starts_with(&old));
            let expected = (places.count() == 1).then(|| text.replacen(&old, &new, 1));
            prop_assert_eq!(&edited(&text, &old, &new), &expected);
            let crlf = |text: &str| text.replace('\n', "\r\n");
            prop_assert_eq!(edited(&crlf(&text), &old, &new), expected.as_deref().map(crlf));
        }
    }
}
