//! From a response to its text.

use encoding_rs::{Encoding, UTF_8};
use folkmoot_core::ToolError;
use folkmoot_core::text::excerpt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, StatusCode};
use url::Url;

use super::client::root_cause;
use super::html;

pub(super) const MAX_PAGE_BYTES: usize = 10 << 20;
/// How far into a page its encoding may be declared.
const HEAD_BYTES: usize = 2_048;

pub(super) struct Page {
    pub status: StatusCode,
    pub is_whole: bool,
    url: Url,
    /// In lower case.
    content_type: String,
    body: Vec<u8>,
}

impl Page {
    /// Reads up to the limit, and nothing of what is declared binary. Safe to cancel.
    pub(super) async fn download(mut response: Response) -> Result<Self, ToolError> {
        let content_type = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
        let mut page = Self {
            status: response.status(),
            is_whole: false,
            url: response.url().clone(),
            content_type: String::from_utf8_lossy(content_type.unwrap_or_default()).to_lowercase(),
            body: Vec::new(),
        };
        while !page.is_declared_binary() && !page.is_whole && page.body.len() <= MAX_PAGE_BYTES {
            let chunk = response.chunk().await.map_err(|error| {
                ToolError::new(format!("The page broke off: {}.", root_cause(&error)))
            })?;
            match chunk {
                Some(chunk) => page.body.extend_from_slice(&chunk),
                None => page.is_whole = true,
            }
        }
        page.body.truncate(MAX_PAGE_BYTES);
        Ok(page)
    }

    pub(super) fn into_text(self) -> Result<String, ToolError> {
        let head = &self.body[..self.body.len().min(HEAD_BYTES)];
        let head = String::from_utf8_lossy(head).to_lowercase();
        let is_html = match self.media_type() {
            "" => ["<!doctype html", "<html"].iter().any(|tag| head.trim_start().starts_with(tag)),
            media_type => matches!(media_type, "text/html" | "application/xhtml+xml"),
        };
        let declared = charset(&self.content_type).or_else(|| {
            // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
            charset(&head).filter(|_| is_html).map(Encoding::output_encoding)
        });
        let (text, ..) = declared.unwrap_or(UTF_8).decode(&self.body);
        if self.is_declared_binary() || text.contains('\0') {
            return Err(ToolError::new(format!(
                "The address holds binary data (declared as `{}`), and only text can be read. \
                 Look for an HTML or text version.",
                excerpt(self.media_type(), 100)
            )));
        }
        Ok(if is_html { html::to_text(&text, &self.url) } else { text.into_owned() })
    }

    fn media_type(&self) -> &str {
        self.content_type.split(';').next().unwrap_or_default().trim()
    }

    /// Text comes under many labels, `application/octet-stream` too, so the content decides those.
    fn is_declared_binary(&self) -> bool {
        let (kind, format) = self.media_type().split_once('/').unwrap_or_default();
        matches!(kind, "image" | "audio" | "video" | "font") && !format.ends_with("+xml")
            || matches!(format, "pdf" | "zip" | "gzip" | "x-tar" | "wasm")
    }
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let value = text.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label(value.split(['"', '\'', ' ', ';', '/', '>']).next()?.as_bytes())
}
