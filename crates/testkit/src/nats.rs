//! Real NATS servers on loopback, alone or as a cluster of three.

mod relay;

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub use self::relay::Relay;
use crate::require_env;

const PROGRAM: &str = "FOLKMOOT_TEST_NATS_SERVER";
const STARTS: usize = 10;
const TIME_TO_FORM: Duration = Duration::from_secs(20);

/// A `nats-server` with JetStream and a folder of its own. Dropping it kills it.
///
/// Every method blocks, and panics if the server does not do its part within two minutes.
#[derive(Debug)]
pub struct NatsServer {
    program: String,
    port: Port,
    dir: TempDir,
    process: Option<Child>,
}

impl NatsServer {
    /// Starts the program that `FOLKMOOT_TEST_NATS_SERVER` names; see [`require_env`].
    #[track_caller]
    pub fn start() -> Option<Self> {
        Self::with_config("")
    }

    /// Like [`start`](Self::start), with more lines in the configuration file, which overrule ours.
    #[track_caller]
    pub fn with_config(lines: &str) -> Option<Self> {
        let mut server = Self::prepare(require_env(PROGRAM)?, lines);
        server.restart();
        Some(server)
    }

    fn prepare(program: String, lines: &str) -> Self {
        let (port, dir) = (Port::reserve(), TempDir::new().expect("a temporary folder"));
        let config = format!(
            "listen: \"{}\"\njetstream {{ store_dir: {:?} }}\n{lines}\n",
            port.address,
            dir.path()
        );
        fs::write(dir.path().join("server.conf"), config).expect("a writable folder");
        Self { program, port, dir, process: None }
    }

    /// Its address, such as `nats://127.0.0.1:4242`.
    pub fn url(&self) -> String {
        format!("nats://{}", self.port.address)
    }

    /// Its host and port.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Kills it without warning. Its data stays.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Kills it if it runs, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.kill();
        let log = fs::File::create(self.dir.path().join("log")).expect("a writable folder");
        let process = Command::new(&self.program)
            .arg("--config")
            .arg(self.dir.path().join("server.conf"))
            .env_clear()
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn();
        self.process = Some(process.expect("nats-server can be run"));
        wait_for("nats-server to start", || {
            let exit = self.process.as_mut()?.try_wait().ok()?;
            assert!(exit.is_none(), "nats-server stopped:\n{}", self.log());
            self.log().contains("Server is ready").then_some(())
        });
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap_or_default()
    }

    /// The JSON that answers a request, if any comes within a second. It needs no login or TLS.
    pub fn request(&self, subject: &str, body: &str) -> Option<Value> {
        self.process.as_ref()?;
        let mut socket = TcpStream::connect(self.port.address).ok()?;
        socket.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        let inbox = format!("_INBOX.test{}", socket.local_addr().ok()?.port());
        let request = format!(
            "CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} {}\r\n{body}\r\n",
            body.len()
        );
        socket.write_all(request.as_bytes()).ok()?;
        let lines = BufReader::new(socket).lines().map_while(Result::ok);
        serde_json::from_str(&lines.skip_while(|line| !line.starts_with("MSG ")).nth(1)?).ok()
    }

    /// JetStream's description of the stream `name`, once there is one with a leader.
    pub fn stream(&self, name: &str) -> Value {
        wait_for(name, || self.stream_now(name))
    }

    fn stream_now(&self, name: &str) -> Option<Value> {
        let info = self.request(&format!("$JS.API.STREAM.INFO.{name}"), "")?;
        info.get("error").is_none().then_some(info)
    }
}

impl Drop for NatsServer {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("{}:\n{}", self.url(), lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

/// Three [`NatsServer`]s that form one JetStream cluster.
#[derive(Debug)]
pub struct NatsCluster {
    nodes: [NatsServer; 3],
    _routes: [Port; 3],
}

impl NatsCluster {
    /// Starts the nodes and waits until they take streams; `None` as for [`NatsServer::start`].
    #[track_caller]
    pub fn start() -> Option<Self> {
        let program = require_env(PROGRAM)?;
        // On a busy machine the servers now and then elect a leader that finds "no suitable peers"
        // for any stream, and goes on so.
        let formed = (0..STARTS).map(|_| Self::launch(&program)).find(Self::forms);
        Some(formed.expect("a cluster that forms"))
    }

    fn launch(program: &str) -> Self {
        let routes = [(); 3].map(|()| Port::reserve());
        let urls = routes.each_ref().map(|port| format!("nats://{}", port.address));
        let nodes = [0, 1, 2].map(|index| {
            let listen = routes[index].address;
            let config = format!(
                "server_name: \"node{index}\"\n\
                 cluster {{ name: test, listen: \"{listen}\", routes: {urls:?} }}"
            );
            let mut node = NatsServer::prepare(program.to_owned(), &config);
            node.restart();
            node
        });
        Self { nodes, _routes: routes }
    }

    /// A leader is not enough: it may learn only later that a node has room for streams.
    fn forms(&self) -> bool {
        let (started, node) = (Instant::now(), &self.nodes[0]);
        let probe = r#"{"name":"probe","num_replicas":3,"storage":"memory"}"#;
        while started.elapsed() < TIME_TO_FORM {
            let made = node.request("$JS.API.STREAM.CREATE.probe", probe);
            if made.is_some_and(|made| made.get("error").is_none()) {
                node.request("$JS.API.STREAM.DELETE.probe", "");
                return true;
            }
            thread::sleep(Duration::from_millis(25));
        }
        false
    }

    /// The addresses of all nodes, with commas between them.
    pub fn url(&self) -> String {
        self.nodes.each_ref().map(NatsServer::url).join(",")
    }

    /// Node 0, 1 or 2.
    pub fn node(&mut self, index: usize) -> &mut NatsServer {
        &mut self.nodes[index]
    }

    /// The index of the running node that leads `stream`, once there is one.
    pub fn leader(&self, stream: &str) -> usize {
        wait_for("a leader", || self.look(stream).map(|(leader, _)| leader))
    }

    /// Waits until all three nodes have the whole of `stream`, so that any one may die.
    ///
    /// On a busy machine a follower now and then never catches up, and is then restarted.
    pub fn wait_until_whole(&mut self, stream: &str) {
        let mut since = Instant::now();
        wait_for("every replica to catch up", || {
            let (leader, cluster) = self.look(stream)?;
            let is_current = |index: usize| {
                let mut replicas = cluster["replicas"].as_array().into_iter().flatten();
                replicas.any(|it| it["name"] == format!("node{index}") && it["current"] == true)
            };
            let Some(laggard) = (0..3).find(|&index| index != leader && !is_current(index)) else {
                return Some(());
            };
            if since.elapsed() > TIME_TO_FORM {
                eprintln!("restarting node{laggard}, which lags on {stream}: {cluster}");
                self.nodes[laggard].restart();
                since = Instant::now();
            }
            None
        });
    }

    fn look(&self, stream: &str) -> Option<(usize, Value)> {
        let cluster = self.nodes.iter().find_map(|node| node.stream_now(stream))?["cluster"].take();
        let leader: usize = cluster["leader"].as_str()?.strip_prefix("node")?.parse().ok()?;
        self.nodes[leader].process.is_some().then_some((leader, cluster))
    }
}

/// A port that stays ours while a server on it is down. The socket is bound and never listens,
/// which keeps the system from giving the port away and, on Linux, lets the server bind it too.
#[derive(Debug)]
struct Port {
    address: SocketAddr,
    _socket: Option<TcpSocket>,
}

impl Port {
    fn reserve() -> Self {
        let bind = || {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            let address = socket.local_addr()?;
            std::io::Result::Ok(Self {
                address,
                _socket: cfg!(target_os = "linux").then_some(socket),
            })
        };
        bind().expect("a free port")
    }
}

#[track_caller]
fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(25));
    }
}
