//! Makes the kept data with the command of a release.

use std::fs;
use std::path::Path;

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::{Value, json};

use super::world::{answer, gist, keep, restore, sandbox_on};
use crate::support::{Ran, Running, Sandbox, wait_until};

const TOOLS: &str = "[tools.pay]\ncommand = ['sh', '-c', 'cat >>paid; echo >>paid; echo Paid.']
description = 'Pay a bill.'\n";
const MCP_SERVER: &str = r#"while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"echo","description":"Echo.","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) result='{"content":[{"type":"text","text":"Echo!"}]}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
"#;
const A: &str = "{ name = 'a', system = 'Argue for it.', max_output_tokens = 200 }";
const B: &str = "{ name = 'b', system = 'Argue against it.', max_output_tokens = 200 }";
const JUDGE: &str = "{ name = 'judge', role = 'synthesizer', max_output_tokens = 200 }";
const LEADER: &str = "{ name = 'a', model = 'lab/leader', subagents = ['helper'] }";
const PLAN: &str = "goal = 'Shop.'
repo = 'repo'
gate.reviewers = ['ana', 'bo']
tasks = [
    { id = 'list', agent = 'coder', description = 'List.', verify = 'test -s list', risk = 'RISK' },
    { id = 'check', agent = 'coder', description = 'Check.', depends_on = ['list'] },
]
agents = [{ name = 'coder', model = 'lab/coder' }, { name = 'ana' }, { name = 'bo' }]
";

/// Records cases, and what the same command makes of each when it goes on with it.
struct Recorder<'a> {
    command: &'a str,
    folder: &'a Path,
    server: FakeServer,
}

impl Recorder<'_> {
    fn sandbox(&self) -> Sandbox {
        sandbox_on(&self.server).with_command(self.command)
    }

    fn team(&self, pattern: &str, agents: &[&str], tables: &str) -> Sandbox {
        let (sandbox, agents) = (self.sandbox(), agents.join(",\n    "));
        sandbox.write(
            "team.toml",
            format!("pattern = '{pattern}'\nagents = [\n    {agents},\n]\n{tables}"),
        );
        sandbox
    }

    /// Keeps the sandbox, whose run is `run.jsonl`, and which `resume` with `flags` completes.
    fn keep(&self, name: &str, sandbox: &Sandbox, flags: &[&str]) {
        let folder = self.folder.join(name);
        keep(sandbox, &folder);
        let copy = restore(&folder, &self.server).with_command(self.command);
        let replayed = copy.run(&["replay", "run.jsonl", "--json"]).json();
        let (_worker, before) = (super::worker_of(&copy), self.server.bill().calls);
        let resumed = copy.json(&[&["resume", "run.jsonl"], flags].concat(), 0);
        let expected = json!({
            "replay": gist(&replayed),
            "usage": replayed["usage"],
            "resume_flags": flags,
            "resume": gist(&resumed),
            "resume_calls": self.server.bill().calls - before,
            "paid": copy.read("paid"),
        });
        fs::write(folder.join("expected.json"), format!("{expected:#}\n")).unwrap();
    }

    fn completed(&self, name: &str, sandbox: &Sandbox) {
        run(sandbox, &[], 0);
        self.keep(name, sandbox, &[]);
    }

    fn patterns(&self) {
        let router = "{ name = 'desk', role = 'router' }";
        self.completed("sequential", &self.team("sequential", &[A, B], ""));
        self.completed("router", &self.team("router", &[router, A, B], ""));
        for pattern in ["parallel", "debate", "roundtable"] {
            self.completed(pattern, &self.team(pattern, &[A, B, JUDGE], ""));
        }
        let forked = self.team("debate", &[A, B, JUDGE], "");
        forked.run(&["run", "team.toml", "Ship?"]).exits(0);
        forked.run(&["fork", "last", "--at", "3", "--trace", "run.jsonl"]).exits(0);
        self.keep("fork", &forked, &[]);
    }

    fn abilities(&self) {
        let busy = "{ name = 'a', model = 'lab/busy', cognition = ['pin'], memory = 'launch', tools = \
                    ['read_file', 'pay', 'echoes', 'shared_set', 'send_message'] }";
        let reader =
            "{ name = 'b', model = 'lab/reader', tools = ['read_messages', 'shared_get'] }";
        let tables = format!("{TOOLS}[mcp.echoes]\ncommand = ['sh', 'mcp.sh']");
        let tools = self.team("sequential", &[busy, reader], &tables);
        tools.write("notes.txt", "Friday is free.\n").write("mcp.sh", MCP_SERVER);
        self.completed("tools", &tools);

        let helper = "{ name = 'helper', model = 'lab/payer', tools = ['pay'], system = 'Pay.' }";
        self.completed("subagent", &self.team("sequential", &[LEADER, helper, B], TOOLS));

        let student = "{ name = 'a', model = 'small/student', tools = ['read_file'] }";
        let compression = self.team("debate", &[student, B], "rounds = 5");
        compression.write("notes.txt", "Friday is free.\n".repeat(60));
        self.completed("compression", &compression);
        assert!(compression.read("run.jsonl").contains("summariser"));
    }

    /// A later message of a thread, to a team with a vote as a member; and jobs.
    fn threads_and_jobs(&self) {
        let sandbox = self.team("sequential", &["{ name = 'panel', team = 'vote.toml' }", B], "");
        sandbox
            .write("vote.toml", format!("pattern = 'vote'\nsamples = 1\nagents = [{A}, {JUDGE}]"));
        sandbox.run(&["run", "team.toml", "Ship?", "--thread", "launch"]).exits(0);
        run(&sandbox, &["--thread", "launch"], 0);
        self.keep("thread", &sandbox, &[]);

        let jobs = self.team("sequential", &[A], "");
        jobs.write("cases.csv", "input,target\nOne?,0.9\nTwo?,2\nThree?,0.9\n");
        let job = |line: &str, code| jobs.run(&line.split(' ').collect::<Vec<_>>()).exits(code);
        job("eval cases.csv team.toml --score number --rivals --trace eval.jsonl", 0);
        job("batch team.toml cases.csv --concurrency 1 --max-tokens 500 --trace batch.jsonl", 3);
        keep(&jobs, &self.folder.join("jobs"));
    }

    fn stops(&self) {
        let budget = self.team("debate", &[A, B, JUDGE], "[budget]\nmax_calls = 4");
        run(&budget, &[], 3);
        budget.write("more.toml", budget.read("team.toml").replace("max_calls = 4", ""));
        self.keep("stopped-by-budget", &budget, &["--team", "more.toml"]);

        let helper =
            "{ name = 'helper', model = 'lab/payer', tools = ['pay'], ask_before = ['pay'] }";
        let approval = self.team("parallel", &[LEADER, helper, B, JUDGE], TOOLS);
        run(&approval, &[], 4);
        approval.run(&["resume", "run.jsonl", "--approve"]).exits(4);
        self.keep("stopped-by-approval", &approval, &["--approve"]);

        let helper = "{ name = 'helper', model = 'lab/payer', tools = ['pay'] }";
        let killed = self.team("sequential", &[B, LEADER, helper], TOOLS);
        let args = ["run", "team.toml", "Ship?", "--trace", "run.jsonl"];
        self.kill_after_a_payment(&killed, &args);
        self.keep("killed", &killed, &[]);
    }

    fn kill_after_a_payment(&self, sandbox: &Sandbox, args: &[&str]) {
        let stalling = FakeServer::start(|request| match request.after_tool {
            true => Answer::stall(),
            false => answer(request),
        });
        sandbox.write("home/config.toml", sandbox_on(&stalling).read("home/config.toml"));
        let _running = sandbox.spawn(args);
        wait_until(|| stalling.requests().iter().any(|request| request.after_tool));
    }

    fn remote(&self) {
        for (name, model, code, flags) in [
            ("remote", "lab/far", 0, &[][..]),
            ("remote-waiting", "lab/asker", 4, &["--answer", "Friday"]),
        ] {
            let far = "{ name = 'a', model = 'remote/far', system = 'Argue for it.' }";
            let sandbox = self.team("parallel", &[far, B, JUDGE], "");
            sandbox
                .run(&["profile", "create", "far", "--model", model, "--tools", "ask_user"])
                .exits(0);
            sandbox.run(&["agents", "add", "far"]).exits(0);
            let worker = super::worker_of(&sandbox);
            run(&sandbox, &[], code);
            worker.map(Running::interrupt);
            self.keep(name, &sandbox, flags);
        }
    }

    fn factory(&self) {
        for (name, risk, code, flags) in
            [("factory", "low", 0, &[][..]), ("factory-waiting", "high", 4, &["--approve"])]
        {
            let sandbox = self.sandbox();
            let script = "git init -q --template= repo && cd repo && \
                          git -c user.name=u -c user.email=u@localhost commit --allow-empty -m Start";
            let mut git = sandbox.program("sh");
            Ran::from(git.args(["-c", script]).output().unwrap()).exits(0);
            sandbox.write("plan.toml", PLAN.replace("RISK", risk));
            sandbox.run(&["factory", "plan.toml", "--trace", "run.jsonl"]).exits(code);
            self.keep(name, &sandbox, flags);
        }
    }

    /// A task that is assigned, one that asks, and one whose worker was killed in mid-call.
    fn hub(&self) {
        let sandbox = self.sandbox();
        let delegate = |to: &str, flags: &[&str]| {
            let args = ["task", "delegate", "--from", "me", "--to", to, "Do it."];
            sandbox.run(&[&args, flags].concat()).exits(0);
        };
        let create =
            |flags: &[&str]| sandbox.run(&[&["profile", "create"], flags].concat()).exits(0);
        create(&["writer", "--model", "lab/writer", "--system", "You write."]);
        create(&["asker", "--model", "lab/asker"]);
        create(&["coder", "--model", "lab/coder", "--tools", "write_file"]);
        sandbox.run(&["budget", "set", "month", "--max-tokens", "90000"]).exits(0);
        delegate("writer", &["--budget", "month", "--priority", "high"]);
        delegate("asker", &[]);
        sandbox.run(&["worker", "asker", "--once"]).exits(0);
        delegate("coder", &["--max-tokens", "30000"]);
        self.kill_after_a_payment(&sandbox, &["worker", "coder"]);
        keep(&sandbox, &self.folder.join("hub"));
    }
}

fn run(sandbox: &Sandbox, flags: &[&str], code: i32) -> Value {
    sandbox.json(&[&["run", "team.toml", "Ship?", "--trace", "run.jsonl"], flags].concat(), code)
}

#[test]
#[ignore = "it is run once for each release, with FOLKMOOT_RELEASED_COMMAND set to that build"]
fn record_the_data_of_a_release() {
    let command = &std::env::var("FOLKMOOT_RELEASED_COMMAND").unwrap();
    let version = Sandbox::new().with_command(command).run(&["--version"]).exits(0).stdout;
    let folder = &super::folder().join(version.split_whitespace().last().unwrap());
    assert!(!folder.exists(), "the data of a release is never recorded again");
    let recorder = Recorder { command, folder, server: FakeServer::start(answer) };
    recorder.patterns();
    recorder.abilities();
    recorder.threads_and_jobs();
    recorder.stops();
    recorder.remote();
    recorder.factory();
    recorder.hub();
}
