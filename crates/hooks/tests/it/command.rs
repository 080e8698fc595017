use folkmoot_core::hook::{Decision, Direction, HookSpec, Occasion, Phase, Subject, Verdict};
use folkmoot_core::{Env, Hook, Secret, ToolCall};
use folkmoot_hooks::{CommandHook, Point};

use crate::{after, message, tool};

fn env() -> Env {
    Env::empty().with("PATH", "/usr/bin:/bin")
}

fn script(text: &str) -> CommandHook {
    CommandHook::new(HookSpec::new("policy"), ["sh", "-c", text]).unwrap().env(env())
}

fn start() -> Occasion<'static> {
    Occasion::new("me", Phase::Before, Subject::Start)
}

#[tokio::test]
async fn the_program_reads_what_the_docs_show_and_silence_passes() {
    let dir = tempfile::tempdir().unwrap();
    let hook = script("cat >> seen").dir(dir.path());
    let call = ToolCall::new("k1", "shell", r#"{"command":"ls"}"#);
    for mut occasion in [start(), message(Direction::Input, "Hello"), tool(&call, false)] {
        occasion.agent = "a";
        assert_eq!(hook.check(&occasion).await, Ok(Decision::pass()));
    }
    let seen = std::fs::read_to_string(dir.path().join("seen")).unwrap();
    assert_eq!(seen.lines().count(), 3);
    for line in seen.lines() {
        assert!(include_str!("../../src/command.rs").contains(line), "{line}");
    }
}

#[tokio::test]
async fn a_decision_is_read_even_if_the_input_is_not() {
    let hook =
        script(r#"printf '\357\273\277{"verdict":"Block","reason":"no","class":null,"x":1}\r\n'"#);
    let decision = hook.check(&message(Direction::Input, &"a".repeat(1 << 20))).await;
    assert_eq!(decision, Ok(Decision::new(Verdict::Block, "no")));
}

#[tokio::test]
async fn anything_else_is_a_failure_with_the_end_of_stderr() {
    for (text, problem) in [
        (r#"echo '{"verdict":"pass"}'; exit 3"#, "exit status: 3"),
        ("echo ok", "printed `ok`"),
        ("echo {}", "missing field `verdict`"),
        (r#"echo '{"verdict":"deny"}'"#, "unknown variant `deny`"),
    ] {
        let error =
            script(&format!("seq 5000 >&2; {text}")).check(&start()).await.unwrap_err().to_string();
        assert!(
            error.contains(problem) && error.ends_with("5000") && error.len() < 2_500,
            "{error}"
        );
    }
    assert!(
        script("yes")
            .check(&start())
            .await
            .unwrap_err()
            .to_string()
            .contains("stopped after writing")
    );
}

#[tokio::test]
async fn keys_reach_neither_the_program_nor_its_failure() {
    let vars = env().with("LAB", "sk-12345678").with("X_API_KEY", "b").with("KEPT", "c");
    let hook = script(r#"echo "[$LAB$X_API_KEY$KEPT] sk-12345678" >&2; exit 1"#).env(vars);
    let (mut occasion, secrets) = (start(), [Secret::new("sk-12345678")]);
    occasion.secrets = &secrets;
    assert!(hook.check(&occasion).await.unwrap_err().to_string().ends_with("[c] [redacted]"));
    assert!(!format!("{hook:?}").contains("sk-1"));
}

#[test]
fn each_point_selects_its_own_occasion() {
    let call = ToolCall::new("k", "shell", "");
    let occasions = [start(), message(Direction::Output, ""), tool(&call, false)];
    let occasions: Vec<_> = occasions.into_iter().flat_map(|it| [it, after(it)]).collect();
    assert!(occasions.iter().all(|occasion| script("").applies_to(occasion)));
    for (at, point) in Point::ALL.iter().enumerate() {
        let hook = script("").on([point.to_string().parse().unwrap()]);
        let selected: Vec<_> = (0..6).filter(|at| hook.applies_to(&occasions[*at])).collect();
        assert_eq!(selected, [at]);
    }
    assert!("befor_tool".parse::<Point>().unwrap_err().to_string().contains("`before_tool`"));
}

#[test]
fn a_missing_program_is_found_before_any_run() {
    assert!(CommandHook::new(HookSpec::new("policy"), [" "]).is_err());
    assert_eq!(script("").check_program(), Ok(()));
    let missing =
        CommandHook::new(HookSpec::new("policy"), ["no-such-program"]).unwrap().env(env());
    let error = missing.check_program().unwrap_err().to_string();
    assert!(error.contains("`policy`") && error.contains("`no-such-program`"), "{error}");
}
