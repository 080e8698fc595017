//! Rows in JSON: an object on each line, a list of objects, or such a list inside one object.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};

use super::reader::{Flaw, Row, field};

/// How deep within objects the list is looked for.
const MOST_LEVELS: usize = 3;

pub(super) fn rows(text: &str, wanted: &[&str]) -> Result<Vec<Row>, Flaw> {
    let starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at + 1).collect();
    let line_at = |offset: usize| starts.partition_point(|start| *start <= offset) + 1;
    let (mut values, mut stream) =
        (Vec::new(), Deserializer::from_str(text).into_iter::<&RawValue>());
    while let Some(value) = stream.next() {
        let value = value.map_err(|error| {
            // A line that breaks off is noticed only on the next.
            let start = line_at(text.len() - text[stream.byte_offset()..].trim_start().len());
            let is_by_lines = !values.is_empty()
                || text.lines().skip(start).take(1).any(|line| line.starts_with('{'));
            let line = if is_by_lines && !text.trim_start().starts_with('[') {
                start
            } else {
                error.line()
            };
            (line, not_json(&error))
        })?;
        values.push(value);
    }
    if let [only] = values[..] {
        values = list_in(only, wanted, MOST_LEVELS).unwrap_or(values);
    }
    let row = |raw: &RawValue| {
        let line = line_at(raw.get().as_ptr().addr() - text.as_ptr().addr());
        match serde_json::from_str(raw.get()).map_err(|error| (line, not_json(&error)))? {
            Value::Object(fields) => Ok(Row { line, fields }),
            request @ Value::String(_) => {
                Ok(Row { line, fields: Map::from_iter([("input".to_owned(), request)]) })
            }
            _ => Err((
                line,
                "this is no case; write each as an object, such as {\"input\": \"…\"}".to_owned(),
            )),
        }
    };
    values.into_iter().map(row).collect()
}

/// The list that `value` is or holds: the one whose first row has the most of the `wanted` fields.
fn list_in<'a>(value: &'a RawValue, wanted: &[&str], levels: usize) -> Option<Vec<&'a RawValue>> {
    if let Ok(list) = serde_json::from_str(value.get()) {
        return Some(list);
    }
    let fit = |raw: &RawValue| {
        let fields: Map<String, Value> = serde_json::from_str(raw.get()).ok()?;
        Some(wanted.iter().filter(|name| field(&fields, name).is_some()).count())
    };
    let own_fit = fit(value).filter(|fit| *fit < wanted.len() && levels > 0)?;
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
    let lists = members.into_values().filter_map(|member| list_in(member, wanted, levels - 1));
    let fitting =
        lists.filter_map(|list| Some((fit(list.first()?).filter(|fit| *fit >= own_fit)?, list)));
    fitting.max_by_key(|(fit, list)| (*fit, list.len())).map(|(_, list)| list)
}

fn not_json(error: &serde_json::Error) -> String {
    format!(
        "this is not JSON ({}); mend it",
        error.to_string().split(" at line ").next().unwrap_or_default()
    )
}
