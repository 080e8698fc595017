//! What came of one case.

use folkmoot_core::{Spend, Status};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

/// How a case's run ended, as far as a score is concerned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// It completed.
    Answered,
    /// It used up a cap of its own, and is scored on what it gave.
    Capped,
    /// The arm itself failed, as at a step limit or with a malformed answer. That scores 0.
    Failed,
    /// A provider or the system failed. That says nothing of the arm, and so is not scored.
    Outage,
    /// The job stopped first, or the run waits for a response. It is not scored.
    #[serde(other)]
    Unfinished,
}

/// One arm's run on one case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// The case's id.
    pub id: Value,
    /// The arm.
    pub arm: String,
    /// Which of the repeats it is, from 1.
    pub repeat: u32,
    /// Its run; `None` if that never started.
    pub run_id: Option<String>,
    /// How that ended.
    pub status: Status,
    /// What that means for a score.
    pub ending: Ending,
    /// The answer, or the best that there was.
    pub output: String,
    /// The answer as JSON, if it is typed.
    pub data: Option<Value>,
    /// Why the run did not complete.
    pub error: Option<String>,
    /// All that the run was charged.
    pub spend: Spend,
    /// Its score, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// Why the scorer gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score_error: Option<String>,
    /// What another job knows the case by.
    pub(crate) key: String,
}

impl CaseResult {
    /// Whether the arm has had its chance, so that there is something to score.
    pub(crate) fn is_scorable(&self) -> bool {
        matches!(self.ending, Ending::Answered | Ending::Capped | Ending::Failed)
    }

    /// The line that `folkmoot batch` writes. With `is_scored`, it has what an eval adds.
    #[doc(hidden)]
    pub fn line(&self, is_scored: bool) -> Value {
        let Self { id, status, output, data, run_id, error, .. } = self;
        let mut line = json!({
            "id": id, "status": status, "output": output, "data": data, "run_id": run_id, "usage": self.spend.report(), "error": error,
        });
        let scored = [
            ("arm", json!(self.arm)),
            ("repeat", json!(self.repeat)),
            ("score", json!(self.score)),
            ("score_error", json!(self.score_error)),
        ];
        scored.into_iter().filter(|_| is_scored).for_each(|(key, value)| line[key] = value);
        line
    }
}

pub(crate) fn as_usage<S: Serializer>(spend: &Spend, serializer: S) -> Result<S::Ok, S::Error> {
    spend.report().serialize(serializer)
}
