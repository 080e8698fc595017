//! JSON Schemas in the forms that the APIs accept.
//!
//! References are kept and never inlined. A schema so stays about as large as the one that the
//! budget measured, and a recursive one needs no special care to end.

mod mend;

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// A tool's parameters as every API takes them.
pub(super) fn parameters(schema: &Value) -> Cow<'_, Value> {
    let plain = with_plain_top(schema);
    mend::mended(&plain).map_or(plain, Cow::Owned)
}

fn with_plain_top(schema: &Value) -> Cow<'_, Value> {
    if is_plain_object(schema) {
        return Cow::Borrowed(schema);
    }
    let mut top = schema.as_object().cloned().unwrap_or_default();
    top.retain(|keyword, _| !is_refused_at_top(keyword));
    let (mut properties, mut required) = (Object::new(), Vec::new());
    // Each schema that describes the top, and whether it always applies.
    let (mut queue, mut followed) = (vec![(schema, true)], HashSet::new());
    while let Some((part, always)) = queue.pop() {
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = either(known.take(), property);
            }
        }
        for name in items(&part["required"]).iter().filter(|_| always) {
            if !required.contains(name) {
                required.push(name.clone());
            }
        }
        for union in UNIONS {
            queue.extend(items(&part[union]).iter().rev().map(|p| (p, always && union == "allOf")));
        }
        let reference = part["$ref"].as_str().filter(|reference| followed.insert(*reference));
        queue.extend(reference.and_then(|to| resolve(schema, to)).map(|part| (part, always)));
    }
    top.insert("type".to_owned(), "object".into());
    top.insert("properties".to_owned(), properties.into());
    if !required.is_empty() {
        top.insert("required".to_owned(), required.into());
    }
    Cow::Owned(top.into())
}

/// This is asked of every tool in every request, and one pass is cheaper than six look-ups.
fn is_plain_object(schema: &Value) -> bool {
    let (mut is_object, mut has_properties) = (false, false);
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            "type" => is_object = value == "object",
            "properties" => has_properties = value.is_object(),
            other if is_refused_at_top(other) => return false,
            _ => {}
        }
    }
    is_object && has_properties
}

fn is_refused_at_top(keyword: &str) -> bool {
    matches!(keyword, "$ref" | "enum" | "const" | "not") || UNIONS.contains(&keyword)
}

fn either(mut known: Value, other: &Value) -> Value {
    if let Some(Value::Array(variants)) = known.get_mut("anyOf") {
        variants.push(other.clone());
        return known;
    }
    json!({"anyOf": [known, other]})
}

/// The schema for OpenAI's strict mode, if it can be put that way. All that matches it has the
/// shape of the original: optional properties become required, and no others are allowed.
pub(super) fn strict(schema: &Value) -> Option<Value> {
    if schema["type"] != "object" || schema.get("anyOf").or(schema.get("oneOf")).is_some() {
        return None;
    }
    rewrite(schema, &mut |node, _| {
        close(node, &["minimum", "maximum", "minItems", "maxItems"])?;
        if let Some(Value::Object(properties)) = node.get("properties") {
            let all = properties.keys().cloned().collect();
            node.insert("required".to_owned(), all);
        }
        Some(())
    })
}

/// The schema for Anthropic's constrained output, if it can be put that way.
pub(super) fn closed(schema: &Value) -> Option<Value> {
    let closed = rewrite(schema, &mut |node, _| close(node, &[]))?;
    recursive_references(&closed).is_empty().then_some(closed)
}

/// Whether a [`closed`] schema is within what most of Anthropic's models compile: 24 optional
/// properties, and 16 that have a union type.
pub(super) fn is_small(schema: &Value) -> bool {
    let (mut optional, mut unions) = (0, 0);
    rewrite(schema, &mut |_, node| {
        for (name, property) in node["properties"].as_object().into_iter().flatten() {
            optional += usize::from(!items(&node["required"]).iter().any(|it| it == name));
            unions += usize::from(property["type"].is_array() || property.get("anyOf").is_some());
        }
        Some(())
    });
    optional <= 24 && unions <= 16
}

/// Leaves what constrained decoding supports, or fails where that would shut out real answers.
fn close(node: &mut Object, also_kept: &[&str]) -> Option<()> {
    const KEPT: [&str; 10] = [
        "$defs",
        "$ref",
        "type",
        "description",
        "enum",
        "const",
        "items",
        "anyOf",
        "properties",
        "required",
    ];
    let has = |keyword: &str| node.contains_key(keyword);
    let is =
        |kind: &str| node.get("type").is_some_and(|t| t == kind || items(t).contains(&kind.into()));
    let is_object = is("object") || has("properties");
    let is_open_map = is_object
        && match node.get("additionalProperties") {
            None => !has("properties"),
            Some(allowed) => allowed != false,
        };
    let is_any_value = !["type", "$ref", "anyOf", "enum", "const"].into_iter().any(has);
    let is_combined = has("allOf") || (is_object && (has("anyOf") || has("$ref")));
    let is_loose_list = is("array") && (!has("items") || has("prefixItems"));
    if is_open_map || is_any_value || is_combined || is_loose_list || has("patternProperties") {
        return None;
    }
    node.retain(|keyword, _| KEPT.iter().chain(also_kept).any(|kept| kept == keyword));
    isolate_reference(node);
    if is_object {
        node.entry("properties").or_insert_with(|| json!({}));
        node.insert("additionalProperties".to_owned(), false.into());
    }
    Some(())
}

/// The schema in the keywords that Gemini documents. Constraints that it lacks go into the
/// description, where the model still reads them.
pub(super) fn for_gemini(schema: &Value) -> Value {
    const KEPT: [&str; 16] = [
        "$defs",
        "$ref",
        "type",
        "format",
        "description",
        "enum",
        "items",
        "prefixItems",
        "minItems",
        "maxItems",
        "minimum",
        "maximum",
        "anyOf",
        "properties",
        "additionalProperties",
        "required",
    ];
    const DESCRIBED: [&str; 9] = [
        "const",
        "default",
        "pattern",
        "minLength",
        "maxLength",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "uniqueItems",
    ];
    let recursive = recursive_references(schema);
    let adapted = rewrite(schema, &mut |node, original| {
        let is_listable = |value: &Value| value.is_string() || value.is_number();
        if node.get("const").is_some_and(is_listable) {
            let only = node.shift_remove("const");
            node.insert("enum".to_owned(), json!([only]));
        }
        if let Some(Value::Array(values)) = node.get_mut("enum") {
            values.retain(is_listable);
        }
        // The nearest that it has: the model is still shown every part.
        if let Some(all) = node.shift_remove("allOf").filter(|_| !node.contains_key("properties")) {
            node.entry("anyOf").or_insert(all);
        }
        for keyword in DESCRIBED {
            if let Some(value) = node.shift_remove(keyword) {
                let known = node.get("description").and_then(Value::as_str).unwrap_or_default();
                let description = format!("{known} ({keyword}: {value})");
                node.insert("description".to_owned(), description.trim_start().into());
            }
        }
        node.retain(|keyword, value| {
            KEPT.contains(&keyword.as_str()) && !(keyword == "enum" && items(value).is_empty())
        });
        // It takes a cycle only through a property that is not required.
        if let Some(Value::Array(required)) = node.get_mut("required") {
            required.retain(|name| {
                let property = name.as_str().and_then(|name| original["properties"].get(name));
                property.is_some_and(|property| {
                    references(property).iter().all(|reference| !recursive.contains(reference))
                })
            });
        }
        isolate_reference(node);
        Some(())
    });
    adapted.unwrap_or_default()
}

/// Nothing may stand beside a reference but the definitions.
fn isolate_reference(node: &mut Object) {
    if node.contains_key("$ref") {
        node.retain(|keyword, _| keyword.starts_with('$'));
    }
}

/// A copy in which `edit` has seen every schema, the inner ones first, each beside its original.
/// Older and rarer spellings are made the usual ones, and references to nothing are dropped.
fn rewrite(root: &Value, edit: &mut dyn FnMut(&mut Object, &Value) -> Option<()>) -> Option<Value> {
    fn visit(
        schema: &Value,
        root: &Value,
        edit: &mut dyn FnMut(&mut Object, &Value) -> Option<()>,
    ) -> Option<Value> {
        let mut node = Object::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let keyword = match keyword.as_str() {
                "definitions" => "$defs",
                "oneOf" => "anyOf",
                "items" if value.is_array() => "prefixItems",
                other => other,
            };
            let value = match (keyword, value) {
                ("properties" | "$defs", Value::Object(named)) => named
                    .iter()
                    .map(|(name, schema)| Some((name.clone(), visit(schema, root, edit)?)))
                    .collect::<Option<_>>()?,
                ("anyOf" | "allOf" | "prefixItems", Value::Array(all)) => {
                    all.iter().map(|schema| visit(schema, root, edit)).collect::<Option<_>>()?
                }
                ("items", _) | ("additionalProperties", Value::Object(_)) => {
                    visit(value, root, edit)?
                }
                ("$ref", Value::String(to)) if resolve(root, to).is_some() => {
                    to.replace("#/definitions/", "#/$defs/").replace("/oneOf/", "/anyOf/").into()
                }
                ("$ref", _) => continue,
                _ => value.clone(),
            };
            node.insert(keyword.to_owned(), value);
        }
        edit(&mut node, schema)?;
        Some(node.into())
    }
    visit(root, root, edit)
}

/// The references from which one can come back to the same reference.
fn recursive_references(root: &Value) -> HashSet<&str> {
    let leads_back = |start: &&str| {
        let (mut queue, mut seen) = (vec![*start], HashSet::new());
        while let Some(reference) = queue.pop() {
            let next = resolve(root, reference).map(references).unwrap_or_default();
            queue.extend(next.into_iter().filter(|reference| seen.insert(*reference)));
        }
        seen.contains(start)
    };
    references(root).into_iter().filter(leads_back).collect()
}

fn references(schema: &Value) -> HashSet<&str> {
    let (mut queue, mut found) = (vec![schema], HashSet::new());
    while let Some(value) = queue.pop() {
        found.extend(value["$ref"].as_str());
        queue.extend(value.as_object().into_iter().flat_map(Map::values).chain(items(value)));
    }
    found
}

fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8_lossy())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
