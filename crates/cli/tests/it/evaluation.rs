//! `batch`, `eval` and `tune`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use folkmoot_testkit::{Answer, FakeRequest, FakeServer, require_shared};
use serde_json::{Value, json};

use crate::support::{Sandbox, checkout, wait_until};

const SOLO: &str =
    "name = 'one'\npattern = 'sequential'\n[[agents]]\nname = 'a'\nmax_output_tokens = 100";
const DEBATE: &str = "# Our debate.\nname = 'debate'\npattern = 'debate' # why not\nmodel = 'lab/big'\n\n\
    # The first.\n[[agents]]\nname = 'pro'\nsystem = 'Pro.'\n\n# The second.\n[[agents]]\nname = 'con'\nsystem = 'Con.' # keep short\n\n\
    [[agents]]\nname = 'judge'\nrole = 'synthesizer'\nsystem = 'Judge.'\n";

fn number_in(request: &FakeRequest) -> u64 {
    request.transcript.split("Case ").nth(1).unwrap().split('?').next().unwrap().parse().unwrap()
}

/// A sandbox with so many cases, whose models are `big`, `small` and `tiny`, in the order of their prices.
fn with_cases(server: &FakeServer, count: u64) -> Sandbox {
    let sandbox = Sandbox::on(server);
    let prices = [("big", 10), ("small", 2), ("tiny", 1)].map(|(name, price)| {
        format!("\nmodels.{name}.price = {{ input = {price}, output = {price} }}")
    });
    sandbox.write("home/config.toml", sandbox.read("home/config.toml") + &prices.concat());
    let cases: String = (1..=count).map(|number| format!("{}\n", json!({"id": format!("c{number}"), "input": format!("Case {number}?"), "target": number}))).collect();
    sandbox.write("cases.jsonl", cases).write("solo.toml", SOLO).write("debate.toml", DEBATE);
    sandbox
}

fn answer(number: u64, is_right: bool) -> Answer {
    Answer::text(format!("It is {}.", if is_right { number } else { 0 })).usage(10, 10)
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn a_batch_keeps_its_order_reports_a_failed_row_and_a_resume_does_only_that() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let server = FakeServer::start(move |request| match number_in(request) {
        3 if !mended.load(Ordering::SeqCst) => Answer::status(400),
        number => answer(number, true).delay(Duration::from_millis(40 / number)),
    });
    let sandbox = with_cases(&server, 8);
    let ran = sandbox
        .run(&words("batch solo.toml cases.jsonl"))
        .exits(1)
        .says("2,400,000 tokens")
        .says("8 of 8 runs")
        .says("such as \"c3\"");
    let rows = lines(&ran.stdout);
    assert_eq!(
        Value::from_iter(rows.iter().map(|row| row["id"].clone())),
        json!(["c1", "c2", "c3", "c4", "c5", "c6", "c7", "c8"])
    );
    assert_eq!(
        (&rows[2]["status"], &rows[7]["output"], &rows[7]["usage"]["total_tokens"]),
        (&json!("failed"), &json!("It is 8."), &json!(20))
    );
    assert_eq!(sandbox.json(&["trace", "list"], 0).as_array().unwrap().len(), 1);

    let (case, asked) = (rows[7]["run_id"].as_str().unwrap(), server.requests().len());
    sandbox.run(&["replay", case]).exits(0).prints("It is 8.");
    assert_eq!(sandbox.run(&["replay", "last"]).exits(1).stdout, ran.stdout);
    is_mended.store(true, Ordering::SeqCst);
    assert_eq!(lines(&sandbox.run(&["resume", "last"]).exits(0).stdout)[2]["output"], "It is 3.");
    assert_eq!(sandbox.json(&["resume", "last"], 0)["usage"]["total_tokens"], 160);
    assert_eq!(server.requests().len(), asked + 1);
    sandbox.run(&["trace", "pool-replay", "last"]).exits(0).prints("160");
    sandbox.run(&["fork", "last", "--at", "1"]).exits(2).says("is a job");
    sandbox.run(&["fork", case, "--at", "1"]).exits(0).prints("It is 8.");
}

#[test]
fn a_killed_batch_stays_under_its_cap_and_pays_only_for_what_is_missing() {
    // It bills all the output that it is allowed.
    let server = FakeServer::start(|request| match request.index {
        20..28 => Answer::stall(),
        _ => Answer::text(format!("It is {}.", number_in(request))),
    });
    let sandbox = with_cases(&server, 60);
    let running = sandbox.spawn(&words(
        "batch solo.toml cases.jsonl --out out.jsonl --concurrency 8 --max-tokens 7000",
    ));
    wait_until(|| server.requests().len() == 28);
    drop(running);
    let report = sandbox.json(&["resume", "last"], 3);
    assert!(
        server.bill().total_tokens()
            <= report["usage"]["total_tokens"].as_u64().unwrap().min(7_000),
        "{report}"
    );
    let rows = lines(&sandbox.read("out.jsonl"));
    assert_eq!(
        (rows.len(), &rows[59]["status"], &rows[59]["run_id"]),
        (60, &json!("budget_exhausted"), &Value::Null)
    );

    sandbox.run(&words("resume last --max-tokens 0")).exits(0);
    assert!(
        lines(&sandbox.read("out.jsonl"))
            .iter()
            .zip(1..)
            .all(|(row, number)| row["output"] == format!("It is {number}."))
    );
    assert_eq!(server.requests().len(), 60 + 8);
}

#[test]
fn a_job_is_cancelled_from_outside_and_stops_when_every_call_fails() {
    let server =
        FakeServer::start(
            |request| if request.index < 4 { Answer::stall() } else { Answer::status(401) },
        );
    let sandbox = with_cases(&server, 200);
    let _running = sandbox.spawn(&words("batch solo.toml cases.jsonl"));
    wait_until(|| server.requests().len() == 4);
    sandbox.run(&["cancel", "last"]).exits(0).prints("is cancelled");
    sandbox.run(&["resume", "last"]).exits(1).says("50 outages in a row");
    assert!(server.requests().len() < 60);
}

/// The judge of a debate is right on all but every tenth case, and anybody else on every other one.
fn debating() -> FakeServer {
    FakeServer::start(|request| {
        let number = number_in(request);
        answer(
            number,
            if request.system == "Judge." {
                !number.is_multiple_of(10)
            } else {
                number.is_multiple_of(2)
            },
        )
    })
}

#[test]
fn an_eval_says_whether_a_team_beats_its_rivals_and_what_each_member_adds() {
    let server = debating();
    let sandbox = with_cases(&server, 40);
    let ran = sandbox.run(&words("eval cases.jsonl debate.toml --score number --rivals --ablate --html r.html --junit r.xml")).exits(0);
    let report = sandbox.json(&["replay", "last"], 0);
    insta::assert_snapshot!(
        ran.stdout.replace(report["eval_id"].as_str().unwrap(), "000000000000")
    );
    assert_eq!(sandbox.run(&["replay", "last"]).stdout, ran.stdout);
    assert_eq!(report["usage"]["total_tokens"], server.bill().total_tokens());
    assert_eq!(
        (&report["arms"][2]["samples"], &report["arms"][2]["usage"]["calls"]),
        (&json!(5), &json!(3 * 40))
    );
    assert!(server.requests().iter().all(|request| request.model == "big"));

    let flip = &report["comparisons"][1]["flipped"][0];
    sandbox.run(&["replay", flip["run_id"].as_str().unwrap()]).exits(0).prints("It is 1.");
    assert_eq!(
        sandbox.json(&["replay", flip["against_run_id"].as_str().unwrap()], 0)["agreement"],
        1.0
    );
    assert_eq!(sandbox.read("r.html").matches("<circle").count(), 6);
    assert!(sandbox.read("r.xml").contains(r#"<testsuite name="debate" tests="40" failures="4""#));

    let calls = server.bill().calls;
    let again = sandbox.json(&words("eval --rescore last --score regex:^It"), 0);
    assert_eq!(
        (&again["arms"][1]["score"], &again["arms"][1]["usage"], server.bill().calls),
        (&json!(1.0), &report["arms"][1]["usage"], calls)
    );
    assert_eq!(again["usage"]["calls"], 0);
}

#[test]
fn an_eval_that_its_cap_cuts_short_has_pairs_and_a_resume_gives_the_whole() {
    let server = debating();
    let sandbox = with_cases(&server, 30);
    let cut = sandbox
        .json(&words("eval cases.jsonl debate.toml solo.toml --score number --max-tokens 2500"), 3);
    let [team, solo, pairs] = [&cut["arms"][0], &cut["arms"][1], &cut["comparisons"][0]]
        .map(|it| it["cases"].as_u64().unwrap());
    assert!(pairs > 3 && team.max(solo) <= pairs + 3 && cut["arms"][0]["capped"] == 0, "{cut}");
    let whole = sandbox.json(&words("resume last --max-tokens 0"), 0);
    assert_eq!((&whole["arms"][0]["score"], server.bill().calls), (&json!(0.9), 30 * 6));
}

#[test]
fn ci_fails_when_a_team_is_worse_than_in_an_earlier_eval() {
    let server = debating();
    let sandbox = with_cases(&server, 40);
    sandbox.run(&words("eval cases.jsonl debate.toml --score number --trace main.jsonl")).exits(0);
    std::fs::remove_dir_all(sandbox.path("main.cases")).unwrap();
    let against = |team: &str, rest: &str| {
        sandbox.run(&words(&format!(
            "eval cases.jsonl {team} --against main.jsonl --fail-if-worse {rest}"
        )))
    };
    against("debate.toml", "--score number").exits(0).prints("scored the same");
    against("solo.toml", "--score number").exits(5).prints("40 points below");
    sandbox.run(&["replay", "last"]).exits(5);
    against("solo.toml", "--score exact").exits(2).says("was scored by `number`");
    against("solo.toml", "--score number --id input").exits(2).says("none of these cases");
}

#[test]
fn a_judge_is_blind_capped_and_counted_apart_and_a_command_scores_too() {
    let server = FakeServer::start(|request| match (request.model.as_str(), number_in(request)) {
        ("small", 2) => Answer::text("I cannot say.").usage(10, 10),
        ("small", _) => Answer::text(r#"{"reason": "Fine.", "score": 0.75}"#).usage(10, 10),
        (_, number) => answer(number, true),
    });
    let sandbox = with_cases(&server, 4);
    sandbox
        .write("rubric.md", "Be strict.")
        .write("solo.toml", SOLO.replace("'one'", "'secretive'"));
    let report = sandbox.json(
        &words("eval cases.jsonl solo.toml --score judge:rubric.md --judge-model lab/small"),
        0,
    );
    let arm = &report["arms"][0];
    assert_eq!(
        [&arm["cases"], &arm["score"], &arm["scorer_failures"], &arm["usage"]["calls"]],
        [&json!(3), &json!(0.75), &json!(1), &json!(4)]
    );
    assert_eq!(
        (&report["judge_usage"]["calls"], &report["usage"]["calls"]),
        (&json!(6), &json!(10))
    );
    assert!(server.requests().iter().all(|it| !it.transcript.contains("secretive")
        && it.transcript.contains("Be strict.") == (it.model == "small")));
    sandbox.run(&["replay", "last-1j"]).exits(0).prints("0.75");

    let scorer =
        r#"command:sh -c "grep -q '\"target\":[13]},\"answer\":\"It is' && echo 1 || echo 0""#;
    assert_eq!(
        sandbox.json(&["eval", "--rescore", "last", "--score", scorer], 0)["arms"][0]["score"],
        0.5
    );
    sandbox
        .run(&["eval", "--rescore", "last", "--score", "command:echo fine"])
        .exits(1)
        .says("printed `fine`");
}

#[test]
fn what_a_model_says_stays_text_in_csv_junit_and_html() {
    let server = FakeServer::start(|request| {
        Answer::text(if request.model == "m" { "=1+1,\"x\"\n]]></pre><script>\u{1b}" } else { "1" })
    });
    let sandbox = with_cases(&server, 1);
    sandbox.run(&words("eval cases.jsonl solo.toml debate.toml --score exact --html r.html --junit r.xml --out r.csv")).exits(0);
    assert!(
        sandbox.read("r.html").contains("&lt;script&gt;")
            && !sandbox.read("r.html").contains("<script")
    );
    let read = "import csv, xml.etree.ElementTree as xml\n\
        print(repr(next(csv.DictReader(open('r.csv')))['output']), ascii(xml.parse('r.xml').find('.//system-out').text))";
    let output = sandbox.program("python3").args(["-c", read]).output().unwrap();
    let expected = r#"'\'=1+1,"x"\n]]></pre><script>\x1b' '=1+1,"x"\n]]></pre><script>\ufffd'"#;
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected);
}

#[test]
fn a_job_that_cannot_work_is_refused_before_any_spend() {
    let server = debating();
    let sandbox = with_cases(&server, 8);
    sandbox.write("other.csv", "Question;Answer\nCase 1?;many\n");
    for (line, advice) in [
        (
            "eval other.csv solo.toml --score number",
            "other.csv:1: there is no field `input`, only `Question`, `Answer`",
        ),
        (
            "eval other.csv solo.toml --score number --input question --target answer",
            "other.csv:2: the target has no number",
        ),
        ("eval cases.jsonl solo.toml --score numbr", "did you mean `number`"),
        ("eval cases.jsonl solo.toml --score regex:(", "pattern is wrong"),
        ("eval cases.jsonl solo.toml --score command:./gone", "does not exist"),
        ("eval cases.jsonl solo.toml --score exact --fail-if-worse", "nothing to compare with"),
        (
            "eval cases.jsonl solo.toml --score exact --html gone/r.html",
            "folder that does not exist",
        ),
        ("batch solo.toml cases.jsonl --out cases.jsonl", "read or written by this job"),
        ("batch solo.toml cases.jsonl --request Hello", "names no field"),
        ("batch solo.toml cases.jsonl --max-cost 1", "price"),
        ("tune cases.jsonl debate.toml --score number --out solo.toml", "solo.toml exists"),
        ("tune cases.jsonl debate.toml --score number --out new.toml --models lb/small", "`lb`"),
    ] {
        sandbox.run(&words(line)).exits(2).says(advice);
    }
    assert_eq!((server.bill().calls, sandbox.json(&["trace", "list"], 0)), (0, json!([])));
}

#[test]
fn tune_writes_only_what_it_has_confirmed_and_keeps_the_comments() {
    let server = FakeServer::start(|request| {
        answer(number_in(request), request.model != "tiny" && request.system == "Judge.")
    });
    let sandbox = with_cases(&server, 90);
    let tune =
        "tune cases.jsonl debate.toml --score number --models lab/small,lab/tiny --out new.toml";
    sandbox
        .run(&words(&format!("{tune} --limit 30")))
        .exits(0)
        .prints("No variant is confirmed")
        .prints("Nothing was written.");
    assert!(!sandbox.path("new.toml").exists());

    sandbox.run(&words(&format!("{tune} --max-cost 0.05"))).exits(3).prints("stopped early");
    let report = sandbox.json(&words("resume last --max-cost 5"), 0);
    assert_eq!(
        (&report["chosen"], &report["confirmations"][0]["cases"]),
        (&json!("judge alone, on lab/small"), &json!(60))
    );
    let hopeless = report["variants"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "on lab/tiny")
        .unwrap();
    assert_eq!((&hopeless["cases"], &hopeless["outcome"]), (&json!(8), &json!("scores lower")));
    insta::assert_snapshot!(sandbox.read("new.toml"));
    assert_eq!(sandbox.json(&["run", "new.toml", "Case 5?"], 0)["output"], "It is 5.");
}

#[test]
fn remote_members_keep_the_jobs_cap() {
    let server = FakeServer::start(|request| {
        Answer::text(format!("It is {}.", number_in(request))).delay(Duration::from_millis(30))
    });
    let sandbox = with_cases(&server, 12);
    sandbox.run(&words("profile create far --model lab/m")).exits(0);
    sandbox.run(&words("agents add far")).exits(0);
    let _workers = [(); 3].map(|()| sandbox.spawn(&["worker", "far"]));
    sandbox.write("far.toml", format!("{SOLO}\nmodel = 'remote/far'\n[budget]\nmax_tokens = 400"));
    let report = sandbox.json(&words("batch far.toml cases.jsonl --max-tokens 1000"), 3);
    assert!(
        server.bill().total_tokens() <= 1_000
            && report["usage"]["total_tokens"] == server.bill().total_tokens(),
        "{report}"
    );
    assert_eq!(sandbox.json(&words("resume last --max-tokens 0"), 0)["completed"], 12);
}

#[test]
fn the_examples_and_public_cases_run_on_the_mock() {
    let sandbox = Sandbox::new();
    let eval = |cases: &str, team: &str, flags: &str| {
        let team = checkout(&format!("examples/eval/{team}.toml"));
        sandbox.json(&[&["eval", cases, &team, "--mock"], &words(flags)[..]].concat(), 0)["arms"][0]
            ["cases"]
            .clone()
    };
    assert_eq!(
        eval(&checkout("examples/eval/cases.csv"), "checked", "--score number --rivals"),
        12
    );
    let Some(data) = require_shared("data") else { return };
    let path = |name: &str| data.join(name).display().to_string();
    assert_eq!(
        eval(
            &path("gsm8k-test.jsonl"),
            "debate",
            "--score number --input question --target answer --limit 5 --seed 1"
        ),
        5
    );
    assert_eq!(eval(&path("bbh-date-understanding.json"), "checked", "--score choice"), 250);
}
