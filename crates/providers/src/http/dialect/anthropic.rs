//! Anthropic's Messages.

mod reply;
mod request;

use super::{Call, Decoder, Dialect, Quirks, Route};
use crate::http::prefix_cache::{Written, write_each};

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn route(&self, _: &str, _: bool) -> Route {
        Route::to(&["messages"])
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-api-key", "")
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
