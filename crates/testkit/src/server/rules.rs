//! What the real APIs, or the strictest servers that speak their dialects, refuse.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::Dialect;
use super::request::{Prompt, Turn, list, text};

pub(super) type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+));
        }
    };
}

pub(super) use require;

const GEMINI_JSON_SCHEMA: &str = "$id $defs $ref $anchor type format title description enum items \
    prefixItems minItems maxItems minimum maximum anyOf oneOf properties additionalProperties \
    required propertyOrdering";
const GEMINI_OPENAPI: &str = "type format title description nullable enum items minItems maxItems \
    minimum maximum minLength maxLength pattern default example anyOf properties required";
const ANTHROPIC_OUTPUT: &str = "$defs $ref type format title description enum const items anyOf \
    allOf properties additionalProperties required";

/// What a route demands of the body that is posted to it.
pub(super) fn route(dialect: Dialect, path: &str, json: &Value) -> Verdict {
    if Dialect::counted_at(path).is_some() {
        let extra = ["stream", "store", "max_tokens", "max_output_tokens"]
            .into_iter()
            .find(|key| json.get(key).is_some());
        require!(extra.is_none(), "a counting route takes no {extra:?}");
        return Ok(());
    }
    require!(dialect != Dialect::Anthropic || json["max_tokens"].is_u64(), "no max_tokens");
    if path.ends_with("awPredict") {
        require!(json.get("model").is_none(), "Vertex takes the model in the path alone");
        require!(json["anthropic_version"] == "vertex-2023-10-16", "no anthropic_version");
    }
    Ok(())
}

pub(super) fn check(
    dialect: Dialect,
    headers: &BTreeMap<String, String>,
    json: &Value,
    prompt: &Prompt<'_>,
) -> Verdict {
    require!(prompt.system.iter().all(|text| !text.trim().is_empty()), "a blank system prompt");
    require!(prompt.limit.as_u64() != Some(0), "an output limit of 0");
    require!(json.get("tools").is_none_or(|tools| !list(tools).is_empty()), "an empty tool list");
    conversation(dialect, &prompt.turns)?;
    let mut names = HashSet::new();
    for (tool, schema) in &prompt.tools {
        let name = text(&tool["name"]);
        require!(is_name(&name), "the tool name `{name}` is malformed");
        require!(names.insert(name.clone()), "two tools are called `{name}`");
        require!(schema["type"] == "object", "the schema of `{name}` is no object");
        let union = ["anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some());
        require!(!union, "the schema of `{name}` has a union at its top");
    }
    match dialect {
        Dialect::OpenAiChat => chat(json),
        Dialect::OpenAiResponses => responses(json),
        Dialect::Anthropic => anthropic(headers, json, prompt),
        Dialect::Gemini => gemini(json, prompt),
    }
}

fn is_id(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn is_name(text: &str) -> bool {
    is_id(text, 64) && !text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

fn conversation(dialect: Dialect, turns: &[Turn]) -> Verdict {
    require!(turns.first().is_some_and(|turn| turn.role == "user"), "the user must speak first");
    require!(turns.last().is_some_and(|turn| turn.role != "assistant"), "the model spoke last");
    let mut ids = HashSet::new();
    let mut previous = &Turn::default();
    for turn in turns {
        let role = &turn.role;
        require!(["user", "assistant", "tool"].contains(&role.as_str()), "the role `{role}`");
        require!(*role != previous.role, "two `{role}` messages in a row");
        require!(
            turn.texts.len() + turn.calls.len() + turn.results.len() > 0 || turn.has_media,
            "an empty message"
        );
        let mut texts = turn.texts.iter().chain(turn.results.iter().map(|(_, result)| result));
        require!(texts.all(|text| !text.trim().is_empty()), "a blank `{role}` message");
        let asked: Vec<_> = previous.calls.iter().map(|call| &call.id).collect();
        let answered: Vec<_> = turn.results.iter().map(|(id, _)| id).collect();
        require!(asked == answered, "the calls {asked:?} are followed by the results {answered:?}");
        for call in &turn.calls {
            require!(is_name(&call.name), "the tool name `{}` is malformed", call.name);
            let is_object = serde_json::from_str::<Map<_, _>>(&call.arguments).is_ok();
            require!(is_object, "the arguments `{}` are no JSON object", call.arguments);
            let fits = match dialect {
                Dialect::Gemini => continue,
                Dialect::OpenAiChat => (1..=40).contains(&call.id.len()),
                Dialect::OpenAiResponses | Dialect::Anthropic => is_id(&call.id, 64),
            };
            require!(fits, "the call id `{}` is malformed", call.id);
            require!(ids.insert(&call.id), "the call id `{}` is used twice", call.id);
        }
        previous = turn;
    }
    Ok(())
}

fn chat(json: &Value) -> Verdict {
    let has_null = |message: &Value| message.get("content").is_some_and(Value::is_null);
    require!(!list(&json["messages"]).iter().any(has_null), "null content");
    require!(json["stream"] == true || json["stream_options"].is_null(), "options for no stream");
    json["response_format"].get("json_schema").map_or(Ok(()), openai_format)
}

fn responses(json: &Value) -> Verdict {
    let items = list(&json["input"]);
    for (index, item) in items.iter().enumerate().filter(|(_, item)| item["type"] == "reasoning") {
        require!(item["encrypted_content"].is_string(), "reasoning that was never stored");
        let next = items.get(index + 1);
        require!(
            next.is_some_and(|next| next["id"].is_string()),
            "reasoning without its next item"
        );
    }
    json["text"].get("format").map_or(Ok(()), openai_format)
}

fn openai_format(format: &Value) -> Verdict {
    require!(is_id(&text(&format["name"]), 64), "the schema's name is malformed");
    require!(format["schema"]["type"] == "object", "the answer's schema is no object");
    if format["strict"] != true {
        return Ok(());
    }
    each_schema(&format["schema"], &|schema| {
        require!(!schema.contains_key("oneOf"), "`oneOf` in a strict schema");
        let Some(Value::Object(properties)) = schema.get("properties") else { return Ok(()) };
        let required = schema.get("required").map_or(0, |names| list(names).len());
        require!(required == properties.len(), "an optional property in a strict schema");
        closed(schema)
    })
}

fn anthropic(headers: &BTreeMap<String, String>, json: &Value, prompt: &Prompt<'_>) -> Verdict {
    let has_version =
        headers.contains_key("anthropic-version") || json["anthropic_version"].is_string();
    require!(has_version, "no anthropic-version header");
    let messages = list(&json["messages"]);
    let blocks = || messages.iter().flat_map(|message| list(&message["content"]));
    let unsigned =
        |block: &Value| block["type"] == "thinking" && text(&block["signature"]).is_empty();
    require!(!blocks().any(unsigned), "a thinking block without its signature");
    let all = blocks().chain(list(&json["system"])).chain(list(&json["tools"]));
    let breakpoints = all.filter(|block| block.get("cache_control").is_some()).count();
    require!(breakpoints <= 4, "{breakpoints} cache breakpoints");
    keywords(prompt.schema, ANTHROPIC_OUTPUT)?;
    each_schema(prompt.schema, &|schema| match schema.contains_key("properties") {
        true => closed(schema),
        false => Ok(()),
    })
}

fn gemini(json: &Value, prompt: &Prompt<'_>) -> Verdict {
    for content in list(&json["contents"]) {
        let first = list(&content["parts"]).iter().find(|part| part.get("functionCall").is_some());
        require!(first.is_none_or(|part| part["thoughtSignature"].is_string()), "an unsigned call");
    }
    require!(prompt.tools.is_empty() || prompt.schema.is_null(), "a schema together with tools");
    keywords(prompt.schema, GEMINI_JSON_SCHEMA)?;
    for (tool, _) in &prompt.tools {
        keywords(&tool["parameters"], GEMINI_OPENAPI)?;
        keywords(&tool["parametersJsonSchema"], GEMINI_JSON_SCHEMA)?;
    }
    Ok(())
}

fn closed(schema: &Map<String, Value>) -> Verdict {
    let is_closed = schema.get("additionalProperties") == Some(&Value::Bool(false));
    require!(is_closed, "an object schema that allows other properties");
    Ok(())
}

fn keywords(root: &Value, known: &str) -> Verdict {
    each_schema(root, &|schema| {
        for keyword in schema.keys() {
            require!(known.split(' ').any(|name| name == keyword), "unknown keyword `{keyword}`");
        }
        if let Some(reference) = schema.get("$ref").map(text) {
            let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
            require!(target.is_some(), "`{reference}` refers to nothing");
            require!(schema.keys().all(|key| key.starts_with('$')), "keywords beside a reference");
        }
        Ok(())
    })
}

pub(super) fn each_schema(
    schema: &Value,
    check: &dyn Fn(&Map<String, Value>) -> Verdict,
) -> Verdict {
    let Value::Object(schema) = schema else { return Ok(()) };
    check(schema)?;
    schema.iter().try_for_each(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties" | "$defs", Value::Object(named)) => {
            named.values().try_for_each(|schema| each_schema(schema, check))
        }
        ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(all)) => {
            all.iter().try_for_each(|schema| each_schema(schema, check))
        }
        ("items" | "additionalProperties", schema) => each_schema(schema, check),
        _ => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::FakeRequest;

    fn refusal(dialect: Dialect, body: &Value) -> String {
        let body = body.to_string();
        FakeRequest::parse(dialect, String::new(), BTreeMap::new(), body.as_bytes(), false)
            .unwrap_err()
    }

    #[test]
    fn malformed_conversations_are_refused() {
        let user = json!({"role": "user", "content": "hi"});
        let result = json!({"role": "tool", "tool_call_id": "k", "content": "x"});
        let call = |name, arguments| {
            let call = json!({"id": "k", "function": {"name": name, "arguments": arguments}});
            json!({"role": "assistant", "tool_calls": [call]})
        };
        for (messages, reason) in [
            (json!([user, user]), "in a row"),
            (json!([{"role": "user", "content": " "}]), "blank"),
            (json!([user, result]), "followed by the results"),
            (json!([user, call("f", "{}"), user]), "followed by the results"),
            (json!([user, call("a b", "{}"), result]), "malformed"),
            (json!([user, call("f", "{\"q\":"), result]), "no JSON object"),
        ] {
            let refusal = refusal(Dialect::OpenAiChat, &json!({"messages": messages}));
            assert!(refusal.contains(reason), "{refusal}");
        }
    }

    #[test]
    fn gemini_refuses_unknown_keywords_at_any_depth() {
        let schema = json!({"type": "object", "properties": {"a": {"items": {"const": 1}}}});
        let body = json!({
            "contents": [{"role": "user", "parts": [{"text": "hi"}]}],
            "tools": [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": schema}]}],
        });
        assert_eq!(refusal(Dialect::Gemini, &body), "unknown keyword `const`");
    }
}
