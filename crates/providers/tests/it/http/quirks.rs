//! What single servers need done differently.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Env, Part, Role, Secret, ToolCall, ToolResult};
use serde_json::Value;

use super::*;

/// The body that the named provider sends for `request`.
async fn body(name: &str, model: &str, request: Request<'_>) -> Value {
    let server = FakeServer::start(|_| Answer::text("ok"));
    let builder = HttpProvider::named(name, &Env::empty()).unwrap();
    let provider = builder.base_url(server.url()).api_key(Secret::new(KEY)).build().unwrap();
    send(&*provider.model(model).unwrap(), request).await.unwrap();
    server.requests()[0].json.clone()
}

fn interrupted_tool_turn() -> [Message; 4] {
    let call = ToolCall::new("call_from_elsewhere", "look", "{}");
    [
        Message::user("Answer in JSON."),
        Message::new(Role::Assistant, [Part::ToolCall(call.clone())]),
        Message::results([ToolResult::ok(&call, "x")]),
        Message::user("and now?"),
    ]
}

#[tokio::test]
async fn the_output_limit_has_the_name_that_the_model_obeys() {
    let messages = [Message::user("hi")];
    for (name, model, field) in [
        ("openai", "gpt-5.4-mini", "max_completion_tokens"),
        ("openai", "o3", "max_completion_tokens"),
        ("openai", "qwen", "max_tokens"),
        ("ollama", "gpt-oss:20b", "max_tokens"),
    ] {
        let body = body(name, model, Request::new(&messages).max_output_tokens(77)).await;
        assert_eq!(body[field], 77, "{body}");
        assert_eq!(body["stream_options"]["include_usage"], true);
    }
}

#[tokio::test]
async fn mistral_gets_short_ids_and_a_word_between_tool_and_user() {
    let body = body("mistral", "m", Request::new(&interrupted_tool_turn())).await;
    let id = body["messages"][2]["tool_call_id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(char::is_alphanumeric), "{id}");
    assert_eq!(body["messages"][3]["role"], "assistant");
    assert_eq!(body.get("stream_options"), None);
}

#[tokio::test]
async fn deepseek_gets_reasoning_on_foreign_turns_and_plain_json_mode() {
    let schema = OutputSchema::new("s", tool("t").parameters);
    let sent = body("deepseek", "m", Request::new(&interrupted_tool_turn()).schema(&schema)).await;
    assert_eq!(sent["messages"][1]["reasoning_content"], "");
    assert_eq!(sent["response_format"], json!({"type": "json_object"}));
    let sent = body("deepseek", "m", Request::new(&[Message::user("hi")]).schema(&schema)).await;
    assert_eq!(sent.get("response_format"), None);
}

#[tokio::test]
async fn anthropic_gets_cache_breakpoints() {
    let mut messages = vec![Message::user("first"), Message::assistant("ok")];
    messages.extend(interrupted_tool_turn());
    let tools = [tool("a"), tool("b")];
    let body = body("anthropic", "m", Request::new(&messages).system("s").tools(&tools)).await;
    for place in ["/tools/1", "/system/0", "/messages/2/content/0", "/messages/4/content/1"] {
        assert_eq!(body.pointer(place).unwrap()["cache_control"], json!({"type": "ephemeral"}));
    }
}

#[tokio::test]
async fn gemini_gets_back_its_own_ids_and_text_signatures() {
    let stream = events(
        r#"{"candidates":[{"content":{"parts":[{"text":"Let me ","thoughtSignature":"s1"}]}}]}
           {"candidates":[{"content":{"parts":[{"text":"look."},{"functionCall":{"id":"g1","name":"look"},"thoughtSignature":"s2"}]},"finishReason":"STOP"}]}"#,
    );
    let server = FakeServer::start(move |_| Answer::raw([stream.clone()]));
    let model = model(provider(&server, Api::Gemini));
    let reply = greet(&*model).await.unwrap();
    let call = ToolCall::new("renamed", "look", "{}");
    let parts = [Part::Text(reply.message.text().into()), Part::ToolCall(call.clone())];
    let results = Message::results([ToolResult::ok(&call, "x")]);
    let messages = [Message::user("hi"), reply.message.with_parts(parts), results];
    send(&*model, Request::new(&messages)).await.unwrap();

    let contents = &server.requests()[1].json["contents"];
    let expected = json!([
        {"text": "Let me look.", "thoughtSignature": "s1"},
        {"functionCall": {"id": "g1", "name": "look", "args": {}}, "thoughtSignature": "s2"},
    ]);
    assert_eq!(contents[1]["parts"], expected);
    assert_eq!(contents[2]["parts"][0]["functionResponse"]["id"], "g1");
}

#[tokio::test]
async fn reasoning_that_led_to_nothing_does_not_go_back() {
    for (api, stream) in modes() {
        let server = FakeServer::start(|_| Answer::text("").reasoning("hm").truncated());
        let model = model(provider(&server, api).stream(stream));
        let cut = greet(&*model).await.unwrap().message;
        assert!(!cut.has_verbatim(), "{api}");
        send(&*model, Request::new(&[Message::user("a"), cut, Message::user("b")])).await.unwrap();
    }
}

#[tokio::test]
async fn llama_cpp_gets_fresh_connections_and_its_hidden_truncation_is_seen() {
    let server = FakeServer::start(|_| Answer::text("Once upon").header("server", "llama.cpp"));
    let model = model(provider(&server, Api::OpenAiResponses));
    for _ in 0..3 {
        assert_eq!(greet(&*model).await.unwrap().finish, folkmoot_core::Finish::Truncated);
    }
    assert_eq!(server.connections(), 3);
}

#[tokio::test]
async fn openai_alone_is_asked_for_the_tier_that_the_table_prices() {
    let proxy = FakeServer::start(|_| Answer::text("ok"));
    for api in [Api::OpenAiChat, Api::OpenAiResponses] {
        for (host, tier) in [("api.openai.com", json!("default")), ("models.invalid", Value::Null)]
        {
            let builder = HttpProvider::builder("lab", api, format!("http://{host}/v1"));
            greet(&*model(builder.proxy(proxy.url()))).await.unwrap();
            assert_eq!(proxy.requests().pop().unwrap().json["service_tier"], tier, "{api} {host}");
        }
    }
}
