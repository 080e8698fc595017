//! Getting a response from a leader or a person.

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Message, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::{Call, TurnContext};
use super::{Input, SendKey};
use crate::agent::Agent;
use crate::run::GivenResponse;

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
pub(super) enum Wanted {
    /// Approval of the call itself.
    Approval,
    /// Permission for what the model describes.
    Permission,
    Text,
}

impl TurnContext<'_> {
    /// The response, or `Error::Waiting` if nobody gives one.
    pub(super) async fn ask(
        &self,
        call: &Call<'_>,
        want: Wanted,
        text: String,
    ) -> Result<Response> {
        let instance = self.instance;
        let (kind, goes_to_leader) = match want {
            Wanted::Approval => ("approval", instance.agent.asks_leader),
            Wanted::Permission => ("permission", true),
            Wanted::Text => ("text", false),
        };
        let id = format!("{}:{}:{kind}", instance.path, call.label());
        // Release 0.1.0 ended an id in a digest.
        let is_same = |asked: &str| {
            asked.strip_prefix(&id).is_some_and(|it| it.is_empty() || it.starts_with(':'))
        };
        let id = match call.turn.questions.iter().find(|(asked, _)| is_same(asked)) {
            Some((_, Some(response))) => return Ok(response.clone()),
            Some((asked, None)) => asked.clone(),
            None => id,
        };
        let waiting_call = matches!(want, Wanted::Approval).then(|| call.tool.clone());
        let question = Question::new(
            id,
            instance.path.to_string(),
            text,
            !matches!(want, Wanted::Text),
            waiting_call,
        );
        let leader = async {
            if goes_to_leader { self.ask_leader(call, kind, &question).await } else { Ok(None) }
        };
        self.run.consult(|event| self.record(event), question.clone(), leader).await
    }

    /// The leader is in the middle of its own turn, so it rules in a conversation on the side. `None`
    /// passes the question on to the user.
    async fn ask_leader(
        &self,
        call: &Call<'_>,
        kind: &str,
        question: &Question,
    ) -> Result<GivenResponse> {
        let Some(leader) = &self.instance.leader else { return Ok(None) };
        let mut judge = Agent::new(&*leader.agent.name)
            .system(&leader.agent.system)
            .model(leader.chain().first_id())
            .cognition([]);
        judge.max_output_tokens = leader.agent.max_output_tokens;
        (judge.reasoning, judge.body) = (leader.agent.reasoning, leader.agent.body.clone());
        let judge = self.instance.child(&judge, &format!("{}.{kind}", call.label()))?;
        judge.announce();

        let read = |json| serde_json::from_value::<Ruling>(json).map_err(|error| error.to_string());
        let task = call.turn.messages.first().map(Message::text).unwrap_or_default();
        let prompt = format!(
            "You gave your worker this task:\n{task}\n\n{question}\n\nApprove, deny, or leave it to the user."
        );
        let input = Input::new(prompt.into(), SendKey::of("ruling"));
        let ruling = super::take_typed(judge, input, OutputSchema::of::<Ruling>(), read).await;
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
