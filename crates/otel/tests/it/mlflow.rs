//! MLflow's server as the receiver: it stores the spans, and is asked for them again.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use folkmoot_process::Command;
use serde_json::Value;

use crate::{PATIENCE, PRIVATE, Received, assert_tree, export, to};

/// The JSON at `path`, once the server is up.
fn get(server: SocketAddr, path: &str) -> Value {
    let deadline = Instant::now() + PATIENCE;
    let mut stream = loop {
        match TcpStream::connect(server) {
            Ok(stream) => break stream,
            Err(error) => assert!(Instant::now() < deadline, "MLflow did not start: {error}"),
        }
        std::thread::sleep(Duration::from_millis(200));
    };
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {server}\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn round_trip(server: SocketAddr) -> Value {
    get(server, "/api/2.0/mlflow/experiments/get?experiment_id=0");
    let env = to(&format!("http://{server}"))
        .with("OTEL_EXPORTER_OTLP_HEADERS", "x-mlflow-experiment-id=0")
        .with("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        .with("OTEL_EXPORTER_OTLP_TIMEOUT", PATIENCE.as_millis().to_string());
    assert_eq!(export(&env), None);

    let listed = get(server, "/api/2.0/mlflow/traces?experiment_ids=0");
    assert_eq!(listed["traces"].as_array().unwrap().len(), 1);
    let id = listed["traces"][0]["request_id"].as_str().unwrap();
    get(server, &format!("/api/3.0/mlflow/traces/get?trace_id={id}"))["trace"].take()
}

#[tokio::test]
async fn mlflow_shows_the_run_and_adds_up_its_tokens() {
    let Some(python) = folkmoot_testkit::require_env("FOLKMOOT_TEST_MLFLOW") else { return };
    let home = tempfile::tempdir().unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server = Command::new(python)
        .args(["-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", "1"])
        .args(["--port", &address.port().to_string(), "--backend-store-uri", "sqlite:///db"])
        .dir(home.path())
        .var("HOME", home.path())
        .var("PATH", "/usr/bin:/bin")
        .var("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        // These two keep it off the network.
        .var("MLFLOW_DISABLE_TELEMETRY", "true")
        .var("MLFLOW_MODEL_CATALOG_URI", "");
    let trace = tokio::select! {
        ended = server.spawn("").unwrap().output() => panic!("MLflow ended: {ended:?}"),
        trace = tokio::task::spawn_blocking(move || round_trip(address)) => trace.unwrap(),
    };

    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let spans = trace["spans"].as_array().unwrap().iter().map(|span| Received {
        id: text(&span["span_id"]),
        parent: text(&span["parent_span_id"]),
        name: text(&span["name"]),
        start: span["start_time_unix_nano"].as_u64().unwrap(),
    });
    assert_tree(spans.collect());
    assert!(!trace.to_string().contains(PRIVATE));
    let usage = text(&trace["trace_info"]["trace_metadata"]["mlflow.trace.tokenUsage"]);
    let usage: Value = serde_json::from_str(&usage).unwrap();
    assert!(usage["input_tokens"] == 24 && usage["output_tokens"] == 12, "{usage}");
}
