use std::fs;

use folkmoot::app::TeamFile;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::stage::PAIR;

fn change(team: &Value, settings: Value) -> Value {
    json!({"revision": team["revision"], "settings": settings})
}

#[test]
fn a_draft_may_be_unfinished_and_runs_only_once_it_is_activated() {
    let rig = Rig::new();
    let settings = json!({"name": "Launch / Review", "draft": true, "pattern": "router", "agents": [{"name": "a"}]});
    let draft = rig.send("POST", "teams", json!({"settings": settings}), 201);
    assert_eq!(draft["id"], "launch-review");
    rig.refuses("POST", "teams", json!({"settings": settings}), 409, "choose another name");
    let (route, start) = ("teams/launch-review", json!({"team": "launch-review", "request": "Go"}));
    rig.refuses("POST", "runs", start.clone(), 409, "is a draft");
    rig.refuses("PATCH", route, change(&draft, json!({"draft": null})), 400, "router");
    assert_eq!(rig.get(route), draft);

    rig.send("PATCH", route, change(&draft, json!({"draft": null, "pattern": "sequential"})), 200);
    rig.send("POST", "runs", start, 202);
    let file = TeamFile::load(rig.path("teams/launch-review.toml")).unwrap();
    assert_eq!(file.name(), "Launch / Review");
}

#[test]
fn a_change_to_a_file_that_has_changed_is_refused() {
    let rig = Rig::new();
    rig.write_team("pair", PAIR);
    let team = rig.get("teams/pair");
    let theirs = format!("# Theirs.\n{PAIR}");
    rig.write_team("pair", &theirs);
    rig.refuses("PATCH", "teams/pair", change(&team, json!({"name": "mine"})), 409, "has changed");
    let remove =
        |team: &Value| format!("teams/pair?revision={}", team["revision"].as_str().unwrap());
    rig.refuses("DELETE", &remove(&team), Value::Null, 409, "has changed");
    assert_eq!(fs::read_to_string(rig.path("teams/pair.toml")).unwrap(), theirs);
    rig.send("DELETE", &remove(&rig.get("teams/pair")), Value::Null, 204);
    assert_eq!(rig.get("teams")["total"], 0);
}

#[test]
fn a_file_from_windows_is_edited_like_any_other() {
    let rig = Rig::new();
    let text = format!("# Ours.\n{PAIR}").replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16] {
        rig.write_team("pair", bytes);
        rig.send(
            "PATCH",
            "teams/pair",
            change(&rig.get("teams/pair"), json!({"name": "duo"})),
            200,
        );
        let saved = fs::read_to_string(rig.path("teams/pair.toml")).unwrap();
        assert_eq!(saved, text.replace("pair", "duo"));
    }
}

#[test]
fn broken_files_show_their_error_and_no_file_shows_its_other_values() {
    let rig = Rig::new();
    rig.write_team("a", format!("{PAIR}[mcp.db]\ncommand = ['db', '--password=hunter2']"));
    rig.write_team("b", PAIR.replace("pattern", "patern"));
    rig.write_team("c", "api_key = hunter2");
    let list = rig.get("teams");
    assert_eq!(list["items"][0]["other_keys"], json!(["agents.cognition", "mcp"]));
    assert!(list["items"][1]["error"].as_str().unwrap().contains("b.toml:2:"), "{list}");
    assert!(list["items"][2]["error"].as_str().unwrap().contains("c.toml:1:"), "{list}");
    assert!(!list.to_string().contains("hunter2"));
    let tools = change(&list["items"][0], json!({"tools": {}}));
    rig.refuses("PATCH", "teams/a", tools, 400, "cannot be set from here");
}
