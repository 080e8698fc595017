use folkmoot_core::Env;
use folkmoot_otel::Telemetry;

use crate::receiver::{Receiver, to_json};
use crate::{export, telemetry, to};

#[test]
fn it_is_off_without_an_endpoint_and_when_told_to_be() {
    let receiver = Receiver::start(200, None);
    let grpc = |env: Env| env.with("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    for env in [
        Env::empty(),
        to(" "),
        to(&receiver.url).with("OTEL_SDK_DISABLED", "TRUE"),
        to(&receiver.url).with("OTEL_TRACES_EXPORTER", "none"),
    ] {
        assert!(Telemetry::from_env(&grpc(env)).unwrap().is_none());
    }
}

#[test]
fn a_bad_value_is_refused_by_name_and_no_key_is_shown() {
    let receiver = Receiver::start(200, None);
    for (name, value, advice) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "`http/protobuf`"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "`http/protobuf`"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "`otlp`"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "me:sk-123@collector", "http://"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization: sk-123", "name=value"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,c=sk-123%0A", "item 2"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "milliseconds"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd", "`gzip`"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "Cargo.toml", "PEM"),
    ] {
        let error =
            Telemetry::from_env(&to(&receiver.url).with(name, value)).unwrap_err().to_string();
        assert!(
            error.starts_with(name) && error.contains(advice) && !error.contains("sk-"),
            "{error}"
        );
    }
}

#[test]
fn a_proxy_variable_counts_for_every_receiver_but_a_local_one() {
    let set_up =
        |url: &str| Telemetry::from_env(&to(url).with("HTTP_PROXY", "ftp://me:sk-123@proxy"));
    assert!(set_up(&Receiver::start(200, None).url).is_ok());
    let error = set_up("http://collector.invalid").unwrap_err().to_string();
    assert!(error.contains("HTTP_PROXY") && !error.contains("sk-"), "{error}");
}

#[test]
fn the_general_endpoint_is_a_base_and_the_one_for_traces_is_exact() {
    let receiver = Receiver::start(200, None);
    for (name, given, path) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", "/v1/traces"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/otlp/", "/otlp/v1/traces"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/v1/traces", "/v1/traces"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/in?a=b", "/in?a=b"),
    ] {
        let env = to(&receiver.url).with(name, format!("{}{given}", receiver.url));
        assert_eq!(
            export(&env.with("OTEL_EXPORTER_OTLP_HEADERS", "Authorization = Basic%20YQ==,")),
            None
        );
        let request = receiver.requests().remove(0);
        assert_eq!(request.path, path);
        assert_eq!(request.headers["authorization"], "Basic YQ==");
        assert_eq!(request.headers["content-type"], "application/x-protobuf");
    }
}

#[test]
fn the_service_is_folkmoot_unless_it_is_named() {
    let receiver = Receiver::start(200, None);
    for (attributes, name, service) in
        [("a=b", "", "folkmoot"), ("a=b,service.name=x", "", "x"), ("a=b,service.name=x", "y", "y")]
    {
        let env = to(&receiver.url).with("OTEL_RESOURCE_ATTRIBUTES", attributes);
        assert_eq!(export(&env.with("OTEL_SERVICE_NAME", name)), None);
        let resource = to_json(&receiver.batches().remove(0).resource.unwrap().attributes);
        assert!(resource["service.name"] == service && resource["a"] == "b", "{resource}");
    }
}

#[test]
fn content_is_captured_in_the_modes_that_put_it_in_spans() {
    let receiver = Receiver::start(200, None);
    for (mode, captured) in [
        ("", false),
        ("NO_CONTENT", false),
        ("EVENT_ONLY", false),
        ("SPAN_ONLY", true),
        ("span_and_event", true),
    ] {
        let env =
            to(&receiver.url).with("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", mode);
        assert_eq!(telemetry(&env).captures_content(), captured, "{mode}");
    }
}
