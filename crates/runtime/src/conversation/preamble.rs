//! What comes before an agent's messages in every request.

use std::sync::Arc;

use folkmoot_core::ToolSpec;
use folkmoot_core::text::json_len;

use super::mix_all;
use crate::Agent;

// What providers add to the text, in tokens. Each is above the most that we know of.
pub(crate) const PER_REQUEST: u64 = 96;
const PER_TOOL: u64 = 32;
const TOOL_PREAMBLE: u64 = 560;

pub(crate) struct Preamble {
    pub(super) system: Arc<str>,
    pub(super) bound: u64,
    pub(super) digest: u64,
}

impl Preamble {
    pub(crate) fn new(agent: &Agent, tools: &[ToolSpec]) -> Self {
        let mut bound = PER_REQUEST + agent.system.len() as u64;
        let settings = serde_json::json!([agent.temperature, agent.max_output_tokens]).to_string();
        let mut digest = mix_all(0, &[&settings, &agent.system]);
        for tool in tools {
            bound += PER_TOOL + json_len(tool) as u64;
            digest =
                mix_all(digest, &[&tool.name, &tool.description, &tool.parameters.to_string()]);
        }
        let bound = bound + if tools.is_empty() { 0 } else { TOOL_PREAMBLE };
        Self { system: Arc::clone(&agent.system), bound, digest }
    }
}
