//! Ordinary inputs of the kinds that break other frameworks.

use folkmoot_testkit::samples::pdf;
use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::support::{Sandbox, obedient};

fn solo(settings: &str) -> String {
    format!("pattern = 'sequential'\n[[agents]]\nname = 'a'\n{settings}")
}

#[test]
fn reasoning_that_the_chat_template_opened_is_no_part_of_an_answer_or_a_route() {
    let server = FakeServer::start(|request| match request.schema {
        Some(_) => Answer::text(
            "{\"specialist\": \"a\"}? No.\n</think>\n{\"specialist\": \"b\", \"reason\": \"r\"}",
        ),
        None => Answer::text("Four? No, five.\n</think>\n\nFive"),
    });
    let sandbox = Sandbox::on(&server);
    sandbox.write("team.toml", "pattern = 'router'\nagents = [{ name = 'r', role = 'router' }, { name = 'a' }, { name = 'b' }]");
    let report = sandbox.json(&["run", "team.toml", "2 + 3?"], 0);
    assert_eq!((&report["steps"][1]["agent"], &report["output"]), (&json!("b"), &json!("Five")));
}

#[test]
fn an_output_limit_that_leaves_no_answer_or_no_whole_call_is_named_and_can_be_raised() {
    let cut_replies: [fn() -> Answer; 2] = [
        || Answer::text("").reasoning("Let me think").truncated(),
        || Answer::call("write_file", json!({})).truncated(),
    ];
    for cut in cut_replies {
        let server = FakeServer::start(move |request| match request.max_output_tokens {
            Some(2_000) => cut(),
            _ => Answer::text("A draft."),
        });
        let sandbox = Sandbox::on(&server);
        let team = solo("[[agents]]\nname = 'b'\ntools = 'write_file'\nmax_output_tokens = 2000");
        let ran = sandbox.write("team.toml", &team).run(&["run", "team.toml", "Go"]).exits(1);
        ran.says("max_output_tokens").prints("A draft.");
        assert!(server.requests().len() <= 4);
        sandbox.write("team.toml", team.replace("2000", "9000"));
        sandbox.run(&["resume", "last", "--team", "team.toml"]).exits(0);
    }
}

#[test]
fn a_call_that_is_written_as_text_or_wrongly_quoted_runs() {
    let server = FakeServer::start(|request| match request.after_tool {
        true => Answer::text(&request.tool_results[0]),
        false => Answer::text(&request.last_user_text),
    });
    let sandbox = Sandbox::on(&server);
    sandbox.write("team.toml", solo("tools = 'read_file'")).write("note.txt", "one\ntwo\n");
    let call = |line: &str| {
        json!({"name": "read_file", "arguments": {"path": "note.txt", "start_line": line}})
            .to_string()
    };
    assert_eq!(sandbox.json(&["run", "team.toml", &call("2")], 0)["output"], "2\ttwo");
    sandbox.run(&["replay", "last"]).exits(0).prints("2\ttwo");
    sandbox.run(&["run", "team.toml", &call("second")]).exits(0).prints("start_line");
}

#[test]
fn a_prompt_that_the_server_cuts_is_warned_of_or_refused() {
    let server = FakeServer::start(|_| Answer::text("ok").usage(2_050, 1));
    let sandbox = Sandbox::new();
    let provider = format!("[providers.ollama]\nbase_url = '{}'\n", server.url());
    sandbox
        .write("home/config.toml", &provider)
        .write("big.txt", "some words here ".repeat(12_500));
    let ask = ["ask", "Sum up", "--file", "big.txt", "--model", "ollama/m"];
    sandbox.run(&ask).exits(0).says("seems to have cut the prompt to its context window");
    sandbox.write("home/config.toml", provider + "context_window = 4096");
    sandbox.run(&ask).exits(1).says("4,096");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn piped_input_is_read_only_when_asked_and_is_warned_of_otherwise() {
    let server = FakeServer::start(|_| Answer::text("ok"));
    let sandbox = Sandbox::on(&server);
    sandbox.write("d.diff", "+ added\n");
    sandbox
        .shell("cat d.diff | { folkmoot ask Review -q; cat; }")
        .says("`--file -`")
        .prints("+ added");
    assert_eq!(sandbox.shell("cat d.diff | folkmoot ask Review --file - -q").exits(0).stderr, "");
    assert!(server.requests()[1].last_user_text.contains("+ added"));
    assert_eq!(sandbox.shell("true | folkmoot ask Review -q").exits(0).stderr, "");
    sandbox.shell("true | folkmoot ask Review --file -").exits(2).says("stdin is empty");
    sandbox.shell("cat d.diff | folkmoot ask - --file -").exits(2).says("only once");
}

#[test]
fn a_key_in_a_dotenv_file_or_in_quotes_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "export OPENAI_API_KEY=\"sk-planted\"\r\n");
    let ask = ["ask", "Hi", "--model", "openai/gpt-5.6"];
    let ran = sandbox
        .run(&ask)
        .exits(2)
        .says("OPENAI_API_KEY is in `.env`, which folkmoot does not read");
    assert!(!ran.stderr.contains("planted"));
    sandbox.run(&["doctor"]).exits(0).prints("is in `.env`");
    sandbox.var("OPENAI_API_KEY", "\"sk-planted\"").run(&ask).exits(2).says("still has its quotes");
}

#[test]
fn a_hundred_commands_queue_for_few_file_descriptors() {
    let server = FakeServer::start(|request| match request.after_tool {
        true => {
            Answer::text(request.tool_results.iter().filter(|it| *it == "fine").count().to_string())
        }
        false => (0..100).fold(Answer::text(""), |all, n| all.and_call("nap", json!({"n": n}))),
    });
    let sandbox = Sandbox::on(&server);
    let tables = "tools = 'nap'\n[tools.nap]\ncommand = ['sh', '-c', 'sleep 0.2; echo fine']\n[hooks.check]\ncommand = ['true']\ntimeout_seconds = 60";
    let ran = sandbox
        .write("team.toml", solo(tables))
        .shell("ulimit -n 256; folkmoot run team.toml Go -q");
    assert_eq!((&*ran.stdout, &*ran.stderr), ("100\n", ""));
}

#[test]
fn each_tool_has_a_risk_of_its_own() {
    let server = FakeServer::start(obedient);
    let sandbox = Sandbox::on(&server);
    let tables = "tools = ['shell', 'send_message', 'put']\n[tools.put]\ncommand = ['echo', 'ok']\nsafe_to_repeat = true";
    sandbox.write("team.toml", solo(tables));
    for (call, code, class) in [
        (r#"shell {"command": "git checkout notes.txt"}"#, 4, "destructive"),
        (r#"shell {"command": "git checkout src/"}"#, 4, "destructive"),
        (r#"shell {"command": "git checkout -q release/v1.2"}"#, 0, "file-modification"),
        (r#"send_message {"to": "a", "content": "hi"}"#, 0, "read-only"),
        ("put {}", 0, "file-modification"),
    ] {
        sandbox.run(&["run", "team.toml", call]).exits(code);
        sandbox.run(&["trace", "show", "last"]).prints(&format!("[{class}]"));
    }
}

#[test]
fn knowledge_has_pdfs_and_headers_and_says_what_it_leaves_out() {
    let server = FakeServer::start(obedient);
    let sandbox = Sandbox::on(&server);
    let rows: String = (1..200).map(|n| format!("{n},item{n}x\n")).collect();
    sandbox
        .write("team.toml", solo("knowledge = 'docs'"))
        .write("docs/stock.csv", format!("id,name\n{rows}"));
    sandbox.write("docs/terms.pdf", pdf(&["Welcome.", "Refunds take a week."]));
    sandbox.write("docs/plan.docx", b"PK\x03\x04\0\0").write("docs/old.txt", b"caf\xe9");
    let checked = sandbox.run(&["check", "team.toml"]).exits(0);
    checked.says("leaves out `docs/plan.docx`").says("`docs/old.txt`, which is not UTF-8");
    let search = |query: &str| {
        sandbox
            .run(&["run", "team.toml", &format!("search_knowledge {}", json!({"query": query}))])
            .exits(0)
    };
    search("refund").prints("[docs/terms.pdf, page 2]").says("leaves out `docs/plan.docx`");
    search("item150x").prints("1| id,name").prints("151| 150,item150x");
    search("roadmap").prints("No passage matches").prints("docs/plan.docx");
}

#[test]
fn a_far_word_is_not_suggested() {
    let sandbox = Sandbox::new();
    let ran =
        sandbox.write("team.toml", solo("vegetable = 1")).run(&["check", "team.toml"]).exits(2);
    assert!(!ran.stderr.contains("did you mean"), "{ran:?}");
}
