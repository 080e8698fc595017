//! How a vote compares answers, and when a cascade takes one.

use std::path::Path;
use std::time::Duration;

use folkmoot_core::{Env, Error};
use folkmoot_patterns::Accept;
use folkmoot_process::Command;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Connectivity;
use crate::app::document::Fault;
use crate::app::providers::seconds;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::app) struct AcceptTable {
    /// A program and its arguments. It reads the answer on stdin, and accepts it by exiting with 0.
    command: Option<Vec<String>>,
    /// How long the program may take before the answer counts as refused. The default is 300.
    timeout_seconds: Option<f64>,
    /// How many samples must all agree.
    pub(super) agree: Option<u32>,
}

impl AcceptTable {
    /// `env` is what the program gets.
    pub(super) fn accept(
        &self,
        dir: &Path,
        env: &Env,
        connectivity: Connectivity,
    ) -> Result<Accept, Fault> {
        let fault =
            |key: &str, problem: &dyn ToString| Fault::at(key, problem.to_string()).under("accept");
        let timeout =
            seconds("timeout_seconds", self.timeout_seconds).map_err(|it| it.under("accept"))?;
        let words = match (&self.command, self.agree) {
            (None, Some(samples)) => return Ok(Accept::agree(samples)),
            (Some(words), None) => words,
            _ => {
                return Err(fault(
                    "command",
                    &"`accept` takes either a `command` or `agree`; give it one of them",
                ));
            }
        };
        let blank =
            || fault("command", &"the `command` names no program; write one such as [\"./check\"]");
        let command = Command::from_words(words).ok_or_else(blank)?.dir(dir).vars(env.iter());
        if connectivity != Connectivity::Offline {
            command.locate().map_err(|error| fault("command", &error))?;
        }
        Ok(Accept::check(move |answer| {
            accepts(command.clone(), answer, timeout.unwrap_or(DEFAULT_TIMEOUT))
        }))
    }
}

async fn accepts(command: Command, answer: String, timeout: Duration) -> Result<bool, Error> {
    let process = command.spawn(answer);
    let process = process
        .map_err(|error| Error::Invalid(format!("the `accept` command cannot run: {error}")))?;
    // A test of a model's code may hang or flood its output, and that is the answer's fault.
    let ended = tokio::time::timeout(timeout, process.output()).await;
    Ok(matches!(ended, Ok(Ok(output)) if output.status.success()))
}

pub(super) fn answer_key(pattern: &str) -> Result<impl Fn(&str) -> Option<String> + use<>, Fault> {
    let regex = Regex::new(pattern).map_err(|error| {
        let problem = error.to_string();
        let problem = problem.rsplit("error: ").next().unwrap_or_default();
        Fault::at(
            "answer_pattern",
            format!("`answer_pattern` is no regular expression ({problem}); mend it"),
        )
    })?;
    Ok(folkmoot_eval::last_match(regex))
}
