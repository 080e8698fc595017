//! TOML files that people write, and faults that point into them.

use std::fmt;
use std::path::Path;

use folkmoot_core::text::{excerpt, suggest};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::{AppError, text_file};

const MAX_BYTES: usize = 4 << 20;

/// The text of a TOML file, and what to call it.
#[derive(Debug, Clone)]
pub(super) struct Document {
    name: String,
    text: String,
}

/// Something wrong with a value that parsed, and the keys and positions that lead to it.
#[derive(Debug)]
pub(super) struct Fault {
    path: Vec<String>,
    message: String,
}

impl Fault {
    pub(super) fn at(key: impl ToString, message: impl ToString) -> Self {
        Self { path: vec![key.to_string()], message: message.to_string() }
    }

    pub(super) fn along(path: Vec<String>, message: impl ToString) -> Self {
        Self { path, message: message.to_string() }
    }

    /// The same fault, seen from the table or list that holds it under `key`.
    pub(super) fn under(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Fault> for AppError {
    fn from(fault: Fault) -> Self {
        Self::BadInput(fault.message)
    }
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self, AppError> {
        Ok(Self::new(path.display().to_string(), text_file::read_file(path, MAX_BYTES)?))
    }

    pub(super) fn new(name: String, text: String) -> Self {
        Self { name, text }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, AppError> {
        let table = DeTable::parse(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            self.error_at(offset, &format!("{}; {}", error.message(), self.syntax_advice(offset)))
        })?;
        T::deserialize(toml::Deserializer::from(table)).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            self.error_at(offset, &plain(error.message(), self.key_before(offset)))
        })
    }

    /// Whether it looks like a plan, and not like a team file.
    pub(super) fn is_plan(&self) -> bool {
        !self.has_key("pattern") && (self.has_key("goal") || self.has_key("tasks"))
    }

    /// Whether it parses, and has `key` at its top level.
    pub(super) fn has_key(&self, key: &str) -> bool {
        DeTable::parse(&self.text).is_ok_and(|table| table.get_ref().contains_key(key))
    }

    pub(super) fn refuse_blank(&self) -> Result<(), AppError> {
        let problem = "the file is empty; `folkmoot init` writes one to start from";
        if self.text.trim().is_empty() { Err(self.refuse(problem)) } else { Ok(()) }
    }

    /// An error about the file as a whole.
    pub(super) fn refuse(&self, message: &str) -> AppError {
        AppError::BadInput(format!("{}: {message}", self.name))
    }

    /// `fault` with the line of the deepest part of its path that is written in the file.
    pub(super) fn locate(&self, fault: Fault) -> AppError {
        let root = DeTable::parse(&self.text).map(|table| DeValue::Table(table.into_inner()));
        let (mut value, mut offset) = (root.as_ref().ok(), 0);
        for step in &fault.path {
            let next = match value {
                Some(DeValue::Table(table)) => table.get(step.as_str()),
                Some(DeValue::Array(items)) => {
                    step.parse().ok().and_then(|index: usize| items.get(index))
                }
                _ => None,
            };
            offset = next.map_or(offset, |next| next.span().start);
            value = next.map(|next| next.get_ref());
        }
        self.error_at(offset, &fault.message)
    }

    /// The line itself is never quoted, since a key may have been pasted into it.
    fn error_at(&self, offset: usize, message: &str) -> AppError {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        AppError::BadInput(format!("{}:{line}:{column}: {}", self.name, excerpt(message, 1_000)))
    }

    fn key_before(&self, offset: usize) -> Option<&str> {
        let line = self.text.get(..offset)?.rsplit('\n').next()?;
        line.rsplit_once('=')?.0.rsplit(['{', ',']).next().map(str::trim)
    }

    fn syntax_advice(&self, offset: usize) -> &'static str {
        let start =
            self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |at| at + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        if line.trim_start().starts_with("```") {
            "remove the Markdown fences around the text"
        } else if line.contains(['“', '”', '‘', '’']) {
            "if curly quotes surround a value, make them straight (\")"
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{3000}']) {
            "the line has an invisible or no-break space, so type its spaces again"
        } else if line.contains('\\') {
            "put text that has backslashes, such as a Windows path, in 'single quotes'"
        } else {
            "write each setting once, as `key = value`, with text in quotes"
        }
    }
}

/// A message of serde's in the user's terms.
fn plain(message: &str, key: Option<&str>) -> String {
    if let Some((typed, expected)) =
        message.strip_prefix("unknown field `").and_then(|it| it.rsplit_once("`, expected"))
    {
        return format!(
            "unknown key `{typed}`; {}",
            suggest(typed, expected.split('`').skip(1).step_by(2))
        );
    }
    if let Some(missing) = message.strip_prefix("missing field ") {
        return format!("the key {missing} is missing here; add it");
    }
    let message =
        match message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid ")) {
            Some((found, expected)) => {
                let expected = match expected {
                    "u32" | "u64" | "usize" => "a whole number from 0 up, without quotes",
                    "f64" => "a number, without quotes",
                    "a boolean" => "true or false, without quotes",
                    "a string" | "path string" => "text in quotes",
                    "a sequence" => {
                        "a list, as in [\"a\", \"b\"], or tables headed by [[double brackets]]"
                    }
                    _ if expected.starts_with("struct ") || expected == "a map" => "a table",
                    other => other,
                };
                // Text is not quoted back either.
                let found = found.split_once(": ").map_or(found, |(_, found)| found);
                let found = if found.starts_with("string") { "text" } else { found };
                format!(
                    "expected {expected}, but found {}",
                    found.replace("sequence", "a list").replace("map", "a table")
                )
            }
            None => message.to_owned(),
        };
    key.map_or_else(|| message.clone(), |key| format!("`{key}`: {message}"))
}
