//! Conditions on a typed answer, as `--fail-if` gives them.

use std::fmt;

use folkmoot_core::text::suggest;
use folkmoot_patterns::{allows, schemas_at};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::AppError;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Condition {
    pub(super) pointer: String,
    pub(super) value: String,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.pointer, self.value)
    }
}

impl Condition {
    /// Refuses one that no answer of this `schema` can meet, since it would pass everything.
    pub(super) fn check(&self, schema: Option<&Value>) -> Result<(), AppError> {
        let refuse = |problem: &str| {
            AppError::BadInput(format!("`--fail-if {self}` can never match: {problem}"))
        };
        let schema = schema.ok_or_else(|| {
            refuse("the answer is not typed; give whoever answers last an `output_schema`")
        })?;
        let schemas = schemas_at(schema, &self.pointer).map_err(|problem| refuse(&problem))?;
        if schemas.iter().any(|schema| self.fits(schema)) {
            return Ok(());
        }
        let listed = schemas.iter().flat_map(|schema| choices(schema).unwrap_or_default());
        let listed: Vec<String> =
            listed.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned)).collect();
        Err(refuse(&match schemas.first() {
            Some(schema) if listed.is_empty() => {
                format!("the value there is of the type {}; write one of those", schema["type"])
            }
            _ => format!(
                "the schema has no such value; {}",
                suggest(&self.value, listed.iter().map(String::as_str))
            ),
        }))
    }

    fn fits(&self, schema: &Value) -> bool {
        let kinds: &[&str] = match serde_json::from_str(&self.value) {
            Ok(Value::Null) => &["null"],
            Ok(Value::Bool(_)) => &["boolean"],
            Ok(Value::Number(_)) => &["number", "integer"],
            Ok(Value::Array(_)) => &["array"],
            Ok(Value::Object(_)) => &["object"],
            _ => &[],
        };
        match choices(schema) {
            Some(choices) => choices.iter().any(|choice| self.equals(choice)),
            None => kinds.iter().chain(&["string"]).any(|kind| allows(schema, kind)),
        }
    }

    /// An answer that is not typed, as after an optional member's failure, does not pass.
    pub(super) fn is_met_by(&self, data: Option<&Value>) -> bool {
        data.is_none_or(|data| data.pointer(&self.pointer).is_some_and(|found| self.equals(found)))
    }

    fn equals(&self, found: &Value) -> bool {
        let is_same = |typed: Value| {
            typed == *found
                || (found.is_f64() || typed.is_f64()) && typed.as_f64() == found.as_f64()
        };
        found.as_str() == Some(&self.value) || serde_json::from_str(&self.value).is_ok_and(is_same)
    }
}

fn choices(schema: &Value) -> Option<&[Value]> {
    schema["enum"].as_array().map(Vec::as_slice).or(schema.get("const").map(std::slice::from_ref))
}
