//! `kill -9` at seeded points.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::{Value, json};

use crate::support::{Sandbox, wait_until};

const CAP: u64 = 7_000;
const TEAM: &str = "pattern = 'debate'
budget.max_tokens = 7000
tools.pay.command = ['sh', '-c', 'echo \"$(cat)\" >> payments']
tools.look = { command = ['cat'], safe_to_repeat = true }
[[agents]]
name = 'a'
system = 'a'
tools = ['pay', 'look']
max_output_tokens = 64
[[agents]]
name = 'b'
system = 'b'
tools = ['pay', 'look']
max_output_tokens = 64
[[agents]]
name = 'judge'
role = 'synthesizer'
max_output_tokens = 64
";

/// Its answers depend on all that went before, but not on whether a payment's outcome is known.
fn server() -> FakeServer {
    FakeServer::start(|request| match (request.system.as_str(), request.after_tool) {
        ("", _) => Answer::text(request.last_user_text.replace('\n', " ")),
        (name, true) => {
            Answer::text(format!("{name} saw {}", request.tool_results.last().unwrap()))
        }
        (name, false) => {
            let what = json!({"who": name, "heard": request.last_user_text.len()});
            Answer::call("pay", what.clone()).and_call("look", what)
        }
    })
}

fn count(journal: &str, kind: &str) -> usize {
    let records = journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    records.filter(|record| record["type"] == kind).count()
}

#[test]
fn killed_at_100_points_a_run_resumes_to_the_same_result_within_its_cap() {
    let run = ["run", "team.toml", "Ship?", "--trace", "run.jsonl"];
    let whole_server = server();
    let whole = Sandbox::on(&whole_server);
    let expected = whole.write("team.toml", TEAM).json(&run, 0);
    let (calls, length) = (whole_server.requests().len(), whole.read("run.jsonl").len() as u64);
    let first_record =
        whole.read("run.jsonl").split_inclusive('\n').take(2).map(str::len).sum::<usize>() as u64;

    let (mut random, mut interrupted, mut in_flight) = (fastrand::Rng::with_seed(1), 0, 0);
    while interrupted < 100 {
        let server = server();
        let sandbox = Sandbox::on(&server);
        let mut child = sandbox.write("team.toml", TEAM).command(&run).spawn().unwrap();
        let point = random.u64(first_record + 50..length - 500);
        wait_until(|| {
            let journal = sandbox.read("run.jsonl");
            journal.len() as u64 >= point || journal.contains("run_finished")
        });
        child.kill().and_then(|()| child.wait()).unwrap();
        let journal = sandbox.read("run.jsonl");
        interrupted += 1 - count(&journal, "run_finished");
        let in_doubt = count(&journal, "attempt_started") - count(&journal, "model_replied");
        in_flight += in_doubt;

        let resumed = sandbox.json(&["resume", "run.jsonl"], 0);
        assert_eq!(resumed["steps"], expected["steps"], "at byte {point}");
        assert!((calls..=calls + in_doubt).contains(&server.requests().len()), "at byte {point}");
        assert!(
            (server.bill().total_tokens()..=CAP)
                .contains(&resumed["usage"]["total_tokens"].as_u64().unwrap())
        );
        let payments = sandbox.read("payments");
        let mut lines = payments.lines().filter(|line| !line.is_empty());
        assert!(
            lines.all(|line| payments.matches(line).count() == 1),
            "at byte {point}: {payments}"
        );
    }
    assert!(in_flight > 0);
}
