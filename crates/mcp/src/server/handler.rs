//! Answers a host's requests.

use std::panic::AssertUnwindSafe;

use folkmoot_core::text::{excerpt, suggest};
use futures::FutureExt;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, JsonObject,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, Receiver};
use tokio_util::sync::CancellationToken;

use super::names::tool_names;
use super::{Call, Finished, Progress, Teams};

const PROGRESS_BACKLOG: usize = 1_024;

type Context = RequestContext<RoleServer>;

pub(super) struct Handler<T> {
    teams: T,
    tools: Vec<Tool>,
    gone: CancellationToken,
}

impl<T: Teams> Handler<T> {
    pub(super) fn new(teams: T, gone: CancellationToken) -> Self {
        let offers = teams.offers();
        let names = tool_names(&offers.iter().map(|offer| &*offer.name).collect::<Vec<_>>());
        let tools = offers.into_iter().zip(names).map(|(offer, name)| {
            Tool::new(name, offer.description, input_schema()).with_title(offer.name)
        });
        Self { teams, tools: tools.collect(), gone }
    }

    async fn run(&self, offer: usize, request: String, context: &Context) -> Finished {
        let (progress, reports) = mpsc::channel(PROGRESS_BACKLOG);
        let (cancel, done) = (self.gone.child_token(), CancellationToken::new());
        let call = Call { offer, request, progress: Progress(progress), cancel: cancel.clone() };
        let running = async {
            let run = self.teams.run(call);
            // After a panic the caller would otherwise wait for ever.
            let mut run = AssertUnwindSafe(run).catch_unwind();
            let finished = tokio::select! {
                finished = &mut run => finished,
                () = context.ct.cancelled() => {
                    cancel.cancel();
                    run.await
                }
            };
            done.cancel();
            finished.unwrap_or_else(|_| {
                Finished::error("The team crashed; the server's stderr says why.")
            })
        };
        tokio::join!(running, forward(reports, &done, context)).0
    }
}

/// Sends reports one at a time, which keeps their order, until the last from before `done`.
async fn forward(mut reports: Receiver<String>, done: &CancellationToken, context: &Context) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let mut count = 0.0;
    loop {
        let message = tokio::select! {
            biased;
            () = done.cancelled() => {
                reports.close();
                reports.recv().await
            }
            message = reports.recv() => message,
        };
        let Some(message) = message else { return };
        count += 1.0;
        let report = ProgressNotificationParam::new(token.clone(), count).with_message(message);
        if context.peer.notify_progress(report).await.is_err() {
            return;
        }
    }
}

impl<T: Teams> ServerHandler for Handler<T> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(crate::implementation())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult {
            tools: self.tools.clone(),
            ttl_ms: Some(0),
            cache_scope: Some(CacheScope::Private),
            ..ListToolsResult::default()
        })
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(offer) = self.tools.iter().position(|tool| tool.name == call.name) else {
            let hint = suggest(&call.name, self.tools.iter().map(|tool| &*tool.name));
            let problem = format!("no tool is called `{}`; {hint}", excerpt(&call.name, 200));
            return Err(ErrorData::invalid_params(problem, None));
        };
        let finished = match call.arguments.and_then(|mut arguments| arguments.remove("request")) {
            Some(Value::String(request)) if !request.trim().is_empty() => {
                self.run(offer, request, &context).await
            }
            // As a result and not a protocol error, this reaches the model that can mend it.
            _ => Finished::error("Give `request`: a string that says what the team is to do."),
        };
        let mut result = CallToolResult::success(vec![ContentBlock::text(finished.text)]);
        result.is_error = Some(finished.is_error);
        result.structured_content = match finished.structured {
            Value::Null => None,
            object @ Value::Object(_) => Some(object),
            other => Some(json!({"result": other})),
        };
        Ok(CallToolResponse::Complete(result))
    }
}

fn input_schema() -> JsonObject {
    let description = "The question or task, with all that the team needs to know.";
    let properties = json!({"request": {"type": "string", "description": description}});
    let fields =
        [("type", json!("object")), ("properties", properties), ("required", json!(["request"]))];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
