//! A tool's result as text, images and PDFs for a model.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use folkmoot_core::Media;
use folkmoot_core::text::{excerpt, grouped};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

const MAX_RESULT_BYTES: usize = 100_000;

/// The result of the tool called `tool`.
pub(super) fn read(result: &CallToolResult, tool: &str) -> (String, Vec<Media>) {
    let mut files = Files { tool, data: Vec::new(), media: Vec::new() };
    let mut parts: Vec<String> = result.content.iter().map(|it| files.describe(it)).collect();
    if let Some(structured) = &result.structured_content {
        let texts = result.content.iter().filter_map(|block| block.as_text());
        let said: Vec<&str> = texts.map(|block| block.text.as_str()).collect();
        // Servers are asked to repeat their structured content as text, and most do.
        let is_copy = is_said(structured, &said) || structured["content"] == json!(result.content);
        if !structured.is_null() && !is_copy {
            let without = |text: String, data: &&str| text.replace(data, "[the file above]");
            parts.push(files.data.iter().fold(structured.to_string(), without));
        }
    }
    parts.retain(|part| !part.is_empty());
    (parts.join("\n"), files.media)
}

/// Whether `texts` hold `value`: as JSON, as it is, an item each, or under a lone key.
fn is_said(value: &Value, texts: &[&str]) -> bool {
    let is = |value: &Value, text: &str| {
        value.as_str() == Some(text) || serde_json::from_str(text).is_ok_and(|v: Value| v == *value)
    };
    texts.iter().any(|text| is(value, text))
        || match value {
            Value::Array(items) if !items.is_empty() && items.len() == texts.len() => {
                items.iter().zip(texts).all(|(item, text)| is(item, text))
            }
            Value::Object(fields) if fields.len() == 1 => {
                fields.values().all(|inner| is_said(inner, texts))
            }
            _ => false,
        }
}

/// The binary parts of a result.
struct Files<'a> {
    tool: &'a str,
    /// The base64 of each.
    data: Vec<&'a str>,
    /// Those that a model can be shown.
    media: Vec<Media>,
}

impl<'a> Files<'a> {
    fn describe(&mut self, block: &'a ContentBlock) -> String {
        match block {
            ContentBlock::Text(block) => block.text.clone(),
            ContentBlock::Image(image) => self.take("An image", &image.mime_type, &image.data),
            ContentBlock::Audio(audio) => self.take("A sound", &audio.mime_type, &audio.data),
            ContentBlock::ResourceLink(link) => {
                format!("[A link to `{}`: {}]", excerpt(&link.name, 200), excerpt(&link.uri, 2_000))
            }
            ContentBlock::Resource(embedded) => match &embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("[The resource {}]\n{text}", excerpt(uri, 2_000))
                }
                ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                    let what = format!("The resource {}", excerpt(uri, 2_000));
                    self.take(&what, mime_type.as_deref().unwrap_or("binary"), blob)
                }
                _ => "[A resource of an unknown kind.]".to_owned(),
            },
            _ => "[Content of an unknown kind.]".to_owned(),
        }
    }

    /// Keeps a file that can be shown, and gives one line about it either way.
    fn take(&mut self, what: &str, media_type: &str, base64: &'a str) -> String {
        // Shorter data would also match ordinary text.
        self.data.extend(Some(base64).filter(|data| data.len() >= 32));
        let mut plain = base64.to_owned();
        plain.retain(|c| !c.is_ascii_whitespace() && c != '=');
        let size = grouped(plain.len() as u64 * 3 / 4);
        let what = format!("{what} ({}, {size} bytes)", excerpt(media_type, 100));
        let bytes = BASE64_STANDARD_NO_PAD.decode(plain).unwrap_or_default();
        if folkmoot_media::media_type(&bytes).is_none() {
            return format!("[{what}, which is not shown.]");
        }
        match folkmoot_media::read(
            format!("file {} of {}", self.media.len() + 1, self.tool),
            &bytes,
        ) {
            Ok(media) => {
                self.media.push(media);
                format!("[{what}.]")
            }
            Err(error) => format!("[{what}, which is not shown: {error}.]"),
        }
    }
}

pub(super) fn cut(text: String) -> String {
    if text.len() <= MAX_RESULT_BYTES {
        return text;
    }
    let kept = &text[..text.floor_char_boundary(MAX_RESULT_BYTES)];
    let (shown, all) = (grouped(kept.len() as u64), grouped(text.len() as u64));
    format!("{kept}\n[Cut: these are the first {shown} of {all} bytes. Ask for less at a time.]")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(texts: &[&str], structured: Value) -> String {
        let mut result =
            CallToolResult::success(texts.iter().map(|&text| ContentBlock::text(text)).collect());
        result.structured_content = Some(structured);
        read(&result, "tool").0
    }

    #[test]
    fn structured_content_is_added_only_where_it_says_more() {
        assert_eq!(text(&["{\n \"a\": 1\n}"], json!({"a": 1})), "{\n \"a\": 1\n}");
        assert_eq!(text(&["hi"], json!({"result": "hi"})), "hi");
        assert_eq!(text(&["1", "b"], json!({"result": [1, "b"]})), "1\nb");
        assert_eq!(text(&[], json!({"result": []})), r#"{"result":[]}"#);
        assert_eq!(text(&["Found one."], json!({"id": 7})), "Found one.\n{\"id\":7}");
    }
}
