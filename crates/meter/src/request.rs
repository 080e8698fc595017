//! Reading a request far enough to bound its cost. All that is not known is passed on as it is.

mod contents;
mod input;
mod output;
mod unbounded;

use serde_json::Value;

pub(crate) use self::contents::Contents;
pub(crate) use self::input::{InputBound, StoredItems};
pub(crate) use self::output::OutputLimit;
pub(crate) use self::unbounded::unbounded_part;

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The field `name`, which Gemini also takes in snake case.
fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.get(name).unwrap_or_else(|| &value[snake_case(name)])
}

fn snake_case(name: &str) -> String {
    let letters = name
        .chars()
        .flat_map(|it| [it.is_ascii_uppercase().then_some('_'), Some(it.to_ascii_lowercase())]);
    letters.flatten().collect()
}
