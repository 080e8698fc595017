//! A provider that bills all that it is sent. Its replies follow from the agent, the input of its
//! turn and the step alone, so neither compression nor a new set-up changes them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use folkmoot::model::{ModelInfo, Sink};
use folkmoot::{
    Finish, Message, Model, ModelError, ModelErrorKind, Part, Reply, Request, Role, ToolCall,
    Usage, async_trait,
};
use serde_json::{Value, json};

use super::scenario::{Action, CREW, HELPER, JUDGE, LISTER, ROUTER, SPARE, Scenario, Setup, Stop};
use super::world::World;

pub(super) const BAD_WORD: &str = "hopeless";
pub(super) const SUMMARY: &str = "In short, much was done.";

pub(super) struct Provider {
    info: ModelInfo,
    scenario: Scenario,
    setup: Setup,
    stop: Option<Stop>,
    world: World,
    random: Mutex<Rng>,
}

impl Provider {
    pub(super) fn new(
        scenario: &Scenario,
        world: &World,
        (setup, stop): (Setup, Option<Stop>),
        seed: u64,
    ) -> Self {
        let info = ModelInfo::new(format!("lab/by-{}", setup.bytes_per_token))
            .context_window(setup.tells_window.then_some(setup.window));
        Self {
            info,
            scenario: scenario.clone(),
            setup,
            stop,
            world: world.clone(),
            random: Mutex::new(Rng::with_seed(seed)),
        }
    }

    fn reply(&self, request: &Request<'_>) -> Message {
        let agent = request.agent;
        if request.tools.is_empty() {
            return Message::assistant(SUMMARY);
        }
        if agent == ROUTER {
            return Message::assistant(r#"{"specialist": "b", "reason": "It knows."}"#);
        }
        if agent == LISTER {
            return Message::assistant(r#"{"items": [1, 2, 2, 3, 4]}"#);
        }
        let start = request.messages.iter().rposition(|it| it.role() == Role::User).unwrap();
        let mut hasher = DefaultHasher::new();
        // A roundtable passes mail on in the order in which concurrent tools happened to send it.
        let input = request.messages[start].text();
        let mut lines: Vec<&str> = input
            .lines()
            .filter(|line| {
                !line.starts_with("letter") && !line.starts_with('#') && !line.is_empty()
            })
            // A verdict is reused if all that the budget kept from it was an optional failure.
            .filter(|line| !line.starts_with("The budget ran out"))
            // A hand-off shows the giver's tool results too, which have its mail.
            .filter(|line| {
                !line.starts_with("<") && (agent != SPARE || line.starts_with("because"))
            })
            .collect();
        lines.sort_unstable();
        lines.hash(&mut hasher);
        let turn = format!("{agent} {:04x}", hasher.finish() as u16);
        let said = request.messages[start..].iter().rfind(|it| it.role() == Role::Assistant);
        let step = said
            .map_or(0, |it| it.text().rsplit(' ').next().unwrap().parse::<usize>().unwrap() + 1);

        let Some(actions) = self.scenario.steps_of(agent).into_iter().nth(step) else {
            if self.scenario.members.iter().any(|it| it.name == agent && it.hands_over) {
                let arguments = json!({"agent": SPARE, "reason": format!("because of {turn}")});
                let call = Part::ToolCall(ToolCall::new("", "handoff", arguments.to_string()));
                return Message::new(
                    Role::Assistant,
                    [Part::Text(format!("{turn} step {step}")), call],
                );
            }
            let is_bad = matches!(self.stop, Some(Stop::BadAnswer(name)) if name == agent);
            let last_word = if is_bad { BAD_WORD } else { "Consensus: 1" };
            return Message::assistant(format!("{turn} says{}\n{last_word}", " so".repeat(150)));
        };
        let call = |(place, action): (usize, &Action)| {
            // The judge does the same whatever it has heard, and so must not do it twice.
            let what = format!("{} {step}.{place}", if agent == JUDGE { JUDGE } else { &turn });
            let (tool, arguments): (_, Value) = match action {
                Action::Pay => ("pay", json!({"what": what})),
                Action::Read => ("read", json!({})),
                Action::Write(to) => {
                    ("send_message", json!({"to": to, "content": format!("letter {what}")}))
                }
                Action::Broadcast => ("send_message", json!({"content": format!("letter {what}")})),
                Action::ReadMail => ("read_messages", json!({})),
                Action::Set if agent == HELPER => ("shared_set", json!({"key": what, "value": 1})),
                Action::Set => {
                    ("shared_set", json!({"key": format!("{agent} {place}"), "value": what}))
                }
                Action::Pin => ("pin", json!({"content": what})),
                Action::AskUser => ("ask_user", json!({"question": what})),
                Action::Crew => (CREW, json!({"task": what})),
                Action::Subagent => (HELPER, json!({"task": what})),
            };
            Part::ToolCall(ToolCall::new("", tool, arguments.to_string()))
        };
        let text = Part::Text(format!("{turn} step {step}"));
        Message::new(
            Role::Assistant,
            [text].into_iter().chain(actions.iter().enumerate().map(call)),
        )
    }
}

#[async_trait]
impl Model for Provider {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn generate(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        let (luck, seconds) = {
            let mut random = self.random.lock().unwrap();
            (random.usize(..12), random.u64(..6))
        };
        let refusal = |kind| Err(ModelError::new(kind, "refused").with_status(400));
        let is_broken =
            self.scenario.members.iter().any(|it| it.name == request.agent && it.is_broken);
        if is_broken || matches!(self.stop, Some(Stop::Outage(name)) if name == request.agent) {
            return refusal(ModelErrorKind::Auth);
        }
        let tools = request.tools.iter().map(|tool| json!(tool).to_string().len());
        let bytes = request.messages.iter().map(Message::byte_len).chain(tools).sum::<usize>()
            + request.system.len();
        let input_tokens = bytes as u64 / self.setup.bytes_per_token;
        if input_tokens > self.setup.window {
            return refusal(ModelErrorKind::ContextOverflow);
        } else if luck == 0 {
            return refusal(ModelErrorKind::Server);
        }

        let mut reply = Reply::new(self.reply(request));
        let mut output_tokens = reply.message.byte_len() as u64 / self.setup.bytes_per_token;
        if output_tokens > request.max_output_tokens {
            (reply.finish, output_tokens) = (Finish::Truncated, request.max_output_tokens);
        }
        {
            let mut state = self.world.state();
            state.billed_tokens += input_tokens + output_tokens;
            state.billed_calls += 1;
        }
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(reply.usage(Usage::new(input_tokens, output_tokens)))
    }
}
