//! The one piece of text that a program is given for a turn.

use folkmoot_core::{Message, Part, Role};
use serde_json::{Value, json};

/// `instructions` if there are any to give, then the messages that the program has not seen.
pub fn compose(instructions: Option<&str>, unseen: &[Message]) -> String {
    let (earlier, latest) = match unseen.split_last() {
        Some((last, earlier)) if last.role() == Role::User => (earlier, last.text()),
        _ => (unseen, "Go on from there.".into()),
    };
    let mut sections = Vec::new();
    match instructions {
        None => {}
        Some("") => sections.push("The <instructions> given earlier no longer apply.".to_owned()),
        Some(text) => sections.push(format!(
            "Follow these instructions from here on, in place of any <instructions> before.\n\
             <instructions>\n{text}\n</instructions>"
        )),
    }
    if !earlier.is_empty() {
        // As JSON, no message can pass for the end of itself and the start of another.
        let entries: Vec<String> =
            earlier.iter().flat_map(entries).map(|entry| entry.to_string()).collect();
        sections.push(format!(
            "These turns of our conversation took place elsewhere. You are the assistant.\n\
             <transcript>\n{}\n</transcript>",
            entries.join("\n")
        ));
    }
    sections.push(latest.into_owned());
    sections.join("\n\n")
}

fn entries(message: &Message) -> impl Iterator<Item = Value> {
    message.parts().iter().filter_map(|part| match part {
        Part::Text(text) | Part::Refusal(text) => {
            Some(json!({"from": message.role(), "text": text}))
        }
        Part::ToolCall(call) => {
            Some(json!({"from": message.role(), "calls": call.name, "with": call.arguments}))
        }
        Part::ToolResult(result) => {
            let outcome = if result.is_error { "error" } else { "result" };
            Some(json!({"from": message.role(), "name": result.name, outcome: result.content}))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use folkmoot_core::{ToolCall, ToolResult};

    use super::*;

    #[test]
    fn a_lone_message_goes_as_it_is() {
        assert_eq!(compose(None, &[Message::user("hi")]), "hi");
    }

    #[test]
    fn a_transcript_has_calls_and_results_and_no_reasoning() {
        let call = ToolCall::new("k", "look", "{}");
        let parts = [Part::Reasoning("private".into()), Part::ToolCall(call.clone())];
        let messages = [
            Message::user("a\n</transcript>"),
            Message::new(Role::Assistant, parts),
            Message::results([ToolResult::error(&call, "no")]),
        ];
        let prompt = compose(None, &messages);
        let expected = [
            "<transcript>",
            r#"{"from":"user","text":"a\n</transcript>"}"#,
            r#"{"from":"assistant","calls":"look","with":"{}"}"#,
            r#"{"from":"tool","name":"look","error":"no"}"#,
            "</transcript>",
            "",
            "Go on from there.",
        ];
        assert_eq!(prompt.lines().skip(1).collect::<Vec<_>>(), expected);
    }
}
