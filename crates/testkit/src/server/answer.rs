//! What the fake server does with a request.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use serde_json::Value;

/// What a [`FakeServer`](crate::FakeServer) sends, in the request's dialect, streamed if the
/// request asks for that.
///
/// ```
/// use std::time::Duration;
/// use folkmoot_testkit::Answer;
/// use serde_json::json;
///
/// Answer::text("Let me look.").and_call("look", json!({"q": "x"})).and_call("clock", json!({}));
/// Answer::text("slow").delay(Duration::from_millis(20));
/// Answer::text("par").then_error("queue full");
/// Answer::text("par").then_cut();
/// Answer::status(529);
/// ```
#[must_use]
#[derive(Default)]
pub struct Answer {
    pub(super) content: Content,
    pub(super) delivery: Delivery,
    pub(super) status: Option<u16>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) usage: Option<(u64, u64)>,
    pub(super) hides_usage: bool,
    pub(super) delay: Duration,
    pub(super) gate: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

#[derive(Debug, Default)]
pub(super) struct Content {
    pub reasoning: Option<String>,
    pub text: String,
    pub calls: Vec<(String, Value)>,
    pub stop: Stop,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Stop {
    #[default]
    Complete,
    Truncated,
    Refused,
}

#[derive(Debug, Default)]
pub(super) enum Delivery {
    #[default]
    Whole,
    Error(String),
    Stall,
    Cut,
    EarlyEnd,
    Silence,
    Endless(Endless),
    Raw(Vec<Vec<u8>>),
}

/// A way for a reply never to end. Each is sent as fast as the client reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Endless {
    /// Well-formed events with more text.
    Text,
    /// One event whose line has no end.
    Line,
    /// Comments, and no events.
    KeepAlives,
    /// Comments, one every few milliseconds.
    SlowKeepAlives,
    /// A JSON body that is no stream.
    Body,
}

impl Answer {
    /// A complete reply with this text. A stream sends it word by word.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: Content { text: text.into(), ..Content::default() }, ..Self::default() }
    }

    /// A reply that calls one tool, by its name on the wire.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// A refusal, as the dialect reports one.
    pub fn refusal(text: impl Into<String>) -> Self {
        let mut answer = Self::text(text);
        answer.content.stop = Stop::Refused;
        answer
    }

    /// An HTTP error status with the dialect's usual body for it. It is not billed.
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// Status 200 with these bytes for a body, each item in an HTTP chunk of its own.
    pub fn raw<B: Into<Vec<u8>>>(chunks: impl IntoIterator<Item = B>) -> Self {
        Self::default().deliver(Delivery::Raw(chunks.into_iter().map(Into::into).collect()))
    }

    /// Nothing, not even a status, until the client goes away.
    pub fn stall() -> Self {
        Self::default().deliver(Delivery::Silence)
    }

    /// A reply that goes on until the client goes away.
    pub fn endless(kind: Endless) -> Self {
        Self::default().deliver(Delivery::Endless(kind))
    }

    /// Adds a tool call. Its id is unique in the server's life; Gemini gives none.
    pub fn and_call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.content.calls.push((name.into(), arguments));
        self
    }

    /// Puts reasoning first, signed with [`SIGNATURE`](Self::SIGNATURE) where the dialect signs.
    pub fn reasoning(mut self, text: impl Into<String>) -> Self {
        self.content.reasoning = Some(text.into());
        self
    }

    /// The signature, or encrypted content, of all reasoning.
    pub const SIGNATURE: &str = "c2lnbmVkLWJ5LWZha2U=";

    /// Says that the output limit cut the reply short.
    pub fn truncated(mut self) -> Self {
        self.content.stop = Stop::Truncated;
        self
    }

    /// Replaces the body, such as that of an error [`status`](Self::status).
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        self.deliver(Delivery::Raw(vec![body.into()]))
    }

    /// Adds a response header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Bills and reports these counts, in place of the usual ones.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self { usage: Some((input_tokens, output_tokens)), ..self }
    }

    /// Reports no usage. The request is billed all the same.
    pub fn without_usage(self) -> Self {
        Self { hides_usage: true, ..self }
    }

    /// Sends a transient error where the finish would be, under status 200.
    pub fn then_error(self, message: impl Into<String>) -> Self {
        self.deliver(Delivery::Error(message.into()))
    }

    /// Goes silent before the finish, until the client goes away.
    pub fn then_stall(self) -> Self {
        self.deliver(Delivery::Stall)
    }

    /// Cuts the connection before the finish.
    pub fn then_cut(self) -> Self {
        self.deliver(Delivery::Cut)
    }

    /// Ends the HTTP body in good order, but before the finish.
    pub fn then_end(self) -> Self {
        self.deliver(Delivery::EarlyEnd)
    }

    /// Waits this long before it sends anything.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits for `gate` before it sends anything. With a barrier this shows that calls overlap:
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use folkmoot_testkit::{Answer, FakeServer};
    /// let all_three = Arc::new(tokio::sync::Barrier::new(3));
    /// let server = FakeServer::start(move |_| {
    ///     let all_three = Arc::clone(&all_three);
    ///     Answer::text("together").after(async move { all_three.wait().await })
    /// });
    /// ```
    pub fn after(self, gate: impl Future + Send + 'static) -> Self {
        Self { gate: Some(Box::pin(async move { drop(gate.await) })), ..self }
    }

    fn deliver(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("status", &self.status)
            .field("content", &self.content)
            .field("delivery", &self.delivery)
            .finish_non_exhaustive()
    }
}
