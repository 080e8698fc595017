//! Team files with included files, nested teams, items, votes, cascades and skills.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::jobs::speakers;
use crate::support::{Sandbox, obedient};

const LISTER: &str = "pattern = 'sequential'\n[[agents]]\nname = 'a'\noutput_schema = 'list.json'\n[[agents]]\nname = 'b'\n";
const LIST: &str = r##"{"type": "object", "properties": {"title": {"type": "string"}, "items": {"$ref": "#/$defs/list"}},
    "required": ["items"], "$defs": {"list": {"type": "array", "items": {"type": ["integer", "null"]}}}}"##;

#[test]
fn a_mistake_in_how_a_team_is_put_together_is_refused_with_its_file_and_line() {
    let lone = "pattern = 'vote'\n[[agents]]\nname = 'a'\n";
    let sandbox = Sandbox::new();
    sandbox
        .write("list.json", LIST)
        .write("broken.json", "{\n  \"type\": \"object\",\n}")
        .write("sample.json", "{\"verdict\": \"ok\"}");
    sandbox
        .write("sub/back.toml", format!("{lone}team = '../team.toml'"))
        .write("sub/lone.toml", lone);
    sandbox.write("sub/tool.toml", format!("{lone}tools = 't'\n[tools.t]\ncommand = ['./gone']"));
    sandbox.write(
        "sub/risk.toml",
        format!("{lone}[tools.shell]\ncommand = ['true']\nrisk = 'read-only'"),
    );
    sandbox.write("skills/plain/SKILL.md", "Just text.");
    let cases = [
        format!("{lone}team = 'sub/back.toml'"),
        format!("{lone}team = 'team.toml'"),
        format!("{lone}team = 'sub/gone.toml'"),
        format!("{lone}team = 'sub/tool.toml'"),
        format!("{lone}team = 'sub/lone.toml'\nsystem = 'Hi'"),
        format!("{lone}tools = 'shell'\n[[agents]]\nname = 'b'\nteam = 'sub/risk.toml'"),
        format!("{lone}system_file = 'gone.md'"),
        format!("{lone}system = 'Hi'\nsystem_file = 'list.json'"),
        format!("{lone}output_schema = 'broken.json'"),
        format!("{lone}output_schema = 'sample.json'"),
        format!("{lone}output_schema = {{ type = 'objet' }}"),
        format!("{lone}output_schema = {{ '$ref' = 'https://example.com/s.json' }}"),
        format!("{LISTER}for_each = '/itmes'"),
        format!("{LISTER}for_each = '/title'"),
        format!("{LISTER}for_each = 'items'"),
        format!("{LISTER}[[agents]]\nname = 'c'\nfor_each = '/items'"),
        format!("{LISTER}max_parallel = 2"),
        format!("{LISTER}handoffs = 'aa'"),
        format!("{LISTER}samples = 3"),
        format!("{LISTER}budget = {{ max_cost_usd = -1 }}"),
        format!("{lone}samples = 0"),
        format!("{lone}samples = 3\ntemperature = 0"),
        format!("answer_pattern = '(a'\n{lone}"),
        format!("accept = {{ agree = 2 }}\n{lone}"),
        format!("{lone}accept = {{ command = ['./gone'] }}").replace("vote", "cascade"),
        format!("{lone}accept = {{}}").replace("vote", "cascade"),
        format!("{lone}[prompts]\ntei = 'Pick.'"),
        format!("{lone}[vars]\nrepo = ['a']"),
        format!("{lone}skills = 'skills'"),
    ];
    let folder = sandbox.path("").canonicalize().unwrap().display().to_string();
    let refusal = |team: &String| {
        sandbox
            .write("team.toml", team)
            .run(&["run", "team.toml", "Go", "--mock"])
            .exits(2)
            .stderr
            .replace(&folder, "")
    };
    insta::assert_snapshot!(String::from_iter(cases.iter().map(refusal)));
    assert!(!sandbox.path("home/traces").exists());
}

#[test]
fn only_declared_variables_are_filled_once_and_a_replay_needs_none_of_the_files() {
    let server = FakeServer::start(|request| {
        Answer::text(format!(
            "[{}] {}",
            request.system,
            request.last_user_text.lines().last().unwrap()
        ))
    });
    let sandbox = Sandbox::on(&server);
    sandbox.write("teams/p.md", "\u{feff}{{repo}} {{ size }} {{other}}\r\n").write(
        "teams/outer.toml",
        "pattern = 'sequential'\n[vars]\nrepo = 'shop'\n[[agents]]\nname = 'inner'\nteam = 'inner.toml'",
    );
    sandbox.write(
        "teams/inner.toml",
        "pattern = 'sequential'\n[vars]\nrepo = 'none'\nsize = 3\n[prompts]\nlast = 'End {{repo}}.'\n\
         [[agents]]\nname = 'a'\n[[agents]]\nname = 'b'\nsystem_file = 'p.md'",
    );
    sandbox
        .run(&["run", "teams/outer.toml", "{{repo}}"])
        .exits(0)
        .prints("[shop 3 {{other}}] End shop.");
    assert_eq!(server.requests()[0].last_user_text, "{{repo}}");
    let expected = "[{{size}}=x 9 {{other}}] End {{size}}=x.";
    sandbox
        .run(&["run", "teams/outer.toml", "Go", "--var", "repo={{size}}=x", "--var", "size=9"])
        .exits(0)
        .prints(expected);
    sandbox.run(&["replay", "last", "--var", "size=1"]).exits(1).says("diverged");
    std::fs::remove_dir_all(sandbox.path("teams")).unwrap();
    sandbox.run(&["replay", "last"]).exits(0).prints(expected);
    sandbox
        .run(&["fork", "last", "--at", "2", "--var", "size=1"])
        .exits(0)
        .prints("=x 1 {{other}}");
}

#[test]
fn the_printed_prompts_are_a_table_that_changes_nothing() {
    for pattern in ["sequential", "router", "parallel", "debate", "roundtable", "vote", "cascade"] {
        let server = FakeServer::start(|_| Answer::text(r#"{"specialist": "generalist"}"#));
        let sandbox = Sandbox::on(&server);
        let sent = |setup: &str| {
            let before = server.requests().len();
            sandbox.shell(&format!("{setup} && folkmoot run team.toml Go")).exits(0);
            let mut bodies: Vec<String> =
                server.requests()[before..].iter().map(|it| it.json.to_string()).collect();
            bodies.sort();
            bodies
        };
        assert_eq!(
            sent(&format!("folkmoot init {pattern}")),
            sent(&format!("folkmoot prompts {pattern} >> team.toml"))
        );
    }
}

#[test]
fn items_keep_their_order_their_limit_and_their_members_own_budget() {
    let server =
        FakeServer::start(|request| match request.last_user_text.split("It is number ").nth(1) {
            Some(rest) => {
                let number: u64 = rest.split(' ').next().unwrap().parse().unwrap();
                Answer::text(format!("{{\"items\": [{number}]}}"))
                    .delay(std::time::Duration::from_millis(60 - number * 8))
            }
            None if request.transcript.contains("\"five\"") => {
                Answer::text(r#"{"items": [1, 2, 3, 4, 5, null]}"#)
            }
            None => Answer::text(r#"{"items": "five"}"#),
        });
    let sandbox = Sandbox::on(&server);
    let team =
        format!("{LISTER}for_each = '/items'\nmax_parallel = 2\noutput_schema = 'list.json'\n");
    sandbox
        .write("list.json", LIST)
        .write("team.toml", format!("{team}budget = {{ max_calls = 3 }}"))
        .write("more.toml", team);
    sandbox.run(&["run", "team.toml", "Go"]).exits(3).says("in the `budget` of `b`");
    assert_eq!(server.bill().calls, 2 + 3);
    sandbox.run(&["resume", "last"]).exits(3);
    let report =
        sandbox.json(&["resume", "last", "--team", "more.toml", "--fail-if", "/5/items/0=6.0"], 5);
    assert_eq!(
        report["data"],
        json!((1..=6).map(|number| json!({"items": [number]})).collect::<Vec<_>>())
    );
    assert_eq!((server.bill().calls, server.peak_in_flight()), (2 + 6, 2));
}

#[test]
fn a_vote_stops_once_its_winner_is_certain() {
    let answers =
        ["Answer: 7, no, Answer: 12", "Answer: 9", "So the answer: 12 ", "ANSWER: 12", "Answer: 9"];
    let server = FakeServer::start(move |request| Answer::text(answers[request.index % 5]));
    let sandbox = Sandbox::on(&server);
    sandbox.write("team.toml", "pattern = 'vote'\nsamples = 5\nanswer_pattern = '(?i)answer: (\\d+)'\n[[agents]]\nname = 'a'");
    let report = sandbox.json(&["run", "team.toml", "3 * 4?"], 0);
    assert_eq!((&report["agreement"], server.bill().calls), (&json!(0.75), 4));
    assert!(report["output"].as_str().unwrap().ends_with("12"));
    let requests = server.requests();
    assert!(requests.iter().all(|it| it.json == requests[0].json && it.json["temperature"] == 0.8));
    assert_eq!(sandbox.json(&["replay", "last"], 0)["agreement"], 0.75);
}

#[test]
fn a_cascade_runs_its_test_once_and_without_keys() {
    let server = FakeServer::start(|request| Answer::text(&request.model));
    let sandbox = Sandbox::on(&server).var("OTHER_API_KEY", "secret-secret-secret");
    let member = |name: &str| format!("[[agents]]\nname = '{name}'\nmodel = 'lab/{name}'\n");
    let accept =
        "accept = { command = ['sh', '-c', 'echo \"x$OTHER_API_KEY\" >> runs; grep -q medium'] }";
    sandbox.write(
        "teams/team.toml",
        format!(
            "pattern = 'cascade'\n{accept}\n{}",
            ["small", "medium", "large"].map(member).concat()
        ),
    );
    let report = sandbox.json(&["run", "teams/team.toml", "Go"], 0);
    assert_eq!((speakers(&report), &report["output"]), (vec!["small", "medium"], &json!("medium")));
    sandbox.run(&["replay", "last"]).exits(0).prints("medium");
    assert_eq!(sandbox.read("teams/runs"), "x\nx\n");
}

#[test]
fn a_team_is_a_sub_agent_under_the_outer_files_hooks_and_its_own_caps() {
    let server = FakeServer::start(|request| match request.system.as_str() {
        "" => obedient(request),
        _ if request.after_tool => {
            Answer::text(format!("{}: {}", request.model, request.tool_results[0]))
        }
        _ => Answer::call("list_files", json!({})),
    });
    let sandbox = Sandbox::on(&server);
    let inner = "pattern = 'sequential'\ndescription = 'Lists files.'\n[[agents]]\nname = 'x'\nsystem = 'List.'\ntools = 'list_files'";
    sandbox.write("inner.toml", inner).write("block.json", r#"{"verdict": "block", "reason": "not today"}"#).write(
        "team.toml",
        "pattern = 'sequential'\nenforcement = 'enforce'\n[hooks.h]\ncommand = ['cat', 'block.json']\non = ['before_tool']\n\
         [[agents]]\nname = 'lead'\nsubagents = 'crew'\nhooks = []\n[[agents]]\nname = 'crew'\nteam = 'inner.toml'\nmodel = 'lab/small'",
    );
    let run = || sandbox.run(&["run", "team.toml", r#"crew {"task": "Go"}"#]);
    run().exits(0).prints("small: ").prints("not today");
    assert!(server.requests()[0].json.to_string().contains("Lists files."));
    sandbox.run(&["replay", "last"]).exits(0).prints("not today");
    sandbox.write("inner.toml", format!("{inner}\n[budget]\nmax_calls = 1"));
    let before = server.requests().len();
    run();
    assert_eq!(server.requests()[before..].iter().filter(|it| it.model == "small").count(), 1);
}

#[test]
fn skills_as_people_save_them_are_listed_and_read_only_within_their_folders() {
    let server = FakeServer::start(obedient);
    let sandbox = Sandbox::on(&server);
    sandbox
        .write("team.toml", "pattern = 'sequential'\n[[agents]]\nname = 'a'\nskills = ['skills', '~/own']")
        .write("skills/pdf/SKILL.md", "\u{feff}---\r\nname: pdf\r\ndescription: Use when: a PDF is named\r\nallowed-tools: shell\r\n---\r\nFill forms.\r\n---\r\nEnd.")
        .write("skills/pdf/references/forms.md", "Field by field.")
        .write("skills/broken/SKILL.md", "---\nname: broken\n---\n")
        .write("home/own/SKILL.md", "---\nname: Own Skill\ndescription: >\n  Folded\n  text.\nmetadata:\n  a: 1\n---\nMine.")
        .write("secret.txt", "top secret");
    std::os::unix::fs::symlink(sandbox.path("secret.txt"), sandbox.path("skills/pdf/link.md"))
        .unwrap();
    let read =
        |arguments| sandbox.run(&["run", "team.toml", &format!("read_skill {arguments}")]).exits(0);
    read(json!({"name": "pdf"}))
        .prints("Fill forms.\n---\nEnd.")
        .prints("references/forms.md")
        .says("no `description`")
        .says("name: own");
    assert!(
        server.requests()[0]
            .json
            .to_string()
            .contains(r"- own: Folded text.\n- pdf: Use when: a PDF is named")
    );
    read(json!({"name": "pdf", "file": "references/forms.md"})).prints("Field by field.");
    read(json!({"name": "pdff"})).prints("did you mean `pdf`");
    for file in [json!("../../secret.txt"), json!("link.md"), json!(sandbox.path("secret.txt"))] {
        read(json!({"name": "pdf", "file": file})).prints("no file in the skill's folder");
    }
    std::fs::remove_dir_all(sandbox.path("skills")).unwrap();
    sandbox.run(&["replay", "last"]).exits(0);
}
