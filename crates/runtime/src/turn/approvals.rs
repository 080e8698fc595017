//! Getting a response from a leader or a person.

use folkmoot_core::Result;
use folkmoot_core::approval::{Question, Response};
use folkmoot_core::model::OutputSchema;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Setting;
use super::tool_calls::Call;
use crate::Agent;
use crate::consult::Given;
use crate::stream::Listener;
use crate::typed::Typed;

#[derive(Deserialize, JsonSchema)]
struct Ruling {
    decision: Choice,
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    AskUser,
    Approve,
    Deny,
}

/// What is wanted.
pub(super) enum Want {
    /// Approval of the call itself.
    Approval,
    /// Permission for what the model describes.
    Permission,
    Text,
}

impl Setting<'_> {
    /// The response, or `Error::Waiting` if nobody gives one.
    pub(super) async fn ask(&self, call: &Call<'_>, want: Want, text: String) -> Result<Response> {
        let (member, commons) = (self.member, &self.member.commons);
        let (kind, goes_to_leader) = match want {
            Want::Approval => ("approval", member.agent.asks_leader),
            Want::Permission => ("permission", true),
            Want::Text => ("text", false),
        };
        let id = format!("{}:{}:{kind}:{}", member.scope, call.label(), call.digest);
        let waiting_call = matches!(want, Want::Approval).then(|| call.tool.clone());
        let question = Question::new(
            id,
            member.scope.to_string(),
            text,
            !matches!(want, Want::Text),
            waiting_call,
        );
        let leader = async {
            if goes_to_leader { self.ask_leader(call, kind, &question).await } else { Ok(None) }
        };
        commons.consult(&self.actor, question.clone(), leader).await
    }

    /// The leader is in the middle of its own turn, so it rules in a conversation on the side. `None`
    /// passes the question on to the user.
    async fn ask_leader(&self, call: &Call<'_>, kind: &str, question: &Question) -> Result<Given> {
        let Some(leader) = &self.member.leader else { return Ok(None) };
        let mut judge = Agent::new(&*leader.agent.name)
            .system(&leader.agent.system)
            .model(leader.chain().first_id())
            .cognition([]);
        judge.max_output_tokens = leader.agent.max_output_tokens;
        let judge = self.member.child(&judge, &format!("{}.{kind}", call.label()))?;
        judge.announce();

        let read = |json| serde_json::from_value::<Ruling>(json).map_err(|error| error.to_string());
        let goal = Typed::new(OutputSchema::of::<Ruling>(), read);
        let prompt = format!(
            "You gave your worker this task:\n{}\n\n{question}\n\nApprove, deny, or leave it to the user.",
            self.task
        );
        let ruling = super::take(judge, goal.instruct(prompt.into()), goal, Listener::none()).await;
        let name = Some(leader.agent.name.to_string());
        match ruling {
            Ok(Ruling { decision: Choice::Approve, .. }) => Ok(Some((Response::Approve, name))),
            Ok(Ruling { decision: Choice::Deny, reason }) => {
                Ok(Some((Response::Deny(reason), name)))
            }
            Err(error) if !error.is_agents_own() => Err(error),
            Ok(_) | Err(_) => Ok(None),
        }
    }
}
