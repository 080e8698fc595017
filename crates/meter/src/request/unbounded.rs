//! What makes a request cost more than its input and its output limit.

use folkmoot_providers::http::Api;
use serde_json::Value;

use super::{field, list, text};

/// Fields that set another output limit or model, or start work of which the reply tells too late.
const FIELDS: &[&str] = &[
    "audio",
    "background",
    "best_of",
    "cachedContent",
    "container",
    "fallbacks",
    "max_new_tokens",
    "mcp_servers",
    "models",
    "n_cmpl",
    "n_predict",
    "num_predict",
    "plugins",
    "prediction",
    "prompt",
    "search_parameters",
    "web_search_options",
];
/// The starts of the types of tools that the client runs itself.
const CLIENT_TOOLS: &[&str] = &[
    "apply_patch",
    "bash_",
    "computer",
    "custom",
    "function",
    "local_shell",
    "memory_",
    "namespace",
    "text_editor_",
];
const GEMINI_CLIENT_TOOLS: &[&str] =
    &["functionDeclarations", "function_declarations", "computerUse", "computer_use"];
/// Service tiers and speeds that cost no more than the listed price.
const USUAL_RATES: &[&str] = &["", "auto", "default", "flex", "standard", "standard_only"];

/// The first part of `body` whose cost has no bound, as words that follow "the cost of".
pub(crate) fn unbounded_part(api: Api, model: &str, body: &Value) -> Option<String> {
    let is_set = |value: &Value| {
        !matches!(value, Value::Null | Value::Bool(false)) && !list(value).is_empty()
    };
    if let Some(name) = FIELDS.iter().find(|name| is_set(field(body, name))) {
        return Some(format!("the field `{name}`"));
    }
    if let Some(tool) = list(&body["tools"]).iter().find_map(|tool| server_tool(api, tool)) {
        return Some(format!("the tool `{tool}`, which the provider runs and bills apart,"));
    }
    if ["-search", "deep-research", ":online"].iter().any(|word| model.contains(word)) {
        return Some(format!("`{model}`, whose searches are billed apart,"));
    }
    for name in ["serviceTier", "speed"] {
        let rate = text(field(body, name));
        if !USUAL_RATES.contains(&&*rate.to_ascii_lowercase()) {
            return Some(format!("the dearer service `{rate}`"));
        }
    }
    let kinds = [&body["modalities"], field(field(body, "generationConfig"), "responseModalities")];
    if kinds.into_iter().flat_map(list).any(|kind| !text(kind).eq_ignore_ascii_case("text")) {
        return Some("output other than text".to_owned());
    }
    let edits = body["context_management"].get("edits").unwrap_or(&body["context_management"]);
    if list(edits).iter().any(|edit| text(&edit["type"]).starts_with("compact")) {
        return Some("compaction by the provider".to_owned());
    }
    (body["reasoning"]["mode"] == "pro").then(|| "the reasoning mode `pro`".to_owned())
}

fn server_tool(api: Api, tool: &Value) -> Option<&str> {
    if api == Api::Gemini {
        let mut kinds =
            tool.as_object()?.iter().filter(|(_, it)| !it.is_null()).map(|(kind, _)| kind.as_str());
        return kinds.find(|kind| !GEMINI_CLIENT_TOOLS.contains(kind));
    }
    let kind = tool["type"].as_str()?;
    let is_clients = match kind {
        "shell" => matches!(text(&tool["environment"]["type"]), "" | "local"),
        "tool_search" => tool["execution"] == "client",
        _ => CLIENT_TOOLS.iter().any(|start| kind.starts_with(start)),
    };
    (!is_clients).then_some(kind)
}
