//! What a model can call: tools, and the things that only the runtime can do for it.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Tool, ToolSpec};
use serde_json::{Map, Value, json};

/// A tool that works on the pool itself. Give it to an agent with [`Agent::pool_tool`](crate::Agent::pool_tool).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PoolTool {
    /// `ask_user(question)`, answered by the pool's approver.
    AskUser,
    /// `permission_request(action)`, decided by the agent's leader if it has one, else by the
    /// approver. It widens no tool list, and stands in for no other approval.
    PermissionRequest,
    /// `send_message(content, to?)`, over the channel.
    SendMessage,
    /// `read_messages()`, from the agent's inbox.
    ReadMessages,
    /// `shared_get(key?)`, from the store.
    SharedGet,
    /// `shared_set(key, value)`, to the store.
    SharedSet,
    /// `delegate(agent, task)`: runs any other agent of the pool as a sub-agent.
    Delegate,
}

impl PoolTool {
    /// All of them.
    pub const ALL: &[Self] = &[
        Self::AskUser,
        Self::PermissionRequest,
        Self::SendMessage,
        Self::ReadMessages,
        Self::SharedGet,
        Self::SharedSet,
        Self::Delegate,
    ];

    /// Its name for the model.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// The name, the description, and the parameters, of which so many are required.
    fn facts(self) -> (&'static str, &'static str, &'static [&'static str], usize) {
        match self {
            Self::AskUser => {
                ("ask_user", "Ask the user a question, and wait for the answer.", &["question"], 1)
            }
            Self::PermissionRequest => (
                "permission_request",
                "Ask for permission before an action. Say which tool you would run, and why.",
                &["action"],
                1,
            ),
            Self::SendMessage => (
                "send_message",
                "Send a message to the agent named in `to`. Without `to` it goes to all: then @mention who should act.",
                &["content", "to"],
                1,
            ),
            Self::ReadMessages => {
                ("read_messages", "Take the messages that other agents have sent you.", &[], 0)
            }
            Self::SharedGet => (
                "shared_get",
                "Read a value that all agents share. Without a key, list the keys.",
                &["key"],
                0,
            ),
            Self::SharedSet => {
                ("shared_set", "Write a value that all agents share.", &["key", "value"], 2)
            }
            Self::Delegate => (
                "delegate",
                "Give another agent a task, and get its answer. It sees nothing but the task and any files that came with your request.",
                &["agent", "task"],
                2,
            ),
        }
    }
}

impl fmt::Display for PoolTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone)]
pub(crate) enum Ability {
    Tool(Arc<dyn Tool>),
    Pool(PoolTool),
    /// It is looked up by its name when it is called, so that two can name each other.
    Subagent {
        name: String,
        description: String,
    },
    Primitive(ToolSpec),
}

impl Ability {
    pub(crate) fn spec(&self) -> ToolSpec {
        match self {
            Self::Tool(tool) => tool.spec(),
            Self::Primitive(spec) => spec.clone(),
            Self::Pool(tool) => {
                let (name, description, parameters, required) = tool.facts();
                let takes_effect_once =
                    matches!(tool, PoolTool::SendMessage | PoolTool::ReadMessages);
                ToolSpec::new(name, description, texts(parameters, required))
                    .safe_to_repeat(!takes_effect_once)
                    .read_only(*tool != PoolTool::SharedSet)
                    .built_in()
            }
            Self::Subagent { name, description } => subagent(name, description),
        }
    }
}

/// It is safe to repeat because a resume goes on with its recorded turn, and read-only because each
/// of its own calls is judged by itself.
fn subagent(name: &str, description: &str) -> ToolSpec {
    let usage = "Give this agent a task, and get its answer. It sees nothing but the task and any files that came with your request. Several calls run at once.";
    ToolSpec::new(name, format!("{description} {usage}").trim_start(), texts(&["task"], 1))
        .safe_to_repeat(true)
        .read_only(true)
        .built_in()
}

fn texts(names: &[&str], required: usize) -> Value {
    let properties: Map<_, _> =
        names.iter().map(|name| ((*name).to_owned(), json!({"type": "string"}))).collect();
    json!({"type": "object", "properties": properties, "required": names[..required]})
}
