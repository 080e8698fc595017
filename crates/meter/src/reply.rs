//! The way back to the program: a reply's head, its body as it arrives, and the meter's own refusals.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use folkmoot_core::event::Exchanged;
use folkmoot_core::{BudgetExhausted, Error, ModelErrorKind};
use folkmoot_providers::http::Api;
use hyper::body::{Bytes, Frame};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// The headers that belong to one connection, or to one encoding of a body.
pub(crate) const HOP_HEADERS: &[&str] = &[
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const RECORDED_HEADERS: &[&str] =
    &["content-type", "retry-after", "retry-after-ms", "x-should-retry"];

/// A body that is sent as its pieces are given. An error cuts the connection.
#[derive(Debug)]
pub(crate) struct Pieces(mpsc::Receiver<io::Result<Bytes>>);

impl hyper::body::Body for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map(|piece| piece.map(|piece| piece.map(Frame::data)))
    }
}

/// The program that waits for a reply. Dropping it ends the body.
pub(crate) struct Client {
    head: Option<(oneshot::Sender<Response<Pieces>>, Pieces)>,
    body: mpsc::Sender<io::Result<Bytes>>,
}

impl Client {
    pub(crate) fn new() -> (Self, oneshot::Receiver<Response<Pieces>>) {
        let ((head, response), (body, pieces)) = (oneshot::channel(), mpsc::channel(16));
        (Self { head: Some((head, Pieces(pieces))), body }, response)
    }

    /// Resolves when the program has hung up.
    pub(crate) async fn gone(&mut self) {
        match &mut self.head {
            Some((head, _)) => head.closed().await,
            None => self.body.closed().await,
        }
    }

    pub(crate) fn start(&mut self, status: StatusCode, mut headers: HeaderMap) {
        let Some((head, pieces)) = self.head.take() else { return };
        HOP_HEADERS.iter().for_each(|name| drop(headers.remove(*name)));
        let mut response = Response::new(pieces);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        let _ = head.send(response);
    }

    pub(crate) async fn send(&self, piece: Bytes) {
        if !piece.is_empty() {
            let _ = self.body.send(Ok(piece)).await;
        }
    }

    /// Ends the reply so that the program sees that it is not whole.
    pub(crate) async fn cut_off(self) {
        // The server drops what it has not yet written when a body fails.
        let _ = self.body.reserve_many(self.body.max_capacity()).await;
        tokio::task::yield_now().await;
        let _ = self.body.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
    }

    /// Gives a reply that is there whole.
    pub(crate) async fn answer(mut self, reply: Exchanged) {
        let header = |(name, value): (&String, &String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::BAD_GATEWAY);
        self.start(status, reply.headers.iter().filter_map(header).collect());
        self.send(reply.body.into()).await;
        if reply.is_cut_off {
            self.cut_off().await;
        }
    }
}

/// What is recorded of a reply with this head and body.
pub(crate) fn recorded(status: StatusCode, headers: &HeaderMap, body: String) -> Exchanged {
    let header =
        |name: &&str| Some(((*name).to_owned(), headers.get(*name)?.to_str().ok()?.to_owned()));
    let mut reply = Exchanged::default();
    (reply.status, reply.body) = (status.as_u16(), body);
    reply.headers = RECORDED_HEADERS.iter().filter_map(header).collect();
    reply
}

/// The meter's own answer for `error`, in the words of `api`. Clients try only a 502 again.
pub(crate) fn refusal(api: Api, error: &Error) -> Exchanged {
    let (status, openai, anthropic, google) = match error {
        // Gemini's clients would try a 429 again.
        Error::Budget(_) if api == Api::Gemini => (400, "", "", "FAILED_PRECONDITION"),
        Error::Budget(_) => (429, "insufficient_quota", "billing_error", ""),
        Error::Model(it) if matches!(it.kind(), ModelErrorKind::Auth | ModelErrorKind::Setup) => {
            (401, "invalid_api_key", "authentication_error", "UNAUTHENTICATED")
        }
        Error::Model(it) if it.kind() == ModelErrorKind::NotFound => {
            (404, "not_found", "not_found_error", "NOT_FOUND")
        }
        Error::Model(it) if it.is_transient() => (502, "server_error", "api_error", "UNAVAILABLE"),
        _ => (400, "invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
    };
    let message = format!("folkmoot: {error}");
    let body = match api {
        Api::Anthropic => {
            json!({"type": "error", "error": {"type": anthropic, "message": message}})
        }
        Api::Gemini => json!({"error": {"code": status, "message": message, "status": google}}),
        _ => json!({"error": {"message": message, "type": openai, "param": null, "code": openai}}),
    };
    let mut reply = Exchanged::default();
    (reply.status, reply.body, reply.refused_by) = (status, body.to_string(), cap_of(error));
    let headers = [
        ("content-type", "application/json"),
        ("x-should-retry", if status == 502 { "true" } else { "false" }),
    ];
    reply.headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    reply
}

fn cap_of(error: &Error) -> Option<BudgetExhausted> {
    if let Error::Budget(cap) = error { Some(*cap) } else { None }
}

/// Takes the report of usage out of a stream of Chat whose client did not ask for one. That event
/// has no choices, and much code reads the first choice of every event.
#[derive(Debug, Default)]
pub(crate) struct WithoutUsage {
    /// The start of a line.
    waiting: Vec<u8>,
}

impl WithoutUsage {
    /// The whole lines that `chunk` completes. An empty `chunk` gives all that is left.
    pub(crate) fn filter(&mut self, chunk: &[u8]) -> Bytes {
        let start = self.waiting.len();
        self.waiting.extend_from_slice(chunk);
        let end = if chunk.is_empty() {
            start
        } else {
            memchr::memrchr(b'\n', chunk).map_or(0, |at| start + at + 1)
        };
        let lines: Vec<u8> = self.waiting.drain(..end).collect();
        let sign = memchr::memmem::Finder::new(b"prompt_tokens");
        let is_usage = |line: &&[u8]| {
            let data = line.strip_prefix(b"data:").filter(|it| sign.find(it).is_some());
            let event = data.and_then(|data| serde_json::from_slice::<Value>(data).ok());
            event.is_some_and(|it| it["choices"].get(0).is_none() && it["error"].is_null())
        };
        let lines = lines.split_inclusive(|byte| *byte == b'\n');
        lines.filter(|line| !is_usage(line)).collect::<Vec<_>>().concat().into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::WithoutUsage;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_usage_is_taken_out_wherever_the_stream_is_cut(size in 1usize..80) {
            let text = "data: {\"choices\":[{\"delta\":{\"content\":\"prompt_tokens é\"}}]}\n\n";
            let usage = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":1}}\r\n";
            let (stream, mut filter) = (format!("{text}{usage}\r\ndata: [DONE]"), WithoutUsage::default());
            let chunks = stream.as_bytes().chunks(size).chain([&[][..]]);
            let passed: Vec<u8> = chunks.flat_map(|chunk| filter.filter(chunk)).collect();
            prop_assert_eq!(String::from_utf8(passed).unwrap(), format!("{text}\r\ndata: [DONE]"));
        }
    }
}
