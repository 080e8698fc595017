//! Tool schemas as MCP servers really write them, made into what the APIs accept.

use serde_json::{Value, json};

use super::{Object, UNIONS, items, rewrite};

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];

/// `schema` without its flaws; `None` if it has none, which takes no copy to find out.
pub(super) fn mended(schema: &Value) -> Option<Value> {
    let mut edit = |node: &mut Object, _: &Value| {
        mend(node);
        Some(())
    };
    has_flaw(schema, schema).then(|| rewrite(schema, &mut edit))?
}

fn has_flaw(schema: &Value, root: &Value) -> bool {
    let Value::Object(node) = schema else { return !schema.is_boolean() };
    let inner = |schema| has_flaw(schema, root);
    node.iter().any(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values().any(inner),
        ("items" | "additionalProperties", _) => inner(value),
        ("$ref", Value::String(to)) => super::resolve(root, to).is_none(),
        ("type", _) => {
            types(value).any(|it| !TYPES.contains(&it))
                || (is_array(value) && !node.contains_key("items"))
        }
        (union, Value::Array(all)) if UNIONS.contains(&union) => all.iter().any(inner),
        _ => is_malformed(keyword, value),
    })
}

fn mend(node: &mut Object) {
    node.retain(|keyword, value| !is_malformed(keyword, value));
    let known: Option<Vec<&str>> =
        node.get("type").and_then(|it| types(it).map(usual_type).collect());
    match known.as_deref() {
        Some([only]) => node.insert("type".to_owned(), json!(only)),
        Some(several @ [_, _, ..]) => node.insert("type".to_owned(), json!(several)),
        _ => node.shift_remove("type"),
    };
    // OpenAI demands it, and this one allows anything.
    if node.get("type").is_some_and(is_array) {
        node.entry("items").or_insert_with(|| json!({}));
    }
}

/// Keywords in the forms of older drafts, and patterns that the APIs' validators cannot compile.
fn is_malformed(keyword: &str, value: &Value) -> bool {
    match keyword {
        "required" | "enum" => !value.is_array(),
        "properties" => !value.is_object(),
        "description" | "title" => !value.is_string(),
        "exclusiveMinimum" | "exclusiveMaximum" => !value.is_number(),
        "pattern" => value.as_str().is_none_or(|it| it.contains("\\p{") || it.contains("(?<")),
        _ => false,
    }
}

fn types(value: &Value) -> impl Iterator<Item = &str> {
    let all = if value.is_array() { items(value) } else { std::slice::from_ref(value) };
    all.iter().map(|it| it.as_str().unwrap_or_default())
}

fn is_array(kind: &Value) -> bool {
    types(kind).any(|it| it == "array")
}

fn usual_type(name: &str) -> Option<&'static str> {
    Some(match name.to_ascii_lowercase().as_str() {
        "str" => "string",
        "int" => "integer",
        "float" | "double" => "number",
        "bool" => "boolean",
        "list" => "array",
        "dict" => "object",
        name => TYPES.into_iter().find(|known| *known == name)?,
    })
}
