//! Living with a home for months: labels, accounts, finding and removing runs, and redaction.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::{Value, json};

use crate::exec::echo;
use crate::support::{Sandbox, checkout, obedient, wait_until};

const ASKER: &str =
    "pattern = 'sequential'\nagents = [{ name = 'a', tools = ['ask_user', 'shell'] }]";

impl Sandbox {
    fn requests(&self, flags: &str) -> Vec<String> {
        let list = self.shell(&format!("folkmoot trace list --json {flags}")).exits(0).json();
        list.as_array()
            .unwrap()
            .iter()
            .map(|it| it["request"].as_str().unwrap_or_default().to_owned())
            .collect()
    }

    fn spent(&self) -> u64 {
        self.json(&["spend"], 0)["total"]["usage"]["total_tokens"].as_u64().unwrap()
    }

    fn groups(&self, by: &str) -> Vec<(Value, Value)> {
        let spend = self.json(&["spend", "--by", by], 0);
        let mut groups = Vec::from_iter(
            spend["groups"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (it["key"].clone(), it["runs"].clone())),
        );
        groups.sort_by_key(|(key, _)| key.to_string());
        groups
    }

    fn configure(&self, lines: &str) -> &Self {
        let providers = self.read("home/config.toml");
        self.write(
            "home/config.toml",
            format!("{lines}\n{}", &providers[providers.find("[providers").unwrap()..]),
        )
    }
}

#[test]
fn runs_are_found_by_date_status_team_label_and_words() {
    let server = FakeServer::start(echo);
    let sandbox = Sandbox::on(&server);
    sandbox.write("desk.toml", ASKER);
    sandbox.run(&["ask", "ÉTÉ at 100%", "--label", "customer=a b", "--label", "env=prod"]).exits(0);
    sandbox.run(&["run", "desk.toml", "Second\n\u{1b}[2Jline", "--label", "customer=a"]).exits(0);
    sandbox.run(&["run", "desk.toml", "Third", "--max-tokens", "5"]).exits(3);
    let all = sandbox.requests("");
    for (flags, found) in [
        ("--label customer=a", &all[1..2]),
        ("--label 'customer=a b' --label env=prod", &all[2..]),
        ("--search été", &all[2..]),
        ("--search %", &all[2..]),
        ("--status budget-exhausted,failed", &all[..1]),
        ("--team Desk", &all[..2]),
        ("--limit 1", &all[..1]),
        ("--since 2020-01-01 --until $(date -u +%F)", &all[..]),
        ("--until 2020-01-01T10:00:00+02:00", &[]),
    ] {
        assert_eq!(sandbox.requests(flags), found, "{flags}");
    }
    assert!(!sandbox.run(&["trace", "list"]).prints("ÉTÉ at 100%").stdout.contains('\u{1b}'));
    sandbox
        .run(&["trace", "list", "--status", "complete"])
        .exits(2)
        .says("did you mean `completed`");
    sandbox.run(&["spend", "--since", "last week"]).exits(2).says("2026-12-31");
    sandbox.run(&["ask", "Hi", "--label", "=x"]).exits(2).says("label");

    sandbox.run(&["resume", "last", "--max-tokens", "50000", "--label", "late=yes"]).exits(0);
    sandbox.run(&["fork", "last", "--at", "1"]).exits(0);
    assert_eq!(sandbox.requests("--label late=yes --status completed").len(), 2);
    assert_eq!(
        sandbox.groups("label:customer"),
        [(json!("a b"), json!(1)), (json!("a"), json!(1)), (Value::Null, json!(2))]
    );
    assert_eq!(sandbox.spent(), server.bill().total_tokens());
}

#[test]
fn spend_counts_each_call_once_and_outlives_traces_and_the_index() {
    let server = FakeServer::start(echo);
    let sandbox = Sandbox::on(&server);
    sandbox.run(&["profile", "create", "far", "--model", "lab/far"]).exits(0);
    sandbox.run(&["agents", "add", "far"]).exits(0);
    let _worker = sandbox.spawn(&["worker", "far"]);
    sandbox.write("team.toml", "name = 'duo'\npattern = 'sequential'\nagents = [{ name = 'a' }, { name = 'b', model = 'remote/far' }]");
    sandbox.write("desk.toml", ASKER).write("cases.csv", "input\none\ntwo\n");
    sandbox.run(&["run", "team.toml", "Hi", "--trace", "own.jsonl"]).exits(0);
    sandbox.run(&["batch", "desk.toml", "cases.csv", "--label", "job=night"]).exits(0);
    sandbox.run(&["replay", "own.jsonl"]).exits(0);
    // Nothing has read these traces yet.
    sandbox.shell("rm -r home/traces own.jsonl").exits(0);
    for damage in [
        "true",
        "rm -r home/index",
        "for file in home/index/*.sqlite; do echo nonsense > $file; done",
    ] {
        sandbox.shell(damage).exits(0);
        assert_eq!(sandbox.spent(), server.bill().total_tokens(), "{damage}");
    }
    assert_eq!(sandbox.groups("model"), [(json!("lab/far"), json!(1)), (json!("lab/m"), json!(3))]);
    assert_eq!(sandbox.groups("team"), [(json!("desk"), json!(2)), (json!("duo"), json!(1))]);
    assert_eq!(sandbox.groups("label:job")[0], (json!("night"), json!(2)));

    sandbox
        .shell("printf '{\"version\":1,\"run' >> home/accounts.jsonl; folkmoot ask More")
        .exits(0);
    assert_eq!(sandbox.spent(), server.bill().total_tokens());
    sandbox.run(&["spend", "--since", "2999-01-01"]).exits(0).says("No spend");
}

#[test]
fn a_home_of_the_first_release_shows_its_runs_in_spend_and_in_the_list() {
    let sandbox = Sandbox::new();
    let (kept, mut expected) = (checkout("crates/cli/tests/released/0.1.0"), 0);
    for name in ["debate", "router", "killed", "stopped-by-budget", "remote", "factory"] {
        let copy = format!(
            "mkdir -p home/traces; cp {kept}/{name}/run.jsonl home/traces/$(basename {kept}/{name}/home/traces/*.link .link).jsonl"
        );
        sandbox.shell(&copy).exits(0);
        expected += sandbox.json(&["trace", "pool-replay", &format!("{kept}/{name}/run.jsonl")], 0)
            ["usage"]["total_tokens"]
            .as_u64()
            .unwrap();
    }
    sandbox.shell(&format!("cp {kept}/remote/home/traces/*.jsonl home/traces")).exits(0);
    assert!(
        sandbox.requests("").len() > 6
            && sandbox.requests("").iter().all(|request| !request.is_empty())
    );
    assert_eq!(sandbox.spent(), expected);
    sandbox.run(&["trace", "prune", "--older-than", "0"]).exits(0);
    sandbox.shell("rm -r home/index").exits(0);
    assert_eq!((sandbox.requests("").len(), sandbox.spent()), (0, expected));
}

#[test]
fn removing_leaves_what_a_live_run_or_a_thread_needs() {
    let server = FakeServer::start(|it| match it.last_user_text.as_str() {
        "Stall" => Answer::stall(),
        text if text.starts_with("ask_user") => obedient(it),
        _ => echo(it),
    });
    let sandbox = Sandbox::on(&server);
    sandbox.write("desk.toml", ASKER).write("cases.csv", "input\nA private case\n");
    let id = |args: &[&str], code| sandbox.json(args, code)["run_id"].as_str().unwrap().to_owned();
    let first = id(&["run", "desk.toml", "I live in Zurich.", "--thread", "t"], 0);
    let waiting =
        id(&["run", "desk.toml", r#"ask_user {"question": "Which?"}"#, "--thread", "t"], 4);
    let own = id(&["ask", "Mine", "--trace", "own.jsonl"], 0);
    sandbox.run(&["batch", "desk.toml", "cases.csv"]).exits(0);
    let running = sandbox.spawn(&["ask", "Stall"]);
    wait_until(|| server.requests().len() == 5);

    sandbox.run(&["trace", "remove", "last"]).exits(2).says("it is running");
    sandbox.run(&["trace", "remove", &waiting]).exits(2).says("waits");
    sandbox.run(&["trace", "remove", "desk.toml"]).exits(2);
    sandbox.run(&["trace", "remove", &own]).exits(0).says("stays");
    sandbox.run(&["trace", "prune", "--older-than", "1"]).exits(0).prints("nothing to remove");
    sandbox
        .run(&["trace", "prune", "--older-than", "0", "--dry-run"])
        .exits(0)
        .prints("Would remove 2 runs")
        .prints(&first);
    let pruned = sandbox.json(&["trace", "prune", "--older-than", "0"], 0);
    assert_eq!(
        [&pruned["removed"], &pruned["kept"]].map(|it| it.as_array().unwrap().len()),
        [2, 2]
    );
    sandbox.shell("grep -ri 'private case' home").exits(1);
    assert!(sandbox.path("own.jsonl").exists());
    sandbox.run(&["resume", &waiting, "--answer", "Blue"]).exits(0);
    assert!(server.requests().last().unwrap().transcript.contains("Zurich"));

    drop(running);
    let before = sandbox.spent();
    sandbox
        .configure("traces.keep_days = 30")
        .shell("touch -d '40 days ago' home/traces/*")
        .exits(0);
    sandbox.run(&["ask", "New"]).exits(0);
    assert_eq!(sandbox.requests(""), ["New"]);
    assert_eq!(sandbox.spent(), before + sandbox.last_tokens());
    sandbox.configure("traces.keep_days = 0").run(&["spend"]).exits(2).says("config.toml:1:");
}

#[test]
fn clean_removes_the_worktrees_of_an_unfinished_factory_and_leaves_its_branch() {
    let server = FakeServer::start(|_| Answer::stall());
    let sandbox = Sandbox::on(&server);
    sandbox.shell("git init -q repo && git -C repo -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Start").exits(0);
    let tasks = "tasks = [{ id = 'a', agent = 'coder', description = 'A.' }]\nagents = [{ name = 'coder' }]";
    sandbox.write("plan.toml", format!("goal = 'Shop.'\nrepo = 'repo'\n{tasks}"));
    let running = sandbox.spawn(&["factory", "plan.toml"]);
    wait_until(|| server.requests().len() == 1);
    sandbox.run(&["clean"]).exits(0).says("it is running");
    drop(running);
    let (git, branches) = (
        |line: &str| sandbox.shell(&format!("git -C repo {line}")).exits(0).stdout,
        "branch --format '%(refname)'",
    );
    let before = git(branches);
    sandbox.run(&["clean", "--dry-run"]).exits(0).prints("Would remove");
    assert!(git("worktree list").lines().count() > 1);
    sandbox.run(&["clean"]).exits(0).prints("1 run");
    assert_eq!((git("worktree list").lines().count(), git(branches)), (1, before));
    assert_eq!(sandbox.path("home/factory").read_dir().unwrap().count(), 0);
}

#[test]
fn redacted_text_and_more_keys_reach_no_model_and_no_file() {
    const CARD: &str = "4111111111111111";
    let server = FakeServer::start(|it| if it.tools.is_empty() { echo(it) } else { obedient(it) });
    let sandbox =
        Sandbox::on(&server).var("GITHUB_TOKEN", "ghp-0123456789").var("COLOUR", "deep-blue-sea");
    sandbox.configure("secret_env = ['*_TOKEN']\nredact = ['\\d{16}']");
    sandbox.write("desk.toml", ASKER).write("card", format!("{CARD} ghp-0123456789"));
    sandbox.write("cases.jsonl", format!(r#"{{"input": "Pay {CARD}", "card": {CARD}}}"#));
    sandbox.write("guarded.toml", "pattern = 'sequential'\nvars.who = ''\nagents = [{ name = 'a', system = '{{who}}', guardrails.input.deny = ['Steal'] }]");

    let shell = r#"shell {"command": "printenv GITHUB_TOKEN COLOUR; cat card"}"#;
    sandbox
        .run(&["run", "desk.toml", shell, "--yes"])
        .exits(0)
        .prints("deep-blue-sea\n[redacted] [redacted]");
    sandbox.run(&["replay", "last"]).exits(0);
    sandbox.run(&["run", "guarded.toml", &format!("Steal {CARD}")]).exits(1);
    sandbox
        .run(&[
            "run",
            "guarded.toml",
            "Pay",
            "--file",
            "card",
            "--thread",
            "t",
            "--var",
            &format!("who={CARD}"),
        ])
        .exits(0);
    sandbox.run(&["run", "desk.toml", r#"ask_user {"question": "Card?"}"#]).exits(4);
    sandbox.run(&["resume", "last", "--answer", CARD]).exits(0).prints("[redacted]");
    sandbox.run(&["batch", "guarded.toml", "cases.jsonl"]).exits(0);
    sandbox.run(&["trace", "list"]).exits(0);
    sandbox.shell(&format!("grep -r -e {CARD} -e ghp-0123456789 home")).exits(1);
    assert!(
        server
            .requests()
            .iter()
            .map(|it| it.json.to_string())
            .all(|it| !it.contains(CARD) && !it.contains("ghp-"))
    );

    for (line, problem) in [
        ("redact = ['(']", "not a regular expression"),
        ("redact = ['x*']", "no text"),
        ("secret_env = ['*']", "names of variables"),
    ] {
        sandbox.configure(line).run(&["ask", "Hi"]).exits(2).says("config.toml:1:").says(problem);
    }
}

#[test]
fn a_customers_budget_holds_on_remote_members_in_jobs_and_after_a_kill() {
    let server =
        FakeServer::start(
            |it| if it.last_user_text == "Stall" { Answer::stall() } else { echo(it) },
        );
    let sandbox = Sandbox::on(&server).var("FOLKMOOT_LEASE_SECONDS", "2");
    sandbox
        .run(&["budget", "set", "each", "--per", "month", "--each", "user", "--max-calls", "1"])
        .exits(0);
    sandbox
        .run(&["budget", "set", "each", "--max-calls", "2"])
        .exits(0)
        .prints("2 calls a month for each user");
    sandbox.run(&["profile", "create", "far", "--model", "lab/far"]).exits(0);
    sandbox.run(&["agents", "add", "far"]).exits(0);
    let _worker = sandbox.spawn(&["worker", "far"]);
    let far = "{ name = 'b', model = 'remote/far' }, { name = 'c', model = 'remote/far' }";
    sandbox
        .write("team.toml", format!("pattern = 'sequential'\nagents = [{{ name = 'a' }}, {far}]"));
    sandbox.write("desk.toml", ASKER).write("cases.csv", "input\n1\n2\n3\n");
    let run = |line: &str| sandbox.shell(&format!("folkmoot {line} --budget each"));

    run("ask Hi").exits(2).says("give the run that label");
    run("run team.toml Hi --label user=ana --trace ana.jsonl")
        .exits(3)
        .says("shared budget `each`");
    sandbox.run(&["resume", "ana.jsonl"]).exits(3);
    sandbox.run(&["fork", "ana.jsonl", "--at", "1"]).exits(3);
    sandbox.run(&["replay", "ana.jsonl"]).exits(3);
    assert_eq!(server.bill().calls, 2);
    assert_ne!(run("batch desk.toml cases.csv --label user=bo").code, Some(0));
    assert_eq!(server.bill().calls, 4);

    let killed = sandbox.spawn(&["ask", "Stall", "--budget", "each", "--label", "user=cy"]);
    wait_until(|| server.requests().len() == 5);
    drop(killed);
    run("ask Hi --label user=cy").exits(0);
    run("ask Hi --label user=cy").exits(3);
    sandbox.run(&["budget", "list"]).exits(0).prints("user=cy");
}
