//! Reading a body, within limits of size and time.

use std::num::NonZeroUsize;
use std::pin::pin;
use std::time::Duration;

use folkmoot_core::text::{grouped, whole_characters};
use folkmoot_core::{ModelError, ModelErrorKind};
use reqwest::Response;
use sse_core::{SseDecoder, SseEvent};
use tokio::time::{Instant, timeout, timeout_at};

use super::dialect::{Decoder, Fault, Flow};
use super::draft::Draft;
use super::failure::root_cause;
use super::idle_timeout::IdleTimeout;

/// The most bytes of output, of one event, or of a body that is no stream.
const MAX_REPLY_BYTES: usize = 16 << 20;
/// How much is kept of a body that only serves an error message.
const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(5);
/// How long to wait for the end of a body after its last event, to reuse the connection.
const DRAIN_WAIT: Duration = Duration::from_millis(100);
/// A model that thinks in secret sends only pings. They count as output for so many idle time-outs.
const PINGED_TIMEOUTS: u32 = 11;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// How long a stream may be. An event carries as little as one token, so that grows with the
/// output limit.
pub(super) struct Limits {
    bytes: u64,
    lines: u64,
}

impl Limits {
    pub(super) fn new(max_output_tokens: u64) -> Self {
        let tokens = max_output_tokens.min(1 << 21);
        Self { bytes: (64 << 20) + 1_024 * tokens, lines: 200_000 + 8 * tokens }
    }
}

/// Decodes the body of `response` into `draft`. Safe to cancel, which closes the connection.
pub(super) async fn read(
    mut response: Response,
    decoder: Box<dyn Decoder>,
    draft: &mut Draft<'_>,
    limits: Limits,
    mut idle_timeout: IdleTimeout,
) -> Result<(), ModelError> {
    let (mut body, mut last_output) = (Body::new(decoder, limits), idle_timeout.deadline());
    loop {
        let chunk = match idle_timeout.wait(pin!(response.chunk())).await {
            Some(Ok(Some(chunk))) => chunk,
            Some(Ok(None)) => return body.end(draft),
            // All that can still be missing is the usage, and the answer has been paid for.
            _ if draft.finish.is_some() => return Ok(()),
            Some(Err(error)) => return Err(interrupted(&root_cause(&error.without_url()))),
            None => return Err(silence(idle_timeout.idle())),
        };
        let before = draft.bytes();
        if body.feed(&chunk, draft)? == Flow::Done {
            let _ = timeout(DRAIN_WAIT, response.chunk()).await;
            return Ok(());
        }
        if draft.bytes() > before {
            idle_timeout.renew();
            last_output = idle_timeout.deadline();
        } else if std::mem::take(&mut body.was_pinged)
            && idle_timeout.deadline() < last_output + idle_timeout.idle() * PINGED_TIMEOUTS
        {
            idle_timeout.renew();
        }
    }
}

/// The start of a short body, such as that of an error status, as far as it comes soon. Safe to cancel.
pub(super) async fn read_short_body(response: &mut Response, deadline: Instant) -> Vec<u8> {
    let deadline = deadline.min(Instant::now() + ERROR_BODY_WAIT);
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

/// A body as it arrives. Its first byte tells JSON from a stream, since servers ignore `stream`
/// and mislabel what they send.
pub(super) struct Body {
    decoder: Box<dyn Decoder>,
    limits: Limits,
    form: Form,
    /// All of a JSON body. Of a stream, what came before its first event.
    kept: Vec<u8>,
    bytes: u64,
    lines: u64,
    was_pinged: bool,
}

enum Form {
    Unknown,
    Json,
    Stream { events: SseDecoder, has_events: bool },
}

impl Body {
    pub(super) fn new(decoder: Box<dyn Decoder>, limits: Limits) -> Self {
        Self {
            decoder,
            limits,
            form: Form::Unknown,
            kept: Vec::new(),
            bytes: 0,
            lines: 0,
            was_pinged: false,
        }
    }

    pub(super) fn feed(
        &mut self,
        mut chunk: &[u8],
        draft: &mut Draft<'_>,
    ) -> Result<Flow, ModelError> {
        self.bytes += chunk.len() as u64;
        if self.bytes > self.limits.bytes {
            return Err(endless(&format!("{} MiB of stream", self.limits.bytes >> 20)));
        }
        if !matches!(self.form, Form::Json) {
            self.lines += memchr::memchr_iter(b'\n', chunk).count() as u64;
            if self.lines > self.limits.lines {
                return Err(endless(&format!("{} lines of stream", grouped(self.limits.lines))));
            }
        }
        if let Form::Unknown = self.form {
            let is_padding = |byte| BYTE_ORDER_MARK.contains(byte) || byte.is_ascii_whitespace();
            let Some(start) = chunk.iter().position(|byte| !is_padding(byte)) else {
                return Ok(Flow::More);
            };
            chunk = &chunk[start..];
            let limit = NonZeroUsize::new(MAX_REPLY_BYTES).unwrap_or(NonZeroUsize::MAX);
            self.form = match chunk {
                [b'{' | b'[', ..] => Form::Json,
                _ => Form::Stream { events: SseDecoder::with_limit(limit), has_events: false },
            };
        }
        let Form::Stream { events, has_events } = &mut self.form else {
            if self.kept.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(too_large());
            }
            self.kept.extend_from_slice(chunk);
            return Ok(Flow::More);
        };
        let arrived = chunk;
        while let Some(event) = events.next(&mut chunk) {
            let SseEvent::Message(event) = event.map_err(|_| too_large())? else { continue };
            *has_events = true;
            let data = event.data.trim();
            let flow = match (&*event.event, data) {
                ("error", _) => Err(Fault::reported_in(data)),
                ("ping" | "keepalive", _) => {
                    self.was_pinged = true;
                    continue;
                }
                (_, "") => continue,
                (_, "[DONE]") => self.decoder.done(draft).map(|()| Flow::Done),
                _ => self.decoder.event(&whole_characters(data), draft),
            };
            if flow.map_err(|fault| fault.into_error(data))? == Flow::Done {
                return Ok(Flow::Done);
            }
            if draft.bytes() > MAX_REPLY_BYTES {
                return Err(too_large());
            }
        }
        if !*has_events && self.kept.len() < MAX_ERROR_BYTES {
            self.kept.extend_from_slice(arrived);
        }
        Ok(Flow::More)
    }

    pub(super) fn end(mut self, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        if let Form::Json = self.form {
            // The strict check is many times quicker than the lossy one.
            let text = String::from_utf8(self.kept)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
            return self.decoder.whole(&whole_characters(&text), draft).map_err(
                |fault| match fault {
                    Fault::Json(error) if error.is_eof() => interrupted("its JSON is cut short"),
                    fault => fault.into_error(&text),
                },
            );
        }
        // Some servers leave out the empty line after their last event. If that event is
        // unreadable, it was cut short.
        match self.feed(b"\n\n", draft) {
            Ok(Flow::Done) => return Ok(()),
            Err(error) if error.kind() != ModelErrorKind::InvalidReply => return Err(error),
            _ => {}
        }
        let starts_like_a_stream = [&b":"[..], b"data", b"event", b"id", b"retry"]
            .iter()
            .any(|start| self.kept.starts_with(start) || start.starts_with(self.kept.trim_ascii()));
        if matches!(self.form, Form::Stream { has_events: false, .. }) && !starts_like_a_stream {
            let text = String::from_utf8_lossy(&self.kept);
            return Err(Fault::Lacks("JSON or events").into_error(&text));
        }
        Ok(())
    }
}

pub(super) fn silence(idle: Duration) -> ModelError {
    let message = format!(
        "the server sent no output for {idle:?}. If the model is that slow, raise the provider's \
         `idle_timeout_seconds`."
    );
    ModelError::new(ModelErrorKind::Timeout, message)
}

pub(super) fn interrupted(cause: &str) -> ModelError {
    let message = format!(
        "the reply ended before its finish ({cause}). If this lasts, check the server's log and \
         any proxy's time-out."
    );
    ModelError::new(ModelErrorKind::Interrupted, message)
}

fn too_large() -> ModelError {
    endless(&format!("{} MiB", MAX_REPLY_BYTES >> 20))
}

fn endless(limit: &str) -> ModelError {
    let message = format!("the reply did not end within the limit of {limit}");
    ModelError::new(ModelErrorKind::InvalidReply, message)
}
