//! Conversations: `--thread`, `thread` and `chat`.

use std::time::Duration;

use folkmoot_testkit::{Answer, FakeServer, samples};
use serde_json::{Value, json};

use crate::support::{Sandbox, wait_until};

/// It answers with how many pings the conversation has, and stalls or fails once when it is told to.
fn counter() -> FakeServer {
    let seen = std::sync::Mutex::new(std::collections::HashSet::new());
    FakeServer::start(move |request| {
        let is_new = seen.lock().unwrap().insert(request.last_user_text.clone());
        match request.last_user_text.as_str() {
            text if is_new && text.contains("stall") => Answer::stall(),
            text if is_new && text.contains("fail") => Answer::status(400),
            _ => Answer::text(format!("heard {}", request.transcript.matches("ping").count()))
                .usage(100, 10)
                .delay(Duration::from_millis(20)),
        }
    })
}

fn ask(sandbox: &Sandbox, text: &str, code: i32) -> Value {
    sandbox.json(&["ask", text, "--thread", "t"], code)
}

fn requests_in(sandbox: &Sandbox) -> Vec<String> {
    let shown = sandbox.json(&["thread", "show", "t"], 0);
    shown["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["request"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_message_that_fails_or_is_killed_leaves_the_thread_whole_and_a_resume_adds_it() {
    let server = counter();
    let sandbox = Sandbox::on(&server);
    assert_eq!(ask(&sandbox, "ping", 0)["output"], "heard 1");
    let failed = ask(&sandbox, "ping fail", 1);
    let running = sandbox.spawn(&["ask", "ping stall", "--thread", "t"]);
    wait_until(|| server.requests().len() == 3);
    drop(running);
    assert_eq!(requests_in(&sandbox), ["ping"]);

    assert_eq!(sandbox.json(&["resume", "last"], 0)["output"], "heard 2");
    sandbox
        .run(&["resume", failed["run_id"].as_str().unwrap()])
        .exits(0)
        .prints("heard 2")
        .says("is not added");
    sandbox.run(&["fork", "last", "--at", "1"]).exits(0).prints("heard 2");
    sandbox.run(&["replay", "last"]).exits(0).prints("heard 2");
    assert_eq!(ask(&sandbox, "ping again", 0)["output"], "heard 3");
    assert_eq!(requests_in(&sandbox), ["ping", "ping stall", "ping again"]);
    assert_eq!(sandbox.json(&["thread", "list"], 0)[0]["messages"], 3);
}

#[test]
fn messages_at_once_take_turns() {
    let server = counter();
    let sandbox = Sandbox::on(&server);
    let ran = sandbox
        .shell("for n in 1 2 3 4 5; do folkmoot ask ping --thread t -q & done; wait")
        .exits(0);
    let mut answers: Vec<&str> = ran.stdout.lines().collect();
    answers.sort_unstable();
    assert_eq!(
        (answers, server.peak_in_flight()),
        (vec!["heard 1", "heard 2", "heard 3", "heard 4", "heard 5"], 1)
    );
}

#[test]
fn pins_and_images_last_and_a_later_message_replays_and_forks_with_them() {
    let server = FakeServer::start(|request| {
        match request.after_tool || request.last_user_text == "Again" {
            false => Answer::call("pin", json!({"content": "Never on a Friday."})),
            true => Answer::text(format!(
                "{} image, pinned: {}",
                request.media.len(),
                request.system.contains("Friday")
            )),
        }
    });
    let sandbox = Sandbox::on(&server);
    sandbox
        .write("team.toml", "pattern = 'sequential'\ncognition = ['pin']\n[[agents]]\nname = 'a'")
        .write("a.png", samples::png(8, 8, 0));
    sandbox.run(&["run", "team.toml", "Look", "--file", "a.png", "--thread", "t"]).exits(0);
    sandbox
        .run(&["run", "team.toml", "Again", "--thread", "t"])
        .exits(0)
        .prints("1 image, pinned: true");
    sandbox.run(&["thread", "remove", "t"]).exits(0);
    sandbox.run(&["replay", "last"]).exits(0).prints("1 image, pinned: true");
    sandbox
        .run(&["fork", "last", "--at", "1", "--team", "team.toml"])
        .exits(0)
        .prints("1 image, pinned: true");
    assert_eq!(sandbox.json(&["thread", "list"], 0), json!([]));
}

#[test]
fn any_name_stays_in_the_home_and_a_thread_that_cannot_be_read_is_left_alone() {
    let sandbox = Sandbox::new();
    for name in ["../../outside", "CON", "con", "客户 1\n"] {
        sandbox.run(&["ask", "Hi", "--mock", "--thread", name]).exits(0);
    }
    assert_eq!(sandbox.json(&["thread", "list"], 0).as_array().unwrap().len(), 4);
    sandbox.run(&["ask", "Hi", "--mock", "--thread", " "]).exits(2).says("1 to 200 bytes");
    sandbox.run(&["thread", "show", "conn"]).exits(2).says("did you mean");

    for (state, advice) in [("{\"version\":2}\n", "upgrade folkmoot"), ("{\"vers", "thread remove")]
    {
        let folders = sandbox.path("home/threads").read_dir().unwrap().map(|it| it.unwrap().path());
        folders
            .filter(|it| it.is_dir())
            .for_each(|it| std::fs::write(it.join("state.jsonl"), state).unwrap());
        sandbox.run(&["ask", "Hi", "--mock", "--thread", "con"]).exits(2).says(advice);
    }
    sandbox.run(&["thread", "remove", "con"]).exits(0);
    sandbox.run(&["ask", "Hi", "--mock", "--thread", "con"]).exits(0);
}

#[test]
fn a_piped_chat_answers_each_line_under_one_cap() {
    let server = counter();
    let sandbox = Sandbox::on(&server);
    let ran = sandbox
        .shell(r"printf 'ping\r\n\nping\n/exit\nping\n' | folkmoot chat --thread t")
        .exits(0)
        .says("so far");
    assert_eq!(ran.stdout, "heard 1\nheard 2\n");
    sandbox
        .shell(r"printf 'fail\nping\n' | folkmoot chat --thread t")
        .exits(1)
        .says("not in the thread");
    assert_eq!(requests_in(&sandbox).len(), 2);

    let before = server.bill().total_tokens();
    sandbox.shell("yes ping | folkmoot chat --max-tokens 1500").exits(3).prints("heard 2");
    assert!(server.bill().total_tokens() - before <= 1_500);
}

#[test]
fn at_a_terminal_a_chat_edits_lines_asks_in_place_and_outlives_ctrl_c() {
    let server = FakeServer::start(|request| match request.last_user_text.as_str() {
        "wait" => Answer::text("Let me think about").then_stall(),
        "list" if !request.after_tool => Answer::call("list_files", json!({})),
        text => Answer::text(format!("You said {text}.")),
    });
    let sandbox = Sandbox::on(&server).var("TERM", "xterm").var("NO_COLOR", "1");
    sandbox.write("team.toml", "pattern = 'sequential'\n[[agents]]\nname = 'a'\ntools = 'list_files'\nask_before = 'list_files'");
    let mut chat = sandbox.on_terminal(&["chat", "team.toml", "--thread", "t"]);
    chat.after("> ").press("ello\x01h\r").after("a: You said hello.").after("so far");
    chat.after("> ")
        .press("wait\r")
        .after("a: Let me think")
        .press("\x03")
        .after("not in the thread");
    chat.after("> ").press("list\r").after("Allow it?").press("\x03").after("not in the thread");
    chat.after("> ").press("\x1b[A\r").after("Allow it?").press("y\r").after("You said list.");
    chat.after("> ")
        .press("never mind\x03")
        .after("\n")
        .after("> ")
        .press("\x04")
        .after("--thread t");
    assert_eq!(chat.exit_code(), Some(0));
    assert_eq!(requests_in(&sandbox), ["hello", "list"]);
}
