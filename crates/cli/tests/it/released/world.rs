//! The models behind the kept data, and moving that data in and out of a sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::{Value, json};

use crate::support::Sandbox;

/// What stands for the sandbox's own path in kept files.
const ROOT: &str = "/SANDBOX";
/// Git does not keep a folder called `.git`.
const GIT_FOLDER: &str = "dot-git";

/// Answers by the model's name and the conversation's shape, so that no wording matters.
pub(super) fn answer(request: &FakeRequest) -> Answer {
    let messages = request.json["messages"].as_array().unwrap();
    let count = |role: &str| messages.iter().filter(|message| message["role"] == role).count();
    let (turn, results) = (count("user"), count("tool"));
    let schema = request.schema.as_ref().map(|schema| &schema["properties"]);
    match (&*request.model, request.after_tool) {
        _ if schema.is_some_and(|fields| fields["specialist"].is_object()) => {
            Answer::text(r#"{"specialist": "b", "reason": "It knows."}"#)
        }
        _ if schema.is_some_and(|fields| fields["approve"].is_object()) => {
            Answer::text(r#"{"approve": true, "reason": "Sound.", "rework": []}"#)
        }
        ("busy", false) => Answer::call("read_file", json!({"path": "notes.txt"}))
            .and_call("pay", json!({"id": "busy"}))
            .and_call("echo", json!({}))
            .and_call("pin", json!({"content": "Ship on Friday."}))
            .and_call("remember", json!({"text": "The launch is on Friday."}))
            .and_call("shared_set", json!({"key": "day", "value": "Friday"}))
            .and_call("send_message", json!({"to": "b", "content": "Mind the day."})),
        ("reader", false) => {
            Answer::call("read_messages", json!({})).and_call("shared_get", json!({"key": "day"}))
        }
        ("reader", true) => Answer::text(request.tool_results.join(" ")),
        ("leader", false) => Answer::call("helper", json!({"task": "Pay twice."})),
        ("payer", _) if results < 2 => Answer::call("pay", json!({"id": results})),
        ("student", _) if request.tools.is_empty() => Answer::text("Pages were read."),
        ("student", false) => Answer::call("read_file", json!({"path": "notes.txt"})),
        ("student", true) => Answer::text("I read it all. ".repeat(90)),
        ("asker", false) => Answer::call("ask_user", json!({"question": "Which day?"})),
        ("asker", true) => Answer::text(format!("On {}.", request.tool_results[0])),
        ("coder", false) => Answer::call("write_file", json!({"path": "list", "content": "Tea\n"})),
        (model, _) => Answer::text(format!("{model} answers in turn {turn}.\nConsensus: 0.9")),
    }
}

/// A sandbox whose provider `lab` is `server`. Its address is in no trace.
pub(super) fn sandbox_on(server: &FakeServer) -> Sandbox {
    let sandbox = Sandbox::on(server).var("FOLKMOOT_LEASE_SECONDS", "1");
    let small = format!("[providers.small]\nbase_url = '{}'\ncontext_window = 2500", server.url());
    sandbox.write("home/config.toml", sandbox.read("home/config.toml") + "\n" + &small);
    sandbox
}

/// Copies a sandbox's files to `folder`.
pub(super) fn keep(sandbox: &Sandbox, folder: &Path) {
    let root = sandbox.path("").components().collect::<PathBuf>();
    copy(&root, folder, (root.to_str().unwrap(), ROOT), (".git", GIT_FOLDER));
    fs::remove_file(folder.join("home/config.toml")).unwrap();
}

/// A sandbox with the files that were kept in `folder`.
pub(super) fn restore(folder: &Path, server: &FakeServer) -> Sandbox {
    let sandbox = sandbox_on(server);
    let root = sandbox.path("").components().collect::<PathBuf>();
    copy(folder, &root, (ROOT, root.to_str().unwrap()), (GIT_FOLDER, ".git"));
    sandbox
}

fn copy(from: &Path, to: &Path, text: (&str, &str), name: (&str, &str)) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let own_name = entry.file_name().into_string().unwrap();
        let target = to.join(if own_name == name.0 { name.1 } else { &own_name });
        if entry.path().is_dir() {
            copy(&entry.path(), &target, text, name);
        } else if !own_name.starts_with(".tmp") {
            let content = String::from_utf8(fs::read(entry.path()).unwrap())
                .map_or_else(|it| it.into_bytes(), |it| it.replace(text.0, text.1).into_bytes());
            fs::create_dir_all(to).unwrap();
            fs::write(target, content).unwrap();
        }
    }
}

/// What of a report must be the same in every release.
pub(super) fn gist(report: &Value) -> Value {
    json!({"status": report["status"], "output": report["output"]})
}
