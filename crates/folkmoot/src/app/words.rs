//! Enumerated values, in any letter case.

use std::borrow::Cow;
use std::fmt::Display;

use folkmoot_coding_cli::{Access, Program};
use folkmoot_core::Enforcement;
use folkmoot_core::text::suggest;
use folkmoot_hooks::{Point, Risk};
use folkmoot_patterns::Pattern;
use folkmoot_providers::http::Api;
use folkmoot_runtime::Primitive;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A type whose values are written as they display.
pub(super) trait Vocabulary: Copy + Display + 'static {
    const ALL: &[Self];
}

impl Vocabulary for Pattern {
    const ALL: &[Self] = Self::ALL;
}

impl Vocabulary for Primitive {
    const ALL: &[Self] = &[Self::Pin, Self::Recall];
}

impl Vocabulary for folkmoot_core::Reasoning {
    const ALL: &[Self] = Self::ALL;
}

impl Vocabulary for Risk {
    const ALL: &[Self] = Self::ALL;
}

impl Vocabulary for folkmoot_factory::TaskRisk {
    const ALL: &[Self] = Self::ALL;
}

impl Vocabulary for Point {
    const ALL: &[Self] = Self::ALL;
}

impl Vocabulary for Enforcement {
    const ALL: &[Self] = &[Self::Off, Self::Log, Self::Advise, Self::Enforce];
}

impl Vocabulary for Api {
    const ALL: &[Self] = Self::ALL;
}

impl Vocabulary for Program {
    const ALL: &[Self] = Self::ALL;
}

impl Vocabulary for Access {
    const ALL: &[Self] = &[Self::ReadOnly, Self::Write, Self::Full];
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Word<T>(pub(super) T);

impl<T: Vocabulary> Word<T> {
    pub(super) fn parse(typed: &str) -> Result<Self, String> {
        let fold = |word: &str| word.trim().to_lowercase().replace('_', "-");
        let names: Vec<String> = T::ALL.iter().map(T::to_string).collect();
        match names.iter().position(|name| fold(name) == fold(typed)) {
            Some(position) => Ok(Self(T::ALL[position])),
            None if !typed.is_ascii() => Err(format!(
                "`{typed}` has letters that are not plain ASCII; type one of {}",
                names.join(", ")
            )),
            None => Err(format!(
                "unknown value `{typed}`; {}",
                suggest(typed, names.iter().map(String::as_str))
            )),
        }
    }
}

impl<T: Vocabulary> Serialize for Word<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<T: Vocabulary> JsonSchema for Word<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": T::ALL.iter().map(T::to_string).collect::<Vec<_>>()})
    }
}

impl<'de, T: Vocabulary> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
