//! The real `llama-server`, in each dialect that it serves.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Finish, ToolResult};
use folkmoot_testkit::require_env;

use super::*;

fn models() -> Vec<(String, Arc<dyn Model>)> {
    let Some(url) = require_env("FOLKMOOT_TEST_LLAMA_URL") else { return Vec::new() };
    let served = modes().filter(|(api, _)| *api != Api::Gemini);
    let connect = |(api, stream)| {
        let builder = HttpProvider::builder("llama", api, &url).stream(stream);
        (format!("{api}, stream {stream}"), model(builder))
    };
    served.map(connect).collect()
}

#[tokio::test]
async fn text_comes_with_usage_and_keeps_to_the_limit() {
    for (mode, model) in models() {
        let messages = [Message::user("Tell a long story about a lighthouse.")];
        let request = Request::new(&messages).max_output_tokens(8).temperature(0.0);
        let (reply, seen) = watch(&*model, request).await;
        let reply = reply.expect(&mode);
        assert!(!seen.trim().is_empty() && seen == reply.message.text(), "{mode}: {reply:?}");
        let usage = reply.usage.expect(&mode);
        assert!(usage.input_tokens > 8 && usage.output_tokens == 8, "{mode}: {usage:?}");
        assert_eq!(reply.finish, Finish::Truncated, "{mode}");
    }
}

#[tokio::test]
async fn a_tool_is_called_and_its_result_is_taken() {
    let city =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let tools = [ToolSpec::new("get_weather", "Get the weather in a city.", city)];
    for (mode, model) in models() {
        let mut messages = vec![Message::user("What is the weather in Paris? Use the tool.")];
        let request = Request::new(&messages).tools(&tools).max_output_tokens(64).temperature(0.0);
        let reply = send(&*model, request).await.expect(&mode);
        let call = reply.message.tool_calls().next().unwrap_or_else(|| panic!("{mode}: {reply:?}"));
        assert_eq!(call.name, "get_weather");
        assert_eq!(call.parsed_arguments().unwrap()["city"], "Paris", "{mode}");

        let results = reply.message.tool_calls().map(|call| ToolResult::ok(call, "Sunny, 21 C."));
        messages.extend([reply.message.clone(), Message::results(results)]);
        let request = Request::new(&messages).tools(&tools).max_output_tokens(4).temperature(0.0);
        let next = send(&*model, request).await.expect(&mode);
        assert!(next.usage.unwrap().input_tokens > reply.usage.unwrap().input_tokens, "{mode}");
    }
}

#[tokio::test]
async fn a_schema_constrains_the_answer() {
    let shape = json!({"type": "object", "properties": {"blue": {"type": "boolean"}}});
    let schema = OutputSchema::new("Verdict", shape);
    // It ignores a schema in the other dialects.
    for (mode, model) in models().into_iter().filter(|(mode, _)| mode.starts_with("openai-chat")) {
        let messages = [Message::user("Is the sky blue?")];
        let request =
            Request::new(&messages).schema(&schema).max_output_tokens(32).temperature(0.0);
        let reply = send(&*model, request).await.expect(&mode);
        let answer: serde_json::Value = serde_json::from_str(&reply.message.text()).expect(&mode);
        assert!(answer["blue"].is_boolean(), "{mode}: {answer}");
    }
}
