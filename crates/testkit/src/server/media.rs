//! The images and PDFs of a request, and the most that a vendor bills for each.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Dialect;
use super::request::{list, text};

/// An image or a PDF in a [`FakeRequest`](crate::FakeRequest).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FakeMedia {
    /// The type that it was sent as.
    pub media_type: String,
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// What is billed for it.
    pub tokens: u64,
}

/// The files in `message`, those in its tool results too.
pub(super) fn of(dialect: Dialect, message: &Value) -> Result<Vec<FakeMedia>, String> {
    let mut found = Vec::new();
    let blocks = ["content", "output", "parts"].iter().flat_map(|key| list(&message[key]));
    for block in blocks {
        let from_uri = |uri: &Value| {
            let uri = text(uri);
            let parts = uri.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
            parts.map(|(kind, data)| (kind.to_owned(), data.to_owned())).ok_or("no data URI")
        };
        let from_fields = |fields: &Value, key: &str| (text(&fields[key]), text(&fields["data"]));
        let kind = text(&block["type"]);
        let (media_type, data) = match (dialect, kind.as_str()) {
            (Dialect::OpenAiChat, "image_url") => from_uri(&block["image_url"]["url"])?,
            (Dialect::OpenAiChat, "file") => from_uri(&block["file"]["file_data"])?,
            (Dialect::OpenAiResponses, "input_image") => from_uri(&block["image_url"])?,
            (Dialect::OpenAiResponses, "input_file") => from_uri(&block["file_data"])?,
            (Dialect::Anthropic, "image" | "document") => {
                from_fields(&block["source"], "media_type")
            }
            (Dialect::Gemini, _) if block["inlineData"].is_object() => {
                from_fields(&block["inlineData"], "mimeType")
            }
            _ => {
                found.extend(of(dialect, block.get("functionResponse").unwrap_or(block))?);
                continue;
            }
        };
        if dialect == Dialect::OpenAiChat && message["role"] != "user" {
            return Err("only a user's message may hold a file".to_owned());
        }
        let bytes = BASE64_STANDARD.decode(data).map_err(|error| error.to_string())?;
        let is_high = block["detail"] == "high" || block["image_url"]["detail"] == "high";
        let tokens = match (media_type.as_str(), kind.contains("image")) {
            ("application/pdf", false) if bytes.starts_with(b"%PDF") => {
                let pages = bytes.windows(11).filter(|it| it == b"/Type/Page/").count() as u64;
                pages * (3_000 + image_tokens(dialect, 1_700, 2_200, true))
            }
            ("image/png", is_image) if is_image || dialect == Dialect::Gemini => {
                let header = png::Decoder::new(std::io::Cursor::new(&bytes)).read_info();
                let (width, height) = header.map_err(|error| error.to_string())?.info().size();
                image_tokens(dialect, width.into(), height.into(), is_high)
            }
            _ => return Err(format!("a `{kind}` of the type `{media_type}`")),
        };
        found.push(FakeMedia { media_type, bytes, tokens });
    }
    Ok(found)
}

/// As the newest Claude, GPT-5.6 and Gemini 3 bill.
fn image_tokens(dialect: Dialect, width: u64, height: u64, is_detail_high: bool) -> u64 {
    let patches = |side: u64| width.div_ceil(side) * height.div_ceil(side);
    match dialect {
        Dialect::Anthropic => patches(28).min(4_784),
        Dialect::Gemini => 1_120,
        _ => (patches(32).min(if is_detail_high { 2_500 } else { 30_000 }) * 12).div_ceil(10),
    }
}
