//! The server, as a host sees it on the wire.

use folkmoot_core::{Error, async_trait};
use folkmoot_mcp::{Call, Finished, Offer, Teams, serve};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

struct Scripted(UnboundedSender<&'static str>);

#[async_trait]
impl Teams for Scripted {
    fn offers(&self) -> Vec<Offer> {
        vec![Offer::new("Code review", "Reviews."), Offer::new("审稿", "Edits.")]
    }

    async fn run(&self, call: Call) -> Finished {
        (1..=100).for_each(|step| call.progress().report(format!("step {step}")));
        match call.request() {
            "panic" => panic!("as asked"),
            "stay" => {
                self.0.send("started").unwrap();
                std::future::pending().await
            }
            "wait" => {
                self.0.send("started").unwrap();
                call.cancelled().await;
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                self.0.send("tidied up").unwrap();
            }
            _ => {}
        }
        let finished = if call.request() == "fail" { Finished::error } else { Finished::ok };
        finished(call.request()).structured(json!({"offer": call.offer()}))
    }
}

struct Host {
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    events: UnboundedReceiver<&'static str>,
    server: JoinHandle<Result<(), Error>>,
}

impl Host {
    async fn start() -> Self {
        let ((input, server_input), (server_output, output)) = (duplex(1 << 10), duplex(1 << 10));
        let (sender, events) = unbounded_channel();
        let server = tokio::spawn(serve(Scripted(sender), server_input, server_output));
        let mut host = Self { input, output: BufReader::new(output).lines(), events, server };
        let info = json!({"name": "host", "version": "1"});
        let params =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        host.send(json!({"id": 0, "method": "initialize", "params": params})).await;
        assert_eq!(host.receive().await["result"]["serverInfo"]["name"], "folkmoot");
        host.send(json!({"method": "notifications/initialized"})).await;
        host
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn call(&mut self, id: u32, name: &str, request: impl Into<Value>) {
        let params = json!({"name": name, "arguments": {"request": request.into()}});
        self.send(json!({"id": id, "method": "tools/call", "params": params})).await;
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.output.next_line().await.unwrap().unwrap()).unwrap()
    }
}

#[tokio::test]
async fn offers_are_tools_and_progress_comes_in_order_before_the_result() {
    let mut host = Host::start().await;
    host.send(json!({"id": 1, "method": "tools/list"})).await;
    let tools = host.receive().await["result"]["tools"].take();
    assert_eq!(
        [&tools[0]["name"], &tools[1]["name"], &tools[1]["title"]],
        ["Code_review", "team", "审稿"]
    );
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["request"]));

    let params =
        json!({"name": "team", "arguments": {"request": "hi"}, "_meta": {"progressToken": "t"}});
    host.send(json!({"id": 2, "method": "tools/call", "params": params})).await;
    for step in 1..=100 {
        let report = host.receive().await["params"].take();
        assert_eq!(report["progress"].as_f64(), Some(step.into()));
        assert_eq!([&report["progressToken"], &report["message"]], ["t", &format!("step {step}")]);
    }
    let content = json!([{"type": "text", "text": "hi"}]);
    let result = json!({"content": content, "structuredContent": {"offer": 1}, "isError": false});
    assert_eq!(host.receive().await["result"], result);
}

#[tokio::test]
async fn failures_are_answered_and_serving_goes_on() {
    let mut host = Host::start().await;
    for request in [json!("fail"), json!("panic"), json!(" "), json!(7)] {
        host.call(1, "team", request.clone()).await;
        assert_eq!(host.receive().await["result"]["isError"], true, "{request}");
    }
    host.call(2, "code_review", "hi").await;
    let error = host.receive().await["error"]["message"].take();
    assert!(error.as_str().unwrap().ends_with("did you mean `Code_review`?"));
}

#[tokio::test(start_paused = true)]
async fn calls_run_at_once_and_one_can_be_cancelled() {
    let mut host = Host::start().await;
    host.call(1, "team", "wait").await;
    assert_eq!(host.events.recv().await, Some("started"));
    host.call(2, "team", "hi").await;
    assert_eq!(host.receive().await["id"], 2);
    host.send(json!({"method": "notifications/cancelled", "params": {"requestId": 1}})).await;
    assert_eq!(host.events.recv().await, Some("tidied up"));
}

#[tokio::test(start_paused = true)]
async fn the_end_of_input_cancels_calls_and_waits_only_briefly() {
    let mut host = Host::start().await;
    for (id, request) in [(1, "wait"), (2, "stay")] {
        host.call(id, "team", request).await;
        assert_eq!(host.events.recv().await, Some("started"));
    }
    drop(host.input);
    assert_eq!(host.server.await.unwrap(), Ok(()));
    assert_eq!(host.events.try_recv(), Ok("tidied up"));
}

#[tokio::test]
async fn a_host_that_leaves_at_once_is_no_error() {
    let teams = Scripted(unbounded_channel().0);
    assert_eq!(serve(teams, tokio::io::empty(), tokio::io::sink()).await, Ok(()));
}
