//! The client, against a server made with the official Python SDK.

use std::time::Duration;

use folkmoot_core::{Secret, Tool};
use folkmoot_mcp::{McpClient, McpServer};
use folkmoot_process::{Command, Process};
use folkmoot_testkit::require_env;
use serde_json::json;

use crate::support::{KEY, call, eventually, is_running, path_only};

const PYTHON: &str = "FOLKMOOT_TEST_MCP_PYTHON";
const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/server.py");
const PATIENCE: Duration = Duration::from_secs(120);

fn stdio(python: &str) -> McpServer {
    McpServer::stdio("orders", [python, SERVER]).unwrap().env(path_only()).startup_timeout(PATIENCE)
}

/// The running server, and its address without a path.
async fn listening(python: &str) -> (Process, String) {
    let mut process = Command::new(python).args([SERVER, "http"]).spawn("").unwrap();
    let port = process.next_line().await.unwrap().unwrap_or_else(|| panic!("{}", process.stderr()));
    (process, format!("http://127.0.0.1:{port}"))
}

fn http(url: String) -> McpServer {
    McpServer::http("orders", url).unwrap().env(path_only()).startup_timeout(PATIENCE)
}

async fn lists_and_calls(client: &McpClient) {
    let specs: Vec<_> = client.tools().iter().map(|tool| tool.spec()).collect();
    assert!(specs.len() == 10 && specs.is_sorted_by_key(|spec| &spec.name));
    let safe: Vec<_> = specs.iter().filter(|spec| spec.safe_to_repeat).collect();
    assert_eq!(safe.iter().map(|spec| &spec.name).collect::<Vec<_>>(), ["count", "look_up"]);
    assert_eq!(safe[1].description, "Look up an order.");
    assert_eq!(safe[1].parameters["required"], json!(["order"]));

    let found = call(client, "look_up", json!({"order": "é\n7"})).await;
    assert_eq!(found.unwrap(), "order é\n7 has shipped");
    assert!(call(client, "look_up", json!({})).await.unwrap_err().contains("order"));
    assert!(call(client, "refuse", json!({})).await.unwrap_err().contains("no such order"));
    let counted = call(client, "count", json!({})).await;
    assert_eq!(counted.unwrap(), "Counted.\n{\"open\":2,\"late\":1}");
    let drawn = call(client, "draw", json!({})).await;
    assert_eq!(drawn.unwrap(), "[An image (image/png, 1,000 bytes), which is not shown.]");
    let long = call(client, "repeat", json!({"text": "日", "times": 100_000})).await.unwrap();
    assert!(long.contains("the first 99,999 of 300,000 bytes"));
}

async fn cancels_a_dropped_call(client: &McpClient) {
    let dir = tempfile::tempdir().unwrap();
    let waiting = tokio::spawn(call(client, "wait", json!({"folder": dir.path()})));
    eventually("the call started", || dir.path().join("started").exists()).await;
    call(client, "count", json!({})).await.unwrap();
    assert!(!dir.path().join("cancelled").exists());
    waiting.abort();
    eventually("the call was cancelled", || dir.path().join("cancelled").exists()).await;
}

#[tokio::test]
async fn tools_work_over_stdio() {
    let Some(python) = require_env(PYTHON) else { return };
    let env = path_only().with("OTHER_API_KEY", "x").with("PLAIN", "seen");
    let client = stdio(&python).env(env).var("OWN_API_KEY", KEY).connect().await.unwrap();
    lists_and_calls(&client).await;
    cancels_a_dropped_call(&client).await;
    for (name, value) in
        [("PLAIN", "seen"), ("OTHER_API_KEY", "unset"), ("OWN_API_KEY", "[redacted]")]
    {
        assert_eq!(call(&client, "variable", json!({"name": name})).await.unwrap(), value);
    }

    let error = call(&client, "die", json!({})).await.unwrap_err();
    assert!(
        error.starts_with("MCP server `orders` gave no result: it has ended (exit status: 7)"),
        "{error}"
    );
    assert!(error.ends_with("out of luck"), "{error}");
    assert!(call(&client, "count", json!({})).await.unwrap_err().contains("it has ended"));
}

#[tokio::test]
async fn tools_work_over_http() {
    let Some(python) = require_env(PYTHON) else { return };
    let (_server, origin) = listening(&python).await;
    let wrong = http(format!("{origin}/other?key={KEY}")).connect().await.unwrap_err().to_string();
    assert!(wrong.contains(&origin) && wrong.contains("404") && !wrong.contains(KEY), "{wrong}");

    // The server redirects this to `/mcp`.
    let server = http(format!("{origin}/mcp/")).secret_header("X-Team", Secret::new("blue"));
    let server = server.secret_header("Authorization", Secret::new(format!("Bearer {KEY}")));
    let client = server.connect().await.unwrap();
    lists_and_calls(&client).await;
    cancels_a_dropped_call(&client).await;
    for (name, value) in [("x-team", "blue"), ("authorization", "Bearer [redacted]")] {
        assert_eq!(call(&client, "header", json!({"name": name})).await.unwrap(), value);
    }

    for tool in ["die", "count"] {
        let error = call(&client, tool, json!({})).await.unwrap_err();
        assert!(error.contains("`orders`") && error.contains("gave no result: "), "{error}");
    }
    client.close().await;
}

#[tokio::test]
async fn the_process_group_ends_with_the_client_though_tools_live_on() {
    let Some(python) = require_env(PYTHON) else { return };
    for closes in [true, false] {
        let client = stdio(&python).connect().await.unwrap();
        let pids = call(&client, "family", json!({})).await.unwrap();
        assert!(pids.split(' ').all(is_running));
        let later = call(&client, "count", json!({}));
        if closes {
            client.close().await;
        } else {
            drop(client);
        }
        eventually("the processes ended", || !pids.split(' ').any(is_running)).await;
        assert!(later.await.unwrap_err().contains("`orders` gave no result"));
    }
}
