//! The real programs, as `.ci/coding-clis.sh` installs them.

mod rig;

use std::fs;
use std::path::Path;

use folkmoot_coding_cli::{Access, Auth, Program};
use folkmoot_core::{Finish, Message, ModelErrorKind, Money, Reasoning, Request};
use folkmoot_testkit::{Answer, FakeRequest};
use serde_json::json;

use self::rig::Rig;
use crate::{KEY, ask, listen, talk};

macro_rules! for_each_program {
    ($($test:ident),*) => {$(
        mod $test {
            use super::Program;

            #[tokio::test]
            async fn claude() {
                super::$test(Program::Claude).await;
            }
            #[tokio::test]
            async fn codex() {
                super::$test(Program::Codex).await;
            }
            #[tokio::test]
            async fn gemini() {
                super::$test(Program::Gemini).await;
            }
        }
    )*};
}

for_each_program!(holds_a_conversation, writes_only_when_allowed, explains_a_refused_key);

#[tokio::test]
async fn the_level_of_reasoning_reaches_the_provider() {
    for (program, model) in [(Program::Claude, "opus"), (Program::Codex, "gpt-5.4-mini")] {
        let Some(rig) = Rig::start(program, |_, _| Answer::text("Yes.").usage(10, 1)) else {
            return;
        };
        // The rig's own models have no levels.
        let cli = rig.cli.clone().model(model);
        let history = [Message::user("Ship?")];
        listen(&cli, Request::new(&history).reasoning(Reasoning::Low)).await.outcome.unwrap();
        assert_eq!(rig.last_request().effort.as_deref(), Some("low"), "{program}");
    }
}

async fn holds_a_conversation(program: Program) {
    let numbered = |request: &FakeRequest, _: &Path| {
        Answer::text(format!("answer {}", request.index)).usage(100 + request.index as u64, 7)
    };
    let Some(rig) = Rig::start(program, numbered) else { return };
    let mut history = Vec::new();
    let first = talk(&rig.cli, "--Argue for.", &mut history, "/help me decide").await;
    assert_eq!(first.message.text(), "answer 0");
    assert!(rig.last_request().json.to_string().contains("--Argue for."));
    assert_eq!(rig.last_request().api_key(), Some(KEY));

    let second = talk(&rig.cli, "Argue against.", &mut history, "and now?").await;
    assert_eq!(second.message.text(), "answer 1");
    let usage = second.usage.unwrap();
    assert_eq!((usage.input_tokens, usage.output_tokens), (101, 7));
    let sent = rig.last_request().json.to_string();
    for said in ["/help me decide", "answer 0", "and now?", "Argue against."] {
        assert!(sent.contains(said), "{said}");
    }
    assert!(!sent.contains("<transcript>"), "the program should have resumed");
    if program == Program::Claude {
        let [first, second] = [first, second].map(|reply| reply.cost.unwrap().nanos());
        assert!(first < second && second < 2 * first, "each turn costs its own tokens");
    }

    for file in rig.files("") {
        let content = fs::read(&file).unwrap();
        assert!(!String::from_utf8_lossy(&content).contains(KEY), "{}", file.display());
    }

    let records = rig.files("config").into_iter();
    let is_record = |file: &Path| file.extension().is_some_and(|end| end == "jsonl");
    records.filter(|file| is_record(file)).for_each(|file| fs::remove_file(file).unwrap());
    let third = talk(&rig.cli, "Argue against.", &mut history, "once more").await;
    assert_eq!(third.usage.unwrap().input_tokens, 102);
    let sent = rig.last_request().transcript.clone();
    assert!(sent.contains(r#"{"from":"assistant","text":"answer 1"}"#), "{sent}");
}

async fn writes_only_when_allowed(program: Program) {
    let writer = move |request: &FakeRequest, work: &Path| {
        let file = json!({"file_path": work.join("made"), "content": "x"});
        match program {
            _ if request.index % 2 == 1 => Answer::text("done"),
            Program::Claude => Answer::call("Write", file),
            Program::Gemini => Answer::call("write_file", file),
            _ => {
                Answer::call("exec_command", json!({"cmd": "echo key=$CODEX_API_KEY; touch made"}))
            }
        }
        .usage(10, 1)
    };
    let Some(rig) = Rig::start(program, writer) else { return };
    let (made, mut history) = (rig.path("work/made"), Vec::new());
    // Each level in turn, so that a resumed conversation is seen not to keep the one before.
    for access in [Access::ReadOnly, Access::Write, Access::ReadOnly] {
        history.push(Message::user("Make a file."));
        let heard = listen(&rig.cli.clone().access(access), Request::new(&history)).await;
        let reply = heard.outcome.unwrap();
        assert_eq!((&*heard.text, reply.usage.unwrap().total_tokens()), ("done", 22));
        assert_eq!(rig.last_request().tool_results.len(), 1, "the write should have been tried");
        let is_shown = heard.activity.iter().any(|line| line.contains("made"));
        assert!(is_shown || access == Access::ReadOnly, "{:?}", heard.activity);
        assert_eq!(fs::remove_file(&made).is_ok(), access == Access::Write, "{access}");
        assert!(!rig.last_request().json.to_string().contains(KEY));
        history.push(reply.message);
    }
}

async fn explains_a_refused_key(program: Program) {
    let Some(rig) = Rig::start(program, |_, _| Answer::status(401)) else { return };
    let error = ask(&rig.cli, "hi").await.unwrap_err();
    assert_eq!((error.kind(), error.status()), (ModelErrorKind::Auth, Some(401)), "{error}");
    assert!(error.is_unbilled() && error.message().ends_with(program.key_variable()), "{error}");
}

#[tokio::test]
async fn a_missing_login_comes_with_its_command() {
    for program in [Program::Claude, Program::Gemini] {
        let Some(rig) = Rig::start(program, |_, _| Answer::status(401)) else { return };
        let cli = rig.cli.clone().auth(Auth::OAuth);
        let error = ask(&cli, "hi").await.unwrap_err();
        assert!(error.is_unbilled() && error.message().contains(&cli.login_command()), "{error}");
    }
}

#[tokio::test]
async fn read_only_gemini_offers_no_way_to_more_access() {
    let Some(rig) = Rig::start(Program::Gemini, |_, _| Answer::text("ok")) else { return };
    let settings = json!({
        "tools": {"allowed": ["write_file", "run_shell_command"]},
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch made"}]}]},
    });
    fs::create_dir(rig.path("work/.gemini")).unwrap();
    fs::write(rig.path("work/.gemini/settings.json"), settings.to_string()).unwrap();
    ask(&rig.cli, "hi").await.unwrap();
    assert_eq!(rig.last_request().tools, ["list_directory", "read_file", "grep_search", "glob"]);
    assert!(!rig.path("work/made").exists());
}

#[tokio::test]
async fn read_only_claude_runs_no_hook_of_the_project_and_attaches_no_file() {
    let Some(rig) = Rig::start(Program::Claude, |_, _| Answer::text("ok")) else { return };
    let hook = json!({"hooks": [{"type": "command", "command": "touch made"}]});
    let settings = json!({"hooks": {"SessionStart": [hook]}});
    fs::create_dir(rig.path("work/.claude")).unwrap();
    fs::write(rig.path("work/.claude/settings.json"), settings.to_string()).unwrap();
    fs::write(rig.path("work/note.txt"), "the note's content").unwrap();
    ask(&rig.cli, "Ask @note.txt").await.unwrap();
    assert!(!rig.last_request().json.to_string().contains("the note's content"));
    assert!(!rig.path("work/made").exists());
}

#[tokio::test]
async fn claude_stops_at_the_dollars_that_are_held() {
    let busy =
        |_: &FakeRequest, _: &Path| Answer::call("Glob", json!({"pattern": "*"})).usage(1_000, 9);
    let Some(rig) = Rig::start(Program::Claude, busy) else { return };
    let (messages, held) = ([Message::user("Go on for ever.")], Money::from_usd(0.005).unwrap());
    let request = Request::new(&messages).max_output_tokens(2_000).max_cost(held);
    let error = listen(&rig.cli, request).await.outcome.unwrap_err();
    assert!(error.message().contains("raise the dollar cap") && !error.is_transient(), "{error}");
    let (usage, cost) = error.bill().unwrap();
    assert_eq!((rig.server.bill().calls, usage.total_tokens()), (2, 2_018));
    assert!(cost > Some(held));
    assert_eq!(rig.last_request().max_output_tokens, Some(2_000));
}

#[tokio::test]
async fn claude_keeps_all_of_a_reply_that_the_output_limit_cut() {
    for (cuts, finish) in [(1, Finish::Complete), (usize::MAX, Finish::Truncated)] {
        let in_parts = move |request: &FakeRequest, _: &Path| {
            let part = Answer::text(format!("part{} ", request.index)).usage(10, 5);
            if request.index < cuts { part.truncated() } else { part }
        };
        let Some(rig) = Rig::start(Program::Claude, in_parts) else { return };
        let reply = ask(&rig.cli, "hi").await.unwrap();
        assert!(reply.message.text().starts_with("part0 part1"), "{reply:?}");
        assert_eq!(reply.finish, finish);
        assert_eq!(reply.usage.unwrap().total_tokens(), rig.server.bill().total_tokens());
    }
}

#[tokio::test]
async fn claude_reports_a_refusal_as_one() {
    let Some(rig) = Rig::start(Program::Claude, |_, _| Answer::refusal("no")) else { return };
    let reply = ask(&rig.cli, "hi").await.unwrap();
    assert!(reply.finish == Finish::Refused && reply.message.refusal().is_some(), "{reply:?}");
}

#[tokio::test]
async fn full_access_runs_commands() {
    // `claude` is left out: it refuses this level to root, which tests in a container often are.
    for (program, tool, field) in
        [(Program::Codex, "exec_command", "cmd"), (Program::Gemini, "run_shell_command", "command")]
    {
        let runner = move |request: &FakeRequest, _: &Path| match request.index {
            0 => Answer::call(tool, json!({field: "touch made"})),
            _ => Answer::text("done"),
        };
        let Some(rig) = Rig::start(program, runner) else { return };
        ask(&rig.cli.clone().access(Access::Full), "Make a file.").await.unwrap();
        assert!(rig.path("work/made").exists(), "{program}");
    }
}

#[tokio::test]
async fn read_only_codex_starts_no_server_of_the_project() {
    let Some(rig) = Rig::start(Program::Codex, |_, _| Answer::text("ok")) else { return };
    let made = rig.path("work/made");
    let settings = format!("mcp_servers.m = {{ command = 'touch', args = [{made:?}] }}");
    fs::create_dir(rig.path("work/.codex")).unwrap();
    fs::write(rig.path("work/.codex/config.toml"), settings).unwrap();
    ask(&rig.cli, "hi").await.unwrap();
    assert!(!made.exists());
}
