//! Real pools, whose spans go to receivers on loopback.

mod delivery;
mod mlflow;
mod receiver;
mod spans;
mod variables;

use std::time::Duration;

use folkmoot_core::tool::{self, NoArguments};
use folkmoot_core::{Env, Usage};
use folkmoot_otel::{Telemetry, TelemetryError};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Runtime};
use serde_json::json;
use tracing_subscriber::layer::SubscriberExt;

/// It is in the system prompt, the request, the tool's arguments and result, and the answer.
const PRIVATE: &str = "bluebird";
const PATIENCE: Duration = Duration::from_secs(300);

fn to(endpoint: &str) -> Env {
    Env::empty().with("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
}

fn telemetry(env: &Env) -> Telemetry {
    Telemetry::from_env(env).unwrap().unwrap()
}

/// Runs an agent that calls a tool, answers, and fails its next turn.
fn run(telemetry: &Telemetry) {
    let subscriber = tracing_subscriber::registry().with(telemetry.layer());
    tracing::subscriber::with_default(subscriber, || run_pool(telemetry.captures_content()));
}

fn export(env: &Env) -> Option<TelemetryError> {
    let telemetry = telemetry(env);
    run(&telemetry);
    telemetry.shutdown_within(PATIENCE).err()
}

#[tokio::main(flavor = "current_thread")]
async fn run_pool(with_content: bool) {
    let replies = [
        MockReply::call("lookup", json!({"name": PRIVATE})).usage(Usage::new(11, 7)),
        MockReply::text(PRIVATE).usage(Usage::new(13, 5)),
        MockReply::error(folkmoot_core::ModelError::setup(PRIVATE)),
    ];
    let lookup = tool::from_fn("lookup", "Look up.", |_: NoArguments| async {
        let _foreign = tracing::info_span!("foreign", PRIVATE).entered();
        tracing::error!(target: "folkmoot_tools", "{PRIVATE}");
        Ok(PRIVATE)
    });
    let mock = Mock::new().script("clerk", replies);
    let runtime = Runtime::builder().model(mock).content_in_spans(with_content).build();
    let pool = runtime.collaborate().name("desk").open().unwrap();
    let clerk = pool.add(Agent::new("clerk").system(PRIVATE).tool(lookup)).unwrap();
    assert_eq!(clerk.send(PRIVATE).await.unwrap().text(), PRIVATE);
    clerk.send(PRIVATE).await.unwrap_err();
    pool.close().await.unwrap();
}

/// A span as a receiver has it.
#[derive(Debug)]
struct Received {
    id: String,
    parent: String,
    name: String,
    start: u64,
}

/// Checks the spans of [`run`]: their names, parents and order.
fn assert_tree(mut spans: Vec<Received>) {
    fn draw(spans: &[Received], parent: &str, indent: &str) -> String {
        let children = spans.iter().filter(|span| span.parent == parent);
        let deeper = format!("{indent}  ");
        let line =
            |span: &Received| format!("\n{indent}{}{}", span.name, draw(spans, &span.id, &deeper));
        children.map(line).collect()
    }
    spans.sort_by_key(|span| span.start);
    let expected = "
invoke_workflow desk
  invoke_agent clerk
    chat mock
    execute_tool lookup
    chat mock
  invoke_agent clerk
    chat mock";
    assert_eq!(draw(&spans, "", ""), expected);
    assert_eq!(spans.len(), 7);
}
