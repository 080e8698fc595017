//! Carrying out sub-agent calls and the tools that work on the pool.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use folkmoot_core::approval::Response;
use folkmoot_core::hook::{Direction, Passage, Phase, Subject};
use folkmoot_core::shared::Draft;
use folkmoot_core::text::suggest;
use folkmoot_core::{BackendError, Error};
use serde_json::{Value, json};

use super::approvals::Want;
use super::tool_calls::Call;
use super::{AnyAnswer, Setting};
use crate::seam::on_own_task;
use crate::stream::Listener;
use crate::{Agent, PoolChannel, PoolStore, PoolTool, lock};

/// Why a call gave no output.
pub(super) enum Mishap {
    /// The model is told, and may react.
    Told(String),
    /// The whole turn must stop.
    Fatal(Error),
}

impl From<String> for Mishap {
    fn from(problem: String) -> Self {
        Self::Told(problem)
    }
}

impl From<Error> for Mishap {
    fn from(error: Error) -> Self {
        match error {
            Error::Backend(BackendError::UnknownAgent { .. }) | Error::Invalid(_) => {
                Self::Told(error.to_string())
            }
            _ if error.is_agents_own() => Self::Told(error.to_string()),
            _ => Self::Fatal(error),
        }
    }
}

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

impl Setting<'_> {
    pub(super) async fn run_pool_tool(
        &self,
        tool: PoolTool,
        call: &Call<'_>,
        arguments: &Value,
    ) -> Result<String, Mishap> {
        let (commons, name) = (&self.member.commons, &self.member.agent.name);
        let store = PoolStore::new(Arc::clone(commons), Some(Arc::clone(&self.member.scope)));
        Ok(match tool {
            PoolTool::AskUser => {
                match self.ask(call, Want::Text, text(arguments, "question")?.to_owned()).await? {
                    Response::Text(answer) => answer,
                    Response::Approve => "Yes.".to_owned(),
                    _ => "No; the user declined.".to_owned(),
                }
            }
            PoolTool::PermissionRequest => {
                let response =
                    self.ask(call, Want::Permission, text(arguments, "action")?.to_owned()).await?;
                refusal(response).unwrap_or_else(|| "Permission was granted.".to_owned())
            }
            PoolTool::SendMessage => {
                self.send_message(text(arguments, "content")?, text(arguments, "to").ok()).await?
            }
            PoolTool::ReadMessages => {
                let messages = PoolChannel::new(Arc::clone(commons)).receive(name).await?;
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
                agent => self.run_subagent(&*commons.agent(agent)?, call, arguments).await?,
            },
        })
    }

    async fn send_message(&self, content: &str, to: Option<&str>) -> Result<String, Mishap> {
        let (commons, name) = (&self.member.commons, &*self.member.agent.name);
        let agents: Vec<String> =
            lock(&commons.agents).keys().map(|name| name.to_string()).collect();
        let heard = commons.backends.hops_heard(self.seam.timeline(), name).await?;
        let mut passage = Passage::new(Direction::ToAgents, content);
        (passage.recipient, passage.agents, passage.hops) = (to, &agents, heard.saturating_add(1));
        passage.in_roundtable = self.member.roundtables.load(Ordering::Relaxed) > 0;
        let screen = async |phase| {
            self.screen(phase, Subject::Message(passage)).await.map_err(|it| it.to_string())
        };

        let mut said = vec!["Sent.".to_owned()];
        said.extend(screen(Phase::Before).await?.warnings);
        let mut draft = Draft::broadcast(name, content);
        (draft.recipient, draft.hops) = (to.map(str::to_owned), passage.hops);
        PoolChannel::new(Arc::clone(commons)).send(draft).await?;
        said.extend(screen(Phase::After).await?.warnings);
        Ok(said.join("\n"))
    }

    pub(super) async fn run_subagent(
        &self,
        agent: &Agent,
        call: &Call<'_>,
        arguments: &Value,
    ) -> Result<String, Mishap> {
        let task = text(arguments, "task")?;
        let mut chain: Vec<&str> =
            self.member.lineage().map(|member| &*member.agent.name).collect();
        let limit = self.member.commons.defaults.max_depth;
        // Told to the model, this would be tried again at every level, which is what runs away.
        if chain.len() > limit as usize {
            chain.reverse();
            return Err(Mishap::Fatal(Error::Runaway(format!(
                "delegation reached the depth limit of {limit} ({} → {}); break the cycle, or raise `max_depth`",
                chain.join(" → "),
                agent.name
            ))));
        }
        let child = self.member.child(agent, &call.label())?;
        child.announce();
        let answer =
            on_own_task(super::take(child, task.into(), AnyAnswer, Listener::none())).await?;
        match answer.refusal() {
            Some(reason) => Err(format!("`{}` declined: {reason}", agent.name).into()),
            None if answer.is_truncated() => Ok(format!("{answer}\n[cut off by the output limit]")),
            None => Ok(answer.to_string()),
        }
    }
}
