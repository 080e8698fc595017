//! A loopback stand-in for Hugging Face, with one repository and a second origin for large files.

use std::sync::{Arc, Mutex, MutexGuard};

use folkmoot_core::Env;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::toy::Files;

pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// What goes wrong with the next transfer of a large file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mishap {
    BreaksOffHalfway,
    StallsHalfway,
    FlipsAByte,
    IgnoresTheRange,
    NeverEnds,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Seen {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) start: usize,
    pub(crate) authorization: Option<String>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) mishaps: Vec<Mishap>,
    /// A status and an `x-error-code` for every request.
    pub(crate) refusal: Option<(u16, Option<&'static str>)>,
    pub(crate) seen: Vec<Seen>,
}

pub(crate) struct Hub {
    files: Files,
    endpoint: String,
    storage: String,
    state: Mutex<State>,
    pub(crate) home: TempDir,
    pub(crate) stalled_client_left: Notify,
}

impl Hub {
    pub(crate) async fn serve(files: Files) -> Arc<Self> {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let listeners = [bind().await, bind().await];
        let [endpoint, storage] = listeners
            .each_ref()
            .map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let hub = Arc::new(Self {
            files,
            endpoint,
            storage,
            state: Mutex::default(),
            home: tempfile::tempdir().unwrap(),
            stalled_client_left: Notify::new(),
        });
        for listener in listeners {
            let hub = Arc::clone(&hub);
            tokio::spawn(async move {
                while let Ok((socket, _)) = listener.accept().await {
                    tokio::spawn(Arc::clone(&hub).answer(socket));
                }
            });
        }
        hub
    }

    pub(crate) fn env(&self) -> Env {
        let home = self.home.path().to_str().unwrap();
        Env::empty().with("HF_ENDPOINT", &self.endpoint).with("HF_HOME", home)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The byte from which each transfer of a large file was asked for.
    pub(crate) fn transfers(&self) -> Vec<usize> {
        let seen = self.state().seen.clone();
        seen.iter().filter(|seen| seen.path.starts_with("/large/")).map(|seen| seen.start).collect()
    }

    async fn answer(self: Arc<Self>, mut socket: TcpStream) -> std::io::Result<()> {
        let seen = read_request(&mut socket).await?;
        self.state().seen.push(seen.clone());
        let refusal = self.state().refusal;
        if let Some((status, code)) = refusal {
            let code = code.map(|code| format!("x-error-code: {code}"));
            return head(&mut socket, status, code.as_slice()).await;
        }
        if let Some(name) = seen.path.strip_prefix("/large/") {
            return self.transfer(&mut socket, &self.files[name], seen.start).await;
        }
        let name = seen.path.splitn(6, '/').last().unwrap();
        let Some(content) = self.files.get(name) else {
            return head(&mut socket, 404, &["x-error-code: EntryNotFound".into()]).await;
        };
        let (commit, size) = (format!("x-repo-commit: {COMMIT}"), content.len());
        if name.ends_with(".safetensors") || name.ends_with(".gguf") {
            let headers = [
                commit,
                format!("x-linked-etag: \"{}\"", sha256(content)),
                format!("x-linked-size: {size}"),
                format!("location: {}/large/{name}", self.storage),
            ];
            return head(&mut socket, 302, &headers).await;
        }
        let object = [format!("blob {size}\0").as_bytes(), content].concat();
        let etag = hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, &object).as_ref());
        let headers = [commit, format!("etag: \"{etag}\""), format!("content-length: {size}")];
        head(&mut socket, 200, &headers).await?;
        socket.write_all(if seen.method == "GET" { content } else { &[] }).await
    }

    async fn transfer(
        &self,
        socket: &mut TcpStream,
        content: &[u8],
        start: usize,
    ) -> std::io::Result<()> {
        let mishap = self.state().mishaps.pop();
        let start = if mishap == Some(Mishap::IgnoresTheRange) { 0 } else { start };
        let Some(body @ [first, rest @ ..]) = content.get(start..) else {
            return head(socket, 416, &[]).await;
        };
        let length =
            (mishap != Some(Mishap::NeverEnds)).then(|| format!("content-length: {}", body.len()));
        head(socket, if start == 0 { 200 } else { 206 }, length.as_slice()).await?;
        match mishap {
            None | Some(Mishap::IgnoresTheRange) => socket.write_all(body).await,
            Some(Mishap::FlipsAByte) => socket.write_all(&[&[!first], rest].concat()).await,
            Some(Mishap::BreaksOffHalfway) => socket.write_all(&body[..body.len() / 2]).await,
            Some(Mishap::StallsHalfway) => {
                socket.write_all(&body[..body.len() / 2]).await?;
                let closed = socket.read(&mut [0]).await;
                self.stalled_client_left.notify_one();
                closed.map(drop)
            }
            Some(Mishap::NeverEnds) => loop {
                socket.write_all(body).await?;
            },
        }
    }
}

async fn read_request(socket: &mut TcpStream) -> std::io::Result<Seen> {
    let mut lines = BufReader::new(socket).lines();
    let mut seen = Seen::default();
    while let Some(line) = lines.next_line().await? {
        match line.split_once(' ') {
            None => break,
            Some((method @ ("GET" | "HEAD"), rest)) => {
                (seen.method, seen.path) = (method.into(), rest.replace(" HTTP/1.1", ""));
            }
            Some(("range:", range)) => seen.start = range[6..range.len() - 1].parse().unwrap(),
            Some(("authorization:", value)) => seen.authorization = Some(value.into()),
            Some(_) => {}
        }
    }
    Ok(seen)
}

async fn head(socket: &mut TcpStream, status: u16, headers: &[String]) -> std::io::Result<()> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    socket
        .write_all(format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n").as_bytes())
        .await
}

pub(crate) fn sha256(content: &[u8]) -> String {
    hex(digest(&SHA256, content).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
