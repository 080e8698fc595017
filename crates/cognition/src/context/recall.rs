//! Earlier turns as text.

use folkmoot_core::{Message, Part, Role};
use serde::Deserialize;

/// How much of a turn to recall.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Include {
    /// The input, the replies, and the tool calls with their results.
    #[default]
    All,
    /// What the agent said.
    AssistantOnly,
    /// The tool calls with their results.
    ToolCalls,
}

/// So much of `messages` as text, each part under a heading. Reasoning is left out.
pub fn transcript<'a>(messages: impl IntoIterator<Item = &'a Message>, include: Include) -> String {
    let parts = messages
        .into_iter()
        .flat_map(|message| message.parts().iter().map(|part| (message.role(), part)));
    let sections = parts.filter_map(|(role, part)| match (role, part, include) {
        (Role::User, Part::Text(text), Include::All) => Some(format!("[user]\n{}", inert(text))),
        (Role::Assistant, Part::Text(text), Include::All | Include::AssistantOnly) => {
            Some(format!("[assistant]\n{}", inert(text)))
        }
        (_, _, Include::AssistantOnly) => None,
        (_, Part::Media(media), Include::All) => Some(format!("[attached: {media}]")),
        (_, Part::ToolCall(call), _) => Some(format!("[call {}] {}", call.name, call.arguments)),
        (_, Part::ToolResult(result), _) => {
            Some(format!("[result {}]\n{}", result.name, inert(&result.described())))
        }
        _ => None,
    });
    sections.collect::<Vec<_>>().join("\n")
}

/// `text` with a backslash before each line that would start another speaker's section.
fn inert(text: &str) -> String {
    let is_heading = |line: &str| {
        ["[user]", "[assistant]", "[call ", "[result "]
            .iter()
            .any(|it| line.trim_start().starts_with(it))
    };
    text.split_inclusive('\n')
        .flat_map(|line| [if is_heading(line) { "\\" } else { "" }, line])
        .collect()
}
