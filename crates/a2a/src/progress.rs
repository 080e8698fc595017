//! What a foreign agent has said of one task so far.

use a2a::{Artifact, Part, PartContent, StreamResponse, TaskState, TaskStatus};

/// The most text that one turn may give.
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) task_id: Option<String>,
    pub(crate) context_id: Option<String>,
    status: Option<TaskStatus>,
    /// The text of each artifact, by its id.
    artifacts: Vec<(String, String)>,
    /// The question that has been answered, which the task may go on showing for a moment.
    pub(crate) answered: Option<String>,
}

/// Where a task stands.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Working,
    Asks { id: String, text: String },
    Answered(String),
    Failed(String),
}

impl Progress {
    pub(crate) fn apply(&mut self, event: StreamResponse) {
        let (task_id, context_id) = match event {
            StreamResponse::Message(message) => {
                let context_id = message.context_id.clone().unwrap_or_default();
                let (state, message) = (TaskState::Completed, Some(message));
                self.status = Some(TaskStatus { state, message, timestamp: None });
                (String::new(), context_id)
            }
            StreamResponse::Task(task) => {
                task.artifacts.into_iter().flatten().for_each(|it| self.add(it, false));
                self.status = Some(task.status);
                (task.id, task.context_id)
            }
            StreamResponse::StatusUpdate(update) => {
                self.status = Some(update.status);
                (update.task_id, update.context_id)
            }
            StreamResponse::ArtifactUpdate(update) => {
                self.add(update.artifact, update.append == Some(true));
                (update.task_id, update.context_id)
            }
        };
        for (known, told) in [(&mut self.task_id, task_id), (&mut self.context_id, context_id)] {
            *known = Some(told).filter(|id| !id.is_empty()).or(known.take());
        }
    }

    fn add(&mut self, artifact: Artifact, is_appended: bool) {
        // A streamed artifact keeps its chunks as parts, which may end within a word.
        let text = texts(&artifact.parts).concat();
        match self.artifacts.iter_mut().find(|(id, _)| *id == artifact.artifact_id) {
            Some((_, known)) if is_appended => known.push_str(&text),
            Some((_, known)) => *known = text,
            None => self.artifacts.push((artifact.artifact_id, text)),
        }
    }

    /// The text of its artifacts.
    pub(crate) fn text(&self) -> String {
        self.artifacts.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    pub(crate) fn standing(&self) -> Standing {
        if self.artifacts.iter().map(|(_, text)| text.len()).sum::<usize>() > MAX_BYTES {
            return Standing::Failed("its answer is over 32 MiB".to_owned());
        }
        let Some(TaskStatus { state, message, timestamp }) = &self.status else {
            return Standing::Working;
        };
        let said = message.as_ref().map(|it| texts(&it.parts).join("\n")).unwrap_or_default();
        let failed = |how| {
            Standing::Failed(format!("{how}. {said}").trim_end_matches(['.', ' ']).to_owned())
        };
        match state {
            TaskState::Completed if self.artifacts.is_empty() => Standing::Answered(said),
            TaskState::Completed => Standing::Answered(self.text()),
            TaskState::InputRequired => {
                let id = message.as_ref().map(|it| it.message_id.clone());
                let id = id.or(timestamp.map(|it| it.to_rfc3339())).unwrap_or_default();
                if self.answered.as_ref() == Some(&id) {
                    Standing::Working
                } else {
                    Standing::Asks { id, text: said }
                }
            }
            TaskState::AuthRequired => failed("it needs credentials, which go in `headers_env`"),
            TaskState::Failed => failed("its task failed"),
            TaskState::Rejected => failed("it rejected the task"),
            TaskState::Canceled => failed("its task was cancelled"),
            TaskState::Unspecified | TaskState::Submitted | TaskState::Working => Standing::Working,
        }
    }
}

fn texts(parts: &[Part]) -> Vec<String> {
    let text = |part: &Part| match &part.content {
        PartContent::Text(text) => text.clone(),
        PartContent::Data(data) => data.to_string(),
        PartContent::Url(url) => url.clone(),
        PartContent::Raw(bytes) => {
            format!(
                "[{}, {} bytes, left out]",
                part.filename.as_deref().unwrap_or("a file"),
                bytes.len()
            )
        }
    };
    parts.iter().map(text).collect()
}
