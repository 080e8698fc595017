//! Anthropic's Messages.

mod reply;
mod request;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::{Call, Decoder, Dialect, Quirks, Route, only};
use crate::http::prefix_cache::{Written, write_each};

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn route(&self, model: &str, stream: bool, quirks: &Quirks) -> Route {
        let method = if stream { "streamRawPredict" } else { "rawPredict" };
        match quirks.is_vertex {
            true => Route::to(&["models", &format!("{model}:{method}")]),
            false => Route::to(&["messages"]),
        }
    }

    fn count(&self, _: &str, body: Map<String, Value>, quirks: &Quirks) -> Option<(Route, Value)> {
        let fields =
            ["model", "messages", "system", "tools", "tool_choice", "thinking", "output_config"];
        (!quirks.is_vertex)
            .then(|| (Route::to(&["messages", "count_tokens"]), only(body, &fields).into()))
    }

    fn key_header(&self) -> &'static str {
        "x-api-key"
    }

    fn add_headers(&self, quirks: &Quirks, headers: &mut HeaderMap) {
        const BINDING: &str = "thinking-binding-controls-2026-08-01";
        if quirks.binds_thinking {
            let own = headers.get("anthropic-beta").and_then(|betas| betas.to_str().ok());
            let betas = own.map_or(BINDING.to_owned(), |own| format!("{own},{BINDING}"));
            headers.extend(
                HeaderValue::try_from(betas)
                    .map(|it| (HeaderName::from_static("anthropic-beta"), it)),
            );
        }
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn encode(&self, call: &Call<'_>, body: &mut Vec<u8>) -> serde_json::Result<()> {
        serde_json::to_writer(body, &request::Body::new(call))
    }

    fn entries(&self, call: &Call<'_>) -> serde_json::Result<Written> {
        write_each(&request::entries(call))
    }

    fn decoder(&self, _: &Quirks) -> Box<dyn Decoder> {
        Box::new(reply::Reader::default())
    }
}
