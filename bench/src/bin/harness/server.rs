//! A Chat Completions server that answers at once, and counts what it is asked.
//!
//! A question with tools gets a call of `add`. Its result, or a question without tools, gets the
//! answer.

mod reply;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Barrier;
use tokio_rustls::TlsAcceptor;

use self::reply::{Body, Reply};

const TLS_HANDSHAKE: u8 = 0x16;

/// It speaks HTTP and HTTPS on one port.
pub struct Server {
    pub port: u16,
    /// Its self-signed certificate, as PEM.
    pub certificate: String,
    state: Arc<Mutex<State>>,
}

/// What the server does in one run, beyond answering.
#[derive(Debug, Clone, Copy, Default)]
pub struct Script {
    /// No question is answered until this many are open.
    pub gather: Option<usize>,
    /// Whether each prompt is compared with the last one that had the same system prompt.
    pub compares_prompts: bool,
}

/// What the server saw in one run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counters {
    pub calls: usize,
    pub streamed: usize,
    pub right_results: usize,
    pub refused: usize,
    /// The bytes of all prompts that had a successor, and how many of them it started with.
    pub earlier_bytes: usize,
    pub repeated_bytes: usize,
}

#[derive(Default)]
struct State {
    counters: Counters,
    barrier: Option<Arc<Barrier>>,
    last_prompts: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Asked<'a> {
    #[serde(borrow)]
    messages: &'a RawValue,
    #[serde(borrow)]
    tools: Option<&'a RawValue>,
    #[serde(default)]
    stream: bool,
}

impl Server {
    pub fn start() -> Result<Self> {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let tls = ServerConfig::builder_with_provider(Arc::new(folkmoot_bench::ring()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], issued.signing_key.into())?;
        let (tls, state) = (TlsAcceptor::from(Arc::new(tls)), Arc::default());
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4_096)?;
        let port = listener.local_addr()?.port();
        let server = Self { port, certificate: issued.cert.pem(), state: Arc::clone(&state) };
        tokio::spawn(async move {
            // A connection that fails shows as a side that fails, or in the counters.
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(accept(stream, tls.clone(), Arc::clone(&state)));
            }
        });
        Ok(server)
    }

    pub fn begin(&self, script: Script) {
        *lock(&self.state) = State {
            counters: Counters::default(),
            barrier: script.gather.map(|calls| Arc::new(Barrier::new(calls))),
            last_prompts: script.compares_prompts.then(HashMap::new),
        };
    }

    pub fn counters(&self) -> Counters {
        lock(&self.state).counters
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn accept(stream: TcpStream, tls: TlsAcceptor, state: Arc<Mutex<State>>) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    match first {
        [TLS_HANDSHAKE] => serve(tls.accept(stream).await?, &state).await,
        _ => serve(stream, &state).await,
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, state: &Mutex<State>) -> Result<()> {
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(answer(request, state).await.unwrap_or_else(|error| {
            lock(state).counters.refused += 1;
            let mut refusal = Response::new(Full::new(Bytes::from(error.to_string())).boxed());
            *refusal.status_mut() = StatusCode::BAD_REQUEST;
            refusal
        }))
    });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn answer(request: Request<Incoming>, state: &Mutex<State>) -> Result<Response<Body>> {
    ensure!(request.uri().path() == "/v1/chat/completions", "there is no {}", request.uri());
    let body = request.into_body().collect().await?.to_bytes();
    let asked: Asked<'_> = serde_json::from_slice(&body)?;
    let messages: Vec<&RawValue> = serde_json::from_str(asked.messages.get())?;
    let last: Value = serde_json::from_str(messages.last().context("no messages")?.get())?;
    let is_result = last["role"] == "tool";
    let result = last["content"].as_str().or(last["content"][0]["text"].as_str());
    ensure!(!is_result || result == Some(reply::SUM), "the tool's result is wrong: {last}");

    let (number, barrier) = {
        let mut state = lock(state);
        state.counters.calls += 1;
        state.counters.streamed += usize::from(asked.stream);
        state.counters.right_results += usize::from(is_result);
        state.compare(messages[0], &asked);
        (state.counters.calls, state.barrier.clone().filter(|_| !is_result))
    };
    if let Some(barrier) = barrier {
        barrier.wait().await;
    }
    let calls_tool = !is_result && asked.tools.is_some_and(|tools| tools.get() != "[]");
    Reply { number, calls_tool, prompt_tokens: body.len() / 4 }.response(asked.stream)
}

impl State {
    /// A prompt is what a provider's cache sees: the tools, then the messages, as they were sent.
    fn compare(&mut self, system: &RawValue, asked: &Asked<'_>) {
        let Some(last_prompts) = &mut self.last_prompts else { return };
        let tools = asked.tools.map_or("", RawValue::get);
        let prompt = format!("{tools}{}", asked.messages.get().trim_end_matches(']'));
        if let Some(last) = last_prompts.insert(system.get().to_owned(), prompt.clone()) {
            let same = last.bytes().zip(prompt.bytes()).take_while(|(old, new)| old == new);
            self.counters.repeated_bytes += same.count();
            self.counters.earlier_bytes += last.len();
        }
    }
}
