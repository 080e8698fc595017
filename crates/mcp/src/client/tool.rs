//! One of a server's tools.

use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::{Tool, ToolContext, ToolError, ToolSpec, async_trait};
use rmcp::model::{self, CallToolRequestParams, CallToolResponse};
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};

use super::remote::{Remote, redacted};
use super::{McpServer, result};

/// Lets the tool's own time-out, which names the server, come before the runtime's.
const HEAD_START: Duration = Duration::from_secs(5);

pub(super) struct McpTool {
    spec: ToolSpec,
    /// What the server calls it.
    name: String,
    peer: Peer<RoleClient>,
    remote: Arc<Remote>,
    timeout: Duration,
}

impl McpTool {
    pub(super) fn new(
        tool: model::Tool,
        server: &McpServer,
        peer: Peer<RoleClient>,
        remote: Arc<Remote>,
    ) -> Self {
        let (name, timeout) = (tool.name.into_owned(), server.call_timeout);
        let mut schema = Arc::unwrap_or_clone(tool.input_schema);
        // Servers leave these out for a tool without arguments, and some models' APIs insist.
        schema.entry("type").or_insert_with(|| json!("object"));
        schema.entry("properties").or_insert_with(|| json!({}));
        let description = tool.description.unwrap_or_default();
        let hints = tool.annotations.unwrap_or_default();
        let spec =
            ToolSpec::new(format!("{}{name}", server.prefix), description, Value::Object(schema))
                .read_only(hints.read_only_hint == Some(true))
                .safe_to_repeat([hints.read_only_hint, hints.idempotent_hint].contains(&Some(true)))
                .timeout(timeout.saturating_add(HEAD_START));
        Self { spec, name, peer, remote, timeout }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let Value::Object(arguments) = arguments else {
            return Err(ToolError::new("The arguments must be a JSON object."));
        };
        let request = CallToolRequestParams::new(self.name.clone()).with_arguments(arguments);
        // When this future is dropped, `rmcp` tells the server that the call is cancelled.
        let answer = tokio::time::timeout(self.timeout, self.peer.call_tool_once(request)).await;
        let problem = match answer {
            Ok(Ok(CallToolResponse::Complete(answer))) => {
                let keys = self.remote.keys.iter().chain(context.secrets());
                let (is_error, name) = (answer.is_error, self.spec.name.clone());
                // Measuring an image or a PDF blocks.
                let read = tokio::task::spawn_blocking(move || result::read(&answer, &name));
                let (text, media) = read.await?;
                media.into_iter().for_each(|media| context.attach(media));
                let text = result::cut(redacted(&text, keys));
                return match is_error {
                    Some(true) if text.is_empty() => Err(ToolError::new("The tool failed.")),
                    Some(true) => Err(ToolError::new(text)),
                    _ => Ok(text),
                };
            }
            Ok(Ok(_)) => "asks for further input or polling, which is not supported".to_owned(),
            Ok(Err(error)) => format!("gave no result: {}", self.remote.why_no_answer(&error)),
            Err(_) => {
                format!("gave no result within {:?}, so the call was cancelled", self.timeout)
            }
        };
        Err(ToolError::new(self.remote.report(&problem, context.secrets())))
    }
}
