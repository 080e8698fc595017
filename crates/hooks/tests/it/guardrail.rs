use folkmoot_core::Hook;
use folkmoot_core::hook::Direction::{self, Input, Output, ToAgents};
use folkmoot_core::hook::Verdict;
use folkmoot_hooks::Guardrail;
use serde_json::json;

use crate::{after, message};

async fn objection(rules: &Guardrail, direction: Direction, text: &str) -> Option<String> {
    let decision = rules.check(&message(direction, text)).await.unwrap();
    (decision.verdict == Verdict::Block).then_some(decision.reason)
}

#[tokio::test]
async fn a_denied_word_is_blocked_and_not_repeated() {
    let rules = Guardrail::output().deny("zzz").unwrap().deny("(?i)bluebird").unwrap();
    let reason = objection(&rules, Output, "Project BLUEBIRD").await;
    assert_eq!(reason.unwrap(), "the answer matches `deny` pattern 2");
    assert!(objection(&rules, ToAgents, "bluebird").await.is_some());
    assert_eq!(objection(&rules, Input, "bluebird").await, None);
    assert_eq!(objection(&rules, Output, "blackbird").await, None);
}

#[tokio::test]
async fn size_is_counted_in_characters() {
    let rules = Guardrail::input().max_chars(2);
    assert_eq!(objection(&rules, Input, "审稿").await, None);
    let reason = objection(&rules, Input, "abc").await;
    assert_eq!(reason.unwrap(), "the input has 3 characters, and `max_chars` is 2");
}

#[tokio::test]
async fn the_shape_of_an_answer_is_not_asked_of_a_message() {
    let rules = Guardrail::output().require("^Verdict:").unwrap();
    assert!(objection(&rules, Output, "Fine").await.unwrap().contains("^Verdict:"));
    assert_eq!(objection(&rules, Output, "Verdict: fine").await, None);
    assert!(!rules.applies_to(&message(ToAgents, "Fine")));
    assert_eq!(objection(&rules.max_chars(9), ToAgents, "Fine").await, None);
}

#[tokio::test]
async fn json_may_be_bare_or_fenced_and_a_misfit_is_not_quoted() {
    let schema = json!({
        "type": "object",
        "required": ["a"],
        "properties": {"a": {"type": "string"}},
        "additionalProperties": false,
    });
    let rules = Guardrail::output().schema(schema).unwrap();
    for fits in [
        "\u{feff} {\"a\":\"x\"}\n",
        "Here:\r\n```JSON\r\n{\"a\":\"x\"}\r\n```\r\nDone.",
        "```\n[1]\n```\n~~~\n{\"a\":\"```\"}\n~~~",
    ] {
        assert_eq!(objection(&rules, Output, fits).await, None, "{fits}");
    }
    for (text, problem) in [
        ("hidden", "is not JSON"),
        ("```\n{\"a\":\"x\"} hidden\n```", "is not JSON"),
        ("{}", "lacks the property \"a\""),
        (r#"{"a":["hidden"]}"#, "#/properties/a/type"),
        (r#"{"a":"x","hidden":1}"#, "#/additionalProperties"),
    ] {
        let reason = objection(&rules, Output, text).await.unwrap();
        assert!(reason.contains(problem) && !reason.contains("hidden"), "{reason}");
    }
}

#[test]
fn it_binds_and_runs_only_where_it_has_rules() {
    let rules = Guardrail::input().max_chars(1);
    assert!(rules.spec().binding && rules.applies_to(&message(Input, "")));
    for elsewhere in [message(Output, ""), message(ToAgents, ""), after(message(Input, ""))] {
        assert!(!rules.applies_to(&elsewhere));
    }
    assert!(!Guardrail::input().applies_to(&message(Input, "")));
}

#[test]
fn bad_rules_are_refused() {
    let error = Guardrail::input().deny("(a").unwrap_err().to_string();
    assert!(error.contains("`(a`") && error.contains("unclosed group"), "{error}");
    assert!(Guardrail::input().require("").is_err());
    assert!(Guardrail::input().schema(json!({"type": "text"})).is_err());
}
