//! rig. Its agents hold no history, so one serves all conversations.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use folkmoot_bench::{Job, KEY, MODEL, QUESTION, SYSTEM, Side, TOOL, TOOL_DESCRIPTION, Terms};
use futures::TryStreamExt;
use rig_agent::prelude::{Agent, AgentBuilder, MultiTurnStreamItem, Tool};
use rig_agent::tool::ToolContext;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::streaming::{Item, StreamEvent};
use serde_json::{Value, json};

struct Add;

impl Tool for Add {
    const NAME: &'static str = TOOL;
    type Args = Terms;
    type Output = i64;
    type Error = Infallible;

    fn description(&self) -> String {
        TOOL_DESCRIPTION.to_owned()
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
            "required": ["a", "b"],
        })
    }

    async fn call(&self, _: &mut ToolContext, Terms { a, b }: Terms) -> Result<i64, Infallible> {
        Ok(a + b)
    }
}

struct Rig {
    agent: Agent,
    stream: bool,
}

impl Side for Rig {
    async fn converse(&self, _: usize) -> Result<String> {
        let run = self.agent.prompt(QUESTION).max_turns(25);
        if !self.stream {
            return Ok(run.await?.output());
        }
        let (mut items, mut answer) = (run.stream(), String::new());
        while let Some(item) = items.try_next().await? {
            if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(event)) = item
                && let StreamEvent::Text { text, .. } = event
            {
                answer += &text;
            }
        }
        Ok(answer)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let job = Job::from_args()?;
    folkmoot_bench::use_ring();
    let model = OpenAIConfig::new(KEY).with_base_url(&job.url).client().chat(MODEL);
    let builder = AgentBuilder::new(model).preamble(SYSTEM);
    let agent = if job.tool { builder.tool(Add).build() } else { builder.build() };
    folkmoot_bench::converse(&Arc::new(Rig { agent, stream: job.stream }), &job).await?.report()
}
