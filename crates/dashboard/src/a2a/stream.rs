//! A task's changes as server-sent events. The task goes on when its client leaves.

use a2a::{StreamResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatusUpdateEvent};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use folkmoot::app::{Ticket, Update};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::methods::Agent;
use super::{success, task};

struct Follower {
    agent: Agent,
    task: Task,
    ticket: Option<Ticket>,
    /// The answer, as far as it has been sent.
    sent: String,
}

pub(super) fn follow(agent: Agent, mut task: Task, request_id: Value) -> Response {
    // A quick run may have ended already, and its client still expects the usual events.
    if task.status.state.is_terminal() {
        (task.status.state, task.status.message, task.artifacts) = (TaskState::Working, None, None);
    }
    let (first, ticket) = (StreamResponse::Task(task.clone()), agent.app.service.follow(&task.id));
    let follower = Follower { agent, task, ticket, sent: String::new() };
    let rest = stream::unfold(Some(follower), async |follower| {
        let mut follower = follower?;
        Some(match follower.next_text().await {
            Some(event) => (vec![event], Some(follower)),
            None => (follower.ending().await, None),
        })
    });
    let events = stream::iter([first]).chain(rest.flat_map(stream::iter));
    let events = events.map(move |event| Event::default().json_data(success(&request_id, event)));
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default()))
        .into_response()
}

impl Follower {
    async fn next_text(&mut self) -> Option<StreamResponse> {
        let text = match self.ticket.as_mut()?.next().await {
            Update::More(text) => text,
            Update::Anew(text) => {
                self.sent.clear();
                text
            }
            Update::End(_) => return None,
        };
        Some(self.chunk(text, false))
    }

    /// A server that stops only ends the stream, since the next one goes on with the task.
    async fn ending(mut self) -> Vec<StreamResponse> {
        let ended = self.agent.settled(&self.task.id).await.ok();
        let Some(task) = ended.filter(|task| task.status.state != TaskState::Working) else {
            return Vec::new();
        };
        let answer =
            task.artifacts.iter().flatten().flat_map(|it| &it.parts).find_map(a2a::Part::as_text);
        let last_chunk = answer.map(|answer| {
            if !answer.starts_with(&self.sent) {
                self.sent.clear();
            }
            self.chunk(answer[self.sent.len()..].to_owned(), true)
        });
        let Task { id: task_id, context_id, status, metadata, .. } = task;
        let status = StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id,
            context_id,
            status,
            metadata,
        });
        last_chunk.into_iter().chain([status]).collect()
    }

    fn chunk(&mut self, text: String, is_last: bool) -> StreamResponse {
        let append = Some(!self.sent.is_empty());
        self.sent.push_str(&text);
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: self.task.id.clone(),
            context_id: self.task.context_id.clone(),
            artifact: task::answer(text),
            append,
            last_chunk: Some(is_last),
            metadata: None,
        })
    }
}
