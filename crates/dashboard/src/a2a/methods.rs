//! What A2A's methods do.

use std::sync::Arc;
use std::time::Duration;

use a2a::{
    CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse, Message, PartContent,
    SendMessageRequest, SubscribeToTaskRequest, Task, TaskState,
};
use folkmoot::app::{Attendance, History, RunFilter, RunRow, TeamFile, Ticket};
use folkmoot::approval::Response;
use folkmoot::trace::Trace;

use super::{
    CANNOT_CANCEL, INVALID_PARAMS, RpcResult, UNKNOWN_TASK, UNSUPPORTED, WRONG_CONTENT, failure,
    no_push, task,
};
use crate::api::App;
use crate::caller::Caller;
use crate::problem::blocking;
use crate::submission::{Content, Submission};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const MAX_PAGE: i32 = 100;

/// One team, as one caller sees it.
pub(super) struct Agent {
    pub(super) app: Arc<App>,
    pub(super) caller: Caller,
    pub(super) team_id: String,
    pub(super) team: TeamFile,
}

impl Agent {
    pub(super) async fn send(&self, request: SendMessageRequest) -> RpcResult<Task> {
        let SendMessageRequest { message, configuration, metadata, .. } = request;
        if configuration.is_some_and(|it| it.task_push_notification_config.is_some()) {
            return Err(no_push());
        }
        let (content, named) =
            (content_of(&message)?, |id: &Option<String>| id.clone().filter(|id| !id.is_empty()));
        let ticket = match (named(&message.task_id), named(&message.context_id)) {
            (Some(id), context) => self.respond(&id, context, content).await?,
            (None, context) => {
                let labels = [&metadata, &message.metadata]
                    .into_iter()
                    .find_map(|it| it.as_ref()?.get("labels").cloned());
                let labels = labels.map(super::parse).transpose()?.unwrap_or_default();
                let thread = Some(self.thread_of(&context.unwrap_or_else(a2a::new_context_id)));
                let (app, submission) = (&self.app, Submission { content, thread, labels });
                let place = (app.service.reserve()?, Attendance::Durable);
                app.submit(
                    (&self.caller, self.team.clone()),
                    submission,
                    app.service.launcher(),
                    place,
                )
                .await?
            }
        };
        self.app.service.recorded(&ticket).await;
        self.task(ticket.id()).await
    }

    pub(super) async fn send_and_wait(&self, request: SendMessageRequest) -> RpcResult<Task> {
        let configuration = request.configuration.as_ref();
        let (is_at_once, history) =
            configuration.map(|it| (it.return_immediately, it.history_length)).unwrap_or_default();
        let task = self.send(request).await?;
        Ok(trimmed(
            if is_at_once == Some(true) { task } else { self.settled(&task.id).await? },
            history,
        ))
    }

    async fn respond(
        &self,
        id: &str,
        context: Option<String>,
        content: Content,
    ) -> RpcResult<Ticket> {
        let (run, own_context) = self.run(id).await?;
        if context.is_some_and(|context| context != own_context) {
            return Err(failure(
                INVALID_PARAMS,
                "the task is in another context; leave `contextId` out",
            ));
        }
        let response = match task::open_question(&run).filter(|_| run.is_waiting()) {
            Some(question) if !question.is_permission => {
                Response::Text(content.into_message().text().into_owned())
            }
            Some(_) => {
                return Err(failure(
                    UNSUPPORTED,
                    "only the server's operator can approve this, in the dashboard or with `folkmoot resume`",
                ));
            }
            None => {
                return Err(failure(
                    UNSUPPORTED,
                    "this task asks nothing; send a follow-up with its `contextId` and no `taskId`",
                ));
            }
        };
        let (service, trace) =
            (&self.app.service, Trace::open(&run.path).map_err(folkmoot::app::AppError::from)?);
        let place = (service.reserve()?, Attendance::Durable);
        Ok(service
            .launch(place, service.launcher().respond(response), |it| it.resume(&trace, None))
            .await?)
    }

    pub(super) async fn get(&self, request: GetTaskRequest) -> RpcResult<Task> {
        Ok(trimmed(self.task(&request.id).await?, request.history_length))
    }

    pub(super) async fn subscribe(&self, request: SubscribeToTaskRequest) -> RpcResult<Task> {
        let task =
            Some(self.task(&request.id).await?).filter(|task| !task.status.state.is_terminal());
        task.ok_or_else(|| failure(UNSUPPORTED, "this task has ended; `GetTask` gives it"))
    }

    pub(super) async fn cancel(
        &self,
        CancelTaskRequest { id, .. }: CancelTaskRequest,
    ) -> RpcResult<Task> {
        if self.task(&id).await?.status.state.is_terminal() {
            return Err(failure(CANNOT_CANCEL, "this task has ended"));
        }
        match self.app.service.follow(&id) {
            Some(mut ticket) => {
                ticket.cancel();
                ticket.finished().await;
            }
            // It may have ended meanwhile, which the task then shows.
            None => drop(self.app.config().cancel_run(&self.app.trace(&id).await?, false).await),
        }
        self.app.service.give_up(&id);
        self.task(&id).await
    }

    pub(super) async fn list(&self, request: ListTasksRequest) -> RpcResult<ListTasksResponse> {
        let page_size = request.page_size.unwrap_or(50);
        let offset =
            request.page_token.filter(|it| !it.is_empty()).map_or(Some(0), |it| it.parse().ok());
        let Some(offset) = offset.filter(|_| (1..=MAX_PAGE).contains(&page_size)) else {
            return Err(failure(
                INVALID_PARAMS,
                "give a `pageSize` of 1 to 100, and a `pageToken` from an earlier page",
            ));
        };
        let context = request.context_id.filter(|it| !it.is_empty());
        let filter = RunFilter {
            thread_prefix: Some(self.caller.scoped(&self.thread_of(""))),
            thread: context.map(|context| self.caller.scoped(&self.thread_of(&context))),
            states: request
                .status
                .iter()
                .flat_map(task::run_states)
                .map(|it| (*it).to_owned())
                .collect(),
            written_since: request
                .status_timestamp_after
                .map(|it| it.timestamp_millis().max(0).unsigned_abs()),
            is_by_last_write: true,
            offset,
            limit: Some(page_size.unsigned_abs().into()),
            ..RunFilter::default()
        };
        let history = self.app.config().history();
        let page = blocking(move || Ok(history.runs(&filter)?)).await?;
        let mut tasks = Vec::new();
        for row in &page.rows {
            let mut task = trimmed(self.task(&row.id).await?, request.history_length);
            task.artifacts = task.artifacts.filter(|_| request.include_artifacts == Some(true));
            tasks.push(task);
        }
        let next = Some(offset + page.rows.len() as u64).filter(|next| *next < page.total);
        let next_page_token = next.map(|it| it.to_string()).unwrap_or_default();
        Ok(ListTasksResponse {
            tasks,
            next_page_token,
            page_size,
            total_size: page.total.try_into().unwrap_or(i32::MAX),
        })
    }

    /// The task once it has ended or asks something, or as it is when this server stops.
    pub(super) async fn settled(&self, id: &str) -> RpcResult<Task> {
        loop {
            if let Some(mut ticket) = self.app.service.follow(id) {
                ticket.finished().await;
            }
            let task = self.task(id).await?;
            if task.status.state != TaskState::Working || self.app.service.is_stopping() {
                return Ok(task);
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn task(&self, id: &str) -> RpcResult<Task> {
        // First, so that a run that is said to have been seen through is read at its end.
        let is_going =
            id.bytes().all(|it| it.is_ascii_hexdigit()) && self.app.service.is_seen_through(id);
        let (run, context) = self.run(id).await?;
        Ok(blocking(move || task::of(&run, context, is_going)).await?)
    }

    /// The run, and the id of its context.
    async fn run(&self, id: &str) -> RpcResult<(RunRow, String)> {
        let trace = self.caller.own_trace(self.app.config(), id).await?;
        let run = blocking(move || Ok(History::row_at(trace.path())?)).await?;
        let prefix = self.caller.scoped(&self.thread_of(""));
        let context = run
            .as_ref()
            .and_then(|run| Some(run.thread.as_ref()?.strip_prefix(&prefix)?.to_owned()));
        run.zip(context).ok_or_else(|| failure(UNKNOWN_TASK, "this agent has no such task"))
    }

    fn thread_of(&self, context: &str) -> String {
        format!("a2a/{}/{context}", self.team_id)
    }
}

fn trimmed(task: Task, history_length: Option<i32>) -> Task {
    Task { history: task.history.filter(|_| history_length != Some(0)), ..task }
}

fn content_of(message: &Message) -> RpcResult<Content> {
    let mut content = Content::default();
    for part in &message.parts {
        let name = part.filename.as_deref();
        let added = match &part.content {
            PartContent::Raw(bytes) => content.add_file(name, bytes),
            PartContent::Url(url) if url.starts_with("data:") => content.add_encoded(name, url),
            PartContent::Url(_) => {
                return Err(failure(
                    WRONG_CONTENT,
                    "this agent fetches nothing; send the file as `raw`",
                ));
            }
            PartContent::Text(text) => {
                content.add_text(text);
                continue;
            }
            PartContent::Data(data) => {
                content.add_text(&data.to_string());
                continue;
            }
        };
        added.map_err(|problem| failure(WRONG_CONTENT, problem.message))?;
    }
    Ok(content)
}
