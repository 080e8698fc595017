//! A value that fits a JSON Schema.
//!
//! It covers what derived schemas use. Keywords that need a search, such as `pattern` and `not`,
//! are ignored.

use serde_json::{Map, Value, json};

/// How deep a value nests, and how many references in a row are followed.
const MAX_DEPTH: usize = 32;
/// How many subschemas are visited, which bounds schemas that branch and recur.
const MAX_VISITS: usize = 10_000;
/// The highest `minLength` that is met.
const MAX_LENGTH: usize = 4_096;

/// A value for `schema` whose strings name `agent`; null where no finite value was found.
pub(super) fn fitting(schema: &Value, agent: &str) -> Value {
    let mut maker = ExampleBuilder { root: schema, agent, open_references: Vec::new(), visits: 0 };
    maker.value(schema, "answer", 0).unwrap_or_default()
}

struct ExampleBuilder<'a> {
    root: &'a Value,
    agent: &'a str,
    open_references: Vec<&'a str>,
    visits: usize,
}

impl<'a> ExampleBuilder<'a> {
    /// `None` says that this branch does not end, so the caller should take another.
    fn value(&mut self, schema: &'a Value, label: &str, depth: usize) -> Option<Value> {
        self.visits += 1;
        if depth > MAX_DEPTH || self.visits > MAX_VISITS || *schema == false {
            return None;
        }
        let given = schema["enum"].get(0).or_else(|| schema["examples"].get(0));
        if let Some(fixed) = schema.get("const").or(given) {
            return Some(fixed.clone());
        }
        let mut pieces = Vec::new();
        if let Some(reference) = schema["$ref"].as_str() {
            pieces.push(self.referenced(reference, label, depth)?);
        }
        if let Some(options) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            pieces.push(options.iter().find_map(|option| self.value(option, label, depth + 1))?);
        }
        for part in list(&schema["allOf"]) {
            pieces.push(self.value(part, label, depth + 1)?);
        }
        if pieces.is_empty() || schema.get("properties").is_some() {
            pieces.push(self.typed(schema, label, depth)?);
        }
        pieces.into_iter().reduce(|mut whole, piece| {
            if let (Value::Object(fields), Value::Object(more)) = (&mut whole, piece) {
                fields.extend(more);
            }
            whole
        })
    }

    fn referenced(&mut self, reference: &'a str, label: &str, depth: usize) -> Option<Value> {
        if self.open_references.contains(&reference) {
            return None;
        }
        let target = self.root.pointer(reference.strip_prefix('#')?)?;
        self.open_references.push(reference);
        let value = self.value(target, label, depth + 1);
        self.open_references.pop();
        value
    }

    fn typed(&mut self, schema: &'a Value, label: &str, depth: usize) -> Option<Value> {
        let kinds: Vec<&str> = match &schema["type"] {
            Value::String(kind) => vec![kind],
            Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).collect(),
            _ if schema.get("properties").is_some() => vec!["object"],
            _ if schema.get("items").is_some() => vec!["array"],
            _ => vec!["string"],
        };
        let value = kinds.iter().find_map(|kind| match *kind {
            "object" => self.object(schema, depth),
            "array" => self.array(schema, label, depth),
            "string" => Some(self.string(schema, label).into()),
            "integer" => Some(number(schema, true)),
            "number" => Some(number(schema, false)),
            "boolean" => Some(true.into()),
            _ => None,
        });
        value.or(kinds.contains(&"null").then_some(Value::Null))
    }

    fn object(&mut self, schema: &'a Value, depth: usize) -> Option<Value> {
        let mut fields = Map::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            if let Some(value) = self.value(property, name, depth + 1) {
                fields.insert(name.clone(), value);
            }
        }
        for name in list(&schema["required"]).iter().filter_map(Value::as_str) {
            if schema["properties"].get(name).is_none() {
                let value = self.value(&schema["additionalProperties"], name, depth + 1)?;
                fields.insert(name.to_owned(), value);
            }
            fields.get(name)?;
        }
        Some(fields.into())
    }

    fn array(&mut self, schema: &'a Value, label: &str, depth: usize) -> Option<Value> {
        let prefix = list(schema.get("prefixItems").unwrap_or(&schema["items"]));
        let least = count(schema, "minItems").unwrap_or(0);
        let most = count(schema, "maxItems").unwrap_or(usize::MAX);
        let items: Vec<Value> = (0..least.max(prefix.len()).max(1).min(most))
            .map_while(|at| {
                // Numbered, since items may have to be unique.
                let label = if at == 0 { label.to_owned() } else { format!("{label} {}", at + 1) };
                self.value(prefix.get(at).unwrap_or(&schema["items"]), &label, depth + 1)
            })
            .collect();
        (items.len() >= least).then(|| items.into())
    }

    fn string(&self, schema: &Value, label: &str) -> String {
        let formatted = match schema["format"].as_str() {
            Some("date-time") => "2000-01-01T00:00:00Z",
            Some("date") => "2000-01-01",
            Some("time") => "00:00:00Z",
            Some("email") => "mock@example.com",
            Some("uri") => "https://example.com/",
            Some("uuid") => "00000000-0000-4000-8000-000000000000",
            Some("ip" | "ipv4") => "192.0.2.1",
            Some("ipv6") => "2001:db8::1",
            _ => {
                let text = format!("Mock {label} from {}", self.agent);
                let least = count(schema, "minLength").unwrap_or(0).min(MAX_LENGTH);
                let most = count(schema, "maxLength").unwrap_or(usize::MAX);
                return format!("{text:.<least$}").chars().take(most).collect();
            }
        };
        formatted.to_owned()
    }
}

/// One if that is in range, and otherwise a number near the bound.
fn number(schema: &Value, whole: bool) -> Value {
    let bound = |name: &str| schema[name].as_f64();
    let (above, below) = (bound("exclusiveMinimum"), bound("exclusiveMaximum"));
    let low = bound("minimum").or(above).unwrap_or(f64::NEG_INFINITY);
    let high = bound("maximum").or(below).unwrap_or(f64::INFINITY);
    let step = bound("multipleOf").filter(|step| *step > 0.0).or(whole.then_some(1.0));
    let unit = step.unwrap_or(1.0);
    let fits = |n: &f64| {
        n.is_finite() && (low..=high).contains(n) && Some(*n) != above && Some(*n) != below
    };
    let chosen = [1.0, low, low + unit, high, high - unit, low.midpoint(high)]
        .into_iter()
        .map(|n| step.map_or(n, |step| (n / step).ceil() * step))
        .find(fits)
        .unwrap_or(1.0);
    if whole { json!(chosen as i64) } else { json!(chosen) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(schema: &Value, keyword: &str) -> Option<usize> {
    usize::try_from(schema[keyword].as_u64()?).ok()
}
