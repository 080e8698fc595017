//! Mending arguments that a model has quoted wrongly, such as `"2"` for the number 2.

use serde_json::Value;

use crate::text::whole_characters;

/// How far references and unions are followed for one value.
const MOST_SCHEMAS: usize = 64;

/// `arguments` as `schema` wants them, if their quoting is wrong and only one reading fits.
pub fn requoted(arguments: &str, schema: &Value) -> Option<String> {
    let whole = whole_characters(arguments);
    let mut value = serde_json::from_str(&whole).ok()?;
    (mend(&mut value, vec![schema], schema) || whole != arguments).then(|| value.to_string())
}

/// Says whether it changed `value`, which any one of `schemas` describes.
fn mend(value: &mut Value, schemas: Vec<&Value>, root: &Value) -> bool {
    let schemas = alternatives(schemas, root);
    let fits = |value: &Value| schemas.iter().any(|schema| allows(schema, value));
    let reading = match &*value {
        _ if schemas.is_empty() => return false,
        _ if fits(value) => None,
        Value::String(text) => match text.trim() {
            "True" | "TRUE" => Some(true.into()),
            "False" | "FALSE" => Some(false.into()),
            json => serde_json::from_str(json).ok(),
        },
        Value::Number(number) if !number.is_f64() => Some(number.to_string().into()),
        // It is not made a text, since it may have lost a zero, as a version 1.10 would.
        Value::Number(number) => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e15);
            whole.map(|it| (it as i64).into())
        }
        Value::Bool(flag) => Some(flag.to_string().into()),
        _ => None,
    };
    let mut has_changed = false;
    if let Some(reading) = reading.filter(fits) {
        (*value, has_changed) = (reading, true);
    }
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let own = schemas.iter().filter_map(|schema| {
                    let other = schema.get("additionalProperties").filter(|it| it.is_object());
                    schema["properties"].get(name).or(other)
                });
                has_changed |= mend(field, own.collect(), root);
            }
        }
        Value::Array(items) => {
            for item in items {
                let own = schemas.iter().filter_map(|schema| schema.get("items"));
                has_changed |= mend(item, own.collect(), root);
            }
        }
        _ => {}
    }
    has_changed
}

/// The plain schemas behind references and unions; none if there are too many to tell.
fn alternatives<'a>(mut queue: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let mut plain = Vec::new();
    for _ in 0..MOST_SCHEMAS {
        let Some(schema) = queue.pop() else { return plain };
        let before = queue.len();
        queue.extend(schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?)));
        let unions = ["anyOf", "oneOf", "allOf"].iter().filter_map(|it| schema[it].as_array());
        queue.extend(unions.flatten());
        if queue.len() == before || schema.get("type").is_some() {
            plain.push(schema);
        }
    }
    Vec::new()
}

fn allows(schema: &Value, value: &Value) -> bool {
    let is = |kind: &Value| match kind.as_str().unwrap_or_default() {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    };
    match (&schema["type"], schema["enum"].as_array()) {
        (Value::Array(kinds), _) => kinds.iter().any(is),
        (Value::Null, Some(values)) => values.contains(value),
        (kind, _) => is(kind),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mended(property: Value, given: Value) -> Option<Value> {
        let schema = json!({"type": "object", "properties": {"a": property},
            "$defs": {"count": {"type": "integer"}, "loop": {"$ref": "#/$defs/loop"}}});
        let text = requoted(&json!({"a": given}).to_string(), &schema)?;
        Some(serde_json::from_str::<Value>(&text).unwrap()["a"].take())
    }

    #[test]
    fn the_one_reading_that_fits_is_taken() {
        let list = json!({"type": "array", "items": {"type": "number"}});
        for (property, given, wanted) in [
            (json!({"type": ["integer", "null"]}), json!("2"), json!(2)),
            (json!({"type": ["integer", "null"]}), json!("null"), json!(null)),
            (json!({"type": "integer"}), json!(2.0), json!(2)),
            (json!({"type": "boolean"}), json!("True"), json!(true)),
            (json!({"type": "string"}), json!(4711), json!("4711")),
            (
                json!({"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]}),
                json!(" 7"),
                json!(7),
            ),
            (json!({"enum": [1, 2]}), json!("2"), json!(2)),
            (list, json!("[\"1.5\", 2]"), json!([1.5, 2])),
        ] {
            assert_eq!(mended(property, given), Some(wanted));
        }
        let twice_quoted = json!("{\"a\": 1}").to_string();
        assert_eq!(requoted(&twice_quoted, &json!({"type": "object"})).unwrap(), r#"{"a":1}"#);
    }

    #[test]
    fn what_fits_or_is_unclear_stays() {
        for (property, given) in [
            (json!({"type": ["integer", "string"]}), json!("2")),
            (json!({}), json!("2")),
            (json!({"type": "integer"}), json!("2.5")),
            (json!({"type": "integer"}), json!("two")),
            (json!({"type": "string"}), json!(1.1)),
            (json!({"$ref": "#/$defs/loop"}), json!("2")),
        ] {
            assert_eq!(mended(property, given), None);
        }
    }
}
