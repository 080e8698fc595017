//! The result of a run, in the form that `--json` prints.

use std::borrow::Cow;
use std::path::PathBuf;

use folkmoot_core::{Spend, Status};
use folkmoot_patterns::Step;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::app::AppError;

/// The result of a run, whole or partial.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunReport {
    /// The run's id; `None` if it never started.
    pub run_id: Option<String>,
    /// How it ended.
    pub status: Status,
    /// The answer, or the best that there was.
    pub output: String,
    /// The answer as JSON, if it is typed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<serde_json::Value>,
    /// The first [condition](super::Launcher::fail_if) that the answer meets, as `POINTER=VALUE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_on: Option<String>,
    /// Why it did not complete.
    pub error: Option<String>,
    /// Its trace.
    #[serde(serialize_with = "lossy")]
    #[schemars(with = "Option<String>")]
    pub trace: Option<PathBuf>,
    /// Each turn of a member.
    pub steps: Vec<Step>,
    /// How far a roundtable agreed, from 0 to 1, if that could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consensus: Option<f64>,
    /// The share of a vote's answers that the commonest got, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agreement: Option<f64>,
    /// The branch that a factory's work is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// All that it was charged, across resumes.
    pub usage: UsageReport,
}

impl RunReport {
    pub(super) fn of(status: Status, output: &str, error: Option<&str>, steps: &[Step]) -> Self {
        let (output, error) = (output.to_owned(), error.map(str::to_owned));
        Self { status, output, error, steps: steps.to_vec(), ..Self::default() }
    }
}

fn lossy<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

/// The report of a run that could not start.
impl From<&AppError> for RunReport {
    fn from(error: &AppError) -> Self {
        Self { status: Status::Failed, error: Some(error.to_string()), ..Self::default() }
    }
}

/// A [`Spend`] with its totals worked out, and its cost in dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UsageReport(Spend);

impl UsageReport {
    /// The figures.
    pub fn spend(&self) -> Spend {
        self.0
    }
}

impl From<Spend> for UsageReport {
    fn from(spend: Spend) -> Self {
        Self(spend)
    }
}

impl Serialize for UsageReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.report().serialize(serializer)
    }
}

impl JsonSchema for UsageReport {
    fn schema_name() -> Cow<'static, str> {
        "Usage".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let kind = |(name, value): (String, Value)| {
            let kind = match value {
                Value::Null => json!(["number", "null"]),
                Value::Bool(_) => json!("boolean"),
                _ => json!("integer"),
            };
            (name, json!({"type": kind}))
        };
        let Value::Object(sample) = Spend::default().report() else { return true.into() };
        json_schema!({"type": "object", "properties": Value::from_iter(sample.into_iter().map(kind))})
    }
}
