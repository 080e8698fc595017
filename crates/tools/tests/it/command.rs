//! Command tools, run for real.

use folkmoot_core::ToolSpec;
use folkmoot_tools::CommandTool;
use serde_json::{Value, json};

use crate::{KEY, call, path_only};

fn spec(parameters: Value) -> ToolSpec {
    ToolSpec::new("look", "Looks.", parameters)
}

fn sh(script: &str) -> CommandTool {
    let parameters = json!({"type": "object", "properties": {"id": {"type": "string"}}});
    CommandTool::new(spec(parameters), ["sh", "-c", script]).unwrap().env(path_only())
}

#[tokio::test]
async fn arguments_are_a_line_on_stdin_and_stdout_is_the_result() {
    let echo = sh(r#"read -r line && printf '\357\273\277%s\r\n' "$line"; echo noise >&2"#);
    assert_eq!(call(echo, json!({"id": "é $(x)\n"})).await.unwrap(), r#"{"id":"é $(x)\n"}"#);
}

#[tokio::test]
async fn wrong_arguments_do_not_reach_the_program() {
    let dir = tempfile::tempdir().unwrap();
    let tool = sh("touch ran").dir(dir.path());
    let error = call(tool.clone(), json!({"id": 7})).await.unwrap_err();
    assert!(error.contains(r#"at `/id`, 7 is not of type "string""#), "{error}");
    assert!(!dir.path().join("ran").exists());
    call(tool, json!({"id": "7"})).await.unwrap();
    assert!(dir.path().join("ran").exists());
}

#[tokio::test]
async fn a_failure_has_the_status_and_the_end_of_what_was_said() {
    let error = call(sh("seq 9999 >&2; exit 4"), json!({})).await.unwrap_err();
    assert!(error.starts_with("The command failed (exit status: 4).\n…"), "{error}");
    assert!(error.ends_with("9999") && error.len() < 2_100);
    let error = call(sh("echo no such order; exit 1"), json!({})).await.unwrap_err();
    assert!(error.ends_with("no such order"));
    assert!(call(sh("kill -9 $$"), json!({})).await.unwrap_err().contains("SIGKILL"));
}

#[tokio::test]
async fn long_output_is_cut_and_endless_output_is_stopped() {
    let cut = call(sh("echo 日本語").max_result_bytes(4), json!({})).await.unwrap();
    assert_eq!(cut, "日\n[The output was cut: these are the first 3 of 9 bytes.]");
    assert!(call(sh("yes"), json!({})).await.unwrap_err().contains("was stopped"));
}

#[tokio::test]
async fn keys_reach_the_program_only_when_set_explicitly() {
    let env = path_only().with("LAB", KEY).with("OTHER_API_KEY", "x").with("PLAIN", "seen");
    let tool = sh("echo $LAB/$OTHER_API_KEY/$PLAIN/$OWN_API_KEY").env(env);
    let tool = tool.var("OWN_API_KEY", "own-value");
    assert!(!format!("{tool:?}").contains("own-value"));
    assert_eq!(call(tool, json!({})).await.unwrap(), "//seen/own-value");
}

#[tokio::test]
async fn a_cut_leaves_no_part_of_a_key() {
    let result = call(sh(&format!("echo {KEY} and more")).max_result_bytes(10), json!({})).await;
    assert!(result.unwrap().starts_with("[redacted]\n"));
}

#[test]
fn bad_declarations_are_refused() {
    let refusal = |parameters, command: &[&str]| {
        CommandTool::new(spec(parameters), command.iter().copied()).unwrap_err().to_string()
    };
    assert!(refusal(json!({}), &[]).contains("names no program"));
    assert!(refusal(json!({}), &[" "]).contains("names no program"));
    for parameters in [
        json!("object"),
        json!({"type": "array"}),
        json!({"properties": {"id": {"type": "text"}}}),
        json!({"$ref": "#/$defs/absent"}),
        json!({"$ref": "other.json"}),
    ] {
        assert!(refusal(parameters, &["sh"]).contains("`parameters` of tool `look`"));
    }
}

#[test]
fn check_explains_a_missing_program() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("look.py"), "").unwrap();
    let check = |program| {
        let tool = CommandTool::new(spec(json!({})), [program]).unwrap();
        tool.env(path_only()).dir(dir.path()).check().map_err(|error| error.to_string())
    };
    assert_eq!(check("sh"), Ok(()));
    assert!(check("look.py").unwrap_err().contains("write `./look.py`"));
    assert!(check("./look.py").unwrap_err().contains("chmod +x"));
    assert!(check("python3 look.py").unwrap_err().contains("an item of its own"));
}
