//! The address on loopback that one program is given, and whose account its requests are on.

mod admission;

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use folkmoot_core::outside::Books;
use folkmoot_core::{ModelError, Secret};
use folkmoot_process::{Command, Signaller, Tunnel};
use folkmoot_providers::http::relay::Relay;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use ring::rand::{SecureRandom, SystemRandom};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::playback::hexadecimal;
use crate::request::StoredItems;
use crate::{Meter, Playback};

/// How long a request may go on after its program has ended. Its usage may be all that is missing.
const GRACE: Duration = Duration::from_secs(1);
/// The pause after a connection could not be accepted, as when no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// A listening meter, with a key of its own. Dropping it ends all that it does.
#[derive(Debug)]
pub struct Endpoint {
    pub(crate) state: Arc<State>,
    _closing: DropGuard,
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) meter: Meter,
    pub(crate) port: u16,
    pub(crate) key: Secret,
    /// Where this is set, replies are also recorded as they were sent.
    pub(crate) playback: Option<Arc<Playback>>,
    pub(crate) stored: StoredItems,
    pub(crate) refusals: AtomicU32,
    /// Requests are on the account of the first.
    payers: Mutex<Vec<Arc<Payer>>>,
    relays: Mutex<HashMap<(String, String), Arc<Relay>>>,
    closed: CancellationToken,
}

#[derive(Debug)]
struct Payer {
    books: Arc<dyn Books>,
    requests: TaskTracker,
    left: CancellationToken,
}

/// The time in which an endpoint takes requests on one account. Dropping it cuts those off.
#[derive(Debug)]
pub struct Visit {
    state: Arc<State>,
    payer: Arc<Payer>,
}

impl Meter {
    /// Starts to listen. It must be called within a Tokio runtime.
    #[doc(hidden)]
    pub fn open(&self, playback: Option<Arc<Playback>>) -> Result<Endpoint, ModelError> {
        let listen = || {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            let (listener, mut random) = (socket.listen(4_096)?, [0; 24]);
            SystemRandom::new()
                .fill(&mut random)
                .map_err(|_| io::Error::other("no random numbers"))?;
            Ok::<_, io::Error>((listener.local_addr()?.port(), listener, random))
        };
        let (port, listener, random) = listen().map_err(|error| {
            ModelError::setup(format!("the meter cannot listen on 127.0.0.1: {error}"))
        })?;
        let state = Arc::new(State {
            meter: self.clone(),
            port,
            key: Secret::new(format!("sk-folkmoot-{}", hexadecimal(&random))),
            playback,
            stored: StoredItems::default(),
            refusals: AtomicU32::new(0),
            payers: Mutex::default(),
            relays: Mutex::default(),
            closed: CancellationToken::new(),
        });
        state.spawn(accept(Arc::clone(&state), listener));
        Ok(Endpoint { _closing: state.closed.clone().drop_guard(), state })
    }
}

impl Endpoint {
    /// Takes requests on the account of `books`, once all earlier visits have ended.
    pub fn visit(&self, books: Arc<dyn Books>) -> Visit {
        let payer = Arc::new(Payer {
            books,
            requests: TaskTracker::new(),
            left: self.state.closed.child_token(),
        });
        self.state.payers.lock().push(Arc::clone(&payer));
        Visit { state: Arc::clone(&self.state), payer }
    }

    /// Lets `command` reach the endpoint from its sandbox, if it has one. The program that it starts
    /// there can then be signalled through the second result.
    pub fn tunnel(
        &self,
        command: Command,
    ) -> Result<(Command, oneshot::Receiver<Signaller>), ModelError> {
        let (found, program) = oneshot::channel();
        if command.confinement().is_none() {
            return Ok((command, program));
        }
        let unusable = |cause: &dyn std::fmt::Display| {
            ModelError::setup(format!("a program in the sandbox cannot reach the meter: {cause}"))
        };
        let helper = self.state.meter.sandbox_helper.clone();
        let helper = helper.ok_or_else(|| {
            unusable(&"that takes the `folkmoot` command; name it with `sandbox_helper`")
        })?;
        let (tunnel, end) =
            Tunnel::new(helper, self.state.port).map_err(|cause| unusable(&cause))?;
        let state = Arc::clone(&self.state);
        self.state.spawn(async move {
            // A sandbox that does not start says so itself.
            let Ok(entrance) = end.entrance().await else { return };
            let _ = found.send(entrance.program);
            let adopt = |it: std::net::TcpListener| {
                it.set_nonblocking(true).and_then(|()| TcpListener::from_std(it)).ok()
            };
            if let Some(listener) = entrance.listener.and_then(adopt) {
                accept(state, listener).await;
            }
        });
        Ok((command.tunnel(tunnel), program))
    }
}

impl State {
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    fn relay(&self, provider: &str, model: &str) -> Result<Arc<Relay>, ModelError> {
        let (mut relays, key) = (self.relays.lock(), (provider.to_owned(), model.to_owned()));
        if let Some(relay) = relays.get(&key) {
            return Ok(Arc::clone(relay));
        }
        let unknown = || {
            ModelError::setup(format!(
                "the meter has no provider `{provider}`; declare it under [providers.{provider}]"
            ))
        };
        let relay = self
            .meter
            .providers
            .get(provider)
            .ok_or_else(unknown)?
            .as_ref()
            .map_err(Clone::clone)?
            .relay(model)?;
        Ok(Arc::clone(relays.entry(key).or_insert(Arc::new(relay))))
    }
}

async fn accept(state: Arc<State>, listener: TcpListener) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let serving = Arc::clone(&state);
        let service = service_fn(move |request| admission::respond(Arc::clone(&serving), request));
        state.spawn(async move {
            drop(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await)
        });
    }
}

impl Visit {
    /// Takes no more requests, and waits for those under way.
    pub async fn end(self) {
        let is_shared = self.leave();
        self.payer.requests.close();
        // While others visit, a request may be for one of them, and must not be cut off.
        match is_shared {
            true => self.payer.requests.wait().await,
            false => drop(tokio::time::timeout(GRACE, self.payer.requests.wait()).await),
        }
    }

    /// Says whether other visits go on.
    fn leave(&self) -> bool {
        let mut payers = self.state.payers.lock();
        payers.retain(|it| !Arc::ptr_eq(it, &self.payer));
        !payers.is_empty()
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.leave();
        self.payer.left.cancel();
    }
}
