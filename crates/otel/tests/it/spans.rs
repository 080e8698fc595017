use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde_json::json;

use crate::receiver::{Receiver, to_json};
use crate::{PATIENCE, PRIVATE, Received, assert_tree, export, run_pool, telemetry, to};

fn spans(receiver: &Receiver) -> Vec<Span> {
    let scopes = receiver.batches().into_iter().flat_map(|batch| batch.scope_spans);
    let mut spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
    spans.sort_by_key(|span| span.start_time_unix_nano);
    spans
}

fn named<'a>(spans: &'a [Span], operation: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.name.starts_with(operation)).collect()
}

#[test]
fn a_run_is_one_trace_with_usage_and_no_prompt_text() {
    let receiver = Receiver::start(200, None);
    assert_eq!(export(&to(&receiver.url)), None);
    let spans = spans(&receiver);

    let received = spans.iter().map(|span| Received {
        id: span.span_id.escape_ascii().to_string(),
        parent: span.parent_span_id.escape_ascii().to_string(),
        name: span.name.clone(),
        start: span.start_time_unix_nano,
    });
    assert_tree(received.collect());
    assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id && span.events.is_empty()));
    assert!(!format!("{spans:?}").contains(PRIVATE));

    let chats = named(&spans, "chat");
    assert_eq!(chats[0].kind(), SpanKind::Client);
    for (key, value) in [
        ("gen_ai.operation.name", json!("chat")),
        ("gen_ai.provider.name", json!("mock")),
        ("gen_ai.agent.name", json!("clerk")),
        ("gen_ai.usage.input_tokens", json!(11)),
        ("gen_ai.usage.output_tokens", json!(7)),
        ("gen_ai.response.finish_reasons", json!(["tool_call"])),
    ] {
        assert_eq!(to_json(&chats[0].attributes)[key], value, "{key}");
    }
    assert_eq!(to_json(&named(&spans, "execute_tool")[0].attributes)["gen_ai.tool.name"], "lookup");
    assert_eq!(chats[2].status.as_ref().unwrap().code(), StatusCode::Error);
    assert_eq!(to_json(&chats[2].attributes)["error.type"], "setup");
}

#[test]
fn content_is_sent_when_it_is_asked_for() {
    let receiver = Receiver::start(200, None);
    let env = to(&receiver.url).with("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    assert_eq!(export(&env), None);
    let spans = spans(&receiver);
    for (operation, key) in [
        ("chat", "gen_ai.system_instructions"),
        ("chat", "gen_ai.input.messages"),
        ("chat", "gen_ai.output.messages"),
        ("execute_tool", "gen_ai.tool.call.arguments"),
        ("execute_tool", "gen_ai.tool.call.result"),
    ] {
        let value = &to_json(&named(&spans, operation)[0].attributes)[key];
        assert!(value.to_string().contains(PRIVATE), "{key}: {value}");
    }
}

#[test]
fn it_installs_as_the_global_subscriber_once() {
    let receiver = Receiver::start(200, None);
    let telemetry = telemetry(&to(&receiver.url));
    telemetry.install().unwrap();
    assert_eq!(telemetry.install(), Err(folkmoot_otel::TelemetryError::AlreadyInstalled));
    run_pool(false);
    assert_eq!(telemetry.shutdown_within(PATIENCE), Ok(()));
    assert_eq!(spans(&receiver).len(), 7);
}
