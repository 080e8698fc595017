//! What some real models refuse. A request for any other name is spared these rules.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::request::{list, text};
use super::rules::{Verdict, each_schema, require};
use super::{Answer, Dialect, FakeRequest};

/// Each model, the efforts that it takes, and whether it reasons unasked.
const MODELS: &[(&str, &str, bool)] = &[
    ("gpt-4o", "", false),
    ("gpt-5.4-mini", "none low medium high xhigh", false),
    ("gpt-5.6", "none low medium high xhigh max", true),
    ("gpt-6.2-sol", "low medium high xhigh max", true),
    ("claude-haiku-4-5", "", false),
    ("claude-haiku-5-5", "low medium high xhigh max", true),
    ("claude-sonnet-5-6", "low medium high xhigh max", true),
    ("gemini-3.8-flash", "LOW MEDIUM HIGH", true),
];

pub(super) fn check(request: &FakeRequest) -> Verdict {
    let FakeRequest { model, json, dialect, .. } = request;
    let Some((_, efforts, unasked)) = MODELS.iter().find(|(name, ..)| name == model) else {
        return Ok(());
    };
    let effort = request.effort.as_deref();
    let is_taken = |effort| efforts.split(' ').any(|it| it == effort);
    require!(effort.is_none_or(is_taken), "{model} does not support the effort {effort:?}");
    let reasons = effort.map_or(*unasked, |effort| effort != "none");
    let has_temperature = json.get("temperature").is_some();
    match dialect {
        Dialect::OpenAiChat | Dialect::OpenAiResponses => {
            require!(!(has_temperature && reasons), "Unsupported parameter: 'temperature'");
            openai(request, reasons)
        }
        Dialect::Anthropic => anthropic(request, *unasked, has_temperature),
        Dialect::Gemini => Ok(()),
    }
}

fn openai(request: &FakeRequest, reasons: bool) -> Verdict {
    let (json, tools) = (&request.json, request.tools.len());
    require!(
        tools <= 128,
        "Invalid 'tools': array too long. Expected an array with maximum length 128"
    );
    if request.dialect == Dialect::OpenAiChat {
        require!(json.get("max_tokens").is_none(), "Unsupported parameter: 'max_tokens'");
        require!(request.effort.as_deref() != Some("max"), "the effort `max` needs Responses");
        require!(
            tools == 0 || !reasons,
            "Function tools with reasoning_effort are not supported in /v1/chat/completions. \
             Please use /v1/responses instead."
        );
    }
    list(&json["tools"]).iter().try_for_each(|tool| {
        each_schema(&tool.get("function").unwrap_or(tool)["parameters"], &|schema| {
            let is_array = schema.get("type").is_some_and(|it| text(it).contains("array"));
            require!(!is_array || schema.contains_key("items"), "array schema missing items");
            Ok(())
        })
    })
}

fn anthropic(request: &FakeRequest, is_adaptive: bool, has_temperature: bool) -> Verdict {
    let (json, thinking) = (&request.json, &request.json["thinking"]);
    let budget = thinking["budget_tokens"].as_u64();
    require!(
        !(has_temperature && (is_adaptive || budget.is_some())),
        "`temperature` is deprecated"
    );
    require!(budget.is_none() || !is_adaptive, "`budget_tokens` is not supported");
    let fits = |budget| (1_024..request.max_output_tokens.unwrap_or(0)).contains(&budget);
    require!(budget.is_none_or(fits), "`budget_tokens` must be from 1024 to below `max_tokens`");
    let is_newest = request.model.ends_with("5-6");
    require!(!(is_newest && thinking["type"] == "disabled"), "thinking cannot be disabled");

    let beta = request.headers.get("anthropic-beta");
    let drops_stale_blocks = beta
        .is_some_and(|it| it.contains("thinking-binding-controls-2026-08-01"))
        && thinking["block_binding"]["prefix_mismatch_behavior"] == "drop_block";
    let mut blocks = list(&json["messages"]).iter().flat_map(|message| list(&message["content"]));
    let is_stale = |it: &Value| it["type"] == "thinking" && it["signature"] != signature(request);
    require!(
        drops_stale_blocks || !blocks.any(is_stale),
        "The block is bound to a different conversation"
    );

    let properties = |schema: &Value| schema["properties"].as_object().cloned().unwrap_or_default();
    for (name, _) in list(&json["tools"]).iter().flat_map(|tool| properties(&tool["input_schema"]))
    {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        require!(is_plain && name.len() <= 64, "Property keys should match pattern: `{name}`");
    }
    let schema = request.schema.clone().unwrap_or_default();
    let optional = properties(&schema).len().saturating_sub(list(&schema["required"]).len());
    require!(is_newest || optional <= 24, "the schema has too many optional parameters");
    Ok(())
}

/// What reasoning is signed with. A current Claude ties it to the system prompt and the tools.
pub(super) fn signature(request: &FakeRequest) -> String {
    if !request.model.starts_with("claude-") || !request.model.contains("-5-") {
        return Answer::SIGNATURE.to_owned();
    }
    let mut hasher = DefaultHasher::new();
    (&request.system, &request.tools).hash(&mut hasher);
    format!("{:x}", hasher.finish())
}
