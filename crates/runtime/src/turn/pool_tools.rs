//! Carrying out sub-agent calls and the tools that work on the pool.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use folkmoot_core::approval::Response;
use folkmoot_core::hook::{Direction, Passage, Phase, Subject};
use folkmoot_core::shared::Draft;
use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Message};
use serde_json::{Value, json};

use super::approval::Wanted;
use super::context::{Call, ToolFailure, TurnContext};
use super::{Input, media};
use crate::agent::PoolTool;
use crate::instance::Callee;
use crate::journal::on_own_task;
use crate::shared::{PoolChannel, PoolStore};

pub(super) fn text<'a>(arguments: &'a Value, name: &str) -> Result<&'a str, String> {
    let given = arguments[name].as_str().filter(|text| !text.trim().is_empty());
    given.ok_or_else(|| format!("The arguments do not fit the schema: `{name}` must be text."))
}

/// What the model is told when it is refused.
pub(super) fn refusal(response: Response) -> Option<String> {
    match response {
        Response::Approve => None,
        Response::Deny(reason) | Response::Text(reason) => {
            Some(format!("Permission was denied. {reason}").trim_end().to_owned())
        }
        _ => Some("Permission was denied.".to_owned()),
    }
}

impl TurnContext<'_> {
    pub(super) async fn run_pool_tool(
        &self,
        tool: PoolTool,
        call: &Call<'_>,
        arguments: &Value,
    ) -> Result<String, ToolFailure> {
        let (shared, name) = (&self.instance.pool.shared, &self.instance.agent.name);
        let store = PoolStore::new(Arc::clone(shared), Some(Arc::clone(&self.instance.path)));
        Ok(match tool {
            PoolTool::AskUser => {
                match self.ask(call, Wanted::Text, text(arguments, "question")?.to_owned()).await? {
                    Response::Text(answer) => answer,
                    Response::Approve => "Yes.".to_owned(),
                    _ => "No; the user declined.".to_owned(),
                }
            }
            PoolTool::PermissionRequest => {
                let response = self
                    .ask(call, Wanted::Permission, text(arguments, "action")?.to_owned())
                    .await?;
                refusal(response).unwrap_or_else(|| "Permission was granted.".to_owned())
            }
            PoolTool::SendMessage => {
                self.send_message(text(arguments, "content")?, text(arguments, "to").ok()).await?
            }
            PoolTool::ReadMessages => {
                let messages = PoolChannel::new(Arc::clone(shared)).receive(name).await?;
                Value::from_iter(
                    messages.iter().map(|it| json!({"from": it.sender(), "content": it.content()})),
                )
                .to_string()
            }
            PoolTool::SharedGet => match text(arguments, "key") {
                Err(_) => json!(store.keys().await?).to_string(),
                Ok(key) => match store.get(key).await? {
                    Some(Value::String(text)) => text,
                    Some(value) => value.to_string(),
                    None => {
                        let hint = suggest(key, store.keys().await?.iter().map(String::as_str));
                        return Err(format!("Nothing is stored under `{key}`; {hint}").into());
                    }
                },
            },
            PoolTool::SharedSet => {
                let value = arguments
                    .get("value")
                    .ok_or_else(|| "The arguments lack `value`.".to_owned())?;
                store.set(text(arguments, "key")?, value.clone()).await?;
                "Stored.".to_owned()
            }
            PoolTool::Delegate => match text(arguments, "agent")? {
                agent if agent == &**name => {
                    return Err("You cannot delegate to yourself.".to_owned().into());
                }
                agent => self.run_subagent(agent, call, arguments).await?,
            },
        })
    }

    async fn send_message(&self, content: &str, to: Option<&str>) -> Result<String, ToolFailure> {
        let (shared, name) = (&self.instance.pool.shared, &*self.instance.agent.name);
        let agents = self.instance.pool.names();
        let heard = shared.hops_heard(name);
        let mut passage = Passage::new(Direction::ToAgents, content);
        (passage.recipient, passage.agents, passage.hops) = (to, &agents, heard.saturating_add(1));
        passage.in_roundtable = self.instance.roundtables.load(Ordering::Relaxed) > 0;
        let screen = async |phase| {
            self.screen(phase, Subject::Message(passage)).await.map_err(|it| it.to_string())
        };

        let mut said = vec!["Sent.".to_owned()];
        said.extend(screen(Phase::Before).await?.warnings);
        let mut draft = Draft::broadcast(name, content);
        (draft.recipient, draft.hops) = (to.map(str::to_owned), passage.hops);
        PoolChannel::new(Arc::clone(shared)).send(draft).await?;
        said.extend(screen(Phase::After).await?.warnings);
        Ok(said.join("\n"))
    }

    pub(super) async fn run_subagent(
        &self,
        name: &str,
        call: &Call<'_>,
        arguments: &Value,
    ) -> Result<String, ToolFailure> {
        let (callee, task) = (self.instance.subagent(name)?, text(arguments, "task")?);
        let mut chain: Vec<&str> =
            self.instance.lineage().map(|instance| &*instance.agent.name).collect();
        let limit = self.instance.pool.defaults.max_depth;
        // Told to the model, this would be tried again at every level, which is what runs away.
        if chain.len() > limit as usize {
            chain.reverse();
            return Err(ToolFailure::Fatal(Error::Runaway(format!(
                "delegation reached the depth limit of {limit} ({} → {name}); break the cycle, or raise `max_depth`",
                chain.join(" → "),
            ))));
        }
        let mut task = Message::user(task).with_media(call.turn.attachments.clone());
        let child = match callee {
            Callee::Agent(agent) => self.instance.child(&agent, &call.label())?,
            Callee::Routine(budget, routine) => {
                let leader = self.instance;
                let path = format!("{}/{name}#{}", leader.path, call.label()).into();
                let scope =
                    leader.pool.nest(path, (&leader.account, budget), Some(Arc::clone(leader)));
                return Ok(on_own_task(routine(scope, task)).await?);
            }
        };
        child.announce();
        if let Some(model) = child.chain().first() {
            task = task.replacing_media(|it| media::or_words(it, model, self.run));
        }
        let answer = on_own_task(super::take(
            child,
            Input {
                earlier_calls: call.earlier_starts.clone(),
                ..Input::new(task, super::SendKey::of("task"))
            },
        ))
        .await?;
        if let Some(cap) = answer.cut_by() {
            return Err(Error::Budget(cap).into());
        }
        match answer.refusal() {
            Some(reason) => Err(format!("`{name}` declined: {reason}").into()),
            None if let Some(data) = answer.data() => Ok(data.to_string()),
            None if answer.is_truncated() => Ok(format!("{answer}\n[cut off by the output limit]")),
            None => Ok(answer.to_string()),
        }
    }
}
