//! Reused work and the channel and store.

use std::time::Duration;

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::json;

use super::{RUN, solo, with_team};
use crate::support::obedient;

/// `a` needs an approval, `b` writes to `c` in the first round, and `c` says what it has read.
fn correspondents(request: &FakeRequest, slow: &str) -> Answer {
    let is_first_round = !request.transcript.contains("Over.");
    let answer = match (&*request.system, request.after_tool) {
        ("a", false) if is_first_round => Answer::call("pay", json!({})),
        ("b", false) if is_first_round => {
            Answer::call("send_message", json!({"to": "c", "content": "Psst."}))
        }
        ("c", false) => Answer::call("read_messages", json!({})),
        ("c", true) => Answer::text(format!("{} Over.", request.tool_results[0])),
        _ => Answer::text("Over."),
    };
    answer.delay(Duration::from_millis(if request.system == slow { 300 } else { 0 }))
}

#[test]
fn a_letter_is_read_once_across_an_approval_whether_it_came_before_or_after_the_first_look() {
    let team = "pattern = 'debate'
        tools.pay.command = ['true']
        agents = [
            { name = 'a', system = 'a', tools = ['pay'], ask_before = ['pay'] },
            { name = 'b', system = 'b', tools = ['send_message'] },
            { name = 'c', system = 'c', tools = ['read_messages'] },
        ]";
    for (slow, share) in [("b", ""), ("c", ""), ("b", "share = 'desk'"), ("c", "share = 'desk'")] {
        let server = FakeServer::start(move |request| correspondents(request, slow));
        let sandbox = with_team(&server, &format!("{team}\n{share}"));
        sandbox.json(RUN, 4);
        let report = sandbox.json(&["resume", "run.jsonl", "--approve"], 0);
        assert_eq!(
            report["steps"].to_string().matches("Psst.").count(),
            1,
            "{slow} {share}: {report}"
        );
    }
}

#[test]
fn a_fork_leaves_a_lasting_channel_and_store_as_later_runs_made_them() {
    let server =
        FakeServer::start(|request| match (&*request.last_user_text, request.tool_results.len()) {
            ("Go", 0) => Answer::call("send_message", json!({"to": "a", "content": "First."}))
                .and_call("shared_set", json!({"key": "day", "value": "Monday"})),
            ("Go", 2) => Answer::call("read_messages", json!({})),
            ("Go", _) => Answer::text("Done."),
            _ => obedient(request),
        });
    let team = solo("tools = ['send_message', 'read_messages', 'shared_set', 'shared_get']");
    let sandbox = with_team(&server, &format!("share = 'desk'\n{team}"));
    let call = |request| sandbox.run(&["run", "team.toml", request]).exits(0);
    sandbox.json(RUN, 0);
    call(r#"send_message {"to": "a", "content": "Second."}"#);
    call(r#"shared_set {"key": "day", "value": "Friday"}"#);

    sandbox.json(&["fork", "run.jsonl", "--at", "2"], 0);
    call(r#"shared_get {"key": "day"}"#).prints("Friday");
    let inbox = call("read_messages {}").prints("Second.");
    assert!(!inbox.stdout.contains("First."), "{inbox:?}");
}

#[test]
fn a_verdict_that_is_asked_for_again_still_has_the_mail_that_the_first_one_read() {
    let server = FakeServer::start(|request| match (&*request.system, request.after_tool) {
        ("a", false) if request.index == 0 => {
            Answer::call("send_message", json!({"to": "judge", "content": "Psst."}))
        }
        ("a", _) => Answer::text("Over."),
        (_, false) => Answer::call("read_messages", json!({})),
        (_, true) => Answer::text(&request.tool_results[0]),
    });
    let team = "pattern = 'debate'
        share = 'desk'
        rounds = 5
        budget.max_tokens = 20000
        agents = [
            { name = 'a', system = 'a', tools = ['send_message'], max_output_tokens = 4000 },
            { name = 'judge', role = 'synthesizer', tools = ['read_messages'], max_output_tokens = 64 },
        ]";
    let sandbox = with_team(&server, team);
    sandbox.run(RUN).exits(3).prints("Psst.");
    sandbox.run(&["resume", "run.jsonl", "--max-tokens", "0"]).exits(0).prints("Psst.");
}
