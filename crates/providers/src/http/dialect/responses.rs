//! OpenAI's Responses, with nothing stored on the server.

mod reply;
mod request;

use serde_json::{Map, Value};

use super::{Call, Decoder, Dialect, Quirks, Route, only};
use crate::http::prefix_cache::{Written, write_each};

pub(super) struct Responses;

impl Dialect for Responses {
    fn route(&self, _: &str, _: bool, _: &Quirks) -> Route {
        Route::to(&["responses"])
    }

    fn count(&self, _: &str, body: Map<String, Value>, _: &Quirks) -> Option<(Route, Value)> {
        let fields = [
            "model",
            "input",
            "instructions",
            "tools",
            "tool_choice",
            "text",
            "reasoning",
            "previous_response_id",
            "conversation",
        ];
        Some((Route::to(&["responses", "input_tokens"]), only(body, &fields).into()))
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
