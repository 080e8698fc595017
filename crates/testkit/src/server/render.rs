//! An answer in the words of each dialect.

use serde_json::{Value, json};

use super::answer::{Content, Stop};
use super::{Answer, Dialect, FakeRequest};

/// A body in two parts, so that a fault can come between them.
pub(super) struct Rendered {
    pub opening: Vec<String>,
    pub finish: Vec<String>,
}

/// One reply in both forms: whole, and as the events before and from its finish.
struct Forms {
    whole: Value,
    opening: Vec<Value>,
    finish: Vec<Value>,
}

type Usage = Option<(u64, u64)>;

pub(super) fn reply(request: &FakeRequest, content: &Content, usage: Usage) -> Rendered {
    let forms = match request.dialect {
        Dialect::OpenAiChat => chat(request, content, usage),
        Dialect::OpenAiResponses => responses(request, content, usage),
        Dialect::Anthropic => anthropic(request, content, usage),
        Dialect::Gemini => gemini(content, usage),
    };
    if !request.stream {
        let (opening, finish) = halves(&forms.whole);
        return Rendered { opening: vec![opening], finish: vec![finish] };
    }
    let events = |events: &[Value]| events.iter().map(|data| event(request, data)).collect();
    let mut finish: Vec<String> = events(&forms.finish);
    if request.dialect == Dialect::OpenAiChat {
        finish.push("data: [DONE]\n\n".to_owned());
    }
    Rendered { opening: events(&forms.opening), finish }
}

/// One event that adds a word.
pub(super) fn more_text(request: &FakeRequest) -> String {
    let content = Content { text: "more ".to_owned(), ..Content::default() };
    let Forms { opening, .. } = match request.dialect {
        Dialect::OpenAiChat => chat(request, &content, None),
        Dialect::OpenAiResponses => responses(request, &content, None),
        Dialect::Anthropic => anthropic(request, &content, None),
        Dialect::Gemini => gemini(&content, None),
    };
    let delta = opening.iter().find(|data| data.to_string().contains("more "));
    event(request, delta.expect("every dialect streams text"))
}

pub(super) fn error(dialect: Dialect, status: u16, message: &str) -> Value {
    let (openai, anthropic, google) = match status {
        401 => ("invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
        403 => ("permission_denied", "permission_error", "PERMISSION_DENIED"),
        404 => ("model_not_found", "not_found_error", "NOT_FOUND"),
        429 => ("rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
        503 | 529 => ("server_error", "overloaded_error", "UNAVAILABLE"),
        500.. => ("server_error", "api_error", "INTERNAL"),
        _ => ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
    };
    match dialect {
        Dialect::Anthropic => {
            json!({"type": "error", "error": {"type": anthropic, "message": message}})
        }
        Dialect::Gemini => json!({"error": {"code": status, "status": google, "message": message}}),
        _ => json!({"error": {"code": openai, "type": openai, "message": message}}),
    }
}

/// An error under status 200.
pub(super) fn late_error(request: &FakeRequest, message: &str) -> String {
    let data = error(request.dialect, 503, message);
    match (request.stream, request.dialect) {
        (false, _) => data.to_string(),
        (true, Dialect::OpenAiResponses) => {
            event(request, &json!({"type": "error", "code": "server_error", "message": message}))
        }
        (true, _) => event(request, &data),
    }
}

fn event(request: &FakeRequest, data: &Value) -> String {
    match (data["type"].as_str(), request.dialect) {
        (Some(name), _) => format!("event: {name}\ndata: {data}\n\n"),
        (None, Dialect::Gemini) => format!("data: {data}\r\n\r\n"),
        (None, _) => format!("data: {data}\n\n"),
    }
}

fn halves(value: &Value) -> (String, String) {
    let mut first = value.to_string();
    let second = first.split_off(first.floor_char_boundary(first.len() / 2));
    (first, second)
}

fn words(content: &Content) -> impl Iterator<Item = &str> {
    content.text.split_inclusive(' ')
}

fn chat(request: &FakeRequest, content: &Content, usage: Usage) -> Forms {
    let delta = |delta: Value| json!({"choices": [{"index": 0, "delta": delta}]});
    let mut message = json!({"role": "assistant", "content": null});
    let mut opening = vec![delta(json!({"role": "assistant", "content": ""}))];
    if let Some(reasoning) = &content.reasoning {
        message["reasoning_content"] = json!(reasoning);
        opening.push(delta(json!({"reasoning_content": reasoning})));
    }
    let field = if content.stop == Stop::Refused { "refusal" } else { "content" };
    if !content.text.is_empty() {
        message[field] = json!(content.text);
    }
    opening.extend(words(content).map(|word| delta(json!({field: word}))));
    let mut calls = Vec::new();
    for (index, (name, arguments)) in content.calls.iter().enumerate() {
        let call = |arguments: String| {
            json!({"index": index, "id": format!("call_{}_{index}", request.index),
                "type": "function", "function": {"name": name, "arguments": arguments}})
        };
        calls.push(call(arguments.to_string()));
        let (first, second) = halves(arguments);
        let rest = json!({"index": index, "function": {"arguments": second}});
        opening.extend([call(first), rest].map(|call| delta(json!({"tool_calls": [call]}))));
    }
    let reason = match content.stop {
        Stop::Truncated => "length",
        _ if calls.is_empty() => "stop",
        _ => "tool_calls",
    };
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let usage = usage.map(|(input, output)| {
        json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output})
    });
    let mut finish = vec![json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})];
    if usage.is_some() {
        finish.push(json!({"choices": [], "usage": usage}));
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": reason});
    Forms { whole: json!({"choices": [choice], "usage": usage}), opening, finish }
}

fn responses(request: &FakeRequest, content: &Content, usage: Usage) -> Forms {
    let id = request.index;
    let mut items = Vec::new();
    if let Some(reasoning) = &content.reasoning {
        let item = json!({"type": "reasoning", "id": format!("rs_{id}"),
            "summary": [{"type": "summary_text", "text": reasoning}],
            "encrypted_content": Answer::SIGNATURE});
        items.push((item, "reasoning_summary_text", vec![reasoning.clone()]));
    }
    if !content.text.is_empty() {
        let (kind, field) = match content.stop {
            Stop::Refused => ("refusal", "refusal"),
            _ => ("output_text", "text"),
        };
        let item = json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "content": [{"type": kind, field: content.text}]});
        items.push((item, kind, words(content).map(str::to_owned).collect()));
    }
    for (index, (name, arguments)) in content.calls.iter().enumerate() {
        let item = json!({"type": "function_call", "id": format!("fc_{id}_{index}"), "name": name,
            "call_id": format!("call_{id}_{index}"), "arguments": arguments.to_string()});
        items.push((item, "function_call_arguments", <[_; 2]>::from(halves(arguments)).into()));
    }
    let mut opening = vec![json!({"type": "response.created", "response": {"output": []}})];
    for (index, (item, kind, deltas)) in items.iter().enumerate() {
        let event = |name: &str, field: &str, value: Value| json!({"type": format!("response.{name}"), "output_index": index, field: value});
        let bare = json!({"type": item["type"], "id": item["id"]});
        opening.push(event("output_item.added", "item", bare));
        let name = format!("{kind}.delta");
        opening.extend(deltas.iter().map(|delta| event(&name, "delta", json!(delta))));
        opening.push(event("output_item.done", "item", item.clone()));
    }
    let (status, details) = match content.stop {
        Stop::Truncated => ("incomplete", json!({"reason": "max_output_tokens"})),
        _ => ("completed", Value::Null),
    };
    let whole = json!({"id": format!("resp_{id}"), "status": status, "incomplete_details": details, "error": null,
        "output": items.into_iter().map(|(item, ..)| item).collect::<Vec<_>>(),
        "usage": usage.map(|(input, output)| json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output}))});
    let finish = vec![json!({"type": format!("response.{status}"), "response": whole})];
    Forms { whole, opening, finish }
}

fn anthropic(request: &FakeRequest, content: &Content, usage: Usage) -> Forms {
    // Each block whole, as it starts, and its deltas.
    let mut blocks: Vec<(Value, Value, Vec<Value>)> = Vec::new();
    if let Some(reasoning) = &content.reasoning {
        let signature = super::vendors::signature(request);
        blocks.push((
            json!({"type": "thinking", "thinking": reasoning, "signature": signature}),
            json!({"type": "thinking", "thinking": "", "signature": ""}),
            vec![
                json!({"type": "thinking_delta", "thinking": reasoning}),
                json!({"type": "signature_delta", "signature": signature}),
            ],
        ));
    }
    if !content.text.is_empty() {
        let block = |text: &str| json!({"type": "text", "text": text});
        let deltas = words(content).map(|word| json!({"type": "text_delta", "text": word}));
        blocks.push((block(&content.text), block(""), deltas.collect()));
    }
    for (index, (name, arguments)) in content.calls.iter().enumerate() {
        let id = format!("toolu_{}_{index}", request.index);
        let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let deltas = <[_; 2]>::from(halves(arguments))
            .map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        blocks.push((block(arguments.clone()), block(json!({})), deltas.into()));
    }
    let first = usage.map(|(input, _)| json!({"input_tokens": input, "output_tokens": 1}));
    let mut opening =
        vec![json!({"type": "message_start", "message": {"content": [], "usage": first}})];
    for (index, (_, start, deltas)) in blocks.iter().enumerate() {
        opening
            .push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        let event = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        opening.extend(deltas.iter().map(event));
        opening.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = match content.stop {
        Stop::Truncated => "max_tokens",
        Stop::Refused => "refusal",
        Stop::Complete if content.calls.is_empty() => "end_turn",
        Stop::Complete => "tool_use",
    };
    let last = usage.map(|(_, output)| json!({"output_tokens": output}));
    let finish = vec![
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": last}),
        json!({"type": "message_stop"}),
    ];
    let whole = json!({"type": "message", "role": "assistant", "stop_reason": reason,
        "content": blocks.into_iter().map(|(block, ..)| block).collect::<Vec<_>>(),
        "usage": usage.map(|(input, output)| json!({"input_tokens": input, "output_tokens": output}))});
    Forms { whole, opening, finish }
}

fn gemini(content: &Content, usage: Usage) -> Forms {
    let thought = content.reasoning.iter().map(|text| json!({"text": text, "thought": true}));
    let mut parts: Vec<Value> = thought.collect();
    parts.extend(words(content).map(|word| json!({"text": word})));
    for (index, (name, arguments)) in content.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": name, "args": arguments}});
        if index == 0 {
            part["thoughtSignature"] = json!(Answer::SIGNATURE);
        }
        parts.push(part);
    }
    if content.reasoning.is_some() && content.calls.is_empty() {
        parts.push(json!({"text": "", "thoughtSignature": Answer::SIGNATURE}));
    }
    let reason = match content.stop {
        Stop::Complete => "STOP",
        Stop::Truncated => "MAX_TOKENS",
        Stop::Refused => "SAFETY",
    };
    let chunk =
        |parts: &[Value]| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]});
    let last = |parts: &[Value]| {
        let mut last = chunk(parts);
        last["candidates"][0]["finishReason"] = json!(reason);
        if let Some((input, output)) = usage {
            last["usageMetadata"] =
                json!({"promptTokenCount": input, "candidatesTokenCount": output});
        }
        last
    };
    Forms {
        whole: last(&parts),
        opening: parts.chunks(1).map(chunk).collect(),
        finish: vec![last(&[])],
    }
}
