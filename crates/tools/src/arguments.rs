//! Checks a call's arguments against the tool's schema.

use folkmoot_core::text::excerpt;
use folkmoot_core::{Error, ToolError, ToolSpec};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

const PROBLEMS_SHOWN: usize = 5;
const PROBLEM_CHARS: usize = 300;

/// A compiled schema. References are followed within it only, never to a file or a server.
pub(crate) struct ArgumentSchema(Validator);

impl ArgumentSchema {
    pub(crate) fn of(spec: &ToolSpec) -> Result<Self, Error> {
        let invalid = |problem: &str| {
            Error::Invalid(format!(
                "the `parameters` of tool `{}` are not a usable JSON Schema: {problem}",
                spec.name
            ))
        };
        let schema = &spec.parameters;
        if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
            return Err(invalid("arguments are an object, so its `type` must be \"object\""));
        }
        let validator = jsonschema::options().offline().build(schema);
        validator.map(Self).map_err(|error| invalid(&describe(&error)))
    }

    pub(crate) fn check(&self, arguments: &Value) -> Result<(), ToolError> {
        let problems = self.0.iter_errors(arguments).take(PROBLEMS_SHOWN);
        let problems: Vec<String> = problems.map(|error| describe(&error)).collect();
        if problems.is_empty() {
            return Ok(());
        }
        let problems = problems.join("; ");
        Err(ToolError::new(format!("The arguments do not fit the schema: {problems}.")))
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let problem = error.to_string();
    let problem = excerpt(&problem, PROBLEM_CHARS);
    match error.instance_path().as_str() {
        "" => problem.into_owned(),
        path => format!("at `{}`, {problem}", excerpt(path, PROBLEM_CHARS)),
    }
}
