//! Conversations in a form that belongs to no provider.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Media;

/// Who a [`Message`] is from. The system prompt is not a message: it belongs to the request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The person, or the code that orchestrates.
    User,
    /// The model.
    Assistant,
    /// The results of all tool calls of the message before, in the order of the calls.
    Tool,
}

/// One entry of a conversation. It is immutable, and a clone shares its content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    role: Role,
    parts: Arc<[Part]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    verbatim: Option<Arc<Verbatim>>,
}

impl Message {
    /// A message made of `parts`.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { role, parts: parts.into_iter().collect(), verbatim: None }
    }

    /// A user's text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::Text(text.into())])
    }

    /// A model's text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::Text(text.into())])
    }

    /// The results of one reply's tool calls.
    pub fn results(results: impl IntoIterator<Item = ToolResult>) -> Self {
        Self::new(Role::Tool, results.into_iter().map(Part::ToolResult))
    }

    /// Attaches data that `provider` wants back unchanged with this message, such as signed
    /// reasoning blocks. No other provider is given it.
    #[must_use]
    pub fn with_verbatim(mut self, provider: impl Into<String>, data: Value) -> Self {
        self.verbatim = Some(Arc::new(Verbatim { provider: provider.into(), data }));
        self
    }

    /// The same message with other parts.
    #[must_use]
    pub fn with_parts(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.parts = parts.into_iter().collect();
        self
    }

    /// The same message with these images or PDFs after its other parts.
    #[must_use]
    pub fn with_media(self, media: impl IntoIterator<Item = Media>) -> Self {
        let parts = Arc::clone(&self.parts);
        self.with_parts(parts.iter().cloned().chain(media.into_iter().map(Part::Media)))
    }

    /// Its images and PDFs, those of its tool results too.
    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts.iter().flat_map(|part| match part {
            Part::Media(media) => std::slice::from_ref(media),
            Part::ToolResult(result) => &result.media,
            _ => &[],
        })
    }

    /// The same message, in which `replace` gives another file or some words for each of its
    /// [`media`](Self::media).
    #[doc(hidden)]
    #[must_use]
    pub fn replacing_media(
        &self,
        mut replace: impl FnMut(&Media) -> Result<Media, String>,
    ) -> Self {
        if self.media().next().is_none() {
            return self.clone();
        }
        self.clone().with_parts(self.parts.iter().cloned().map(|part| match part {
            Part::Media(media) => {
                replace(&media).map_or_else(|words| Part::Text(format!("\n{words}")), Part::Media)
            }
            Part::ToolResult(mut result) => {
                for media in std::mem::take(&mut result.media) {
                    match replace(&media) {
                        Ok(media) => result.media.push(media),
                        Err(words) => result.content.extend(["\n", &words]),
                    }
                }
                Part::ToolResult(result)
            }
            other => other,
        }))
    }

    /// Its text, and after that a line for each of its images and PDFs.
    #[doc(hidden)]
    pub fn described(&self) -> String {
        described(&self.text(), self.media())
    }

    /// Who it is from.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Its content, in order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// What [`with_verbatim`](Self::with_verbatim) attached, if it was for `provider`.
    pub fn verbatim_for(&self, provider: &str) -> Option<&Value> {
        self.verbatim.as_deref().filter(|kept| kept.provider == provider).map(|kept| &kept.data)
    }

    /// Whether any provider attached data to this message.
    pub fn has_verbatim(&self) -> bool {
        self.verbatim.is_some()
    }

    /// Whether both share their content, and so are equal. It reads none of that content.
    #[doc(hidden)]
    pub fn is_clone_of(&self, other: &Self) -> bool {
        let kept = |message: &Self| message.verbatim.as_ref().map(Arc::as_ptr);
        Arc::ptr_eq(&self.parts, &other.parts) && kept(self) == kept(other)
    }

    /// The visible text, joined. Reasoning, refusals, calls and results are left out.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let mut joined = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.for_each(|text| joined.to_mut().push_str(text));
        joined
    }

    /// The model's explanation for declining, where its provider reports one apart from the text.
    pub fn refusal(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| match part {
            Part::Refusal(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The tool results, in order.
    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// The UTF-8 bytes of all that a provider may be sent for this message. No tokenizer makes
    /// more than a token of a byte, so this bounds its tokens, framing and
    /// [media](crate::Model::media_tokens) aside.
    pub fn byte_len(&self) -> usize {
        let kept = self.verbatim.as_ref().map_or(0, |kept| crate::text::json_len(&kept.data));
        kept + self.parts.iter().map(Part::byte_len).sum::<usize>()
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::user(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

/// A user's message of these parts.
impl From<Vec<Part>> for Message {
    fn from(parts: Vec<Part>) -> Self {
        Self::new(Role::User, parts)
    }
}

/// A user's message of these parts.
impl<const N: usize> From<[Part; N]> for Message {
    fn from(parts: [Part; N]) -> Self {
        Self::new(Role::User, parts)
    }
}

fn described<'a>(text: &str, media: impl IntoIterator<Item = &'a Media>) -> String {
    media.into_iter().fold(text.to_owned(), |text, media| format!("{text}\n[{media}]"))
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Verbatim {
    provider: String,
    data: Value,
}

/// A piece of a [`Message`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Visible text.
    Text(String),
    /// The model's readable thinking. It is never part of an answer.
    Reasoning(String),
    /// Why the model declined.
    Refusal(String),
    /// A request to run a tool.
    ToolCall(ToolCall),
    /// What a tool gave.
    ToolResult(ToolResult),
    /// An image or a PDF.
    Media(Media),
    /// One of a later release, as it is stored.
    #[serde(untagged)]
    Unknown(Value),
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Media> for Part {
    fn from(media: Media) -> Self {
        Self::Media(media)
    }
}

impl Part {
    fn byte_len(&self) -> usize {
        match self {
            Self::Text(text) | Self::Reasoning(text) | Self::Refusal(text) => text.len(),
            Self::ToolCall(call) => call.id.len() + call.name.len() + call.arguments.len(),
            Self::ToolResult(result) => {
                let names = result.media.iter().map(|media| media.name().len()).sum::<usize>();
                result.call_id.len() + result.name.len() + result.content.len() + names
            }
            Self::Media(media) => media.name().len(),
            Self::Unknown(stored) => crate::text::json_len(stored),
        }
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// Ties the call to its result. A model may leave it empty: the runtime then makes one up.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them: JSON text, unless it was cut short.
    pub arguments: String,
}

impl ToolCall {
    /// A call. Blank arguments become `{}`.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        let mut arguments = arguments.into();
        if arguments.trim().is_empty() {
            arguments = "{}".to_owned();
        }
        Self { id: id.into(), name: name.into(), arguments }
    }

    /// The arguments as a JSON object.
    ///
    /// # Errors
    /// When they are cut short, or are JSON of another type.
    pub fn parsed_arguments(&self) -> Result<Map<String, Value>, serde_json::Error> {
        serde_json::from_str(&self.arguments)
    }
}

/// What came of a [`ToolCall`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// The output, or what went wrong.
    pub content: String,
    /// Whether `content` describes a failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// The images and PDFs that came with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
}

impl ToolResult {
    /// The output of `call`.
    pub fn ok(call: &ToolCall, content: impl Into<String>) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            content: content.into(),
            is_error: false,
            media: Vec::new(),
        }
    }

    /// A failure of `call`, put so that the model can react to it.
    pub fn error(call: &ToolCall, content: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::ok(call, content) }
    }

    /// Its content, and after that a line for each of its images and PDFs.
    #[doc(hidden)]
    pub fn described(&self) -> String {
        described(&self.content, &self.media)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_leaves_out_reasoning() {
        let parts = [Part::Reasoning("hm".into()), Part::Text("a".into()), Part::Text("b".into())];
        assert_eq!(Message::new(Role::Assistant, parts).text(), "ab");
    }

    #[test]
    fn verbatim_data_goes_back_to_its_provider_only() {
        let message = Message::assistant("a").with_verbatim("one", json!("sig"));
        assert_eq!(message.verbatim_for("one"), Some(&json!("sig")));
        assert_eq!(message.verbatim_for("two"), None);
        assert_eq!(message.byte_len(), 6);
    }

    #[test]
    fn blank_arguments_are_an_empty_object_and_cut_ones_are_not() {
        assert_eq!(ToolCall::new("k", "clock", " ").arguments, "{}");
        assert!(ToolCall::new("k", "look", r#"{"q":"#).parsed_arguments().is_err());
    }
}
