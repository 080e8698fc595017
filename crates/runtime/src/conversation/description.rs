//! What comes before an agent's messages in every request.

use folkmoot_core::ToolSpec;
use folkmoot_core::event::AgentAdded;

use crate::digest;

// What providers add to the text, in tokens. Each is above the most that we know of.
pub(crate) const PER_REQUEST: u64 = 96;
const PER_TOOL: u64 = 32;
const TOOL_PREAMBLE: u64 = 560;

/// An agent as the journal describes it, with what follows for the size of its requests.
pub(crate) struct Description {
    pub(crate) agent: AgentAdded,
    pub(super) bound: u64,
    /// The tools' share of that.
    pub(super) tool_bound: u64,
    pub(super) digest: u64,
}

impl Description {
    /// `tool_bytes` and `tool_digest` are those of all its tools as JSON.
    pub(crate) fn new(agent: AgentAdded, tool_bytes: u64, tool_digest: u64) -> Self {
        let sampling = format!("{:?} {:?}", agent.temperature, agent.max_output_tokens);
        let tool_bound = tool_bound(&agent.tools, tool_bytes);
        Self {
            bound: PER_REQUEST + agent.system.len() as u64 + tool_bound,
            tool_bound,
            digest: digest::mix(tool_digest, &[&sampling, &agent.system]),
            agent,
        }
    }
}

/// The most tokens of `tools`, which have `bytes` as JSON.
pub(super) fn tool_bound(tools: &[ToolSpec], bytes: u64) -> u64 {
    match tools.len() as u64 {
        0 => 0,
        count => TOOL_PREAMBLE + count * PER_TOOL + bytes,
    }
}

/// Whether both are stored alike. A tool's time-out, for one, is not stored.
pub(crate) fn is_same_agent(one: &AgentAdded, other: &AgentAdded) -> bool {
    std::ptr::eq(one, other) || digest::of_json(one) == digest::of_json(other)
}
