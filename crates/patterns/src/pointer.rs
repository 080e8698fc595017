//! What a JSON Schema says of the value at a JSON pointer.

use serde_json::Value;

/// Bounds the walk through references that lead in a circle.
const MOST_VISITS: usize = 10_000;

/// Refuses a pointer that is malformed, or at which `schema` has nothing. Otherwise gives the schemas
/// that may apply there, of which one that says nothing is `true`.
#[doc(hidden)]
pub fn schemas_at<'a>(schema: &'a Value, pointer: &str) -> Result<Vec<&'a Value>, String> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err(format!("`{pointer}` is no JSON pointer; write `/{pointer}`"));
    }
    let mut here = alternatives(schema, vec![schema]);
    for token in pointer.split('/').skip(1).map(|it| it.replace("~1", "/").replace("~0", "~")) {
        let next: Vec<&Value> = here.iter().filter_map(|schema| member(schema, &token)).collect();
        if next.is_empty() {
            let names =
                here.iter().filter_map(|it| it["properties"].as_object()).flat_map(|it| it.keys());
            let hint = folkmoot_core::text::suggest(&token, names.map(String::as_str));
            return Err(format!("the answer has no `{token}` for `{pointer}`; {hint}"));
        }
        here = alternatives(schema, next);
    }
    Ok(here)
}

/// Whether `schema` allows a value of the type `kind`.
#[doc(hidden)]
pub fn allows(schema: &Value, kind: &str) -> bool {
    match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(|it| it == kind),
        other => other.is_null() || other == kind,
    }
}

/// `schema` with its references mended, for a place at `pointer` within another.
pub(crate) fn moved_to(schema: Value, pointer: &str) -> Value {
    let field =
        |(key, value): (String, Value)| match value.as_str().and_then(|it| it.strip_prefix('#')) {
            Some(target) if key == "$ref" => (key, format!("#{pointer}{target}").into()),
            _ => (key, moved_to(value, pointer)),
        };
    match schema {
        Value::Object(fields) => Value::Object(fields.into_iter().map(field).collect()),
        Value::Array(items) => items.into_iter().map(|item| moved_to(item, pointer)).collect(),
        other => other,
    }
}

fn member<'a>(schema: &'a Value, token: &str) -> Option<&'a Value> {
    const ANY: &Value = &Value::Bool(true);
    let index = token.parse::<usize>().ok().filter(|_| allows(schema, "array"));
    match (schema["properties"].get(token), index) {
        (Some(property), _) => Some(property),
        (_, Some(at)) => schema["prefixItems"].get(at).or(schema.get("items")).or(Some(ANY)),
        _ if schema["additionalProperties"].is_object() => schema.get("additionalProperties"),
        // A model is asked for the properties that are named, so any other is a slip.
        _ => (allows(schema, "object") && schema.get("properties").is_none()).then_some(ANY),
    }
}

/// `schemas`, with their references followed and their unions taken apart.
fn alternatives<'a>(root: &'a Value, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
    let mut plain = Vec::new();
    for _ in 0..MOST_VISITS {
        let Some(schema) = schemas.pop() else { break };
        let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
        let branches = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array());
        let parts: Vec<&Value> = branches.flatten().chain(target).collect();
        if parts.is_empty() || schema.get("properties").is_some() {
            plain.push(schema);
        }
        schemas.extend(parts);
    }
    plain
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pointer_is_followed_through_references_unions_and_lists() {
        let schema = json!({
            "$defs": {"part": {"properties": {"a/b": {"type": "array"}, "more": {"$ref": "#/$defs/part"}}}},
            "type": "object",
            "properties": {
                "parts": {"type": "array", "items": {"$ref": "#/$defs/part"}},
                "maybe": {"anyOf": [{"type": "null"}, {"type": "array"}]},
                "free": {},
                "title": {"type": "string"},
            },
        });
        let is_list = |pointer| {
            schemas_at(&schema, pointer).map(|all| all.iter().any(|it| allows(it, "array")))
        };
        for pointer in ["/parts", "/parts/0/more/a~1b", "/maybe", "/free/x/y"] {
            assert_eq!(is_list(pointer), Ok(true), "{pointer}");
        }
        assert_eq!((is_list(""), is_list("/title")), (Ok(false), Ok(false)));
        assert!(is_list("/prts").unwrap_err().ends_with("did you mean `parts`?"));
        assert!(
            is_list("/title/x").is_err() && is_list("parts").unwrap_err().ends_with("`/parts`")
        );
    }
}
