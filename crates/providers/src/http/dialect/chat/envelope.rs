//! The start of a chunk, which a stream repeats for every word.

use serde::de::IgnoredAny;

const CHOICES: &str = "\"choices\":";
/// The fields of a chunk that are read, and a backslash, with which they could be spelled otherwise.
const MEANINGFUL: [&str; 5] = ["usage", "x_groq", "error", "message", "\\"];
const MAX_BYTES: usize = 1 << 10;

/// The id, time and model before a chunk's `choices`. They are most of its bytes, and comparing
/// them is many times quicker than parsing them again.
#[derive(Default)]
pub(super) struct Envelope {
    /// That of the first chunk; empty if it had none that can be left out.
    text: Option<String>,
    opened: String,
}

impl Envelope {
    /// JSON that means the same as `chunk`.
    pub(super) fn remove<'a>(&'a mut self, chunk: &'a str) -> &'a str {
        let text = self.text.get_or_insert_with(|| of(chunk).unwrap_or_default().to_owned());
        match chunk.strip_prefix(text.as_str()) {
            Some(rest) if !text.is_empty() && rest.starts_with(CHOICES) => {
                self.opened.clear();
                self.opened.extend(["{", rest]);
                &self.opened
            }
            _ => chunk,
        }
    }
}

fn of(chunk: &str) -> Option<&str> {
    let (start, _) = chunk[..chunk.floor_char_boundary(MAX_BYTES)].split_once(CHOICES)?;
    // Only whole members of the outermost object are closed by one brace.
    let closed = format!("{}}}", start.trim_end().strip_suffix(',')?);
    let is_idle = !MEANINGFUL.iter().any(|word| start.contains(word));
    (is_idle && serde_json::from_str::<IgnoredAny>(&closed).is_ok()).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::Envelope;

    #[test]
    fn only_the_first_chunks_envelope_is_removed() {
        let mut envelope = Envelope::default();
        assert_eq!(envelope.remove(r#"{"id":"a", "choices":[1]}"#), r#"{"choices":[1]}"#);
        assert_eq!(envelope.remove(r#"{"id":"a", "choices":[],"x":2}"#), r#"{"choices":[],"x":2}"#);
        for other in [r#"{"id":"b", "choices":[]}"#, r#"{"id":"a", "error":{}}"#, ""] {
            assert_eq!(envelope.remove(other), other);
        }
    }

    #[test]
    fn what_is_read_or_nested_is_no_envelope() {
        for chunk in [
            r#"{"usage":{"prompt_tokens":1},"choices":[]}"#,
            r#"{"\u0065rror":"full","choices":[]}"#,
            r#"{"result":{"id":"a","choices":[]}}"#,
            r#"{"id":oops,"choices":[]}"#,
            r#"{"choices":[]}"#,
        ] {
            assert_eq!(Envelope::default().remove(chunk), chunk);
        }
    }
}
