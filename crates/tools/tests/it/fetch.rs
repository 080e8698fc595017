//! `fetch_url`, against servers on loopback only.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use folkmoot_tools::FetchUrl;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::call;

struct Site {
    port: u16,
    connections: Arc<AtomicUsize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Then {
    Close,
    Repeat,
    Stall,
}

impl Site {
    /// Gives every request this answer. `head` starts with the status.
    async fn start(head: &str, body: impl AsRef<[u8]>, then: Then) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site =
            Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
        let (connections, body) = (site.connections.clone(), body.as_ref().to_vec());
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::SeqCst);
                let mut lines = BufReader::new(&mut stream).lines();
                while lines.next_line().await.ok().flatten().is_some_and(|line| !line.is_empty()) {}
                let _ = stream.write_all(head.as_bytes()).await;
                while stream.write_all(&body).await.is_ok() && then == Then::Repeat {}
                if then == Then::Stall {
                    std::future::pending::<()>().await;
                }
            }
        });
        site
    }

    async fn page(content_type: &str, body: impl AsRef<[u8]>) -> Self {
        Self::start(&format!("200 OK\r\ncontent-type: {content_type}"), body, Then::Close).await
    }

    async fn redirect(to: &str) -> Self {
        Self::start(&format!("302 Found\r\nlocation: {to}"), "", Then::Close).await
    }

    fn url(&self, host: &str) -> String {
        format!("http://{host}:{}/", self.port)
    }

    async fn fetch(&self) -> Result<String, String> {
        self.fetch_from(0).await
    }

    async fn fetch_from(&self, offset: usize) -> Result<String, String> {
        let arguments = json!({"url": self.url("127.0.0.1"), "offset": offset});
        call(FetchUrl::new().allow_host("127.0.0.1"), arguments).await
    }

    fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

async fn fetch(tool: FetchUrl, url: String) -> Result<String, String> {
    call(tool, json!({"url": url})).await
}

#[tokio::test]
async fn loopback_is_refused_until_it_is_allowed() {
    let site = Site::page("text/plain", "inside").await;
    for host in ["127.0.0.1", "localhost", "LOCALHOST", "2130706433", "[::ffff:127.0.0.1]"] {
        let error = fetch(FetchUrl::new(), site.url(host)).await.unwrap_err();
        assert!(error.contains("is not public"), "{host}: {error}");
    }
    assert_eq!(site.connections(), 0);
    for tool in [FetchUrl::new().allow_host("127.0.0.1"), FetchUrl::new().allow_private(true)] {
        assert_eq!(fetch(tool, site.url("127.0.0.1")).await.unwrap(), "inside");
    }
    let by_name = fetch(FetchUrl::new().allow_host("127.0.0.1"), site.url("localhost")).await;
    assert_eq!(by_name.unwrap(), "inside");
}

#[tokio::test]
async fn a_redirect_is_held_to_the_same_rule() {
    let closed = Site::page("text/plain", "inside").await;
    let open = Site::redirect(&closed.url("127.0.0.1")).await;
    let error =
        fetch(FetchUrl::new().allow_host("localhost"), open.url("localhost")).await.unwrap_err();
    assert!(error.starts_with("The redirect to") && error.contains("is not public"), "{error}");
    assert_eq!((open.connections(), closed.connections()), (1, 0));
    assert_eq!(open.fetch().await.unwrap(), "inside");

    let circle = Site::redirect("/again").await;
    assert!(circle.fetch().await.unwrap_err().contains("more than 10 times"));
    let other_scheme = Site::redirect("data:text/plain,inside").await;
    assert!(other_scheme.fetch().await.unwrap_err().contains("only http and https"));
}

/// Variables belong to the process, so another test is run again in a child that has them.
#[tokio::test]
async fn proxy_variables_are_ignored() {
    let proxy = Site::page("text/plain", "from the proxy").await;
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "fetch::loopback_is_refused_until_it_is_allowed"]).env_clear();
    child
        .envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url("127.0.0.1"))));
    let output = tokio::task::spawn_blocking(move || child.output()).await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    assert_eq!(proxy.connections(), 0);
}

#[tokio::test]
async fn text_is_decoded_and_html_is_made_readable() {
    for (content_type, body, text) in [
        ("TEXT/HTML; charset=ISO-8859-1", &b"<h1>caf\xe9</h1>"[..], "# café"),
        ("text/html", b"<meta charset='windows-1252'><p>caf\xe9", "café"),
        ("", b"<!DOCTYPE html><p>hi", "hi"),
        ("text/plain", b"\xff\xfeh\0i\0", "hi"),
        ("application/json", br#"{"a":"<b>"}"#, r#"{"a":"<b>"}"#),
        ("application/octet-stream", b"# Notes", "# Notes"),
        ("text/html", b"<script>app()</script>", "[The page has no text.]"),
    ] {
        assert_eq!(Site::page(content_type, body).await.fetch().await.unwrap(), text);
    }
}

#[tokio::test]
async fn binary_data_and_failures_are_errors() {
    for (content_type, body) in [("application/pdf", "%PDF"), ("text/plain", "a\0b")] {
        assert!(Site::page(content_type, body).await.fetch().await.unwrap_err().contains("binary"));
    }
    let missing = Site::start("404 Not Found", "gone", Then::Close).await;
    assert_eq!(missing.fetch().await.unwrap_err(), "The server answered 404 Not Found.\ngone");
    let short = Site::start("200 OK\r\ncontent-length: 9", "part", Then::Close).await;
    assert!(short.fetch().await.unwrap_err().contains("broke off"));
    assert!(fetch(FetchUrl::new(), "page".into()).await.unwrap_err().contains("not an address"));
}

#[tokio::test]
async fn a_long_page_comes_in_parts_and_an_endless_one_ends() {
    let long = Site::page("text/plain", "日".repeat(20_000)).await;
    assert!(long.fetch().await.unwrap().ends_with("call again with `offset` 49998.]"));
    assert!(long.fetch_from(49_998).await.unwrap() == "日".repeat(3_334));
    assert!(long.fetch_from(60_000).await.unwrap_err().contains("past the end"));
    let endless = Site::start("200 OK", "x".repeat(1 << 16), Then::Repeat).await;
    let end = endless.fetch_from((10 << 20) - 1).await.unwrap();
    assert_eq!(end, "x\n[The page goes on past the limit of 10 MiB.]");
}

#[tokio::test]
async fn a_stalled_page_times_out() {
    let site = Site::start("200 OK", "part", Then::Stall).await;
    let tool = FetchUrl::new().allow_host("127.0.0.1").timeout(Duration::from_millis(100));
    assert!(fetch(tool, site.url("127.0.0.1")).await.unwrap_err().contains("within 100ms"));
}

#[test]
fn a_malformed_allowed_host_is_reported() {
    for host in ["", "localhost:8080", "http://wiki", "*.internal", "10.0.0.0/8"] {
        assert!(FetchUrl::new().allow_host(host).check().is_err(), "{host}");
    }
}
