//! Putting a reply's tool calls in order before it is recorded, so that hooks, approvals and the
//! history all see the same calls.

use std::collections::BTreeSet;

use folkmoot_core::event::Place;
use folkmoot_core::tool::{requoted, written_calls};
use folkmoot_core::{Finish, Message, Part, Reply, Request, ToolCall};

/// The message of `reply`, with calls in the place of a text that is nothing but calls.
pub(super) fn with_written_calls(reply: &Reply, request: &Request<'_>) -> Option<Message> {
    let message = &reply.message;
    let may_be_calls = !request.tools.is_empty()
        && reply.finish == Finish::Complete
        && message.tool_calls().next().is_none();
    let calls = may_be_calls.then(|| written_calls(&message.text(), request.tools))??;
    let others = message.parts().iter().filter(|part| !matches!(part, Part::Text(_))).cloned();
    Some(message.clone().with_parts(others.chain(calls.into_iter().map(Part::ToolCall))))
}

/// Gives each tool call an id that is unique in the conversation and arguments that are quoted as
/// its schema wants them, and drops the calls of a refusal.
pub(super) fn with_sound_calls(reply: &Reply, request: &Request<'_>, place: Place) -> Message {
    let message = reply.message.clone();
    if message.tool_calls().next().is_none() {
        return message;
    }
    // A long history is only compared with the few new ids, and never collected.
    let mut free: BTreeSet<&str> = reply.message.tool_calls().map(|call| &*call.id).collect();
    for earlier in request.messages.iter().flat_map(Message::tool_calls) {
        free.remove(&*earlier.id);
    }
    free.retain(|id| !id.trim().is_empty());

    let mut parts = Vec::with_capacity(message.parts().len());
    for (position, part) in reply.message.parts().iter().enumerate() {
        match part {
            Part::ToolCall(_) if reply.finish == Finish::Refused => {}
            Part::ToolCall(call) => {
                let id = match free.remove(&*call.id) {
                    true => call.id.clone(),
                    false => format!("call_{}_{}_{position}", place.turn, place.step),
                };
                let tool = request.tools.iter().find(|tool| tool.name == call.name);
                let mended = tool.and_then(|tool| requoted(&call.arguments, &tool.parameters));
                let arguments = mended.unwrap_or_else(|| call.arguments.clone());
                parts.push(Part::ToolCall(ToolCall::new(id, &call.name, arguments)));
            }
            other => parts.push(other.clone()),
        }
    }
    message.with_parts(parts)
}
