//! A network between a client and a test's server, which can be made to fail.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// Passes connections on to one address, from threads of its own.
#[derive(Debug)]
pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    sockets: Vec<TcpStream>,
    drops_answers: bool,
    /// What a client sends to make it drop answers.
    cue: Option<String>,
    has_dropped: bool,
    is_cut: bool,
    is_dropped: bool,
}

impl State {
    fn loses(&mut self, bytes: &[u8], is_answer: bool) -> bool {
        if is_answer {
            self.has_dropped |= self.drops_answers;
            return self.drops_answers;
        }
        let cue = self.cue.take_if(|cue| String::from_utf8_lossy(bytes).contains(cue.as_str()));
        self.drops_answers |= cue.is_some();
        false
    }
}

impl Relay {
    /// Listens on a free port of 127.0.0.1.
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let address = listener.local_addr().expect("a bound socket");
        let relay = Self { address, state: Arc::default() };
        let state = Arc::clone(&relay.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if state.lock().unwrap().is_dropped {
                    return;
                }
                let _ = join(&client, server, &state);
            }
        });
        relay
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// From now on requests arrive, and all that the server sends is lost.
    pub fn drop_answers(&self) {
        self.state.lock().unwrap().drops_answers = true;
    }

    /// Like [`drop_answers`](Self::drop_answers), from the first request that contains `cue`.
    pub fn drop_answers_from(&self, cue: &str) {
        self.state.lock().unwrap().cue = Some(cue.to_owned());
    }

    /// Waits until something that the server sent is lost.
    pub async fn dropped(&self) {
        while !self.state.lock().unwrap().has_dropped {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Closes every connection, and takes no more.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.is_cut = true;
        for socket in state.sockets.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Makes it work again.
    pub fn mend(&self) {
        let mut state = self.state.lock().unwrap();
        (state.is_cut, state.drops_answers, state.has_dropped) = (false, false, false);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.state.lock().unwrap().is_dropped = true;
        // Wakes the thread that listens.
        let _ = TcpStream::connect(self.address);
    }
}

fn join(client: &TcpStream, server: SocketAddr, state: &Arc<Mutex<State>>) -> std::io::Result<()> {
    let mut now = state.lock().unwrap();
    if now.is_cut {
        return Ok(());
    }
    let server = TcpStream::connect(server)?;
    for (from, to, is_answer) in [(client, &server, false), (&server, client, true)] {
        now.sockets.push(from.try_clone()?);
        to.set_nodelay(true)?;
        let (mut from, mut to, state) = (from.try_clone()?, to.try_clone()?, Arc::clone(state));
        thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                let is_lost = state.lock().unwrap().loses(&buffer[..count], is_answer);
                if !is_lost && to.write_all(&buffer[..count]).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
    Ok(())
}
