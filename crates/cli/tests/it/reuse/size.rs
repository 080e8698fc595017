//! A trace grows with the run, and not with its resumes or its members.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use super::{RUN, solo, with_team};
use crate::runs::echo;

/// The size of the trace of a sub-agent that needs so many approvals, each given by a resume.
fn trace_bytes_after(approvals: usize) -> usize {
    let server = FakeServer::start(move |request| match (&*request.system, request.after_tool) {
        ("helper", _) if request.index <= approvals => {
            Answer::call("pay", json!({"bill": request.index}))
        }
        ("", false) => Answer::call("helper", json!({"task": "Pay."})),
        _ => Answer::text("Paid."),
    });
    let helper =
        "name = 'helper'\nsystem = 'helper'\ntools = ['pay']\nask_before = ['pay']\nmax_steps = 99";
    let pay = "[tools.pay]\ncommand = ['sh', '-c', 'echo >> paid']";
    let sandbox =
        with_team(&server, &solo(&format!("subagents = ['helper']\n[[agents]]\n{helper}\n{pay}")));
    sandbox.json(&[RUN, &["--max-tokens", "0"]].concat(), 4);
    for given in 1..=approvals {
        sandbox.json(&["resume", "run.jsonl", "--approve"], if given < approvals { 4 } else { 0 });
    }
    assert_eq!((sandbox.read("paid").len(), server.requests().len()), (approvals, approvals + 3));
    sandbox.read("run.jsonl").len()
}

#[test]
fn ten_times_the_resumes_in_a_sub_agent_give_at_most_ten_times_the_trace() {
    let (few, many) = (trace_bytes_after(3), trace_bytes_after(30));
    assert!(many <= few * 10, "{few} and {many}");
}

#[test]
fn a_large_request_is_stored_once_for_all_members() {
    let agents: Vec<_> = (0..12).map(|number| format!("{{ name = 'm{number}' }}")).collect();
    let server = echo();
    let sandbox =
        with_team(&server, &format!("pattern = 'parallel'\nagents = [{}]", agents.join(", ")));
    let request: String =
        (0..40_000).map(|line| format!("Line {line} of the request.\n")).collect();
    let report =
        sandbox.write("request", &request).json(&[RUN, &["--file", "request"]].concat(), 3);
    let stored = sandbox.read("run.jsonl").len();
    assert!(stored < request.len() * 3 / 2, "{stored} for {}", request.len());

    assert_eq!(sandbox.json(&["replay", "run.jsonl"], 3), report);
    sandbox.json(&["resume", "run.jsonl", "--max-tokens", "0"], 0);
    assert!(server.requests().iter().all(|it| it.last_user_text.contains(&request)));
    assert_eq!(server.bill().calls, 12);
}
