//! Replies that the real services sent.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use folkmoot_core::{Env, Finish, ModelErrorKind as Kind, Money, ToolResult};
use folkmoot_testkit::require_shared;
use serde_json::Value;

use super::*;

fn outcome(result: &Result<Reply, ModelError>, seen: &str) -> Value {
    let (reply, error) = (result.as_ref().ok(), result.as_ref().err());
    let usage = reply.and_then(|reply| reply.usage);
    let calls = reply.iter().flat_map(|reply| reply.message.tool_calls());
    let calls =
        calls.map(|call| json!({"name": call.name, "arguments": call.parsed_arguments().unwrap()}));
    let mut outcome = json!({
        "status": error.and_then(ModelError::status).unwrap_or(200),
        "text": reply.map_or(seen.into(), |reply| reply.message.text()),
        "tool_calls": calls.collect::<Vec<_>>(),
        "input_tokens": usage.map(|usage| usage.input_tokens),
        "cached_input_tokens": usage.map(|usage| usage.cached_input_tokens),
        "output_tokens": usage.map(|usage| usage.output_tokens),
    });
    if let Some(refusal) = reply.and_then(|reply| reply.message.refusal()) {
        outcome["refusal"] = refusal.into();
    }
    if error.is_some_and(|error| error.status().is_none()) {
        outcome["stream_error"] = true.into();
    }
    outcome
}

fn expectation(reply: &Path) -> Value {
    serde_json::from_slice(&fs::read(reply.with_extension("expect.json")).unwrap()).unwrap()
}

fn playing(reply: &Path, chunk_size: usize) -> Answer {
    let body = fs::read(reply).unwrap();
    match expectation(reply)["status"].as_u64().unwrap() {
        200 => Answer::raw(body.chunks(chunk_size)),
        status => Answer::status(status as u16).body(body),
    }
}

#[tokio::test]
async fn each_gives_its_expected_result_however_it_is_cut() {
    let Some(root) = require_shared("wire/recorded") else { return };
    let next = Arc::new(Mutex::new(None));
    let queued = Arc::clone(&next);
    let server = FakeServer::start(move |_| queued.lock().unwrap().take().unwrap());
    for &api in Api::ALL {
        let model = model(provider(&server, api));
        let files = fs::read_dir(root.join(api.name())).unwrap().map(|entry| entry.unwrap().path());
        let replies: Vec<_> =
            files.filter(|path| !path.to_string_lossy().ends_with(".expect.json")).collect();
        assert!(!replies.is_empty(), "{api}");
        for reply in replies {
            let mut whole = None;
            for chunk_size in [usize::MAX, 1, 2, 3, 7, 61, 509] {
                *next.lock().unwrap() = Some(playing(&reply, chunk_size));
                let (result, seen) = watch(&*model, Request::new(&[Message::user("hi")])).await;
                let expected = expectation(&reply);
                assert_eq!(
                    outcome(&result, &seen),
                    expected,
                    "{reply:?} by {chunk_size}: {result:?}"
                );
                assert_eq!(seen, expected["text"]);
                assert_eq!(*whole.get_or_insert(result.clone()), result);
            }
        }
    }
}

#[tokio::test]
async fn finishes_and_errors_are_told_apart() {
    let Some(root) = require_shared("wire/recorded") else { return };
    for (file, expected) in [
        ("anthropic/truncated.json", Ok(Finish::Truncated)),
        ("anthropic/error-404.json", Err(Kind::NotFound)),
        ("gemini/truncated.json", Ok(Finish::Truncated)),
        ("gemini/safety-block.json", Ok(Finish::Refused)),
        ("gemini/error-400-bad-key.json", Err(Kind::Auth)),
        ("openai-chat/openai-truncated.json", Ok(Finish::Truncated)),
        ("openai-chat/openai-refusal-stream.sse", Ok(Finish::Refused)),
        ("openai-chat/openai-error-404.json", Err(Kind::NotFound)),
        ("openai-chat/openrouter-error-429.json", Err(Kind::RateLimited)),
        ("openai-chat/llamacpp-error-400-context.json", Err(Kind::ContextOverflow)),
        ("openai-chat/groq-midstream-error-stream.sse", Err(Kind::InvalidReply)),
        ("openai-responses/truncated-stream.sse", Ok(Finish::Truncated)),
        ("openai-responses/refusal.json", Ok(Finish::Refused)),
        ("openai-responses/error-400-orphan-reasoning.json", Err(Kind::InvalidRequest)),
    ] {
        let path = root.join(file);
        let server = FakeServer::start(move |_| playing(&path, usize::MAX));
        let api = file.split('/').next().unwrap().parse().unwrap();
        let result = greet(&*model(provider(&server, api))).await;
        assert_eq!(
            result.map(|reply| reply.finish).map_err(|error| error.kind()),
            expected,
            "{file}"
        );
    }
}

/// The reply in `file`, and the request that follows it.
async fn next_request(root: &Path, name: &str, file: &str) -> (Reply, Value) {
    let path = root.join(file);
    let server = FakeServer::start(move |_| playing(&path, 100));
    let builder = HttpProvider::named(name, &Env::empty()).unwrap().base_url(server.url());
    let api = file.split('/').next().unwrap().parse().unwrap();
    let model = model(builder.api(api).api_key(folkmoot_core::Secret::new(KEY)));
    let reply = greet(&*model).await.unwrap();
    let results: Vec<_> =
        reply.message.tool_calls().map(|call| ToolResult::ok(call, "x")).collect();
    let last = if results.is_empty() { Message::user("more") } else { Message::results(results) };
    send(&*model, Request::new(&[Message::user("hi"), reply.message.clone(), last])).await.unwrap();
    (reply, server.requests()[1].json.clone())
}

#[tokio::test]
async fn signed_reasoning_goes_back_unchanged_and_in_place() {
    let Some(root) = require_shared("wire/recorded") else { return };
    let text = |file| fs::read_to_string(root.join(file)).unwrap();
    let json = |file| serde_json::from_str::<Value>(&text(file)).unwrap();

    let file = "anthropic/thinking-signature-tool.json";
    let (_, sent) = next_request(&root, "anthropic", file).await;
    assert_eq!(sent["messages"][1]["content"], json(file)["content"]);

    let file = "gemini/signature-parallel-tools.json";
    let (_, sent) = next_request(&root, "gemini", file).await;
    assert_eq!(sent["contents"][1], json(file)["candidates"][0]["content"]);

    let file = "openai-chat/deepseek-reasoning-parallel-tools.json";
    let (_, sent) = next_request(&root, "deepseek", file).await;
    let reasoning = &json(file)["choices"][0]["message"]["reasoning_content"];
    assert_eq!(sent["messages"][1]["reasoning_content"], *reasoning);

    let file = "openai-responses/reasoning-encrypted-tool-stream.sse";
    let (_, sent) = next_request(&root, "openai", file).await;
    let stream = text(file);
    let done = stream.lines().filter(|line| line.contains(r#""response.output_item.done""#));
    let items: Vec<Value> = done.map(|line| serde_json::from_str(&line[5..]).unwrap()).collect();
    assert_eq!(sent["input"][1], items[0]["item"]);
    assert_eq!(sent["input"][2]["phase"], "commentary");
    assert_eq!(sent["input"][3]["id"], items[2]["item"]["id"]);
    assert_eq!(sent["store"], false);

    for (name, file, block, field) in [
        ("anthropic", "anthropic/thinking-signature-stream.sse", "content", "thinking"),
        (
            "openrouter",
            "openai-chat/openrouter-reasoning-signature-stream.sse",
            "reasoning_details",
            "text",
        ),
    ] {
        let (reply, sent) = next_request(&root, name, file).await;
        let block = &sent["messages"][1][block][0];
        let signature = block["signature"].as_str().unwrap();
        assert!(signature.len() > 100 && text(file).contains(&format!("\"{signature}\"")));
        assert_eq!(json!(reply.message.parts()[0])["reasoning"], block[field]);
        assert_eq!(reply.cost, (name == "openrouter").then_some(Money::from_nanos(669_000)));
    }
}
