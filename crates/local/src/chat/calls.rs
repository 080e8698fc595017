//! Tool calls, as models write them into their text.

use folkmoot_core::tool::calls_in;
use folkmoot_core::{ToolCall, ToolSpec};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) const CALL_OPEN: &str = "<tool_call>";
pub(crate) const CALL_CLOSE: &str = "</tool_call>";

/// The calls in `text`, and what is left of it.
///
/// A call is JSON between tags (Hermes, SmolLM), or a reply that is only JSON and names a tool
/// (Llama 3, Mistral). The runtime gives the calls their ids.
pub(super) fn parse(text: &str, tools: &[ToolSpec]) -> (Vec<ToolCall>, String) {
    let is_known = |call: &ToolCall| tools.iter().any(|tool| tool.name == call.name);
    let bare = serde_json::from_str(text).ok().and_then(|json| calls_in(&json));
    if let Some(calls) = bare.filter(|calls| calls.iter().all(is_known)) {
        return (calls, String::new());
    }

    let mut sections = text.split(CALL_OPEN);
    let (mut calls, mut rest) = (Vec::new(), sections.next().unwrap_or_default().to_owned());
    for section in sections {
        match tagged(section) {
            Some((found, after)) => {
                calls.extend(found);
                rest += if after.trim().is_empty() { "" } else { after };
            }
            None => rest.extend([CALL_OPEN, section]),
        }
    }
    (calls, rest)
}

/// The calls that follow an opening tag, and the text after them.
fn tagged(section: &str) -> Option<(Vec<ToolCall>, &str)> {
    // The JSON is read first, since one of its strings may hold the closing tag.
    if let Some((json, after)) = leading::<Value>(section) {
        return Some((
            calls_in(&json)?,
            after.trim_start().strip_prefix(CALL_CLOSE).unwrap_or(after),
        ));
    }
    // A broken call is still a call, with arguments that do not parse: the model is then told so.
    let (body, after) = section.split_once(CALL_CLOSE).unwrap_or((section, ""));
    let name = body.split_once("\"name\"")?.1.trim_start().strip_prefix(':')?;
    Some((vec![ToolCall::new("", leading::<String>(name)?.0, body.trim())], after))
}

fn leading<T: DeserializeOwned>(text: &str) -> Option<(T, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &text[values.byte_offset()..]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(text: &str) -> (Vec<String>, String) {
        let (calls, rest) = parse(text, &[ToolSpec::new("look", "", json!({}))]);
        (calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect(), rest)
    }

    #[test]
    fn each_family_s_way_of_calling_is_understood() {
        for text in [
            "<tool_call>\n{\"name\": \"look\", \"arguments\": {\"q\": 1}}\n</tool_call>\n",
            r#"<tool_call>[{"name": "look", "arguments": {"q": 1}}]</tool_call>"#,
            r#"<tool_call>{"name": "look", "arguments": "{\"q\":1}"}"#,
            r#"{"name": "look", "parameters": {"q": 1}}"#,
            r#"[{"name": "look", "arguments": {"q": 1}}]"#,
        ] {
            assert_eq!(parsed(text), (vec![r#"look {"q":1}"#.to_owned()], String::new()), "{text}");
        }
    }

    #[test]
    fn calls_keep_their_order_and_the_text_after_them() {
        let text = r#"<tool_call>{"name": "a"}</tool_call>
            <tool_call>{"name": "b", "arguments": {"t": "</tool_call>"}}</tool_call>Done."#;
        let (calls, rest) = parsed(text);
        assert_eq!(calls, ["a {}", r#"b {"t":"</tool_call>"}"#]);
        assert_eq!(rest, "Done.");
    }

    #[test]
    fn what_is_no_call_stays_text() {
        for text in [r#"{"name": "Ada"}"#, "[]", "[1] says so", "<tool_call> is a tag"] {
            assert_eq!(parsed(text), (vec![], text.to_owned()));
        }
    }

    #[test]
    fn a_call_that_is_cut_off_has_arguments_that_do_not_parse() {
        for text in
            [r#"<tool_call>{"name": "look""#, r#"<tool_call>{"name": "look", "arguments": {"q":"#]
        {
            let (calls, _) = parse(text, &[]);
            assert_eq!(calls[0].name, "look");
            assert!(calls[0].parsed_arguments().is_err(), "{text}");
        }
    }
}
