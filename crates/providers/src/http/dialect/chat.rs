//! OpenAI's Chat Completions, and the many servers that follow it more or less.

mod bill;
mod envelope;
mod reply;
mod request;

use super::{Call, Decoder, Dialect, Quirks, Route};
use crate::http::prefix_cache::{Written, write_each};

pub(super) struct Chat;

impl Dialect for Chat {
    fn route(&self, _: &str, _: bool, _: &Quirks) -> Route {
        Route::to(&["chat", "completions"])
    }

    fn encode(&self, call: &Call<'_>, body: &mut Vec<u8>) -> serde_json::Result<()> {
        serde_json::to_writer(body, &request::Body::new(call))
    }

    fn entries(&self, call: &Call<'_>) -> serde_json::Result<Written> {
        write_each(&request::entries(call))
    }

    fn decoder(&self, quirks: &Quirks) -> Box<dyn Decoder> {
        Box::new(reply::Reader::new(*quirks))
    }
}
