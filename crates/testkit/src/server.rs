//! A model server on loopback that speaks all four dialects and keeps a bill.

mod answer;
mod connection;
mod media;
mod render;
mod request;
mod rules;
mod vendors;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use tokio::net::TcpSocket;
use tokio::sync::{oneshot, watch};

pub use self::answer::{Answer, Endless};
pub use self::media::FakeMedia;
pub use self::request::{Dialect, FakeRequest};

/// A stand-in for a provider. A closure decides each [`Answer`] from a [`FakeRequest`].
///
/// ```
/// use folkmoot_testkit::{Answer, FakeServer};
/// use serde_json::json;
///
/// let server = FakeServer::start(|request| match request.index {
///     0 => Answer::status(429).header("retry-after", "0"),
///     _ if request.after_tool => Answer::text(format!("It is {}.", request.tool_results[0])),
///     _ => Answer::call("clock", json!({})),
/// });
/// let base_url = server.url(); // for any dialect
/// assert_eq!(server.bill().total_tokens(), 0);
/// ```
///
/// **Dialects.** The end of the path picks one: `/chat/completions`, `/responses`, `/messages`, or
/// `:generateContent` and `:streamGenerateContent`. Vertex's `:rawPredict` routes are
/// Anthropic's. A counting route answers only [where that is asked for](Self::count_tokens). Any
/// other path gets a 404.
///
/// **The bill.** A request costs a token for every byte of its prompt text
/// ([`FakeRequest::prompt_bytes`]), the most that a vendor bills for its
/// [media](FakeRequest::media), and all the output that it allows, whatever the answer's
/// length, and the reply reports that as usage. It is billed as soon as the closure returns, so
/// also when the client goes away or the answer fails midway. Only an error status costs nothing.
///
/// **Strictness.** What a real API would refuse gets a 400 and never reaches the closure: roles
/// out of order, blank messages, calls without results and the reverse, malformed names, ids and
/// arguments, and schemas that the dialect does not take. A few real models, such as `gpt-5.6`
/// and `claude-haiku-5-5`, also refuse here what they refuse at their vendors. See [`rejections`](Self::rejections).
///
/// **Threads.** The server has a thread and a clock of its own, so it serves plain `#[test]`s and
/// child processes too. The closure must not block: use [`Answer::delay`] or [`Answer::after`]. Do
/// not pause the client's tokio clock, which would jump to its time-outs while it waits on the
/// socket. Dropping the server stops it, and panics if the closure did.
pub struct FakeServer {
    address: SocketAddr,
    state: Arc<State>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// What a [`FakeServer`] has charged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bill {
    /// The requests that were charged.
    pub calls: u64,
    /// Their input.
    pub input_tokens: u64,
    /// Their output.
    pub output_tokens: u64,
}

impl Bill {
    /// Input plus output.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }
}

struct State {
    handler: Box<dyn Fn(&FakeRequest) -> Answer + Send + Sync>,
    handler_panicked: AtomicBool,
    is_lenient: AtomicBool,
    connections: AtomicUsize,
    /// The bytes of a token; 0 where it has no counting routes, and bills each byte.
    token_bytes: AtomicUsize,
    requests: Mutex<Vec<Arc<FakeRequest>>>,
    rejections: Mutex<Vec<String>>,
    tally: watch::Sender<Tally>,
}

#[derive(Debug, Default)]
struct Tally {
    bill: Bill,
    received: usize,
    in_flight: usize,
    peak_in_flight: usize,
}

impl FakeServer {
    /// Starts a server on a free port of 127.0.0.1. It accepts connections once this returns.
    ///
    /// # Panics
    /// When the system gives it no thread or socket.
    pub fn start(handler: impl Fn(&FakeRequest) -> Answer + Send + Sync + 'static) -> Self {
        let state = Arc::new(State {
            handler: Box::new(handler),
            handler_panicked: AtomicBool::new(false),
            is_lenient: AtomicBool::new(false),
            connections: AtomicUsize::new(0),
            token_bytes: AtomicUsize::new(0),
            requests: Mutex::default(),
            rejections: Mutex::default(),
            tally: watch::Sender::default(),
        });
        let (bound, address) = std::sync::mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let serving = Arc::clone(&state);
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(async {
                tokio::select! {
                    result = accept(serving, bound) => result.expect("a loopback socket"),
                    _ = stopped => {}
                }
            });
        });
        let address = address.recv().expect("the fake server did not start");
        Self { address, state, running: Some((stop, thread)) }
    }

    /// Bills a token for every `bytes` of text, as a tokenizer would, and says so on the counting
    /// routes.
    #[must_use]
    pub fn count_tokens(self, bytes: usize) -> Self {
        self.state.token_bytes.store(bytes, Ordering::Relaxed);
        self
    }

    /// Takes every request that it can read. Other people's programs send what only their own
    /// vendor's server takes.
    #[must_use]
    pub fn lenient(self) -> Self {
        self.state.is_lenient.store(true, Ordering::Relaxed);
        self
    }

    /// Its base address, such as `http://127.0.0.1:4242`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// All that it has charged so far.
    pub fn bill(&self) -> Bill {
        self.state.tally.borrow().bill
    }

    /// The requests that reached the closure, in order of arrival.
    pub fn requests(&self) -> Vec<Arc<FakeRequest>> {
        self.state.requests.lock().unwrap().clone()
    }

    /// Why it refused each request that did not reach the closure.
    pub fn rejections(&self) -> Vec<String> {
        self.state.rejections.lock().unwrap().clone()
    }

    /// The most requests that it has had open at once.
    pub fn peak_in_flight(&self) -> usize {
        self.state.tally.borrow().peak_in_flight
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::Relaxed)
    }

    /// Waits until the closure has answered `count` requests, and they are on the bill.
    /// Safe to cancel.
    pub async fn received(&self, count: usize) {
        let _ = self.state.tally.subscribe().wait_for(|tally| tally.received >= count).await;
    }

    /// Waits until every request that it has read is answered, or given up by its client.
    /// Safe to cancel.
    pub async fn idle(&self) {
        let _ = self.state.tally.subscribe().wait_for(|tally| tally.in_flight == 0).await;
    }
}

async fn accept(
    state: Arc<State>,
    bound: std::sync::mpsc::Sender<SocketAddr>,
) -> std::io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(4096)?;
    let _ = bound.send(listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await?;
        state.connections.fetch_add(1, Ordering::Relaxed);
        tokio::spawn(connection::serve(stream, Arc::clone(&state)));
    }
}

impl Drop for FakeServer {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.running.take() else { return };
        drop(stop);
        let failed = thread.join().is_err() || self.state.handler_panicked.load(Ordering::Relaxed);
        assert!(!failed || std::thread::panicking(), "the fake server or its closure panicked");
    }
}

impl fmt::Debug for FakeServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeServer").field("address", &self.address).finish_non_exhaustive()
    }
}
