use folkmoot_core::hook::{Direction, Verdict};
use folkmoot_core::{Hook, ToolCall};
use folkmoot_hooks::{Risk, RiskHook};
use serde_json::{Value, json};

use crate::{after, message, tool};

async fn decide(hook: &RiskHook, name: &str, arguments: Value, safe: bool) -> (Verdict, Risk) {
    let call = ToolCall::new("k", name, arguments.to_string());
    let decision = hook.check(&tool(&call, safe)).await.unwrap();
    (decision.verdict, decision.class.unwrap().parse().unwrap())
}

#[tokio::test]
async fn a_write_ranks_by_its_path() {
    for (path, verdict, class) in [
        ("src/lib.rs", Verdict::Pass, Risk::FileModification),
        (".gitignore", Verdict::Pass, Risk::FileModification),
        (".git/../a", Verdict::Pass, Risk::FileModification),
        ("crates/a/Cargo.toml", Verdict::Pass, Risk::BuildAffecting),
        ("requirements-dev.txt", Verdict::Pass, Risk::BuildAffecting),
        ("./.github/workflows/ci.yml", Verdict::Ask, Risk::DeployAffecting),
        ("infra/main.tf", Verdict::Ask, Risk::DeployAffecting),
        ("Dockerfile", Verdict::Ask, Risk::DeployAffecting),
        (r"a\..\.GIT\hooks\pre-commit", Verdict::Ask, Risk::Destructive),
    ] {
        for name in ["write_file", "edit_file"] {
            let found = decide(&RiskHook::new(), name, json!({"path": path}), false).await;
            assert_eq!(found, (verdict, class), "{path}");
        }
    }
}

#[tokio::test]
async fn other_tools_rank_as_declared_and_not_by_whether_they_can_repeat() {
    let hook = RiskHook::new().tool("refund", Risk::Destructive).tool("shell", Risk::ReadOnly);
    for (name, safe, expected) in [
        ("refund", true, (Verdict::Ask, Risk::Destructive)),
        ("shell", false, (Verdict::Pass, Risk::ReadOnly)),
        ("fetch_url", false, (Verdict::Pass, Risk::ReadOnly)),
        ("put", true, (Verdict::Pass, Risk::FileModification)),
        ("append", false, (Verdict::Pass, Risk::FileModification)),
    ] {
        assert_eq!(decide(&hook, name, json!({}), safe).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_shell_call_asks_when_it_is_risky_or_unclear() {
    for (command, verdict) in [
        (json!("cargo test"), Verdict::Pass),
        (json!("git push"), Verdict::Ask),
        (json!("frobnicate"), Verdict::Ask),
        (json!(["ls"]), Verdict::Ask),
    ] {
        let found = decide(&RiskHook::new(), "shell", json!({"command": command}), false).await;
        assert_eq!(found.0, verdict, "{command}");
    }
}

#[test]
fn it_runs_in_every_mode_and_only_before_a_tool() {
    let (hook, call) = (RiskHook::new(), ToolCall::new("k", "shell", ""));
    assert!(hook.spec().always_on && hook.applies_to(&tool(&call, false)));
    assert!(!hook.applies_to(&after(tool(&call, false))));
    assert!(!hook.applies_to(&message(Direction::Input, "")));
}

#[test]
fn classes_are_ordered_and_read_as_people_write_them() {
    assert!(Risk::ALL.is_sorted());
    for class in Risk::ALL {
        assert_eq!(class.to_string().parse(), Ok(*class));
    }
    assert_eq!("Read_Only".parse(), Ok(Risk::ReadOnly));
    assert!("destrutive".parse::<Risk>().unwrap_err().to_string().contains("`destructive`"));
}
