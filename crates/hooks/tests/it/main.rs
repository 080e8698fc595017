//! The hooks, through their public API.

#[cfg(unix)]
mod command;
mod guardrail;
mod risk;
mod routing;
mod shell;

use folkmoot_core::ToolCall;
use folkmoot_core::hook::{Direction, Occasion, Passage, Phase, Subject, ToolUse};

fn message(direction: Direction, text: &str) -> Occasion<'_> {
    Occasion::new("me", Phase::Before, Subject::Message(Passage::new(direction, text)))
}

fn tool(call: &ToolCall, safe_to_repeat: bool) -> Occasion<'_> {
    Occasion::new("me", Phase::Before, Subject::Tool(ToolUse::new(call, safe_to_repeat, None)))
}

fn after(mut occasion: Occasion<'_>) -> Occasion<'_> {
    occasion.phase = Phase::After;
    occasion
}
