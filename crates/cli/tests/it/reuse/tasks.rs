//! A task that goes on under another profile, or is cancelled while it waits.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::support::{Sandbox, obedient, wait_until};
use crate::tasks::delegate;

const PROFILE: &str = "home/profiles/b/profile.toml";

fn office(server: &FakeServer, profile: &str) -> Sandbox {
    let sandbox = Sandbox::on(server).var("FOLKMOOT_LEASE_SECONDS", "1");
    sandbox.write(PROFILE, format!("model = 'lab/m'\n{profile}\n"));
    sandbox
}

fn edit_system(sandbox: &Sandbox) {
    sandbox.write(PROFILE, sandbox.read(PROFILE) + "system = 'Be brief.'");
}

#[test]
fn a_tasks_cap_counts_the_call_of_a_killed_worker_after_the_profile_has_changed() {
    let server =
        FakeServer::start(
            |request| if request.index == 0 { Answer::stall() } else { Answer::text("Done.") },
        );
    let sandbox = office(&server, "max_output_tokens = 3000");
    let id = delegate(&sandbox, "Go", &["--max-tokens", "5000"]);
    let killed = sandbox.spawn(&["worker", "b"]);
    wait_until(|| server.bill().calls == 1);
    drop(killed);
    edit_system(&sandbox);
    let _worker = sandbox.spawn(&["worker", "b"]);
    sandbox.run(&["task", "wait", &id]).exits(0).prints("Done.");
    assert!(server.bill().total_tokens() <= 5_000, "{:?}", server.bill());
}

#[test]
fn an_answered_task_goes_on_under_a_changed_profile_without_repeating_its_tool_or_question() {
    let server = FakeServer::start(|request| match request.index {
        0 => Answer::call("pay", json!({})),
        1 => Answer::call("ask_user", json!({"question": "When?"})),
        _ => Answer::text(format!("{} {}", request.system, request.tool_results[0])),
    });
    let pay = "commands.pay.command = ['sh', '-c', 'echo >> \"$FOLKMOOT_HOME/paid\"']";
    let sandbox = office(&server, &format!("tools = ['pay', 'ask_user']\n{pay}"));
    let id = delegate(&sandbox, "Go", &[]);
    sandbox.run(&["worker", "b", "--once"]).exits(0);
    sandbox.run(&["task", "answer", &id, "Friday."]).exits(0);
    edit_system(&sandbox);
    sandbox.run(&["worker", "b", "--once"]).exits(0);
    sandbox.run(&["task", "wait", &id]).exits(0).prints("Be brief. Friday.");
    assert_eq!((sandbox.read("home/paid").len(), server.bill().calls), (1, 3));
}

#[test]
fn a_task_that_waits_and_its_run_are_cancelled_together_from_either_side() {
    let server = FakeServer::start(obedient);
    for is_by_task in [true, false] {
        let sandbox = office(&server, "");
        let id = delegate(&sandbox, r#"ask_user {"question": "When?"}"#, &[]);
        sandbox.run(&["worker", "b", "--once"]).exits(0);
        sandbox
            .run(&if is_by_task { vec!["task", "cancel", &id] } else { vec!["cancel", "last"] })
            .exits(0);
        let (task, runs) =
            (sandbox.json(&["task", "show", &id], 0), sandbox.json(&["trace", "list"], 0));
        assert_eq!([&task["status"], &runs[0]["status"]], ["cancelled"; 2]);
    }
}

#[test]
fn a_key_in_a_tasks_text_does_not_reach_the_hub() {
    let server = FakeServer::start(|_| Answer::text("Done."));
    let sandbox = office(&server, "").var("OPENAI_API_KEY", "sk-planted-12345");
    let id = delegate(&sandbox, "Use sk-planted-12345.", &[]);
    sandbox.run(&["worker", "b", "--once"]).exits(0);
    assert_eq!(sandbox.json(&["task", "show", &id], 0)["description"], "Use [redacted].");
    let found = sandbox.program("grep").args(["-r", "sk-planted", "home"]).output().unwrap();
    assert_eq!((found.status.code(), found.stdout), (Some(1), Vec::new()));
}
