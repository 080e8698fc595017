//! What a turn does next. It follows from the conversation alone, so a turn goes on in the same way
//! whether it has just begun or was read from a recording.

use folkmoot_cognition::context::{Plan, SUMMARISER};
use folkmoot_core::event::{Compression, ModelReplied};
use folkmoot_core::{Error, Finish, Message, ModelError, ModelErrorKind, StepLimit};

use crate::agent::Agent;
use crate::conversation::{Conversation, OpenTurn};
use crate::digest;

/// Each such reply costs a whole output limit, and a model seldom learns after the second.
const MOST_CUT_CALLS: u32 = 3;

pub(super) enum Step<'a> {
    /// Have the model summarise this text, in at most so many tokens.
    Summarise(String, u64),
    Compress(Compression),
    CallModel,
    /// Run those of the reply's calls that have no result.
    RunTools(&'a ModelReplied),
    /// Take the reply as the answer, or have it mended.
    Judge(&'a ModelReplied),
    Fail(Error),
}

pub(super) fn next_step<'a>(
    agent: &Agent,
    conversation: &Conversation,
    turn: &'a OpenTurn,
) -> Step<'a> {
    match &turn.reply {
        Some(_) if turn.cut_calls >= MOST_CUT_CALLS => {
            let problem = format!(
                "the output limit cut a tool call of `{}` off {} times in a row; raise `max_output_tokens`",
                agent.name, turn.cut_calls
            );
            return Step::Fail(ModelError::new(ModelErrorKind::InvalidReply, problem).into());
        }
        Some(reply) if !turn.calls.is_empty() => return Step::RunTools(reply),
        Some(reply) if is_left_empty(reply) => {
            let problem = format!(
                "the output limit ended the reply of `{}` before it had any text; raise `max_output_tokens`",
                agent.name
            );
            return Step::Fail(ModelError::new(ModelErrorKind::InvalidReply, problem).into());
        }
        Some(reply) => return Step::Judge(reply),
        None => {}
    }
    if turn.tool_steps >= agent.max_steps {
        let limit = StepLimit::new(agent.name.to_string(), turn.tool_steps, turn.messages.clone());
        return Step::Fail(Box::new(limit).into());
    }
    match (if turn.is_compressed { None } else { conversation.plan() }, &turn.failure) {
        (Some((plan, limits)), _) => compress(plan, limits.summary_tokens(), turn),
        (None, Some(error)) => Step::Fail(error.clone()),
        (None, None) => Step::CallModel,
    }
}

/// Whether the turn's latest message has the good result of a tool that ends it.
pub(super) fn has_called_final_tool(agent: &Agent, turn: &OpenTurn) -> bool {
    let mut results = turn.messages.last().into_iter().flat_map(Message::tool_results);
    results.any(|result| !result.is_error && agent.final_tools.contains(&result.name))
}

fn compress<'a>(plan: Plan, summary_tokens: u64, turn: &OpenTurn) -> Step<'a> {
    let Some(text) = plan.to_summarise() else { return Step::Compress(plan.complete("")) };
    match &turn.summary {
        Some((asked, summary)) if *asked == summary_digest(text) => {
            Step::Compress(plan.complete(summary))
        }
        _ => Step::Summarise(text.to_owned(), summary_tokens),
    }
}

/// The digest of the request for a summary of `text`.
pub(super) fn summary_digest(text: &str) -> String {
    format!("{:016x}", digest::mix(0, &[SUMMARISER, text]))
}

/// As when a model's reasoning takes all of its output limit.
fn is_left_empty(reply: &ModelReplied) -> bool {
    reply.finish == Finish::Truncated
        && reply.cut_by.is_none()
        && reply.message.text().trim().is_empty()
}
