//! HTTP/1.1 by hand, since the faults need control of every byte on the socket.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::answer::Delivery;
use super::render::{self, Rendered};
use super::{Answer, Dialect, Endless, FakeRequest, State};

const LAST_CHUNK: &[u8] = b"0\r\n\r\n";
/// What a request with no output limit is billed: enough to break any cap.
const UNLIMITED_OUTPUT: u64 = 1_000_000;

struct Incoming {
    path: String,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

/// Serves requests until the client goes away or an answer cuts the connection.
pub(super) async fn serve(mut stream: TcpStream, state: Arc<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    loop {
        let incoming = read(&mut stream).await?;
        let counted = Dialect::counted_at(&incoming.path);
        if counted.is_some() && state.token_bytes.load(Ordering::Relaxed) == 0 {
            stream.write_all(&whole(404, &json!({}))).await?;
            continue;
        }
        let dialect = counted.or(Dialect::of(&incoming.path));
        let parsed = match dialect {
            Some(dialect) => FakeRequest::parse(
                dialect,
                incoming.path,
                incoming.headers,
                &incoming.body,
                state.is_lenient.load(Ordering::Relaxed),
            )
            .map_err(|reason| (400, reason)),
            None => Err((404, format!("nothing is at {}", incoming.path))),
        };
        match parsed {
            Ok(request) if counted.is_some() => {
                let field =
                    if counted == Some(Dialect::Gemini) { "totalTokens" } else { "input_tokens" };
                stream
                    .write_all(&whole(200, &json!({field: input_tokens(&state, &request)})))
                    .await?;
            }
            Ok(request) => answer(&mut stream, &state, request).await?,
            Err((status, reason)) => {
                let body = render::error(dialect.unwrap_or(Dialect::OpenAiChat), status, &reason);
                state.rejections.lock().unwrap().push(reason);
                stream.write_all(&whole(status, &body)).await?;
            }
        }
    }
}

fn whole(status: u16, body: &Value) -> Vec<u8> {
    let mut bytes = head(status, false, &[]);
    push_chunk(&mut bytes, body.to_string().as_bytes());
    [&bytes, LAST_CHUNK].concat()
}

fn input_tokens(state: &State, request: &FakeRequest) -> u64 {
    let token_bytes = state.token_bytes.load(Ordering::Relaxed).max(1) as u64;
    request.prompt_bytes.div_ceil(token_bytes)
        + request.media.iter().map(|it| it.tokens).sum::<u64>()
}

async fn read(stream: &mut TcpStream) -> io::Result<Incoming> {
    let mut buffer = Vec::with_capacity(4096);
    loop {
        if stream.read_buf(&mut buffer).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(end) = request.parse(&buffer).map_err(io::Error::other)?
        else {
            continue;
        };
        let headers: BTreeMap<String, String> = (request.headers.iter())
            .map(|header| {
                (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into())
            })
            .collect();
        let length = headers.get("content-length").and_then(|text| text.parse().ok()).unwrap_or(0);
        let mut body = buffer[end..].to_vec();
        let present = body.len().min(length);
        body.resize(length, 0);
        stream.read_exact(&mut body[present..]).await?;
        return Ok(Incoming { path: request.path.unwrap_or_default().to_owned(), headers, body });
    }
}

struct InFlight<'a>(&'a State);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.tally.send_modify(|tally| tally.in_flight -= 1);
    }
}

async fn answer(stream: &mut TcpStream, state: &State, mut request: FakeRequest) -> io::Result<()> {
    request.index = state.tally.borrow().received;
    let request = Arc::new(request);
    let Ok(mut answer) = catch_unwind(AssertUnwindSafe(|| (state.handler)(&request))) else {
        state.handler_panicked.store(true, Ordering::Relaxed);
        return Err(io::Error::other("the closure panicked"));
    };
    let usual =
        (input_tokens(state, &request), request.max_output_tokens.unwrap_or(UNLIMITED_OUTPUT));
    let usage = answer.usage.unwrap_or(usual);
    state.requests.lock().unwrap().push(Arc::clone(&request));
    state.tally.send_modify(|tally| {
        tally.received += 1;
        tally.in_flight += 1;
        tally.peak_in_flight = tally.peak_in_flight.max(tally.in_flight);
        if answer.status.is_none_or(|status| status < 300) {
            tally.bill.calls += 1;
            tally.bill.input_tokens += usage.0;
            tally.bill.output_tokens += usage.1;
        }
    });
    let in_flight = InFlight(state);

    let (delay, gate) = (answer.delay, answer.gate.take());
    let ready = async {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        if let Some(gate) = gate {
            gate.await;
        }
    };
    tokio::select! {
        () = ready => {}
        error = gone(stream) => return Err(error),
    }
    let reported = (!answer.hides_usage).then_some(usage);
    deliver(stream, &request, answer, reported, in_flight).await
}

async fn deliver(
    stream: &mut TcpStream,
    request: &FakeRequest,
    answer: Answer,
    usage: Option<(u64, u64)>,
    in_flight: InFlight<'_>,
) -> io::Result<()> {
    let status = answer.status.unwrap_or(200);
    let mut bytes = head(status, request.stream && status == 200, &answer.headers);
    let Rendered { opening, finish } = render::reply(request, &answer.content, usage);
    let mut push = |pieces: &[String]| {
        pieces.iter().for_each(|piece| push_chunk(&mut bytes, piece.as_bytes()));
    };
    match &answer.delivery {
        Delivery::Whole if status != 200 => {
            push(&[render::error(request.dialect, status, "scripted failure").to_string()]);
        }
        Delivery::Whole => {
            push(&opening);
            push(&finish);
        }
        Delivery::Error(message) => {
            push(if request.stream { &opening } else { &[] });
            push(&[render::late_error(request, message)]);
        }
        Delivery::Stall | Delivery::Cut | Delivery::EarlyEnd => push(&opening),
        Delivery::Raw(chunks) => chunks.iter().for_each(|chunk| push_chunk(&mut bytes, chunk)),
        Delivery::Silence => return Err(gone(stream).await),
        Delivery::Endless(kind) => return flood(stream, request, *kind, bytes).await,
    }
    if matches!(answer.delivery, Delivery::Stall) {
        stream.write_all(&bytes).await?;
        return Err(gone(stream).await);
    }
    // Before the write, or the client's next request could be counted beside this one.
    drop(in_flight);
    if matches!(answer.delivery, Delivery::Cut) {
        stream.write_all(&bytes).await?;
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    bytes.extend(LAST_CHUNK);
    stream.write_all(&bytes).await
}

async fn flood(
    stream: &mut TcpStream,
    request: &FakeRequest,
    kind: Endless,
    mut head: Vec<u8>,
) -> io::Result<()> {
    let (start, unit) = match kind {
        Endless::Text => (String::new(), render::more_text(request).repeat(256)),
        Endless::Line => (r#"data: {"text":""#.to_owned(), "a".repeat(1 << 16)),
        Endless::KeepAlives => (String::new(), ": alive\n\n".repeat(1024)),
        Endless::SlowKeepAlives => (String::new(), ": alive\n\n".to_owned()),
        Endless::Body => (r#"{"text":""#.to_owned(), "a".repeat(1 << 16)),
    };
    push_chunk(&mut head, start.as_bytes());
    stream.write_all(&head).await?;
    let mut chunk = Vec::new();
    push_chunk(&mut chunk, unit.as_bytes());
    loop {
        stream.write_all(&chunk).await?;
        if kind == Endless::SlowKeepAlives {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

/// Waits until the client closes the connection.
async fn gone(stream: &mut TcpStream) -> io::Error {
    while let Ok(1..) = stream.read(&mut [0; 64]).await {}
    io::ErrorKind::ConnectionReset.into()
}

fn head(status: u16, is_stream: bool, headers: &[(String, String)]) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {status} Fake\r\ntransfer-encoding: chunked\r\n");
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
        let kind = if is_stream { "text/event-stream" } else { "application/json" };
        head += &format!("content-type: {kind}\r\n");
    }
    for (name, value) in headers {
        head += &format!("{name}: {value}\r\n");
    }
    (head + "\r\n").into_bytes()
}

fn push_chunk(bytes: &mut Vec<u8>, data: &[u8]) {
    // An empty chunk would end the body.
    if !data.is_empty() {
        bytes.extend(format!("{:x}\r\n", data.len()).as_bytes());
        bytes.extend(data);
        bytes.extend(b"\r\n");
    }
}
