//! An agent's `output_schema`.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::text::excerpt;
use folkmoot_runtime::Agent;
use jsonschema::Validator;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::included::Included;
use crate::app::document::Fault;

/// How many of an answer's faults its model is told.
const FAULTS_TOLD: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected the name of a JSON file in quotes, or a table")]
pub(super) enum SchemaSource {
    File(String),
    Inline(Map<String, Value>),
}

impl SchemaSource {
    pub(super) fn file(&self) -> Option<&str> {
        match self {
            Self::File(path) => Some(path),
            Self::Inline(_) => None,
        }
    }

    pub(super) fn compile(&self, included: &Included) -> Result<(Value, Validator), Fault> {
        let fault = |problem: String| Fault::at("output_schema", problem);
        let schema = match self {
            Self::Inline(table) => Value::Object(table.clone()),
            Self::File(path) => {
                let text = included.texts.get(path).map_or("", String::as_str);
                serde_json::from_str(text).map_err(|error| {
                    let (line, column, problem) = (error.line(), error.column(), error.to_string());
                    let problem = problem.split(" at line ").next().unwrap_or_default();
                    fault(format!("{path}:{line}:{column}: this is not JSON ({problem}); mend it"))
                })?
            }
        };
        let name = self.file().unwrap_or("`output_schema`");
        let shapes =
            ["type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"];
        if shapes.iter().all(|key| schema.get(key).is_none()) {
            return Err(fault(format!(
                "{name} is no JSON Schema, or one that anything fits; give it a `type` and `properties`"
            )));
        }
        let validator = jsonschema::options().offline().build(&schema).map_err(|error| {
            let (place, problem) = (error.instance_path(), error.to_string());
            fault(format!(
                "{name} is not a usable JSON Schema; correct it at `#{place}`: {}",
                excerpt(&problem, 300)
            ))
        })?;
        Ok((schema, validator))
    }

    pub(super) fn apply(&self, agent: Agent, included: &Included) -> Result<Agent, Fault> {
        let (schema, validator) = self.compile(included)?;
        Ok(agent.output_schema(OutputSchema::new("answer", schema), move |answer| {
            let faults = validator.iter_errors(answer).take(FAULTS_TOLD).map(|fault| {
                format!("at `#{}`, {}", fault.instance_path(), excerpt(&fault.to_string(), 300))
            });
            faults.reduce(|all, fault| format!("{all}; {fault}")).map_or(Ok(()), Err)
        }))
    }
}
