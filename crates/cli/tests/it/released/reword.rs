//! A trace as a release would have written it whose own words all differ from this one's.

use serde_json::Value;

/// The tools that the kept teams define. All others are built in.
const USERS_TOOLS: [&str; 2] = ["pay", "echo"];
const REQUEST: &str = "Ship?";

/// `trace` with other words in every prompt and built-in tool, and other digests of them.
pub(super) fn trace(trace: &str) -> String {
    let reword_line = |line| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        // The id of a task in the kept hub was made from this digest.
        let is_remote = record["model"] == "remote/far";
        for (field, value) in record.as_object_mut().unwrap() {
            match field.as_str() {
                "input" if value["role"] == "user" => message(value),
                "added" => value.as_array_mut().unwrap().iter_mut().for_each(message),
                "tools" => value.as_array_mut().unwrap().iter_mut().for_each(tool),
                "summariser" => text(value),
                "digest" if !is_remote => *value = "0123456789abcdef".into(),
                _ => {}
            }
        }
        format!("{record}\n")
    };
    let reworded: String = trace.lines().map(reword_line).collect();
    assert_ne!(reworded, trace);
    reworded
}

fn message(message: &mut Value) {
    if message["role"] == "user" && message["parts"][0]["text"] != REQUEST {
        text(&mut message["parts"][0]["text"]);
    }
}

fn tool(tool: &mut Value) {
    if !USERS_TOOLS.iter().any(|name| tool["name"] == *name) {
        text(&mut tool["description"]);
        tool["parameters"]["description"] = "Reworded.".into();
    }
}

fn text(text: &mut Value) {
    if let Value::String(words) = text {
        *words = format!("Reworded: {}", words.to_uppercase());
    }
}
