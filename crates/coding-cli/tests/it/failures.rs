//! How a run fails, what that costs, and what is left running.

use std::time::Duration;

use folkmoot_coding_cli::Access;
use folkmoot_coding_cli::Program::{Claude, Codex, Gemini};
use folkmoot_core::model::Delta;
use folkmoot_core::{Model, ModelError, ModelErrorKind as Kind, Reply, Request, ToolSpec, Usage};
use serde_json::json;

use crate::fake::{Fake, codex_turn, printing};
use crate::{KEY, ask, listen};

fn codex_failure(message: &str) -> String {
    printing(&[json!({"type": "turn.failed", "error": {"message": message}})]) + "exit 1"
}

#[tokio::test]
async fn causes_are_told_apart() {
    let cases = [
        ("unexpected status 404 Not Found: no such model", Kind::NotFound, false, true),
        ("exceeded retry limit, last status: 429 Too Many", Kind::RateLimited, true, true),
        ("unexpected status 503 Service Unavailable", Kind::Server, true, true),
        (r#"{"error": {"message": "bad field"}}"#, Kind::InvalidRequest, false, true),
        ("error sending request for url", Kind::Unreachable, true, true),
        ("You've hit your usage limit.", Kind::QuotaExhausted, false, false),
        ("stream disconnected before completion", Kind::Interrupted, true, false),
        ("something new", Kind::Other, false, false),
    ];
    for (message, kind, is_transient, is_unbilled) in cases {
        let fake = Fake::new();
        let error = ask(&fake.cli(Codex, &codex_failure(message)), "hi").await.unwrap_err();
        let found = (error.kind(), error.is_transient(), error.is_unbilled());
        assert_eq!(found, (kind, is_transient, is_unbilled), "{message}");
    }
}

#[tokio::test]
async fn a_run_that_may_have_changed_something_is_not_retried() {
    let item = json!({"type": "command_execution", "command": "make"});
    let script = printing(&[json!({"type": "item.started", "item": item})])
        + &codex_failure("unexpected status 503");
    for (access, is_transient) in [(Access::ReadOnly, true), (Access::Write, false)] {
        let fake = Fake::new();
        let error = ask(&fake.cli(Codex, &script).access(access), "hi").await.unwrap_err();
        assert_eq!((error.is_transient(), error.is_unbilled()), (is_transient, false));
    }
}

#[tokio::test]
async fn a_failure_carries_its_bill() {
    let stats = json!({"input_tokens": 10, "output_tokens": 2, "total_tokens": 15});
    let result = json!({"type": "result", "status": "error", "stats": stats});
    let script = printing(&[json!({"type": "error", "message": "blocked"}), result]);
    let fake = Fake::new();
    let error = ask(&fake.cli(Gemini, &script), "hi").await.unwrap_err();
    assert_eq!(error.message(), "`gemini` failed: blocked");
    assert_eq!(error.bill(), Some((Usage::new(10, 5).reasoning(3), None)));
}

#[tokio::test]
async fn a_crash_shows_the_end_of_stderr_without_the_key() {
    let fake = Fake::new();
    let script = "echo \"bad $CODEX_API_KEY\" >&2; echo '  at main (x.js)' >&2; exit 2";
    let error = ask(&fake.cli(Codex, script), "hi").await.unwrap_err();
    assert!(error.message().ends_with("(exit status: 2). bad [redacted]"), "{error}");
    assert!(error.is_unbilled() && !error.is_transient());
    assert!(!format!("{:?}", fake.cli(Codex, "")).contains(KEY));
}

#[tokio::test]
async fn output_without_a_result_is_no_answer_and_may_be_billed() {
    let half = json!({"type": "message", "role": "assistant", "content": "half"});
    let cases = [
        (printing(&[half]), Kind::Other),
        ("echo plain text".to_owned(), Kind::InvalidReply),
        ("cat /dev/zero".to_owned(), Kind::InvalidReply),
    ];
    for (script, kind) in cases {
        let fake = Fake::new();
        let error = ask(&fake.cli(Gemini, &script), "hi").await.unwrap_err();
        assert_eq!((error.kind(), error.is_unbilled()), (kind, false), "{error}");
    }
}

#[tokio::test]
async fn tools_and_oversized_prompts_are_refused_before_anything_starts() {
    let fake = Fake::new();
    let tools = [ToolSpec::new("lookup", "", json!({}))];
    let heard = listen(&fake.cli(Claude, ":"), Request::new(&["hi".into()]).tools(&tools)).await;
    let error = heard.outcome.unwrap_err();
    assert!(error.is_unbilled() && error.message().contains("cannot call `lookup`"));

    let error = ask(&fake.cli(Gemini, ":"), &"x".repeat(8 << 20)).await.unwrap_err();
    assert!(error.is_unbilled() && error.kind() == Kind::ContextOverflow);
    assert_eq!(fake.noted("args"), "");
}

/// A program that starts a child and then hangs. Once it has, the clock jumps by `jump`.
async fn hanging(fake: &Fake, events: &str, jump: Duration) -> Result<Reply, ModelError> {
    let ready = printing(&[json!({"type": "error", "message": "ready"})]);
    let script = format!("sleep 600 & echo $$ $! >pids; {events}{ready}wait");
    let cli = fake.cli(Codex, &script).timeout(Duration::from_secs(1_000));
    let is_ready = tokio::sync::Notify::new();
    let mut sink = |delta: Delta<'_>| {
        if delta == Delta::Activity("ready") {
            is_ready.notify_one();
        }
    };
    let messages = ["hi".into()];
    let request = Request::new(&messages);
    let (outcome, ()) = tokio::join!(cli.generate(&request, &mut sink), async {
        is_ready.notified().await;
        tokio::time::pause();
        tokio::time::advance(jump).await;
        tokio::time::resume();
    });
    outcome
}

#[tokio::test]
async fn a_time_out_ends_the_program_and_its_children() {
    let fake = Fake::new();
    let error = hanging(&fake, "", Duration::from_secs(1_001)).await.unwrap_err();
    assert_eq!(error.kind(), Kind::Timeout);
    assert!(!error.is_transient() && !error.is_unbilled());
    assert_all_end(&fake).await;
}

#[tokio::test]
async fn a_program_that_lingers_after_its_result_is_ended_and_the_result_kept() {
    let fake = Fake::new();
    let reply = hanging(&fake, &codex_turn("done", 5), Duration::from_secs(31)).await;
    let message = reply.unwrap().message;
    assert_eq!((&*message.text(), message.has_verbatim()), ("done", false));
    assert_all_end(&fake).await;
}

#[tokio::test]
async fn cancelling_ends_the_program_and_its_children() {
    let fake = Fake::new();
    let cli = fake.cli(Claude, "sleep 600 & echo $$ $! >pids; wait");
    tokio::select! {
        outcome = ask(&cli, "hi") => panic!("{outcome:?}"),
        () = eventually(|| !fake.noted("pids").is_empty()) => {}
    }
    assert_all_end(&fake).await;
}

async fn assert_all_end(fake: &Fake) {
    let pids = fake.noted("pids");
    assert_eq!(pids.split_whitespace().count(), 2);
    for pid in pids.split_whitespace() {
        let stat = || std::fs::read_to_string(format!("/proc/{pid}/stat"));
        eventually(|| stat().map_or(true, |stat| stat.contains(") Z "))).await;
    }
}

async fn eventually(is_so: impl Fn() -> bool) {
    for _ in 0..6_000 {
        if is_so() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it did not happen within a minute");
}
