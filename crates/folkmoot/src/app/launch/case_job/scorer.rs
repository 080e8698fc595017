//! The scorers that `--score` names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use folkmoot_core::Env;
use folkmoot_core::text::{excerpt, suggest};
use folkmoot_eval::{Arm, Case, Scorer};
use folkmoot_process::Command;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::app::{AppError, text_file};

const MAX_RUBRIC_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(300);
const NAMES: [&str; 7] = [
    "exact",
    "contains",
    "number",
    "choice",
    "regex:PATTERN",
    "command:PROGRAM",
    "judge:RUBRIC_FILE",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ScorerChoice {
    Exact,
    Contains,
    Number,
    Choice,
    Regex(String),
    Command { line: String, dir: PathBuf },
    Judge { rubric: String },
}

impl ScorerChoice {
    pub(super) fn parse(typed: &str) -> Result<Self, AppError> {
        let (name, rest) = typed.split_once(':').unwrap_or((typed, ""));
        Ok(match (name.trim().to_lowercase().as_str(), rest) {
            ("exact", "") => Self::Exact,
            ("contains", "") => Self::Contains,
            ("number", "") => Self::Number,
            ("choice", "") => Self::Choice,
            ("regex", pattern) if !pattern.is_empty() => Self::Regex(pattern.to_owned()),
            ("command", line) if !line.is_empty() => Self::Command {
                line: line.to_owned(),
                dir: std::env::current_dir().unwrap_or_default(),
            },
            ("judge", path) if !path.is_empty() => {
                match text_file::read_file(Path::new(path), MAX_RUBRIC_BYTES)? {
                    rubric if rubric.trim().is_empty() => {
                        return Err(AppError::BadInput(format!(
                            "{path} is empty; say in it what a good answer is"
                        )));
                    }
                    rubric => Self::Judge { rubric },
                }
            }
            _ => {
                return Err(AppError::BadInput(format!(
                    "`{typed}` is no scorer; {}",
                    suggest(typed, NAMES)
                )));
            }
        })
    }

    pub(super) fn needs_target(&self) -> bool {
        matches!(self, Self::Exact | Self::Contains | Self::Number | Self::Choice)
    }

    pub(super) fn is_judge(&self) -> bool {
        matches!(self, Self::Judge { .. })
    }

    /// What of an answer it scores, for a vote to compare.
    pub(super) fn answer_pattern(&self) -> Option<String> {
        self.clone().scorer(None, Env::empty).ok()?.answer_pattern().map(str::to_owned)
    }

    /// `env` gives what a program gets.
    pub(super) fn scorer(
        self,
        judge: Option<Arm>,
        env: impl FnOnce() -> Env,
    ) -> Result<Scorer, AppError> {
        Ok(match self {
            Self::Exact => Scorer::exact(),
            Self::Contains => Scorer::contains(),
            Self::Number => Scorer::number(),
            Self::Choice => Scorer::choice(),
            Self::Regex(pattern) => Scorer::regex(&pattern)?,
            Self::Judge { rubric } => Scorer::judged_by(
                rubric,
                judge.ok_or_else(|| AppError::BadInput("the job has no judge".into()))?,
            ),
            Self::Command { line, dir } => {
                let refusal = |problem: &dyn std::fmt::Display| {
                    AppError::BadInput(format!("the scorer's command cannot run: {problem}"))
                };
                let command = match dir.join(&line) {
                    file if file.is_file() => Command::new(file),
                    _ => shlex::split(&line)
                        .and_then(Command::from_words)
                        .ok_or_else(|| refusal(&"close its quotes"))?,
                };
                let command = command.dir(dir).vars(env().iter());
                command.locate().map_err(|error| refusal(&error))?;
                Scorer::from_fn(format!("command:{line}"), move |case, answer, data| {
                    score_by(command.clone(), case, answer, data)
                })
            }
        })
    }
}

async fn score_by(
    command: Command,
    case: Case,
    answer: String,
    data: Option<Value>,
) -> Result<f64, String> {
    let mut row = Value::Object(case.fields().clone());
    (row["id"], row["input"], row["target"]) =
        (case.id().clone(), case.input().into(), case.target().clone());
    let process =
        command.spawn(format!("{}\n", json!({"case": row, "answer": answer, "data": data})));
    let ended =
        tokio::time::timeout(TIMEOUT, process.map_err(|error| error.to_string())?.output()).await;
    let output = ended
        .map_err(|_| "the scorer took over 300 seconds".to_owned())?
        .map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(format!(
            "the scorer ended with {}: {}",
            output.status,
            excerpt(output.stderr.trim(), 500)
        ));
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    let last = printed.trim().lines().next_back().unwrap_or_default().trim();
    last.parse().map_err(|_| {
        format!(
            "the scorer printed `{}`; have its last line be a number from 0 to 1",
            excerpt(last, 100)
        )
    })
}
