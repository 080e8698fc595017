//! What a request says to its model, in a form that belongs to no dialect.
//!
//! The dialects name their parts differently, so one reading serves all of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use folkmoot_core::event::Prompt;
use folkmoot_core::text::json_len;
use folkmoot_core::{Message, Part, Role, ToolCall, ToolResult, ToolSpec};
use serde_json::{Map, Value};

use super::{field, list, text};

const CONVERSATION: &[&str] = &["messages", "input", "contents"];
const SYSTEM: &[&str] = &["system", "instructions", "systemInstruction", "system_instruction"];
/// The most that a provider adds to explain tools, and as much for each tool of its own design.
const TOOL_PREAMBLE: u64 = 1_024;

/// A request's prompt, and the size of each piece.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) prompt: Prompt,
    /// Of the system prompt and the tools.
    pub(super) setup: Size,
    /// Of each message.
    pub(super) messages: Vec<Size>,
    /// Of all else, such as the schema of the answer.
    pub(super) rest: Size,
    /// Whether it has sound or video, whose tokens have other prices.
    pub(crate) has_recordings: bool,
    pub(crate) uses_hour_cache: bool,
}

#[derive(Debug, Default)]
pub(super) struct Size {
    /// A token is never less than a byte.
    pub(super) text_bytes: u64,
    pub(super) files: Vec<File>,
    /// The ids of what the provider keeps, and will read as input.
    pub(super) stored: Vec<String>,
}

#[derive(Debug)]
pub(super) struct File {
    /// `None` for one that is given by its address or id.
    pub(super) base64: Option<String>,
    pub(super) is_image: bool,
    /// Whether OpenAI is free to read it at its full size.
    pub(super) has_free_detail: bool,
}

impl Contents {
    pub(crate) fn of(model: &str, body: &Map<String, Value>) -> Self {
        let (mut contents, mut system) = (Self::default(), Vec::new());
        let (mut setup, mut rest) = (Size::default(), Size::default());
        for (name, value) in body.iter().filter(|(_, value)| !value.is_null()) {
            let name = name.as_str();
            if CONVERSATION.contains(&name) {
                for entry in list(value) {
                    let is_system = matches!(text(&entry["role"]), "system" | "developer");
                    if is_system && contents.messages.is_empty() {
                        system.push(contents.message(entry, &mut setup).text().into_owned());
                        continue;
                    }
                    let mut size = Size::default();
                    let message = contents.message(entry, &mut size);
                    contents.prompt.messages.push(message);
                    contents.messages.push(size);
                }
            } else if SYSTEM.contains(&name) {
                system.extend(
                    list(value)
                        .iter()
                        .map(|it| contents.message(it, &mut setup).text().into_owned()),
                );
            } else if name == "tools" {
                let own_design = list(value)
                    .iter()
                    .filter(|it| !matches!(text(&it["type"]), "" | "function" | "custom"));
                setup.text_bytes +=
                    json_len(value) as u64 + TOOL_PREAMBLE * (1 + own_design.count() as u64);
                contents.prompt.tools = list(value).iter().flat_map(tools).collect();
                contents.uses_hour_cache |= list(value).iter().any(uses_hour_cache);
            } else {
                rest.text_bytes += (name.len() + json_len(value)) as u64;
                contents.uses_hour_cache |= name == "cache_control" && value["ttl"] == "1h";
                if matches!(name, "previous_response_id" | "conversation") {
                    rest.stored.push(text(value).to_owned());
                }
            }
        }
        (contents.prompt.model, contents.prompt.system) =
            (model.to_owned(), system.join("\n\n").into());
        Self { setup, rest, ..contents }
    }

    fn message(&mut self, entry: &Value, size: &mut Size) -> Message {
        size.text_bytes += json_len(entry) as u64;
        let (role, kind) = (text(&entry["role"]), text(&entry["type"]));
        let blocks =
            entry.get("parts").or(entry.get("content")).filter(|_| matches!(kind, "" | "message"));
        let blocks = if entry.get("tool_calls").is_some() {
            blocks.map_or(&[][..], list)
        } else {
            list(blocks.unwrap_or(entry))
        };
        let mut parts: Vec<Part> = blocks.iter().map(|block| self.part(block, size)).collect();
        parts.extend(
            list(&entry["tool_calls"])
                .iter()
                .map(|it| call(&it["id"], &it["function"]["name"], &it["function"]["arguments"])),
        );
        if role == "tool" {
            parts = vec![result(&entry["tool_call_id"], &entry["name"], parts, false)];
        }
        let is_models =
            matches!(role, "assistant" | "model") || kind == "reasoning" || kind.ends_with("_call");
        Message::new(if is_models { Role::Assistant } else { Role::User }, parts)
    }

    fn part(&mut self, block: &Value, size: &mut Size) -> Part {
        self.uses_hour_cache |= uses_hour_cache(block);
        if let Some(said) = block.as_str().or(block["text"].as_str()) {
            return if block["thought"] == true {
                Part::Reasoning(said.to_owned())
            } else {
                Part::Text(said.to_owned())
            };
        }
        let mut parts_of =
            |value: &Value| list(value).iter().map(|it| self.part(it, size)).collect::<Vec<_>>();
        let source = &block["source"];
        match text(&block["type"]) {
            "thinking" | "redacted_thinking" => {
                Part::Reasoning(text(&block["thinking"]).to_owned())
            }
            "reasoning" => {
                let summary =
                    Message::new(Role::Assistant, parts_of(&block["summary"])).text().into_owned();
                size.stored.extend(
                    block["id"]
                        .as_str()
                        .filter(|_| block["encrypted_content"].is_null())
                        .map(str::to_owned),
                );
                Part::Reasoning(summary)
            }
            "item_reference" | "container_upload" => {
                size.stored.push(text(&block["id"]).to_owned());
                Part::Text(block.to_string())
            }
            "tool_use" => call(&block["id"], &block["name"], &block["input"]),
            "function_call" | "custom_tool_call" => call(
                &block["call_id"],
                &block["name"],
                block.get("arguments").unwrap_or(&block["input"]),
            ),
            "tool_result" => result(
                &block["tool_use_id"],
                &Value::Null,
                parts_of(&block["content"]),
                block["is_error"] == true,
            ),
            kind if kind.ends_with("_call_output") => {
                result(&block["call_id"], &Value::Null, parts_of(&block["output"]), false)
            }
            "document" if source["type"] == "text" => Part::Text(text(&source["data"]).to_owned()),
            "document" if source["type"] == "content" => Part::Text(
                Message::new(Role::User, parts_of(&source["content"])).text().into_owned(),
            ),
            kind @ ("image" | "document") => {
                size.file(source["data"].as_str(), kind == "image", false, block)
            }
            "image_url" | "input_image" | "computer_screenshot" => {
                let image = &block["image_url"];
                let is_free = !matches!(
                    text(image.get("detail").unwrap_or(&block["detail"])),
                    "low" | "high"
                );
                size.file(in_data_url(image.get("url").unwrap_or(image)), true, is_free, block)
            }
            "file" | "input_file" => {
                let data = &block.get("file").unwrap_or(block)["file_data"];
                size.file(in_data_url(data).or(data.as_str()), false, false, block)
            }
            kind if kind.contains("audio") || kind.contains("video") => {
                self.has_recordings = true;
                Part::Text(String::new())
            }
            _ => self.gemini_part(block, size),
        }
    }

    fn gemini_part(&mut self, block: &Value, size: &mut Size) -> Part {
        let [called, answered, inline, elsewhere] =
            ["functionCall", "functionResponse", "inlineData", "fileData"]
                .map(|name| field(block, name));
        if called.is_object() {
            return call(&called["id"], &called["name"], &called["args"]);
        }
        if answered.is_object() {
            let files = list(&answered["parts"]).iter().map(|it| self.part(it, size));
            let parts =
                [Part::Text(answered["response"].to_string())].into_iter().chain(files).collect();
            return result(&answered["id"], &answered["name"], parts, false);
        }
        let Some(file) = [inline, elsewhere].into_iter().find(|it| it.is_object()) else {
            return Part::Text(block.to_string());
        };
        let kind = text(field(file, "mimeType"));
        self.has_recordings |= kind.starts_with("audio/")
            || kind.starts_with("video/")
            || (kind.is_empty() && inline.is_null());
        match file["data"].as_str() {
            Some(data) if kind.starts_with("text/") => {
                Part::Text(format!("[{kind}, in base64] {data}"))
            }
            data => size.file(data, kind.starts_with("image/"), false, block),
        }
    }
}

impl Size {
    /// Counts a file, and gives the words that stand for it in the trace.
    fn file(
        &mut self,
        base64: Option<&str>,
        is_image: bool,
        has_free_detail: bool,
        block: &Value,
    ) -> Part {
        self.files.push(File { base64: base64.map(str::to_owned), is_image, has_free_detail });
        let Some(base64) = base64 else { return Part::Text(block.to_string()) };
        self.text_bytes = self.text_bytes.saturating_sub(base64.len() as u64);
        let mut hasher = DefaultHasher::new();
        base64.hash(&mut hasher);
        let kind = if is_image { "image" } else { "file" };
        Part::Text(format!(
            "[{kind} {:016x}, about {} bytes]",
            hasher.finish(),
            base64.len() / 4 * 3
        ))
    }
}

fn uses_hour_cache(block: &Value) -> bool {
    block["cache_control"]["ttl"] == "1h"
}

fn in_data_url(url: &Value) -> Option<&str> {
    Some(url.as_str()?.strip_prefix("data:")?.split_once(";base64,")?.1)
}

fn call(id: &Value, name: &Value, arguments: &Value) -> Part {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    Part::ToolCall(ToolCall::new(text(id), text(name), arguments))
}

fn result(id: &Value, name: &Value, parts: Vec<Part>, is_error: bool) -> Part {
    let content = Message::new(Role::User, parts);
    let mut result = ToolResult::ok(&ToolCall::new(text(id), text(name), ""), content.text());
    result.is_error = is_error;
    Part::ToolResult(result)
}

/// The tools in one entry of `tools`, which may be a group of them.
fn tools(entry: &Value) -> Vec<ToolSpec> {
    let group = entry.get("tools").unwrap_or_else(|| field(entry, "functionDeclarations"));
    let spec = |tool: &Value| {
        let tool = tool.get("function").unwrap_or(tool);
        let schemas =
            ["parameters", "input_schema", "parametersJsonSchema"].map(|name| field(tool, name));
        let schema = schemas.into_iter().find(|it| !it.is_null()).cloned().unwrap_or_default();
        ToolSpec::new(
            text(tool.get("name").unwrap_or(&tool["type"])),
            text(&tool["description"]),
            schema,
        )
    };
    list(if group.is_null() { entry } else { group }).iter().map(spec).collect()
}
