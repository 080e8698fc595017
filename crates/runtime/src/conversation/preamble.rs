//! What comes before an agent's messages in every request.

use std::sync::Arc;

use super::mix_all;
use crate::Agent;
use crate::toolkit::Toolkit;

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
    pub(crate) fn new(agent: &Agent, toolkit: &Toolkit) -> Self {
        let settings = serde_json::json!([agent.temperature, agent.max_output_tokens]).to_string();
        let digest = toolkit.digest(mix_all(0, &[&settings, &agent.system]));
        let tools = match toolkit.specs().len() as u64 {
            0 => 0,
            count => TOOL_PREAMBLE + count * PER_TOOL + toolkit.json_len(),
        };
        let bound = PER_REQUEST + agent.system.len() as u64 + tools;
        Self { system: Arc::clone(&agent.system), bound, digest }
    }
}
