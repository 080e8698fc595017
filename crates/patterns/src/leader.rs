//! A leader hands out tasks, the workers do them at once, and the leader joins the results.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Result};
use folkmoot_runtime::{Answer, Session};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::transcript::{self, Entry};

const MAX_TASKS: usize = 32;

/// One task, and what came of it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Assignment {
    /// Who was given it.
    pub worker: String,
    /// What they were asked.
    pub task: String,
    /// Their answer, or their model's failure.
    pub result: Result<Answer>,
}

/// The workers' results, and the leader's answer from them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Led {
    /// The tasks, in the leader's order.
    pub assignments: Vec<Assignment>,
    /// The leader's answer.
    pub answer: Answer,
}

#[derive(Deserialize)]
struct Split {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct Task {
    worker: String,
    task: String,
}

/// Has `leader` split `goal` into at most 32 tasks, runs them at once on `workers`, and has the
/// leader answer from the results. It is told of a worker that failed. Safe to cancel.
///
/// To let a leader decide for itself when to fan out, give it sub-agents instead.
pub async fn lead_workers(leader: &Session, workers: &[Session], goal: &str) -> Result<Led> {
    if workers.is_empty() {
        return Err(Error::Invalid(format!(
            "`{}` has no workers to lead; give it one",
            leader.name()
        )));
    }
    let names: Vec<&str> = workers.iter().map(Session::name).collect();
    let task = json!({
        "type": "object",
        "properties": {"worker": {"type": "string", "enum": names}, "task": {"type": "string"}},
        "required": ["worker", "task"],
    });
    let tasks = json!({"type": "array", "items": task, "minItems": 1, "maxItems": MAX_TASKS});
    let schema = json!({"type": "object", "properties": {"tasks": tasks}, "required": ["tasks"]});
    let question =
        format!("Split this goal into tasks that your workers can do at the same time:\n{goal}");
    let known = workers.to_vec();
    let tasks = leader
        .keyed("leader/split", &(goal, &names))
        .extract_with(question, OutputSchema::new("tasks", schema), move |json| read(json, &known))
        .await?;

    let results = join_all(tasks.iter().map(|(worker, task)| worker.send(task))).await;
    let mut reports = Vec::new();
    let mut assignments = Vec::new();
    for ((worker, task), result) in tasks.into_iter().zip(results) {
        let said = match &result {
            Ok(answer) => answer.to_string(),
            Err(error) if error.is_agents_own() => format!("It failed: {error}"),
            Err(error) => return Err(error.clone()),
        };
        reports.push(Entry::new(format!("{}, on: {task}", worker.name()), said));
        assignments.push(Assignment { worker: worker.name().to_owned(), task, result });
    }
    let said: Vec<_> =
        assignments.iter().map(|it| it.result.as_ref().map(Answer::text).ok()).collect();
    let answer = leader
        .keyed("leader/answer", &(goal, said))
        .send(transcript::prompt(
            "Your workers are done.",
            &reports,
            "Now answer the goal, in prose.",
        ))
        .await?;
    Ok(Led { assignments, answer })
}

fn read(json: Value, workers: &[Session]) -> Result<Vec<(Session, String)>, String> {
    let Split { tasks } = serde_json::from_value(json).map_err(|error| error.to_string())?;
    if !(1..=MAX_TASKS).contains(&tasks.len()) {
        return Err(format!("give 1 to {MAX_TASKS} tasks"));
    }
    let assign =
        |Task { worker, task }| match workers.iter().find(|session| session.name() == worker) {
            Some(session) => Ok((session.clone(), task)),
            None => Err(format!(
                "`{worker}` is no worker; {}",
                suggest(&worker, workers.iter().map(Session::name))
            )),
        };
    tasks.into_iter().map(assign).collect()
}
