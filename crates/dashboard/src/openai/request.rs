//! Reading a request for a chat completion.

use std::collections::BTreeMap;

use folkmoot::Message;
use folkmoot::app::short_digest;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::problem::{Problem, Result};
use crate::submission::{Content, Submission};

/// What a team cannot honour, each with the value that asks for nothing, and why.
const UNSUPPORTED: &[(&str, &str, &str)] = &[
    ("tools", "[]", "a team has its own tools, and cannot call yours"),
    ("functions", "[]", "a team has its own tools, and cannot call yours"),
    ("web_search_options", "null", "a team has its own tools"),
    ("n", "1", "a run gives one answer"),
    ("stop", "[]", "a team's answer is not cut at a phrase"),
    ("logprobs", "false", "a team's answer has no probabilities"),
    ("top_logprobs", "0", "a team's answer has no probabilities"),
    ("logit_bias", "{}", "a team's members may have different vocabularies"),
    ("audio", "null", "a team answers in text"),
    ("modalities", r#"["text"]"#, "a team answers in text"),
];

pub(super) struct ChatRequest {
    pub(super) model: String,
    pub(super) is_streamed: bool,
    pub(super) wants_usage: bool,
    pub(super) wants_json: bool,
    pub(super) max_tokens: Option<u64>,
    /// What stands for the team, the user and the messages.
    pub(super) conversation: String,
    /// The same for the messages up to the team's last, which may have been a question.
    pub(super) answers: Option<String>,
    pub(super) last_text: String,
    labels: BTreeMap<String, String>,
    messages: Vec<ChatMessage>,
}

#[derive(Deserialize)]
struct Fields {
    model: String,
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    user: Option<String>,
    safety_identifier: Option<String>,
    metadata: Option<BTreeMap<String, String>>,
    max_tokens: Option<u64>,
    max_completion_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct ChatMessage {
    role: String,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<Value>>,
}

impl ChatRequest {
    pub(super) fn read(body: Value) -> Result<Self> {
        refuse_unsupported(&body)?;
        let (wants_usage, wants_json) = (
            body["stream_options"]["include_usage"] == true,
            body["response_format"]["type"] == "json_object",
        );
        let fields: Fields = serde_path_to_error::deserialize(body).map_err(|error| {
            Problem::bad_input(format!("the request is malformed: {error}"))
                .param(error.path().to_string())
        })?;
        let Fields { model, messages, .. } = fields;
        let mut labels = fields.metadata.unwrap_or_default();
        labels
            .extend(fields.user.or(fields.safety_identifier).map(|user| ("user".to_owned(), user)));
        let max_tokens = fields.max_completion_tokens.or(fields.max_tokens);
        if max_tokens == Some(0) {
            return Err(Problem::bad_input("allow at least 1 token").param("max_tokens"));
        }

        let said: Vec<&ChatMessage> = messages.iter().filter(|it| !it.is_instruction()).collect();
        let Some((last, before)) = said.split_last().filter(|(last, _)| last.role == "user") else {
            return Err(Problem::bad_input("the last message must be the user's").param("messages"));
        };
        let start = short_digest(&json!([model, labels.get("user")]).to_string());
        let so_far =
            before.iter().fold(start, |so_far, message| followed_by(&so_far, &message.text()));
        Ok(Self {
            conversation: followed_by(&so_far, &last.text()),
            answers: before.last().filter(|it| it.role == "assistant").map(|_| so_far),
            last_text: last.text(),
            is_streamed: fields.stream == Some(true),
            model,
            wants_usage,
            wants_json,
            max_tokens,
            labels,
            messages,
        })
    }

    /// The earlier exchanges, and what is asked now.
    pub(super) fn submission(&self) -> Result<(Vec<(Message, String)>, Submission)> {
        let (mut earlier, mut content) = (Vec::new(), Content::default());
        for (position, message) in self.messages.iter().enumerate() {
            let added = match message.role.as_str() {
                _ if message.is_instruction() => Ok(()),
                "user" => message.add_to(&mut content),
                "assistant" if message.tool_calls.as_ref().is_none_or(Vec::is_empty) => {
                    earlier.push((std::mem::take(&mut content).into_message(), message.text()));
                    Ok(())
                }
                _ => Err(Problem::bad_input(
                    "a team takes system, user and assistant messages, and no calls or results of your tools",
                )),
            };
            added.map_err(|problem| problem.param(format!("messages[{position}]")))?;
        }
        let instructions =
            self.messages.iter().filter(|it| it.is_instruction()).map(ChatMessage::text);
        let instructions = instructions.collect::<Vec<_>>().join("\n\n");
        if !instructions.trim().is_empty() {
            content.text = format!(
                "The user's standing instructions:\n{instructions}\n\nThe request:\n{}",
                content.text
            );
        }
        Ok((earlier, Submission { content, thread: None, labels: self.labels.clone() }))
    }
}

/// What stands for a conversation that has gone on with `text`. Any prefix of its owner's stays.
pub(super) fn followed_by(conversation: &str, text: &str) -> String {
    let (owner, digest) = conversation.split_at(conversation.rfind('/').map_or(0, |at| at + 1));
    format!("{owner}{}", short_digest(&format!("{digest}{}", text.trim())))
}

fn refuse_unsupported(body: &Value) -> Result<()> {
    let refuse = |name: &str, why: &str| {
        Err(Problem::bad_input(format!("`{name}` is not supported, since {why}; leave it out"))
            .code("unsupported_parameter")
            .param(name))
    };
    for (name, harmless, why) in UNSUPPORTED {
        if !body[name].is_null()
            && serde_json::from_str::<Value>(harmless).is_ok_and(|it| it != body[name])
        {
            return refuse(name, why);
        }
    }
    for name in ["tool_choice", "function_call"] {
        if !(body[name].is_null() || body[name] == "none" || body[name] == "auto") {
            return refuse(name, "a team has its own tools, and cannot call yours");
        }
    }
    if body["response_format"]["type"] == "json_schema" {
        return refuse("response_format", "a team's file gives the schema of its answers");
    }
    Ok(())
}

impl ChatMessage {
    fn is_instruction(&self) -> bool {
        matches!(self.role.as_str(), "system" | "developer")
    }

    fn parts(&self) -> &[Value] {
        self.content.as_array().map_or(&[], Vec::as_slice)
    }

    fn text(&self) -> String {
        let texts = self.parts().iter().filter_map(|part| part["text"].as_str());
        self.content.as_str().into_iter().chain(texts).collect::<Vec<_>>().join("\n\n")
    }

    fn add_to(&self, content: &mut Content) -> Result<()> {
        content.add_text(&self.text());
        self.parts().iter().try_for_each(|part| {
            let (image, file) = (&part["image_url"], &part["file"]);
            match (part["type"].as_str(), image["url"].as_str().or(image.as_str()), file["file_data"].as_str()) {
                (Some("text"), ..) => Ok(()),
                (Some("image_url"), Some(url), _) if url.starts_with("data:") => content.add_encoded(None, url),
                (Some("file"), _, Some(data)) => content.add_encoded(file["filename"].as_str(), data),
                _ => Err(Problem::bad_input(
                    "a team takes text, and images and files as `data:` URLs; this server fetches nothing",
                )),
            }
        })
    }
}
