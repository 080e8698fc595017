//! A run as a task. All of it is read from the trace, so it is the same after a restart.

use a2a::{Artifact, Message, Part, Role, Task, TaskState, TaskStatus};
use folkmoot::app::{RunRow, UsageReport, short_digest};
use folkmoot::approval::Question;
use folkmoot::trace::Trace;
use serde_json::json;

use crate::problem::Result;

const ANSWER: &str = "answer";

/// The states of runs that a task's state stands for.
pub(super) fn run_states(state: &TaskState) -> &'static [&'static str] {
    match state {
        TaskState::Working => &["running"],
        TaskState::InputRequired => &["waiting"],
        TaskState::Completed => &["completed"],
        TaskState::Canceled => &["cancelled"],
        TaskState::Failed => &["failed", "budget_exhausted", "interrupted"],
        TaskState::Unspecified => &[],
        TaskState::Submitted | TaskState::Rejected | TaskState::AuthRequired => &["none"],
    }
}

/// The question that a task's next message responds to.
pub(super) fn open_question(run: &RunRow) -> Option<&Question> {
    run.questions.iter().find(|it| !it.is_permission).or(run.questions.first())
}

pub(super) fn answer(text: String) -> Artifact {
    let (artifact_id, name) = (ANSWER.to_owned(), Some(ANSWER.to_owned()));
    Artifact {
        artifact_id,
        name,
        description: None,
        parts: vec![Part::text(text)],
        metadata: None,
        extensions: None,
    }
}

/// It blocks. `is_seen_through` says that a server is at work on the run, or will be.
pub(super) fn of(run: &RunRow, context_id: String, is_seen_through: bool) -> Result<Task> {
    let overview = Trace::open(&run.path)?.overview()?;
    let (output, error) = overview.finished.map(|end| (end.output, end.error)).unwrap_or_default();
    let states =
        [TaskState::Working, TaskState::InputRequired, TaskState::Completed, TaskState::Canceled];
    let state = states.into_iter().find(|it| run_states(it).contains(&run.state.as_str()));
    let state =
        if is_seen_through { TaskState::Working } else { state.unwrap_or(TaskState::Failed) };
    let message = |role, name: &str, text: &str| Message {
        message_id: short_digest(&format!("{} {name}", run.id)),
        task_id: Some(run.id.clone()),
        context_id: Some(context_id.clone()),
        ..Message::new(role, vec![Part::text(text)])
    };
    let said = match (&state, open_question(run)) {
        (TaskState::InputRequired, Some(question)) if question.is_permission => Some(message(
            Role::Agent,
            &question.id,
            &format!("{question}. The server's operator must approve this."),
        )),
        (TaskState::InputRequired, Some(question)) => {
            Some(message(Role::Agent, &question.id, &question.text))
        }
        (TaskState::Failed, _) => {
            Some(message(Role::Agent, "error", error.as_deref().unwrap_or("its process died")))
        }
        _ => None,
    };
    let output = output.filter(|text| state.is_terminal() && !text.is_empty());
    let request = overview.started.input["team_run"]["request"].as_str().unwrap_or_default();
    let timestamp = std::time::UNIX_EPOCH + std::time::Duration::from_millis(run.updated_unix_ms);
    Ok(Task {
        id: run.id.clone(),
        status: TaskStatus { state, message: said, timestamp: Some(timestamp.into()) },
        artifacts: output.map(|text| vec![answer(text)]),
        history: Some(vec![message(Role::User, "request", request)]),
        metadata: Some([("usage".to_owned(), json!(UsageReport::from(run.spent)))].into()),
        context_id,
    })
}
