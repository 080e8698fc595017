//! Team files as people save and mistype them.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::runs::{PIPELINE, echo};
use crate::support::Sandbox;

#[test]
fn a_file_as_people_save_it_gives_the_same_prompts() {
    let clean = "pattern = 'parallel'\n[[agents]]\nname = '审稿'\nrole = 'participant'\nsystem = '''\nOne.\nTwö.'''\n";
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let server = echo();
    let sandbox = Sandbox::on(&server);
    for saved in [
        clean.into(),
        format!("\u{feff}{clean}").into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace("parallel", "Parallel").replace("participant", " PARTICIPANT").into_bytes(),
        utf16(format!("\u{feff}{}", clean.replace('\n', "\r\n")), u16::to_le_bytes),
        utf16(format!("\u{feff}{clean}"), u16::to_be_bytes),
        utf16(clean.to_owned(), u16::to_le_bytes),
    ] {
        sandbox.write("team.toml", saved);
        assert_eq!(
            sandbox.run(&["run", "team.toml", "Go"]).exits(0).stdout,
            "## 审稿\nOne.\nTwö. done\n"
        );
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_way_out() {
    let server = echo();
    let sandbox = Sandbox::on(&server);
    let mistakes = [
        "sytem = 'x'",
        "role = 'synthesiser'",
        "role = 'ｒｏｕｔｅｒ'",
        "```",
        "retries = '3'",
        "retries = -1",
        "temperature = 7",
        "tools = ['read_fil']",
        "tools = 3",
        "subagents = ['frist']",
        "cognition = ['pins']",
        "model = 'lba/m'",
        "fallback = ['gpt-5']",
        "profile = 'nobody'",
        "knowledge = ['absent']",
        "description = “curly”",
        "guardrails.output.deny = ['(']",
        "[budget]\nmax_token = 5",
        "[budget]\nmax_cost_usd = -1",
        "[budget]\nmax_members = 1",
        "[[agents]]\nname = 'first'",
        "[providers.x]\napi = 'openai'",
        "[providers.x]\nstream = false",
        "[providers.lab]\napi_key = 'sk-pasted-123456'",
        "[providers.lab]\napi_key_env = 'sk-pasted-123456'",
        "[providers.lab]\nheaders = { Authorization = 'Bearer sk-pasted-123456' }",
        "tools = ['t']\n[tools.t]\ncommand = ['no-such-program']",
        "[tools.t]\ncommand = 'ls -l'",
        "[mcp.m]\ntimeout_seconds = 5",
    ];
    let refusal = |mistake: &&str| {
        sandbox.write("team.toml", format!("{PIPELINE}{mistake}\n"));
        let ran = sandbox.run(&["run", "team.toml", "Go"]).exits(2);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("sk-pasted"));
        let scratch = sandbox.path("").canonicalize().unwrap();
        format!(
            "{}\n  {}",
            mistake.replace('\n', " "),
            ran.stderr.replace(scratch.to_str().unwrap(), ".")
        )
    };
    insta::assert_snapshot!(mistakes.iter().map(refusal).collect::<String>());
    assert!(server.requests().is_empty());
}

#[test]
fn a_file_that_is_too_large_too_deep_or_too_new_is_refused() {
    let sandbox = Sandbox::new();
    for (text, reason) in [
        (format!("{PIPELINE}# {}", "x".repeat(4 << 20)), "over the limit of 4 MiB"),
        (format!("x = {}", "[".repeat(100_000)), "team.toml:1:"),
        (format!("version = 2\n{PIPELINE}"), "upgrade folkmoot"),
        ("# Nothing yet.".to_owned(), "`pattern` is missing"),
    ] {
        sandbox
            .write("team.toml", text)
            .run(&["check", "team.toml", "--mock"])
            .exits(2)
            .says(reason);
    }
}

#[test]
fn a_command_tool_runs_beside_its_file_on_json_from_stdin() {
    let server = FakeServer::start(|request| match request.after_tool {
        true => Answer::text(request.tool_results.join("|")),
        false => Answer::call("lookup", json!({"id": "$(touch pwned)"}))
            .and_call("lookup", json!({"id": [7]})),
    });
    let sandbox = Sandbox::on(&server);
    let team = "pattern = 'sequential'
        [tools.lookup]
        command = ['sh', 'lookup.sh']
        parameters = { type = 'object', properties = { id = { type = 'string' } } }
        [[agents]]
        name = 'Fact Checker'
        tools = ['lookup']";
    sandbox.write("teams/team.toml", team).write("teams/lookup.sh", "printf 'got '; cat");
    let ran = sandbox
        .run(&["run", "teams/team.toml", "Go"])
        .exits(0)
        .prints(r#"got {"id":"$(touch pwned)"}"#);
    assert!(
        ran.stdout.split('|').nth(1).unwrap().contains("string")
            && !sandbox.path("teams/pwned").exists()
    );
}

#[test]
fn a_file_of_the_wrong_kind_or_of_none_says_what_to_do() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init", "factory"]).exits(0);
    sandbox.run(&["init"]).exits(0);
    sandbox.run(&["run", "plan.toml", "Go"]).exits(2).says("start it with `folkmoot factory`");
    sandbox.run(&["factory", "team.toml"]).exits(2).says("start it with `folkmoot run`");
    sandbox
        .write("blank.toml", "\n")
        .run(&["check", "blank.toml"])
        .exits(2)
        .says("the file is empty");
}

#[test]
fn a_draft_is_checked_but_not_run() {
    let sandbox = Sandbox::new();
    sandbox.write("team.toml", "pattern = 'parallel'\ndraft = true\n[[agents]]\nname = 'a'");
    sandbox.run(&["check", "team.toml", "--mock"]).exits(0);
    sandbox
        .run(&["run", "team.toml", "Go", "--mock"])
        .exits(2)
        .says("team.toml:2:9: this team is a draft");
}
