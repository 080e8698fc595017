//! From the rows of a file to cases.

use std::cell::RefCell;
use std::collections::HashMap;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Error, Result};
use folkmoot_patterns::fill;
use serde_json::{Map, Value, json};

use super::{Case, Cases, digest, json, table, text_of};

pub(super) struct Row {
    pub(super) line: usize,
    pub(super) fields: Map<String, Value>,
}

/// A line, and what is wrong there.
pub(super) type Flaw = (usize, String);

/// Reads cases from JSON Lines, JSON or CSV, as people and spreadsheets save them.
///
/// Fields are found in any letter case. In JSON, a name that starts with `/` is a pointer.
///
/// ```
/// let text = "Sums\r\n\r\nQuestion;Answer\r\n1 + 1?;2\r\n";
/// let cases = folkmoot_eval::CaseReader::new().input("question").target("answer").read("sums.csv", text)?;
/// assert_eq!((cases[0].input(), cases[0].target().as_str()), ("1 + 1?", Some("2")));
/// # Ok::<(), folkmoot_core::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct CaseReader {
    template: String,
    target: Option<String>,
    id: Option<String>,
}

impl Default for CaseReader {
    fn default() -> Self {
        Self { template: "{{input}}".to_owned(), target: None, id: None }
    }
}

impl CaseReader {
    /// A reader of the field `input`, and of `target` and `id` where the file has them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the field that has the request.
    pub fn input(self, field: &str) -> Self {
        self.request(format!("{{{{{field}}}}}"))
    }

    /// Builds the request from `template`, in which each `{{name}}` is a field.
    pub fn request(self, template: impl Into<String>) -> Self {
        Self { template: template.into(), ..self }
    }

    /// Names the field that has the right answer, which every row must then have.
    pub fn target(self, field: impl Into<String>) -> Self {
        Self { target: Some(field.into()), ..self }
    }

    /// Names the field that has the id, which every row must then have. Without one, a case's id is
    /// its position, from 1.
    pub fn id(self, field: impl Into<String>) -> Self {
        Self { id: Some(field.into()), ..self }
    }

    /// Reads `text`, which is from the file called `name`.
    ///
    /// # Errors
    /// With the line of a broken row, a missing field or a duplicate id.
    pub fn read(&self, name: &str, text: &str) -> Result<Cases> {
        let (text, slots) = (text.trim_start_matches('\u{feff}'), self.slots());
        if slots.is_empty() {
            return Err(Error::Invalid("the request names no field, so every case would be the same; write one as {{name}}".into()));
        }
        let wanted: Vec<&str> =
            slots.iter().chain(&self.target).chain(&self.id).map(String::as_str).collect();
        let is_named =
            |endings: &[&str]| endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
        let is_json = is_named(&[".json", ".jsonl", ".ndjson"])
            || (!is_named(&[".csv", ".tsv"]) && text.trim_start().starts_with(['[', '{']));
        let at = |(line, problem): Flaw| Error::Invalid(format!("{name}:{line}: {problem}"));
        let rows = if is_json { json::rows(text, &wanted) } else { table::rows(text, &wanted) }
            .map_err(at)?;
        if rows.is_empty() {
            return Err(Error::Invalid(format!("{name} has no cases; give it a row for each")));
        }
        let (mut cases, mut twins) = (Vec::new(), HashMap::<String, u64>::new());
        for (position, Row { line, fields }) in (1_u64..).zip(rows) {
            let mut case =
                self.case(position, fields, &slots).map_err(|problem| at((line, problem)))?;
            if let Some(digest) = &mut case.digest {
                *digest += &format!(
                    "-{}",
                    twins.entry(digest.clone()).and_modify(|count| *count += 1).or_default()
                );
            }
            cases.push(Case { place: Some(format!("{name}:{line}")), ..case });
        }
        Cases::new(cases)
    }

    /// `cases` with their targets taken anew from the fields of their rows.
    #[doc(hidden)]
    pub fn retarget(&self, cases: &Cases) -> Result<Cases> {
        let Some(name) = &self.target else { return Ok(cases.clone()) };
        let with_target = |case: &Case| {
            Ok(case
                .clone()
                .with_target(required(&case.fields, name).map_err(|it| case.refusal(&it))?.clone()))
        };
        Cases::new(cases.iter().map(with_target).collect::<Result<Vec<_>>>()?)
    }

    fn slots(&self) -> Vec<String> {
        let names = RefCell::new(Vec::new());
        fill(&self.template, |name| {
            names.borrow_mut().push(name.to_owned());
            None
        });
        names.into_inner()
    }

    fn case(
        &self,
        position: u64,
        fields: Map<String, Value>,
        slots: &[String],
    ) -> Result<Case, String> {
        let texts = slots.iter().map(|name| Ok((name.as_str(), text_of(required(&fields, name)?))));
        let texts = texts.collect::<Result<HashMap<_, _>, String>>()?;
        let filled = |named: &Option<String>, default: &str| {
            let value = named
                .as_ref()
                .map_or(Ok(field(&fields, default)), |name| required(&fields, name).map(Some))?;
            Ok::<_, String>(value.filter(|value| !text_of(value).trim().is_empty()).cloned())
        };
        let (id, target) =
            (filled(&self.id, "id")?, filled(&self.target, "target")?.unwrap_or_default());
        let input = fill(&self.template, |name| texts.get(name).map(String::as_str));
        // Of its fields and not of its input, so that a new template leaves it the same case.
        let mut values: Vec<String> = fields.values().map(text_of).collect();
        values.sort_unstable();
        let digest = id.is_none().then(|| digest(&json!(values)));
        Ok(Case { target, fields, digest, ..Case::new(id.unwrap_or(position.into()), input) })
    }
}

pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    one.trim().to_lowercase() == other.trim().to_lowercase()
}

pub(super) fn field<'a>(fields: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let alike = || fields.iter().find(|(key, _)| is_same_name(key, name)).map(|(_, value)| value);
    let pointed = || {
        let path = name.strip_prefix('/')?;
        let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        fields.get(first)?.pointer(rest)
    };
    fields.get(name).or_else(alike).or_else(pointed)
}

fn required<'a>(fields: &'a Map<String, Value>, name: &str) -> Result<&'a Value, String> {
    field(fields, name).ok_or_else(|| missing(name, fields.keys().map(String::as_str)))
}

pub(super) fn missing<'a>(name: &str, existing: impl Iterator<Item = &'a str>) -> String {
    let existing: Vec<String> =
        existing.take(30).map(|it| format!("`{}`", excerpt(it, 60))).collect();
    format!(
        "there is no field `{name}`, only {}; add it, or name one of those with --input, --request or --target",
        existing.join(", ")
    )
}
