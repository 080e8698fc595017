//! What a program is told, and what is made of its answer.

use folkmoot_coding_cli::Program::{Claude, Codex};
use folkmoot_core::{Message, Request, Usage};
use serde_json::json;

use crate::fake::{Fake, codex_turn, printing};
use crate::{KEY, ask, listen, talk};

#[tokio::test]
async fn a_resumed_turn_sends_what_is_new_and_reports_the_difference() {
    let (fake, mut history) = (Fake::new(), Vec::new());
    talk(&fake.cli(Codex, &codex_turn("one", 10)), "--be brief", &mut history, "--first").await;
    assert!(fake.noted("stdin").ends_with("--be brief\n</instructions>\n\n--first"));
    assert!(!fake.noted("args").contains("--be") && !fake.noted("args").contains("--first"));

    // Through JSON, as a resumed run has it.
    history = serde_json::from_value(json!(history)).unwrap();
    let cli = fake.cli(Codex, &codex_turn("two", 25));
    let reply = talk(&cli, "--be brief", &mut history, "second").await;
    assert_eq!(reply.usage, Some(Usage::new(15, 0)));
    assert_eq!(fake.noted("stdin"), "second");
    assert!(fake.noted("args").ends_with("resume\nt-1\n-\n"));

    history.extend([Message::user("aside"), Message::assistant("by another model")]);
    talk(&cli, "be long", &mut history, "third").await;
    let prompt = fake.noted("stdin");
    assert!(prompt.contains("be long") && prompt.contains("by another model"), "{prompt}");
    assert!(!prompt.contains("second") && fake.noted("args").contains("resume"));
}

#[tokio::test]
async fn a_conversation_that_has_moved_on_is_not_resumed() {
    for moved_on_by in [codex_turn("elsewhere", 20), "exit 1".to_owned()] {
        let (fake, mut history) = (Fake::new(), Vec::new());
        talk(&fake.cli(Codex, &codex_turn("one", 10)), "", &mut history, "first").await;
        let other = [history.clone(), vec![Message::user("other")]].concat();
        listen(&fake.cli(Codex, &moved_on_by), Request::new(&other)).await;

        let reply = talk(&fake.cli(Codex, &codex_turn("two", 30)), "", &mut history, "next").await;
        assert_eq!(reply.usage, Some(Usage::new(30, 0)));
        assert!(!fake.noted("args").contains("resume"));
        assert!(fake.noted("stdin").contains(r#"{"from":"assistant","text":"one"}"#));
    }
}

#[tokio::test]
async fn a_request_moves_the_program_to_its_folder_for_that_call_alone() {
    let (usual, worktree) = (Fake::new(), Fake::new());
    let cli = usual.cli(Codex, &codex_turn("done", 10));
    let messages = ["there".into()];
    listen(&cli, Request::new(&messages).workdir(worktree.0.path())).await.outcome.unwrap();
    ask(&cli, "here").await.unwrap();
    assert_eq!([worktree.noted("stdin"), usual.noted("stdin")], ["there", "here"]);
}

#[tokio::test]
async fn the_answer_is_the_last_message_and_noise_is_skipped() {
    let run = json!({"type": "command_execution", "command": format!("echo {KEY}\n\x1b[2Jls")});
    let script = printing(&[
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Looking."}}),
        json!({"type": "item.started", "item": run}),
        json!({"type": "from.the.future"}),
        json!([1]),
    ]);
    let script = format!("echo booting; {script}{}", codex_turn(&format!("It is {KEY}"), 0));
    let fake = Fake::new();
    let heard = listen(&fake.cli(Codex, &script), Request::new(&["hi".into()])).await;
    assert_eq!(heard.text, "Looking.\n\nIt is [redacted]");
    assert_eq!(heard.activity, ["run echo [redacted] ls"]);
    let reply = heard.outcome.unwrap();
    assert_eq!(reply.message.text(), "It is [redacted]");
    assert_eq!(reply.usage, None, "a count of nothing is unknown usage");
}

#[tokio::test]
async fn claude_is_charged_for_its_subagents_and_cache() {
    let main = json!({"inputTokens": 1, "cacheReadInputTokens": 20, "outputTokens": 4});
    let helper = json!({"inputTokens": 2, "cacheCreationInputTokens": 300, "outputTokens": 5});
    let script = printing(&[json!({
        "type": "result", "subtype": "success", "result": "not streamed",
        "total_cost_usd": 0.25, "modelUsage": {"main": main, "helper": helper},
    })]);
    let fake = Fake::new();
    let reply = ask(&fake.cli(Claude, &script), "hi").await.unwrap();
    assert_eq!(reply.message.text(), "not streamed");
    assert_eq!(reply.usage, Some(Usage::new(323, 9).cached(20).cache_written(300)));
    assert_eq!(reply.cost, "0.25".parse().ok());
}
