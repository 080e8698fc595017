//! The tools with which a model manages its own context.

use std::fmt;

use folkmoot_core::event::Pin;
use folkmoot_core::{ToolCall, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::Include;

/// Something that a model may do with its own context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Primitive {
    /// The tools `pin` and `unpin`.
    Pin,
    /// The tool `recall`.
    Recall,
}

impl Primitive {
    /// Its tools.
    pub fn tools(self) -> Vec<ToolSpec> {
        let tool = |name, description, properties, required| {
            let parameters =
                json!({"type": "object", "properties": properties, "required": [required]});
            ToolSpec::new(name, description, parameters)
                .safe_to_repeat(true)
                .read_only(true)
                .built_in()
        };
        match self {
            Self::Pin => vec![
                tool(
                    "pin",
                    "Keep text, such as a spec, in view word for word, however long the conversation gets.",
                    json!({
                        "content": {"type": "string"},
                        "label": {"type": "string"},
                        "until_turn": {"type": "integer", "description": "The last turn to keep it."},
                    }),
                    "content",
                ),
                tool("unpin", "Remove a pin.", json!({"id": {"type": "integer"}}), "id"),
            ],
            Self::Recall => vec![tool(
                "recall",
                "Read an earlier turn whole, even if it was cut or summarised. The first is 1.",
                json!({
                    "turn": {"type": "integer"},
                    "include": {"type": "string", "enum": ["all", "assistant_only", "tool_calls"]},
                }),
                "turn",
            )],
        }
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pin => "pin",
            Self::Recall => "recall",
        })
    }
}

/// A call of one of the [`Primitive`]s' tools.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrimitiveCall {
    /// Pin this.
    Pin(Pin),
    /// Remove the pin with this id.
    Unpin(u32),
    /// Recall so much of this turn.
    Recall(u32, Include),
}

impl PrimitiveCall {
    /// Reads the call.
    ///
    /// # Errors
    /// When its arguments do not fit, in words for the model.
    pub fn parse(call: &ToolCall) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Arguments {
            Pin { content: String, label: Option<String>, until_turn: Option<u32> },
            Unpin { id: u32 },
            Recall { turn: u32, include: Option<Include> },
        }
        let arguments = call
            .parsed_arguments()
            .and_then(|it| serde_json::from_value(json!({ &call.name: it })));
        match arguments.map_err(|error| format!("The arguments do not fit the schema: {error}."))? {
            Arguments::Pin { content, label, until_turn } => {
                let pin = label.into_iter().fold(Pin::new(content), Pin::label);
                Ok(Self::Pin(until_turn.into_iter().fold(pin, Pin::until_turn)))
            }
            Arguments::Unpin { id } => Ok(Self::Unpin(id)),
            Arguments::Recall { turn, include } => {
                Ok(Self::Recall(turn, include.unwrap_or_default()))
            }
        }
    }
}
