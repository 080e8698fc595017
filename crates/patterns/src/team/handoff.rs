//! The tool with which a member gives its turn to another.

use folkmoot_core::text::suggest;
use folkmoot_core::{Message, Part, Role, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Team;
use crate::Member;
use crate::transcript::Entry;

pub(super) const NAME: &str = "handoff";
/// How often one request may change hands.
pub(super) const MOST_HANDOFFS: u32 = 8;

pub(super) struct HandoffTool {
    receivers: Vec<String>,
    description: String,
}

impl HandoffTool {
    pub(super) fn new(team: &Team, member: &Member) -> Self {
        let receivers =
            team.members.iter().filter(|it| member.handoffs.iter().any(|name| name == it.name()));
        let usage = "Hand the conversation over to a colleague who is better placed to answer. They see what \
            has been said and answer in your place, so your turn ends with this call. The colleagues are:";
        let description =
            receivers.fold(usage.to_owned(), |text, it| text + "\n" + &it.introduction());
        Self { receivers: member.handoffs.clone(), description }
    }
}

#[derive(Deserialize)]
struct Arguments {
    agent: String,
    #[serde(default)]
    reason: String,
}

#[async_trait]
impl Tool for HandoffTool {
    fn spec(&self) -> ToolSpec {
        let reason = json!({"type": "string", "description": "Why, and what they need to know."});
        let properties =
            json!({"agent": {"type": "string", "enum": self.receivers}, "reason": reason});
        let parameters =
            json!({"type": "object", "properties": properties, "required": ["agent", "reason"]});
        ToolSpec::new(NAME, &self.description, parameters)
            .safe_to_repeat(true)
            .read_only(true)
            .built_in()
    }

    async fn call(&self, arguments: Value, _: &ToolContext) -> Result<String, ToolError> {
        let Arguments { agent, .. } = folkmoot_core::tool::parse_arguments(arguments)?;
        if !self.receivers.contains(&agent) {
            let hint = suggest(&agent, self.receivers.iter().map(String::as_str));
            return Err(ToolError::new(format!("You cannot hand over to `{agent}`; {hint}")));
        }
        Ok(format!("Handed over to {agent}."))
    }
}

/// A hand-off that has been made.
pub(super) struct Handoff {
    pub(super) receiver: String,
    pub(super) reason: String,
    /// What the giver said and found in its turn.
    pub(super) work: Vec<Entry>,
}

impl Handoff {
    /// The one with which `reply` of `giver` ended its turn. It is read from the `history`, and not
    /// told by the tool, since a replay runs no tool.
    pub(super) fn of(giver: &str, reply: &Message, history: &[Message]) -> Option<Self> {
        let turn = history.rsplit(|message| message.role() == Role::User).next()?;
        let results = || turn.iter().flat_map(Message::tool_results);
        let has_worked =
            |id: &str| results().any(|result| result.call_id == id && !result.is_error);
        let call = reply.tool_calls().find(|call| call.name == NAME && has_worked(&call.id))?;
        let Arguments { agent, reason } = serde_json::from_str(&call.arguments).ok()?;
        let calls = || turn.iter().flat_map(Message::tool_calls);
        let entry = |part: &Part| match part {
            Part::Text(text) => Some(Entry::new(giver, text)),
            Part::ToolResult(result) if result.name != NAME => {
                let arguments = calls()
                    .find(|call| call.id == result.call_id)
                    .map_or("", |call| &call.arguments);
                let text = format!("{} {arguments}\n{}", result.name, result.described());
                Some(Entry::new(format!("a tool of {giver}"), text))
            }
            _ => None,
        };
        // The last message only rounds the history off.
        let mut work: Vec<Entry> =
            turn.split_last()?.1.iter().flat_map(Message::parts).filter_map(entry).collect();
        work.push(Entry::new(format!("{giver}, handing over"), &reason));
        Some(Self { receiver: agent, reason, work })
    }
}
