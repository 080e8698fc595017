//! A tool's result as text for a model.

use folkmoot_core::text::{excerpt, grouped};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

const MAX_RESULT_BYTES: usize = 100_000;

pub(super) fn to_text(result: &CallToolResult) -> String {
    let mut parts: Vec<String> = result.content.iter().map(describe).collect();
    if let Some(structured) = &result.structured_content {
        let texts = result.content.iter().filter_map(|block| block.as_text());
        let said: Vec<&str> = texts.map(|block| block.text.as_str()).collect();
        // Servers are asked to repeat their structured content as text, and most do.
        if !structured.is_null() && !is_said(structured, &said) {
            parts.push(structured.to_string());
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// Whether `texts` hold `value`: as JSON, as it is, an item each, or under a lone key.
fn is_said(value: &serde_json::Value, texts: &[&str]) -> bool {
    use serde_json::Value;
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

fn describe(block: &ContentBlock) -> String {
    let unseen = |what: &str, media_type: &str, base64: &str| {
        let bytes = grouped(base64.trim_end_matches('=').len() as u64 * 3 / 4);
        format!("[{what} ({}, {bytes} bytes), which is not shown.]", excerpt(media_type, 100))
    };
    match block {
        ContentBlock::Text(block) => block.text.clone(),
        ContentBlock::Image(image) => unseen("An image", &image.mime_type, &image.data),
        ContentBlock::Audio(audio) => unseen("A sound", &audio.mime_type, &audio.data),
        ContentBlock::ResourceLink(link) => {
            format!("[A link to `{}`: {}]", excerpt(&link.name, 200), excerpt(&link.uri, 2_000))
        }
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                format!("[The resource {}]\n{text}", excerpt(uri, 2_000))
            }
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                let what = format!("The resource {}", excerpt(uri, 2_000));
                unseen(&what, mime_type.as_deref().unwrap_or("binary"), blob)
            }
            _ => "[A resource of an unknown kind.]".to_owned(),
        },
        _ => "[Content of an unknown kind.]".to_owned(),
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
    use serde_json::{Value, json};

    use super::*;

    fn text(texts: &[&str], structured: Value) -> String {
        let mut result =
            CallToolResult::success(texts.iter().map(|&text| ContentBlock::text(text)).collect());
        result.structured_content = Some(structured);
        to_text(&result)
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
