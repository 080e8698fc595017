//! The client, against servers that no SDK would make.

use std::time::Duration;

use folkmoot_core::{Secret, Tool};
use folkmoot_mcp::McpServer;
use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::support::{KEY, call, eventually, is_running, path_only};

fn sh(script: &str) -> McpServer {
    McpServer::stdio("odd", ["sh", "-c", script]).unwrap().env(path_only())
}

/// A server that logs around every reply. `cases` are patterns of `sh`, tried before the usual.
fn scripted(cases: &str) -> McpServer {
    sh(&r#"
        noise() { printf 'booting...\n\n{"level":"info","text":"up"}\n[1]\n\377\n'; }
        send() { noise; printf '{"jsonrpc":"2.0","id":%s,%s}\r\n' "$id" "$1"; noise; }
        page() { send '"result":{"tools":[{"name":"'$1'","inputSchema":{}}]'$2'}'; }
        noise
        while read -r line; do
            id=${line#*\"id\":}; id=${id%%,*}
            case $line in
                CASES
                *'"initialize"'*) send '"result":{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"odd","version":"1"}}';;
                *'"cursor"'*) page first;;
                *tools/list*) page second ',"nextCursor":"2"';;
                *tools/call*) send '"result":{"content":[{"type":"text","text":"done"}]}';;
            esac
        done"#
        .replace("CASES", cases))
}

async fn refusal(server: McpServer) -> String {
    server.connect().await.unwrap_err().to_string()
}

#[tokio::test]
async fn logs_on_stdout_are_skipped_and_every_page_is_listed() {
    let client = scripted("").connect().await.unwrap();
    let specs: Vec<_> = client.tools().iter().map(|tool| tool.spec()).collect();
    assert_eq!(specs.iter().map(|spec| &spec.name).collect::<Vec<_>>(), ["first", "second"]);
    assert_eq!(specs[0].parameters, json!({"type": "object", "properties": {}}));
    for tool in ["first", "second"] {
        assert_eq!(call(&client, tool, json!({})).await.unwrap(), "done");
    }
}

#[tokio::test]
async fn a_server_that_only_logs_ends_in_a_time_out_that_names_it() {
    let dir = tempfile::tempdir().unwrap();
    let script = "echo 'no port' >&2; echo booting...; echo $$ >new; mv new pid; exec sleep 600";
    let connecting = tokio::spawn(refusal(sh(script).dir(dir.path())));
    eventually("the server logged", || dir.path().join("pid").exists()).await;
    tokio::time::sleep(Duration::from_millis(10)).await;
    tokio::time::pause();
    let error = connecting.await.unwrap();
    tokio::time::resume();
    assert!(error.starts_with("MCP server `odd` could not be connected: it did not answer within"));
    assert!(error.ends_with("JSON-RPC:\nbooting...\nThe end of its stderr:\nno port"), "{error}");
    let pid = std::fs::read_to_string(dir.path().join("pid")).unwrap();
    eventually("the server ended", || !is_running(pid.trim())).await;
}

#[tokio::test]
async fn floods_end_in_errors() {
    let lines = refusal(sh("yes").startup_timeout(Duration::from_millis(300))).await;
    assert!(lines.contains("did not answer within 300ms") && lines.len() < 1_000, "{lines}");
    let line = refusal(sh("cat /dev/zero").startup_timeout(Duration::from_millis(300))).await;
    assert!(line.contains("did not answer within 300ms"), "{line}");
    let pages = refusal(scripted(r#"*tools/list*) page again ',"nextCursor":"'$id'"';;"#)).await;
    assert!(pages.contains("1000 pages"), "{pages}");
}

fn names(tools: &[std::sync::Arc<dyn Tool>]) -> Vec<String> {
    tools.iter().map(|tool| tool.spec().name).collect()
}

#[tokio::test]
async fn a_list_ends_at_a_repeated_cursor_and_keeps_what_can_be_read() {
    let tools = r#"[{"name":"bare"},7,{"name":"good","inputSchema":{},"annotations":3},{}]"#;
    let case = format!(r#"*tools/list*) send '"result":{{"tools":{tools},"nextCursor":"2"}}';;"#);
    let client = scripted(&case).connect().await.unwrap();
    assert_eq!(names(&client.tools()), ["bare", "good"]);
    assert_eq!(call(&client, "bare", json!({})).await.unwrap(), "done");
}

#[tokio::test]
async fn only_chooses_by_the_servers_names_and_a_prefix_is_not_sent() {
    let client = scripted("*x_*) exit;;").only(["first"]).prefix("x_").connect().await.unwrap();
    assert_eq!(names(&client.tools()), ["x_first"]);
    assert_eq!(call(&client, "x_first", json!({})).await.unwrap(), "done");
    let error = refusal(scripted("").only(["frist"])).await;
    assert!(error.contains("no tool `frist` for `only`; did you mean `first`?"), "{error}");
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_costs_only_its_own_call() {
    let cases = r#"
        *half*) send '"result":{"content":[{"type":"text","text":"cut \ud83d"}]}';;
        *broken*) send '"result":{"content":[],"structuredContent":{"x":NaN}}';;
        *huge*) printf '{"result":{"content":[{"type":"text","text":"'; head -c 68000000 /dev/zero | tr '\0' a
            printf '"}]},"jsonrpc":"2.0","id":%s}\n' "$id";;"#;
    let client = scripted(cases).connect().await.unwrap();
    let ask = async |kind: &str| call(&client, "first", json!({"kind": kind})).await;
    assert_eq!(ask("half").await.unwrap(), "cut \u{fffd}");
    assert!(ask("broken").await.unwrap_err().contains("its reply cannot be read"));
    assert!(ask("huge").await.unwrap_err().contains("over the limit of 64 MiB"));
    assert_eq!(ask("small").await.unwrap(), "done");
}

#[tokio::test]
async fn half_a_character_is_mended_in_a_stream_of_events_too() {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
            stream.read_exact(&mut body).await.unwrap();
            let request: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            let (status, result) = match request["method"].as_str() {
                Some("initialize") => (
                    200,
                    r#"{"protocolVersion":"2025-03-26","capabilities":{"tools":{}},"serverInfo":{"name":"odd","version":"1"}}"#,
                ),
                Some("tools/list") => (200, r#"{"tools":[{"name":"first"}]}"#),
                Some("tools/call") => (200, r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#),
                other => (if other.is_some() { 202 } else { 405 }, ""),
            };
            let event =
                format!(r#"data: {{"result":{result},"jsonrpc":"2.0","id":{}}}"#, request["id"]);
            let head = format!(
                "HTTP/1.1 {status} X\r\ncontent-type: text/event-stream\r\nconnection: close"
            );
            let _ = stream.write_all(format!("{head}\r\n\r\n{event}\n\n").as_bytes()).await;
        }
    });
    let client = McpServer::http("odd", url).unwrap().connect().await.unwrap();
    assert_eq!(call(&client, "first", json!({})).await.unwrap(), "cut \u{fffd}");
}

#[tokio::test]
async fn an_early_exit_is_reported_without_keys_or_escapes() {
    let server = sh(r#"printf '\033[31mbad login %s' "$LOGIN" >&2; exit 2"#).var("LOGIN", KEY);
    assert!(!format!("{server:?}").contains(KEY));
    let error = refusal(server).await;
    assert!(error.contains("it has ended (exit status: 2)"), "{error}");
    assert!(error.ends_with("\n[31mbad login [redacted]"), "{error}");
}

#[tokio::test]
async fn a_protocol_error_and_silence_are_error_results() {
    let cases =
        r#"*'"first"'*) send '"error":{"code":-32602,"message":"no way"}';; *'"second"'*) ;;"#;
    let client = scripted(cases).connect().await.unwrap();
    assert!(call(&client, "first", json!({})).await.unwrap_err().contains("no result: no way"));
    tokio::time::pause();
    let error = call(&client, "second", json!({})).await.unwrap_err();
    assert!(error.starts_with("MCP server `odd` gave no result within 300s"), "{error}");
}

#[tokio::test]
async fn a_server_without_initialize_is_discovered() {
    let cases = r#"
        *'"initialize"'*) send '"error":{"code":-32601,"message":"too old"}';;
        *server/discover*) send '"result":{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}';;"#;
    let client = scripted(cases).connect().await.unwrap();
    assert_eq!(call(&client, "first", json!({})).await.unwrap(), "done");
}

#[tokio::test]
async fn headers_do_not_follow_a_redirect_to_another_server() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let other = FakeServer::start(|_| Answer::status(500));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let answer =
        format!("HTTP/1.1 307 Go\r\nlocation: {}\r\ncontent-length: 0\r\n\r\n", other.url());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_u8().await.unwrap();
        stream.write_all(answer.as_bytes()).await.unwrap();
        let _ = stream.read_to_end(&mut Vec::new()).await;
    });
    let error =
        refusal(McpServer::http("odd", url).unwrap().secret_header("X-Key", Secret::new(KEY)))
            .await;
    assert!(error.contains("to another host"), "{error}");
    assert_eq!(other.connections(), 0);
}

#[test]
fn bad_declarations_are_refused() {
    let problem = |server: Result<McpServer, _>| {
        server.and_then(|server| server.env(path_only()).check()).unwrap_err().to_string()
    };
    assert!(problem(McpServer::stdio("odd", [""])).contains("names no program"));
    assert!(problem(McpServer::stdio("odd", ["npx server"])).contains("an item of its own"));
    assert!(problem(Ok(sh("").dir("absent"))).contains("working folder"));
    assert!(problem(McpServer::http("odd", "localhost:8000")).contains("not an http"));
    let with_header = |name: &str, value| {
        Ok(McpServer::http("odd", "http://localhost")?.secret_header(name, Secret::new(value)))
    };
    assert!(problem(with_header("X-Key", "a\nb")).contains("control character"));
    assert!(!problem(with_header(&format!("X-Key: {KEY}"), "")).contains(KEY));
    assert_eq!(sh("").check(), Ok(()));
}
