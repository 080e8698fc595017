//! Tool calls that a model writes into its text.

use serde_json::Value;

use crate::{ToolCall, ToolSpec};

/// What chat templates and models put around a call.
const WRAPPERS: &[(&str, &str)] = &[
    ("```json", "```"),
    ("```tool_call", "```"),
    ("```", "```"),
    ("<tool_call>", "</tool_call>"),
    ("<function_call>", "</function_call>"),
    ("<tools>", "</tools>"),
    ("[TOOL_CALLS]", ""),
    ("<|python_tag|>", ""),
];

/// The calls that `text` consists of, if it is nothing but calls of `tools`.
pub fn written_calls(text: &str, tools: &[ToolSpec]) -> Option<Vec<ToolCall>> {
    let (mut rest, mut calls) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let wrapped =
            WRAPPERS.iter().find_map(|(open, close)| Some((rest.strip_prefix(open)?, *close)));
        let (json, close) = wrapped.unwrap_or((rest, ""));
        let mut values = serde_json::Deserializer::from_str(json).into_iter();
        calls.extend(calls_in(&values.next()?.ok()?)?);
        let after = json[values.byte_offset()..].trim_start();
        rest = after.strip_prefix(close).unwrap_or(after).trim_start_matches(';').trim_start();
    }
    let is_known = |call: &ToolCall| tools.iter().any(|tool| tool.name == call.name);
    (!calls.is_empty() && calls.iter().all(is_known)).then_some(calls)
}

/// The call or calls that `json` is, in any of the usual shapes.
pub fn calls_in(json: &Value) -> Option<Vec<ToolCall>> {
    let json = json.get("tool_calls").unwrap_or(json);
    let items = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    items.iter().map(call_in).collect::<Option<Vec<_>>>().filter(|calls| !calls.is_empty())
}

fn call_in(json: &Value) -> Option<ToolCall> {
    let json = json.get("function").filter(|it| it.is_object()).unwrap_or(json);
    let field = |names: &[&str]| names.iter().find_map(|name| json.get(name));
    let name = field(&["name", "tool", "function", "tool_name"])?.as_str()?;
    let arguments = match field(&["arguments", "parameters", "input", "args"]) {
        // With a description it is the tool's declaration, which the model may have been asked for.
        _ if json.get("description").is_some() => return None,
        None if json.as_object()?.keys().filter(|key| *key != "type").count() > 1 => return None,
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    Some(ToolCall::new("", name, arguments))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Option<Vec<String>> {
        let tools = [ToolSpec::new("read", "", Value::Null)];
        Some(written_calls(text, &tools)?.into_iter().map(|it| it.name + &it.arguments).collect())
    }

    #[test]
    fn a_reply_of_calls_alone_is_read_in_each_shape() {
        for text in [
            r#"{"name": "read", "arguments": {"a": 1}}"#,
            "```json\n{\"name\": \"read\", \"parameters\": {\"a\": 1}}\n```",
            r#"<tool_call>{"name": "read", "arguments": "{\"a\":1}"}</tool_call>"#,
            r#"[TOOL_CALLS] [{"type": "function", "function": {"name": "read", "arguments": {"a": 1}}}]"#,
            r#"{"tool_calls": [{"tool": "read", "args": {"a": 1}}]}"#,
        ] {
            assert_eq!(names(text).unwrap(), [r#"read{"a":1}"#], "{text}");
        }
        assert_eq!(names(r#"{"name": "read"}; {"name": "read"}"#).unwrap(), ["read{}"; 2]);
    }

    #[test]
    fn an_answer_that_only_speaks_of_a_tool_is_none() {
        for text in [
            "",
            r#"Call {"name": "read", "arguments": {}}"#,
            r#"{"name": "read", "arguments": {}} is how."#,
            r#"{"name": "write", "arguments": {}}"#,
            r#"{"name": "read", "score": 3}"#,
            r#"{"name": "read", "description": "Reads.", "parameters": {}}"#,
        ] {
            assert_eq!(names(text), None, "{text}");
        }
    }
}
