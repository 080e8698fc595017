//! Replies as real servers bend them.

use folkmoot_core::{Finish, ModelErrorKind as Kind, Usage};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

const HI: &str = r#"{"choices":[{"delta":{"content":"hi"}}]}"#;

async fn chat(data: &str) -> Result<Reply, ModelError> {
    decode(Api::OpenAiChat, events(data) + "data: [DONE]\n\n").await
}

/// The calls that a stream of these `tool_calls` fragments makes, as `name(arguments)`.
async fn joined(fragments: &str) -> Vec<String> {
    let chunk =
        |call: &str| format!("{{\"choices\":[{{\"delta\":{{\"tool_calls\":[{call}]}}}}]}}\n");
    let reply = chat(&fragments.trim().lines().map(chunk).collect::<String>()).await.unwrap();
    calls(&reply).iter().map(|(name, arguments)| format!("{name}({arguments})")).collect()
}

#[tokio::test]
async fn empty_choices_neither_fail_nor_end_a_stream() {
    let usage = r#"{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":1}}"#;
    let reply = chat(&format!("{{\"choices\":[]}}\n{HI}\n{usage}")).await.unwrap();
    assert_eq!((&*reply.message.text(), reply.usage), ("hi", Some(Usage::new(7, 1))));
}

#[tokio::test]
async fn framing_does_not_change_the_answer() {
    for body in [
        format!("data: {HI}\n\n: waiting\n\n:\ndata: {HI}\n\ndata: [DONE]\n\n"),
        format!("\u{feff}data:{HI}\r\rdata:{HI}\r\rdata:[DONE]"),
        format!("data: {HI}\n\nevent: ping\ndata: x\n\ndata:\n\ndata: {HI}\n\ndata: [DONE]\n"),
        "\n\n{\"choices\":[{\"message\":{\"content\":\"hihi\"}}]}".to_owned(),
    ] {
        assert_eq!(decode(Api::OpenAiChat, &body).await.unwrap().message.text(), "hihi", "{body}");
    }
}

#[tokio::test]
async fn a_read_may_stop_between_cr_and_lf() {
    let chunks =
        [format!("data: {HI}\r"), "\n\r".into(), "\ndata: [DONE]\r\n\r".into(), "\n".into()];
    let server = FakeServer::start(move |_| Answer::raw(chunks.clone()));
    assert_eq!(
        greet(&*model(provider(&server, Api::OpenAiChat))).await.unwrap().message.text(),
        "hi"
    );
}

#[tokio::test]
async fn an_error_under_status_200_is_no_answer() {
    for failure in [
        r#"{"error":{"message":"queue full","code":503}}"#,
        r#"{"error":"queue full"}"#,
        r#"{"object":"error","message":"queue full"}"#,
        r#"{"choices":[{"delta":{},"finish_reason":"error","error":{"message":"queue full"}}]}"#,
    ] {
        let error = chat(&format!("{HI}\n{failure}")).await.unwrap_err();
        assert!(error.message().contains("queue full") && error.is_transient(), "{error}");
        assert!(!error.is_unbilled());
    }
}

#[tokio::test]
async fn think_tags_may_be_cut_anywhere() {
    let delta = |text| json!({"choices": [{"delta": {"content": text}}]}).to_string();
    let reply = chat(&["<thi", "nk>try 4</th", "ink>Five"].map(delta).join("\n")).await.unwrap();
    assert_eq!(reply.message.text(), "Five");
}

#[tokio::test]
async fn call_fragments_are_joined_however_they_are_labelled() {
    for fragments in [
        // No index.
        r#"{"id":"k1","function":{"name":"look","arguments":"{\"q\":"}}
           {"function":{"arguments":"1}"}}
           {"id":"k2","function":{"name":"look"}}"#,
        // No id, and interleaved.
        r#"{"index":0,"function":{"name":"look","arguments":"{\"q\":"}}
           {"index":1,"id":"","function":{"name":"look","arguments":""}}
           {"index":0,"id":"","function":{"name":"","arguments":"1}"}}"#,
        // One index for all.
        r#"{"index":0,"id":"k1","function":{"name":"look","arguments":"{\"q\":1}"}}
           {"index":0,"id":"k2","function":{"name":"look","arguments":"{}"}}"#,
        // Neither, and arguments as an object.
        r#"{"function":{"name":"look","arguments":{"q":1}}}
           {"function":{"name":"look","arguments":{}}}"#,
        // Id and name on every fragment, and indexes that start anywhere.
        r#"{"index":7,"id":"k1","function":{"name":"look","arguments":"{\"q\":"}}
           {"index":7,"id":"k1","function":{"name":"look","arguments":"1}"}}
           {"index":4000000000,"id":"k1","function":{"name":"look","arguments":null}}"#,
    ] {
        assert_eq!(joined(fragments).await, [r#"look({"q":1})"#, "look({})"], "{fragments}");
    }
}

#[tokio::test]
async fn null_content_is_no_text() {
    let call = r#"{"function":{"name":"clock","arguments":""}}"#;
    let body =
        format!(r#"{{"choices":[{{"message":{{"content":null,"tool_calls":[{call},{call}]}}}}]}}"#);
    let reply = decode(Api::OpenAiChat, body).await.unwrap();
    assert_eq!((&*reply.message.text(), calls(&reply)), ("", vec![("clock", "{}"); 2]));
    assert!(reply.message.tool_calls().all(|call| call.id.is_empty()));
}

#[tokio::test]
async fn a_call_that_was_cut_never_has_usable_arguments() {
    let chat = |arguments| {
        let call =
            json!({"index": 0, "id": "k", "function": {"name": "wipe", "arguments": arguments}});
        let choice = json!({"delta": {"tool_calls": [call]}, "finish_reason": "length"});
        (Api::OpenAiChat, events(&json!({"choices": [choice]}).to_string()))
    };
    let anthropic = |input| {
        let block = json!({"type": "tool_use", "id": "k", "name": "wipe", "input": input});
        (Api::Anthropic, json!({"content": [block], "stop_reason": "max_tokens"}).to_string())
    };
    let streamed = events(
        r#"{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","name":"wipe","input":{}}}
           {"type":"message_delta","delta":{"stop_reason":"max_tokens"}}"#,
    );
    for (api, body) in [
        chat(""),
        chat(r#"{"q":"#),
        anthropic(json!({})),
        anthropic(json!({"path": "/"})),
        (Api::Anthropic, streamed),
    ] {
        let reply = decode(api, &body).await.unwrap();
        assert_eq!(reply.finish, Finish::Truncated);
        assert!(reply.message.tool_calls().next().unwrap().parsed_arguments().is_err(), "{body}");
    }
}

#[tokio::test]
async fn usage_is_the_last_full_count() {
    let usage = async |last: &str| chat(&format!("{HI}\n{last}")).await.unwrap().usage;
    assert_eq!(usage(r#"{"usage":{"prompt_tokens":null,"completion_tokens":null}}"#).await, None);
    assert_eq!(usage(r#"{"usage":{"prompt_tokens":7}}"#).await, None);
    let counted = r#"{"x_groq":{"usage":{"prompt_tokens":7.0,"completion_tokens":1}}}"#;
    assert_eq!(usage(&format!("{counted}\n{counted}")).await, Some(Usage::new(7, 1)));
    assert_eq!(usage(&format!("{counted}\n{HI}")).await, None);
    let beside = r#"{"usage":{"prompt_tokens":7,"completion_tokens":1,"total_tokens":20}}"#;
    assert_eq!(usage(beside).await, Some(Usage::new(7, 13)));
}

#[tokio::test]
async fn a_spoilt_sample_is_retried_and_billed_as_reported() {
    for (api, body) in [
        (
            Api::Anthropic,
            r#"{"content":[],"stop_reason":"schema_enforcement_failed","usage":{"input_tokens":7,"output_tokens":3}}"#,
        ),
        (
            Api::Gemini,
            r#"{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}],"usageMetadata":{"promptTokenCount":7,"thoughtsTokenCount":3}}"#,
        ),
        (
            Api::OpenAiResponses,
            r#"{"status":"failed","error":{"code":"server_error"},"usage":{"input_tokens":7,"output_tokens":3}}"#,
        ),
    ] {
        let error = decode(api, body).await.unwrap_err();
        assert!(error.is_transient(), "{error}");
        assert_eq!(error.bill().unwrap().0.total_tokens(), 10);
    }
}

#[tokio::test]
async fn a_blocked_prompt_is_a_refusal() {
    let reply =
        decode(Api::Gemini, r#"{"promptFeedback":{"blockReason":"SAFETY"}}"#).await.unwrap();
    assert_eq!(reply.finish, Finish::Refused);
    assert!(reply.message.refusal().unwrap().contains("SAFETY"));
}

#[tokio::test]
async fn what_is_no_reply_is_shown_with_the_address() {
    for &api in Api::ALL {
        for body in ["<html>Sign in</html>", r#"{"hello":"Sign in"}"#, "data: Sign in\n\n"] {
            let error = decode(api, body).await.unwrap_err();
            assert_eq!(
                (error.kind(), error.is_transient()),
                (Kind::InvalidReply, false),
                "{error}"
            );
            assert!(error.message().contains("Sign in") && error.message().contains("127.0.0.1"));
        }
        for body in ["", "data: [DONE]\n\n", ": alive\n\n", "data: {\"cho", "{\"cho"] {
            assert_eq!(
                decode(api, body).await.unwrap_err().kind(),
                Kind::Interrupted,
                "{api} {body}"
            );
        }
    }
}

#[test]
fn a_damaged_recording_never_panics_and_a_shortened_one_never_passes_for_less() {
    let Some(root) = folkmoot_testkit::require_shared("wire/recorded") else { return };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for (api, file) in [
        (Api::OpenAiChat, "openai-parallel-tools-stream.sse"),
        (Api::OpenAiResponses, "text-stream.sse"),
        (Api::Anthropic, "parallel-tools-stream.sse"),
        (Api::Gemini, "text-stream.sse"),
    ] {
        let body = std::fs::read_to_string(root.join(api.name()).join(file)).unwrap();
        let whole = runtime.block_on(decode(api, &body)).unwrap();
        let config = ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let property = |(at, junk): (usize, String)| {
            let (start, end) = body.split_at(body.floor_char_boundary(at));
            let _ = runtime.block_on(decode(api, format!("{start}{junk}{end}")));
            match runtime.block_on(decode(api, start)) {
                Ok(reply) => {
                    prop_assert_eq!(&reply.message, &whole.message);
                    prop_assert!(reply.usage.is_none() || reply.usage == whole.usage);
                }
                Err(error) => prop_assert_eq!(error.kind(), Kind::Interrupted),
            }
            Ok(())
        };
        TestRunner::new(config).run(&(0..body.len(), "[\n\"{}0-9é-]{1,3}"), property).unwrap();
    }
}
