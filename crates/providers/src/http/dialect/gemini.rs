//! Google's `generateContent`.

mod reply;
mod request;

use serde_json::{Map, Value, json};

use super::{Call, Decoder, Dialect, Quirks, Route, only};
use crate::http::prefix_cache::{Written, write_each};

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn route(&self, model: &str, stream: bool, _: &Quirks) -> Route {
        let model = model.trim_start_matches("models/");
        let method = if stream { "streamGenerateContent" } else { "generateContent" };
        Route {
            query: stream.then_some(("alt", "sse")),
            ..Route::to(&["models", &format!("{model}:{method}")])
        }
    }

    fn count(
        &self,
        model: &str,
        body: Map<String, Value>,
        quirks: &Quirks,
    ) -> Option<(Route, Value)> {
        let model = model.trim_start_matches("models/");
        let mut body = Value::from(only(
            body,
            &["contents", "systemInstruction", "system_instruction", "tools", "generationConfig"],
        ));
        body["generationConfig"].as_object_mut()?.shift_remove("maxOutputTokens");
        if !quirks.is_vertex {
            body["model"] = format!("models/{model}").into();
            body = json!({"generateContentRequest": body});
        }
        Some((Route::to(&["models", &format!("{model}:countTokens")]), body))
    }

    fn key_header(&self) -> &'static str {
        "x-goog-api-key"
    }

    fn encode(&self, call: &Call<'_>, body: &mut Vec<u8>) -> serde_json::Result<()> {
        serde_json::to_writer(body, &request::Body::new(call))
    }

    fn entries(&self, call: &Call<'_>) -> serde_json::Result<Written> {
        write_each(&request::entries(call))
    }

    fn decoder(&self, _: &Quirks) -> Box<dyn Decoder> {
        Box::new(reply::Reader)
    }
}
