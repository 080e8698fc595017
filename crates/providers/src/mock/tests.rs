use std::time::Duration;

use folkmoot_core::model::Delta;
use folkmoot_core::{Finish, Usage};
use serde_json::{Value, json};

use super::*;

async fn ask(mock: &Mock, agent: &str, limit: u64) -> (Vec<String>, Result<Reply, ModelError>) {
    let messages = [Message::user("What is\n  a moot?")];
    let request = Request::new(&messages).agent(agent).max_output_tokens(limit);
    let mut words = Vec::new();
    let mut sink = |delta: Delta<'_>| {
        if let Delta::Text(word) = delta {
            words.push(word.to_owned());
        }
    };
    let reply = mock.generate(&request, &mut sink).await;
    (words, reply)
}

#[tokio::test]
async fn a_script_is_one_agents_and_ends_in_a_free_error() {
    let mock = Mock::new().script("a", ["one two"]);
    let (words, reply) = ask(&mock, "a", 9).await;
    assert_eq!(words, ["one ", "two"]);
    assert_eq!(reply.unwrap().usage, Some(Usage::new(5, 2)));

    let error = ask(&mock.clone(), "a", 9).await.1.unwrap_err();
    assert!(error.is_unbilled() && !error.is_transient() && error.message().contains("`a`"));

    let unscripted = ask(&mock, "b", 99).await.1.unwrap();
    assert_eq!(unscripted.message.text(), "Mock answer from b to: What is a moot?");
    assert_eq!(mock.requests().iter().map(|r| &*r.agent).collect::<Vec<_>>(), ["a", "a", "b"]);
    assert_eq!(mock.model("big").unwrap().info().id, "mock/big");
}

#[tokio::test]
async fn the_output_limit_cuts_text_and_calls() {
    let call = MockReply::call("look", json!({"q": "a long question"}));
    let mock = Mock::new().script("a", ["日本語".into(), call]);
    let reply = ask(&mock, "a", 1).await.1.unwrap();
    assert_eq!((&*reply.message.text(), reply.finish), ("日", Finish::Truncated));
    assert_eq!(reply.usage.unwrap().output_tokens, 1);

    let reply = ask(&mock, "a", 2).await.1.unwrap();
    assert_eq!(reply.message.tool_calls().next().unwrap().arguments, r#"{"q""#);
}

#[tokio::test(start_paused = true)]
async fn replies_wait_fail_and_hang() {
    let cut = ModelError::new(ModelErrorKind::Interrupted, "cut");
    let late = MockReply::text("half").then_fail(cut.clone()).delay(Duration::from_secs(5));
    let mock = Mock::new().script("a", [late, MockReply::text("x").usage(None), MockReply::hang()]);
    let start = tokio::time::Instant::now();
    assert_eq!(ask(&mock, "a", 9).await, (vec!["half".to_owned()], Err(cut)));
    assert_eq!(start.elapsed(), Duration::from_secs(5));
    assert_eq!(ask(&mock, "a", 9).await.1.unwrap().usage, None);
    assert!(tokio::time::timeout(Duration::from_secs(999), ask(&mock, "a", 9)).await.is_err());
}

#[tokio::test]
async fn a_prompt_over_the_window_is_refused() {
    let error = ask(&Mock::new().context_window(4), "a", 9).await.1.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::ContextOverflow);
}

#[test]
fn made_up_values_fit_their_schemas() {
    let tree = json!({"type": "object", "required": ["kids", "next"], "properties": {
        "kids": {"type": "array", "items": {"$ref": "#/$defs/tree"}},
        "next": {"anyOf": [{"$ref": "#/$defs/tree"}, {"type": "null"}]},
    }});
    let cases = [
        (json!({"enum": ["yes", "no"]}), json!("yes")),
        (json!({"type": ["null", "boolean"]}), json!(true)),
        (json!({"type": "array", "items": {"type": "integer", "minimum": 3}}), json!([3])),
        (json!({"type": "array", "prefixItems": [{"const": 7}, {"const": 8}]}), json!([7, 8])),
        (json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}), json!(0.5)),
        (json!({"type": "integer", "exclusiveMaximum": 0}), json!(-1)),
        (json!({"type": "string", "maxLength": 4}), json!("Mock")),
        (json!({"properties": {"why": true}}), json!({"why": "Mock why from a"})),
        (
            json!({"$ref": "#/$defs/tree", "$defs": {"tree": tree}}),
            json!({"kids": [], "next": null}),
        ),
        (json!({"$ref": "#"}), Value::Null),
        (json!({"type": "array", "minItems": u64::MAX}), Value::Null),
    ];
    for (schema, value) in cases {
        assert_eq!(example::fitting(&schema, "a"), value, "{schema}");
    }
}
