//! Lists of texts and of names.

use std::collections::HashSet;

use folkmoot_core::text::suggest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::document::Fault;

/// A list of texts, of which one may be written without brackets.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text in quotes, or a list of such, as in [\"a\", \"b\"]")]
pub(in crate::app) enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Default for Texts {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl std::ops::Deref for Texts {
    type Target = [String];

    fn deref(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

impl Texts {
    pub(in crate::app) fn add(&mut self, text: &str) {
        let others = self.iter().filter(|other| *other != text).cloned();
        *self = Self::Many(others.chain([text.to_owned()]).collect());
    }
}

/// Checks that the list under `key` names each thing once, and only those that are `known`.
pub(in crate::app) fn check_list(
    key: &str,
    thing: &str,
    list: &[String],
    known: &[&str],
) -> Result<(), Fault> {
    let mut listed = HashSet::new();
    for (position, name) in list.iter().enumerate() {
        let problem = if !known.contains(&name.as_str()) {
            format!("there is no {thing} `{name}`; {}", suggest(name, known.iter().copied()))
        } else if !listed.insert(name) {
            format!("the {thing} `{name}` is listed twice; remove one")
        } else {
            continue;
        };
        return Err(Fault::at(position, problem).under(key));
    }
    Ok(())
}
