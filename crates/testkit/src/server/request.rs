//! A request of any dialect, read into one form.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{FakeMedia, media, rules, vendors};

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// OpenAI Chat Completions.
    OpenAiChat,
    /// OpenAI Responses.
    OpenAiResponses,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini `generateContent`.
    Gemini,
}

impl Dialect {
    /// All four.
    pub const ALL: [Self; 4] =
        [Self::OpenAiChat, Self::OpenAiResponses, Self::Anthropic, Self::Gemini];

    /// Its name as the `api` of a provider, such as `openai-chat`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }

    /// The dialect whose counting route `path` is.
    pub(super) fn counted_at(path: &str) -> Option<Self> {
        let endings = [
            ("/responses/input_tokens", Self::OpenAiResponses),
            ("/messages/count_tokens", Self::Anthropic),
            (":countTokens", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, dialect)| dialect)
    }

    pub(super) fn of(path: &str) -> Option<Self> {
        let path = path.split('?').next()?;
        let endings = [
            ("/chat/completions", Self::OpenAiChat),
            ("/responses", Self::OpenAiResponses),
            ("/messages", Self::Anthropic),
            (":rawPredict", Self::Anthropic),
            (":streamRawPredict", Self::Anthropic),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, dialect)| dialect)
    }
}

/// What a [`FakeServer`](crate::FakeServer) was asked.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FakeRequest {
    /// How many requests reached the closure before this one.
    pub index: usize,
    /// The dialect, from the path.
    pub dialect: Dialect,
    /// The path and query; the whole address when the server is used as a proxy.
    pub path: String,
    /// The headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The model's name.
    pub model: String,
    /// Whether a stream was asked for.
    pub stream: bool,
    /// The system prompt; empty when there is none.
    pub system: String,
    /// The last text from the user. Neighbours are joined by an empty line.
    pub last_user_text: String,
    /// The text of every message, call and result, in order, a line break after each.
    pub transcript: String,
    /// The names of the tools on offer, as on the wire.
    pub tools: Vec<String>,
    /// Whether the conversation ends in tool results.
    pub after_tool: bool,
    /// The tool results since the model last spoke.
    pub tool_results: Vec<String>,
    /// The output limit.
    pub max_output_tokens: Option<u64>,
    /// The schema that the answer is constrained to.
    pub schema: Option<Value>,
    /// What is billed as input: the bytes of the system prompt, of all texts and results, of each
    /// call's name and arguments, and of each tool's name, description and schema.
    pub prompt_bytes: u64,
    /// The images and PDFs of all messages and results, in order.
    pub media: Vec<FakeMedia>,
    /// The level of reasoning, in the words of the dialect.
    pub effort: Option<String>,
    /// The body as it came.
    pub json: Value,
}

/// One message. Items that a dialect lists apart, such as parallel results, are gathered.
#[derive(Debug, Default)]
pub(super) struct Turn {
    pub role: String,
    pub texts: Vec<String>,
    pub has_media: bool,
    pub calls: Vec<Call>,
    /// The id of each call (in Gemini its name), and its result.
    pub results: Vec<(String, String)>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

/// The parts of a body that every dialect has, each under its own names.
pub(super) struct Prompt<'a> {
    pub system: Vec<String>,
    pub turns: Vec<Turn>,
    /// Each tool's declaration and schema.
    pub tools: Vec<(&'a Value, &'a Value)>,
    pub limit: &'a Value,
    pub schema: &'a Value,
}

impl FakeRequest {
    /// The key, from whichever header the dialect puts it in.
    pub fn api_key(&self) -> Option<&str> {
        match self.dialect {
            Dialect::Anthropic => self.headers.get("x-api-key").map(String::as_str),
            Dialect::Gemini => self.headers.get("x-goog-api-key").map(String::as_str),
            _ => self.headers.get("authorization")?.strip_prefix("Bearer "),
        }
    }

    pub(super) fn parse(
        dialect: Dialect,
        path: String,
        headers: BTreeMap<String, String>,
        body: &[u8],
        is_lenient: bool,
    ) -> Result<Self, String> {
        let json: Value = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        rules::route(dialect, &path, &json)?;
        let json = json.get("generateContentRequest").cloned().unwrap_or(json);
        let messages = ["messages", "input", "contents"].iter().flat_map(|key| list(&json[key]));
        let media =
            messages.map(|it| media::of(dialect, it)).collect::<Result<Vec<_>, _>>()?.concat();
        let efforts = [
            "/reasoning_effort",
            "/reasoning/effort",
            "/output_config/effort",
            "/generationConfig/thinkingConfig/thinkingLevel",
        ];
        let prompt = match dialect {
            Dialect::OpenAiChat => chat(&json),
            Dialect::OpenAiResponses => responses(&json),
            Dialect::Anthropic => anthropic(&json),
            Dialect::Gemini => gemini(&json),
        };
        if !is_lenient {
            rules::check(dialect, &headers, &json, &prompt)?;
        }

        let mut said: Vec<&str> = Vec::new();
        for turn in &prompt.turns {
            said.extend(turn.results.iter().map(|(_, result)| result.as_str()));
            said.extend(turn.texts.iter().map(String::as_str));
            said.extend(turn.calls.iter().flat_map(|call| [&*call.name, &*call.arguments]));
        }
        let tool_bytes = prompt.tools.iter().map(|(tool, schema)| {
            text(&tool["name"]).len() + text(&tool["description"]).len() + text(schema).len()
        });
        let text_bytes = said.iter().map(|text| text.len());
        let bytes = prompt.system.iter().map(String::len).chain(text_bytes).chain(tool_bytes);
        let latest = prompt.turns.rsplit(|turn| turn.role == "assistant").next().unwrap_or(&[]);
        let last_user = prompt.turns.iter().rfind(|t| t.role == "user" && !t.texts.is_empty());
        let in_path = path.rsplit_once("/models/").and_then(|(_, rest)| rest.rsplit_once(':'));
        let request = Self {
            index: 0,
            media,
            effort: efforts.iter().find_map(|pointer| json.pointer(pointer)).map(text),
            dialect,
            model: in_path.map_or_else(|| text(&json["model"]), |(model, _)| model.to_owned()),
            stream: json["stream"] == true || path.contains(":streamGenerateContent"),
            system: prompt.system.join("\n\n"),
            last_user_text: last_user.map(|turn| turn.texts.join("\n\n")).unwrap_or_default(),
            transcript: said.iter().flat_map(|text| [text, "\n"]).collect(),
            tools: prompt.tools.iter().map(|(tool, _)| text(&tool["name"])).collect(),
            after_tool: match latest {
                // Chat carries the files of results in a message of the user.
                [results, files] if dialect == Dialect::OpenAiChat && files.has_media => {
                    results.role == "tool"
                }
                _ => latest
                    .last()
                    .is_some_and(|turn| turn.texts.is_empty() && !turn.results.is_empty()),
            },
            tool_results: latest.iter().flat_map(|t| &t.results).map(|r| r.1.clone()).collect(),
            max_output_tokens: prompt.limit.as_u64(),
            schema: Some(prompt.schema.clone()).filter(|schema| !schema.is_null()),
            prompt_bytes: bytes.sum::<usize>() as u64,
            path,
            headers,
            json,
        };
        if is_lenient { Ok(request) } else { vendors::check(&request).map(|()| request) }
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string as it is, nothing for null, and anything else as JSON.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// The texts of content that is a string or a list of blocks.
fn texts(content: &Value) -> Vec<String> {
    match content {
        Value::String(text) => vec![text.clone()],
        blocks => list(blocks).iter().filter_map(|block| block.get("text")).map(text).collect(),
    }
}

fn has_media(dialect: Dialect, message: &Value) -> bool {
    media::of(dialect, message).is_ok_and(|found| !found.is_empty())
}

fn call(id: &Value, name: &Value, arguments: &Value) -> Call {
    Call { id: text(id), name: text(name), arguments: text(arguments) }
}

fn start<'a>(turns: &'a mut Vec<Turn>, role: &str, may_join: bool) -> &'a mut Turn {
    if !(may_join && turns.last().is_some_and(|turn| turn.role == role)) {
        turns.push(Turn { role: role.to_owned(), ..Turn::default() });
    }
    turns.last_mut().unwrap()
}

fn chat(json: &Value) -> Prompt<'_> {
    let (mut system, mut turns) = (Vec::new(), Vec::new());
    for message in list(&json["messages"]) {
        let content = texts(&message["content"]);
        match text(&message["role"]).as_str() {
            "system" | "developer" if turns.is_empty() => system.extend(content),
            "tool" => {
                let result = (text(&message["tool_call_id"]), content.concat());
                start(&mut turns, "tool", true).results.push(result);
            }
            role => {
                let turn = start(&mut turns, role, false);
                turn.texts = content;
                turn.has_media = has_media(Dialect::OpenAiChat, message);
                turn.calls.extend(list(&message["tool_calls"]).iter().map(|made| {
                    call(&made["id"], &made["function"]["name"], &made["function"]["arguments"])
                }));
            }
        }
    }
    let tools = list(&json["tools"]).iter().map(|tool| &tool["function"]);
    Prompt {
        system,
        turns,
        tools: tools.map(|tool| (tool, &tool["parameters"])).collect(),
        limit: json.get("max_completion_tokens").unwrap_or(&json["max_tokens"]),
        schema: &json["response_format"]["json_schema"]["schema"],
    }
}

fn responses(json: &Value) -> Prompt<'_> {
    let (mut system, mut turns) = (texts(&json["instructions"]), Vec::new());
    if let Some(input) = json["input"].as_str() {
        start(&mut turns, "user", false).texts.push(input.to_owned());
    }
    for item in list(&json["input"]) {
        match item["type"].as_str() {
            Some("reasoning") => {}
            Some("function_call") => {
                let made = call(&item["call_id"], &item["name"], &item["arguments"]);
                start(&mut turns, "assistant", true).calls.push(made);
            }
            Some("function_call_output") => {
                let result = (text(&item["call_id"]), texts(&item["output"]).concat());
                start(&mut turns, "tool", true).results.push(result);
            }
            _ if item["role"] == "developer" && turns.is_empty() => {
                system.extend(texts(&item["content"]))
            }
            _ => {
                let role = text(&item["role"]);
                let turn = start(&mut turns, &role, role == "assistant");
                turn.texts.extend(texts(&item["content"]));
                turn.has_media = has_media(Dialect::OpenAiResponses, item);
            }
        }
    }
    Prompt {
        system,
        turns,
        tools: list(&json["tools"]).iter().map(|tool| (tool, &tool["parameters"])).collect(),
        limit: &json["max_output_tokens"],
        schema: &json["text"]["format"]["schema"],
    }
}

fn anthropic(json: &Value) -> Prompt<'_> {
    let turns = list(&json["messages"]).iter().map(|message| {
        let of = |kind| list(&message["content"]).iter().filter(move |block| block["type"] == kind);
        Turn {
            role: text(&message["role"]),
            texts: texts(&message["content"]),
            has_media: has_media(Dialect::Anthropic, message),
            calls: of("tool_use").map(|b| call(&b["id"], &b["name"], &b["input"])).collect(),
            results: of("tool_result")
                .map(|block| (text(&block["tool_use_id"]), texts(&block["content"]).concat()))
                .collect(),
        }
    });
    Prompt {
        system: texts(&json["system"]),
        turns: turns.collect(),
        tools: list(&json["tools"]).iter().map(|tool| (tool, &tool["input_schema"])).collect(),
        limit: &json["max_tokens"],
        schema: &json["output_config"]["format"]["schema"],
    }
}

fn gemini(json: &Value) -> Prompt<'_> {
    let turns = list(&json["contents"]).iter().map(|content| {
        let of = |kind| list(&content["parts"]).iter().filter_map(move |part| part.get(kind));
        let output = |response: &Value| text(response.get("output").unwrap_or(&response["error"]));
        Turn {
            role: match text(&content["role"]).as_str() {
                "model" => "assistant".to_owned(),
                "user" => "user".to_owned(),
                other => format!("{other} (not in Gemini)"),
            },
            texts: texts(&content["parts"]),
            has_media: has_media(Dialect::Gemini, content),
            calls: of("functionCall").map(|c| call(&c["name"], &c["name"], &c["args"])).collect(),
            results: of("functionResponse")
                .map(|result| (text(&result["name"]), output(&result["response"])))
                .collect(),
        }
    });
    let tools = list(&json["tools"]).iter().flat_map(|tool| list(&tool["functionDeclarations"]));
    Prompt {
        system: texts(&json["systemInstruction"]["parts"]),
        turns: turns.collect(),
        tools: tools
            .map(|tool| (tool, tool.get("parametersJsonSchema").unwrap_or(&tool["parameters"])))
            .collect(),
        limit: &json["generationConfig"]["maxOutputTokens"],
        schema: &json["generationConfig"]["responseJsonSchema"],
    }
}
