//! The `tracing` spans of a run, named by the OpenTelemetry conventions for generative AI.

use folkmoot_core::event::ModelReplied;
use folkmoot_core::{Error, Finish, Message, Part, Request, Role, ToolCall, ToolResult};
use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Span, info_span};

pub(crate) fn run(run_id: &str, name: Option<&str>) -> Span {
    info_span!(
        "invoke_workflow",
        otel.name = format!("invoke_workflow {}", name.unwrap_or_default()).trim_end(),
        gen_ai.operation.name = "invoke_workflow",
        gen_ai.agent.name = name,
        gen_ai.workflow.name = name,
        folkmoot.run.id = run_id,
    )
}

pub(crate) fn turn(parent: &Span, run_id: &str, agent: &str, turn: u32) -> Span {
    info_span!(
        parent: parent,
        "invoke_agent",
        otel.name = format!("invoke_agent {agent}"),
        otel.status_code = Empty,
        error.type = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = agent,
        gen_ai.conversation.id = run_id,
        folkmoot.turn = i64::from(turn),
    )
}

pub(crate) fn attempt(model_id: &str, request: &Request<'_>, with_content: bool) -> Span {
    let (provider, model) = model_id.split_once('/').unwrap_or((model_id, model_id));
    let provider = match provider {
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        other => other,
    };
    info_span!(
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        otel.status_code = Empty,
        error.type = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider,
        gen_ai.agent.name = request.agent,
        gen_ai.request.model = model,
        gen_ai.request.max_tokens = integer(request.max_output_tokens),
        gen_ai.request.temperature = request.temperature,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        gen_ai.system_instructions =
            with_content.then(|| json!([{"type": "text", "content": request.system}]).to_string()),
        gen_ai.input.messages =
            with_content.then(|| conversation(request.messages)),
        gen_ai.output.messages = Empty,
        folkmoot.finish = Empty,
    )
}

pub(crate) fn replied(span: &Span, replied: &ModelReplied, with_content: bool) {
    if span.is_disabled() {
        return;
    }
    let usage = replied.charge.usage;
    span.record("gen_ai.usage.input_tokens", integer(usage.input_tokens));
    span.record("gen_ai.usage.output_tokens", integer(usage.output_tokens));
    span.record("gen_ai.usage.cache_read.input_tokens", integer(usage.cached_input_tokens));
    span.record("gen_ai.usage.cache_creation.input_tokens", integer(usage.cache_write_tokens));
    span.record("gen_ai.usage.reasoning.output_tokens", integer(usage.reasoning_tokens));
    let finish = match replied.finish {
        Finish::Truncated => "length",
        Finish::Refused => "content_filter",
        _ if replied.message.tool_calls().next().is_some() => "tool_call",
        _ => "stop",
    };
    span.record("folkmoot.finish", finish);
    if with_content {
        span.record("gen_ai.output.messages", json!([message(&replied.message)]).to_string());
    }
}

pub(crate) fn tool(run_id: &str, agent: &str, call: &ToolCall, with_content: bool) -> Span {
    info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {}", call.name),
        otel.status_code = Empty,
        error.type = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.agent.name = agent,
        gen_ai.conversation.id = run_id,
        gen_ai.tool.type = "function",
        gen_ai.tool.name = call.name,
        gen_ai.tool.call.id = call.id,
        gen_ai.tool.call.arguments = with_content.then_some(call.arguments.as_str()),
        gen_ai.tool.call.result = Empty,
    )
}

pub(crate) fn tool_finished(span: &Span, result: &ToolResult, with_content: bool) {
    if result.is_error {
        mark_failed(span, "tool_error");
    } else if with_content {
        span.record("gen_ai.tool.call.result", result.content.as_str());
    }
}

/// Records the kind of error only: its message may quote a prompt or a reply.
pub(crate) fn failed(span: &Span, error: &Error) {
    let kind = match error {
        Error::Model(error) => json!(error.kind()),
        other => json!(other)["cause"].take(),
    };
    mark_failed(span, kind.as_str().unwrap_or("_OTHER"));
}

fn mark_failed(span: &Span, kind: &str) {
    span.record("otel.status_code", "error");
    span.record("error.type", kind);
}

/// Exporters turn an unsigned number into a string.
fn integer(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

fn conversation(messages: &[Message]) -> String {
    Value::from_iter(messages.iter().map(message)).to_string()
}

fn message(message: &Message) -> Value {
    let role = match message.role() {
        Role::Assistant => "assistant",
        Role::Tool => "tool",
        _ => "user",
    };
    let parts = message.parts().iter().filter_map(|part| match part {
        Part::Text(text) | Part::Refusal(text) => Some(json!({"type": "text", "content": text})),
        Part::Reasoning(text) => Some(json!({"type": "reasoning", "content": text})),
        Part::ToolCall(call) => Some(
            json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}),
        ),
        Part::ToolResult(result) => Some(
            json!({"type": "tool_call_response", "id": result.call_id, "response": result.described()}),
        ),
        Part::Media(media) => Some(json!({"type": "text", "content": format!("[{media}]")})),
        _ => None,
    });
    json!({"role": role, "parts": Value::from_iter(parts)})
}
