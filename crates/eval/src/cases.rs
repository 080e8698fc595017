//! What a job works on.

mod json;
mod reader;
mod table;

use std::collections::HashSet;
use std::sync::Arc;

use folkmoot_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub use self::reader::CaseReader;

/// One request, and what a right answer to it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    id: Value,
    input: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    target: Value,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    fields: Map<String, Value>,
    /// What an earlier eval knows it by, where its id is only its position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// The file and the line that it is from.
    #[serde(skip)]
    place: Option<String>,
}

impl Case {
    /// A case with no target. Its `id` is text or a number.
    pub fn new(id: impl Into<Value>, input: impl Into<String>) -> Self {
        let (target, fields, digest, place) = Default::default();
        Self { id: id.into(), input: input.into(), target, fields, digest, place }
    }

    /// Sets the right answer, or a list of answers of which any is right.
    #[must_use]
    pub fn with_target(self, target: impl Into<Value>) -> Self {
        Self { target: target.into(), ..self }
    }

    /// Its id.
    pub fn id(&self) -> &Value {
        &self.id
    }

    /// The request.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// The right answer; null if it has none.
    pub fn target(&self) -> &Value {
        &self.target
    }

    /// All fields of the row that it was read from.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }

    /// Each right answer, as text.
    pub(crate) fn targets(&self) -> Vec<String> {
        let all = self.target.as_array().map_or(std::slice::from_ref(&self.target), Vec::as_slice);
        all.iter().map(text_of).filter(|text| !text.trim().is_empty()).collect()
    }

    pub(crate) fn key(&self) -> String {
        self.digest.clone().unwrap_or_else(|| text_of(&self.id))
    }

    pub(crate) fn refusal(&self, problem: &str) -> Error {
        let place = self.place.clone().unwrap_or_else(|| format!("the case {}", self.id));
        Error::Invalid(format!("{place}: {problem}"))
    }
}

/// A value as people write it: text without quotes, and nothing for null.
pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn digest(value: &Value) -> String {
    Sha256::digest(value.to_string()).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

/// One or more cases with distinct ids. A [`CaseReader`] reads them from a file's text.
#[derive(Debug, Clone, PartialEq)]
pub struct Cases(Arc<[Case]>);

impl Cases {
    /// The most cases of a job.
    pub const MAX: usize = 1_000_000;

    /// The cases with every text of their inputs and fields passed through `rewrite`.
    #[doc(hidden)]
    #[must_use]
    pub fn rewriting(&self, rewrite: impl Fn(&str) -> String) -> Self {
        let field = |value: &Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            Some(rewrite(&text))
                .filter(|new| *new != text)
                .map_or_else(|| value.clone(), Value::from)
        };
        let case = |case: &Case| Case {
            input: rewrite(&case.input),
            target: field(&case.target),
            fields: case.fields.iter().map(|(name, value)| (name.clone(), field(value))).collect(),
            ..case.clone()
        };
        Self(self.0.iter().map(case).collect())
    }

    /// Checks `cases`.
    ///
    /// # Errors
    /// When there are none or too many, an input is blank, or two have one id.
    pub fn new(cases: impl IntoIterator<Item = Case>) -> Result<Self> {
        let (cases, mut ids): (Arc<[Case]>, _) =
            (cases.into_iter().take(Self::MAX + 1).collect(), HashSet::new());
        if !(1..=Self::MAX).contains(&cases.len()) {
            return Err(Error::Invalid("a job takes 1 to 1,000,000 cases".to_owned()));
        }
        for case in cases.iter() {
            if case.input.trim().is_empty() {
                return Err(case.refusal("the input is empty; fill it in, or remove the case"));
            }
            if !ids.insert(text_of(&case.id)) {
                let first = cases
                    .iter()
                    .find(|it| text_of(&it.id) == text_of(&case.id))
                    .and_then(|it| it.place.as_deref());
                let first = first.unwrap_or("an earlier case");
                return Err(case.refusal(&format!(
                    "duplicate id {}, which {first} has too; give each case its own",
                    case.id
                )));
            }
        }
        Ok(Self(cases))
    }

    /// The first `limit` of them, and at least one. With a `seed`, it is a random sample in their order.
    #[must_use]
    pub fn limit(self, limit: usize, seed: Option<u64>) -> Self {
        let mut kept = seed.map_or_else(|| (0..self.0.len()).collect(), |seed| self.shuffled(seed));
        kept.truncate(limit.max(1));
        kept.sort_unstable();
        Self(kept.into_iter().map(|position| self.0[position].clone()).collect())
    }

    /// Their positions, in an order that follows from `seed`.
    pub(crate) fn shuffled(&self, seed: u64) -> Vec<usize> {
        let mut positions: Vec<usize> = (0..self.0.len()).collect();
        // By hashes, since a generator's sequence may change with its release.
        positions.sort_by_cached_key(|position| Sha256::digest(format!("{seed} {position}")));
        positions
    }

    pub(crate) fn digest(&self) -> String {
        digest(&Value::from_iter(
            self.iter().map(|it| digest(&serde_json::json!([it.id, it.input]))),
        ))
    }
}

impl std::ops::Deref for Cases {
    type Target = [Case];

    fn deref(&self) -> &[Case] {
        &self.0
    }
}
