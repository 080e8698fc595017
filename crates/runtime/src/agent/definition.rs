//! The description of an agent.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_cognition::context::Primitive;
use folkmoot_core::model::{ExtraBody, OutputSchema};
use folkmoot_core::tool::Toolset;
use folkmoot_core::{Budget, Enforcement, Error, Hook, Message, Reasoning, Result, Tool};
use serde_json::Value;

use super::ability::{Ability, PoolTool};
use super::tools::Toolkit;
use crate::account::Account;
use crate::saved::SavedConversation;

type AnswerCheck = dyn Fn(&Value) -> Result<(), String> + Send + Sync;

/// An agent before it joins a pool: its name, prompt, model and tools.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub(crate) name: Arc<str>,
    pub(crate) system: Arc<str>,
    pub(crate) model: Option<String>,
    pub(crate) fallbacks: Vec<String>,
    pub(crate) description: String,
    pub(crate) toolkit: Arc<Toolkit>,
    /// The sub-agents that it carries with it.
    pub(crate) subagents: Vec<Arc<Agent>>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) cognition: Option<Vec<Primitive>>,
    pub(crate) pin_budget_fraction: f64,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) enforcement: Option<Enforcement>,
    pub(crate) ask_before: Vec<String>,
    pub(crate) asks_leader: bool,
    pub(crate) temperature: Option<f64>,
    pub(crate) reasoning: Option<Reasoning>,
    pub(crate) body: Option<ExtraBody>,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) max_steps: u32,
    pub(crate) retries: Option<u32>,
    pub(crate) repairs: u32,
    pub(crate) account: Option<Account>,
    pub(crate) within: Vec<Account>,
    pub(crate) budget: Option<Budget>,
    pub(crate) history: Vec<Message>,
    pub(crate) saved: Option<Arc<SavedConversation>>,
    pub(crate) output: Option<Arc<(OutputSchema, Box<AnswerCheck>)>>,
    pub(crate) final_tools: Vec<String>,
    pub(crate) is_sampled: bool,
    pub(crate) errand_data: Value,
    pub(crate) workdir: Option<PathBuf>,
}

impl Agent {
    /// An agent called `name`, which is free text and must be unique in its pool.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into().into(),
            system: Arc::default(),
            model: None,
            fallbacks: Vec::new(),
            description: String::new(),
            toolkit: Arc::default(),
            subagents: Vec::new(),
            settings: BTreeMap::new(),
            cognition: None,
            pin_budget_fraction: 0.5,
            hooks: Vec::new(),
            enforcement: None,
            ask_before: Vec::new(),
            asks_leader: false,
            temperature: None,
            reasoning: None,
            body: None,
            max_output_tokens: None,
            max_steps: 25,
            retries: None,
            repairs: 2,
            account: None,
            within: Vec::new(),
            budget: None,
            history: Vec::new(),
            saved: None,
            output: None,
            final_tools: Vec::new(),
            is_sampled: false,
            errand_data: Value::Null,
            workdir: None,
        }
    }

    /// Sets the system prompt.
    pub fn system(mut self, prompt: impl AsRef<str>) -> Self {
        self.system = prompt.as_ref().trim().into();
        self
    }

    /// Sets the model, as `provider/model`. The default is the pool's.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Adds a model to try when those before it have failed. Each call starts at the first again.
    pub fn fallback(mut self, model: impl Into<String>) -> Self {
        self.fallbacks.push(model.into());
        self
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        Toolkit::add(&mut self.toolkit, Ability::Tool(Arc::new(tool)));
        self
    }

    /// Adds all tools of `toolset`. When they change, the agent is offered the new ones from its next
    /// model call on.
    pub fn toolset(mut self, toolset: impl Toolset) -> Self {
        Toolkit::add_set(&mut self.toolkit, Arc::new(toolset));
        self
    }

    /// Adds a tool that works on the pool itself.
    pub fn pool_tool(mut self, tool: PoolTool) -> Self {
        Toolkit::add(&mut self.toolkit, Ability::Pool(tool));
        self
    }

    /// Adds `agent` as a tool under its name. Each call gives it a fresh transcript, its own tools
    /// and no others, the images and PDFs that this agent was last sent, and this agent's budget and by
    /// default its model. Only its answer comes back.
    pub fn subagent(mut self, agent: Self) -> Self {
        let (name, description) = (agent.name.to_string(), agent.description.clone());
        self.subagents.push(Arc::new(agent));
        self.subagent_named(name, description)
    }

    /// Like [`subagent`](Self::subagent), for an agent that the pool knows by `name` when it is
    /// called: one that was added, or [defined](crate::Pool::define).
    pub fn subagent_named(
        mut self,
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        Toolkit::add(
            &mut self.toolkit,
            Ability::Subagent { name: name.into(), description: description.into() },
        );
        self
    }

    /// Says what the agent is good for, to a leader that has it as a sub-agent.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Sets what the model may do with its own context. An empty list turns all of it off; the
    /// default is the pool's list.
    pub fn cognition(mut self, primitives: impl IntoIterator<Item = Primitive>) -> Self {
        self.cognition = Some(distinct(primitives));
        self
    }

    /// Sets the share of the context window that pins may take. The default is 0.5.
    pub fn pin_budget_fraction(mut self, fraction: f64) -> Self {
        self.pin_budget_fraction = fraction;
        self
    }

    /// Adds a hook, beside the pool's. It also guards the tool calls of this agent's sub-agents.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Sets what follows from a hook's objection. The default is its leader's mode, or the pool's.
    pub fn enforcement(mut self, mode: Enforcement) -> Self {
        self.enforcement = Some(mode);
        self
    }

    /// Makes every call of the tool called `name` need approval.
    pub fn ask_before(mut self, name: impl Into<String>) -> Self {
        self.ask_before.push(name.into());
        self
    }

    /// As a sub-agent, takes its approvals to its leader's model, which may pass them on to the
    /// user. By default they all go to the user.
    pub fn asks_leader(mut self, asks_leader: bool) -> Self {
        self.asks_leader = asks_leader;
        self
    }

    /// Sets the sampling temperature. The default is the model's own.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// Sets how much its model reasons. The default is the model's own.
    pub fn reasoning(mut self, reasoning: Reasoning) -> Self {
        self.reasoning = Some(reasoning);
        self.setting("reasoning", reasoning.name())
    }

    /// Merges `body` into each request that it makes over HTTP, over its provider's and its model's.
    pub fn body(mut self, body: ExtraBody) -> Self {
        let shown = body.to_string();
        self.body = Some(body);
        self.setting("body", shown)
    }

    /// Sets the output limit of each call. The default is 8,192 tokens. Every call holds its
    /// whole limit, so a lower one lets more calls run at once under a small cap.
    pub fn max_output_tokens(mut self, tokens: u64) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// Sets how many model calls one send may make while the model calls tools. The default is 25.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.max_steps = steps;
        self
    }

    /// Sets how often a call is tried again on each model after a transient error.
    ///
    /// The default is 8, of which at most 3 for a server that is unreachable or silent, and 2 on
    /// a model that has a fallback.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }

    /// Sets how often a typed answer that cannot be read is sent back. The default is 2.
    pub fn repairs(mut self, repairs: u32) -> Self {
        self.repairs = repairs;
        self
    }

    /// Charges the agent to `account`, which must be carved from its pool's.
    pub fn account(mut self, account: Account) -> Self {
        self.account = Some(account);
        self
    }

    /// Charges the agent to `account` as well as to its [own](Self::account), so that the caps of
    /// both hold. This is how code that is handed an agent puts it under one more cap.
    pub fn within(mut self, account: Account) -> Self {
        self.within.push(account);
        self
    }

    /// Names something of yours that shapes what the agent is sent, such as a prompt template. As
    /// with its system prompt, a replay reports a change of it, and a resume goes on with that.
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Gives the agent caps of its own, within those of its account.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = Some(budget);
        self
    }

    /// Starts the agent on an earlier conversation. Its text and attachments are kept, and not its
    /// tool calls.
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.history = messages.into_iter().collect();
        self
    }

    /// Starts the agent where `saved` stopped, with its tool results and pins. This takes the place of
    /// a [`history`](Self::history).
    pub fn continuing(mut self, saved: SavedConversation) -> Self {
        self.saved = Some(Arc::new(saved));
        self
    }

    /// Has it answer every send, and every call as a sub-agent, with JSON in the shape of `schema`.
    /// What `check` refuses is sent back as in an [`extract`](crate::Session::extract), and what it
    /// takes is the answer's [`data`](crate::Answer::data).
    pub fn output_schema(
        mut self,
        schema: OutputSchema,
        check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        let shown = schema.schema.to_string();
        self.output = Some(Arc::new((schema, Box::new(check))));
        self.setting("output_schema", shown)
    }

    /// Ends a [`send`](crate::Session::send) once a call of the tool `name` has succeeded, with no
    /// further model call. The answer is then the [message](crate::Answer::message) with that call.
    pub fn stop_after(mut self, name: impl Into<String>) -> Self {
        self.final_tools.push(name.into());
        self
    }

    /// Says that it is asked the same thing several times for answers that differ. Unless it has a
    /// temperature, a model that takes one is then sent 0.8.
    pub fn sampled(mut self, is_sampled: bool) -> Self {
        self.is_sampled = is_sampled;
        self
    }

    /// Sets what a [remote](folkmoot_core::remote) agent's worker is given with each turn, beside
    /// the conversation.
    pub fn errand_data(mut self, data: Value) -> Self {
        self.errand_data = data;
        self
    }

    /// Sets where the agent works, if its model is one that touches files itself, as a coding CLI
    /// does. Tools have roots of their own.
    pub fn workdir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.workdir = Some(dir.into());
        self
    }

    /// The same agent under another name. Clones share their tools, so this is the cheap way to make
    /// many alike.
    pub fn renamed(mut self, name: impl Into<String>) -> Self {
        self.name = name.into().into();
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its system prompt.
    pub fn system_prompt(&self) -> &str {
        &self.system
    }

    /// Its [description](Self::description).
    pub fn described_as(&self) -> &str {
        &self.description
    }

    /// Its [output schema](Self::output_schema), if it has one.
    pub fn answer_schema(&self) -> Option<&OutputSchema> {
        self.output.as_ref().map(|output| &output.0)
    }

    /// The most requests that one [`send`](crate::Session::send) can make, as
    /// `(without failures, with every retry and fallback)`. Summaries and sub-agents come on top.
    #[doc(hidden)]
    pub fn most_calls_per_send(&self) -> (u64, u64) {
        self.most_calls(if self.output.is_some() { self.repairs } else { 0 })
    }

    /// The same for one [`extract`](crate::Session::extract), repairs included.
    #[doc(hidden)]
    pub fn most_calls_per_extract(&self) -> (u64, u64) {
        self.most_calls(self.repairs)
    }

    fn most_calls(&self, repairs: u32) -> (u64, u64) {
        let calls = u64::from(self.max_steps) + u64::from(repairs);
        let attempts = crate::retry::most_attempts(self.retries, self.fallbacks.len());
        (calls, calls.saturating_mul(attempts))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let invalid =
            |problem: &str| Err(Error::Invalid(format!("agent `{}` {problem}", self.name)));
        if self.name.trim().is_empty() {
            return Err(Error::Invalid("an agent's name is blank; give it one".to_owned()));
        }
        if self.max_steps == 0 {
            return invalid("has `max_steps` 0; allow at least 1");
        }
        if self.max_output_tokens == Some(0) {
            return invalid("has `max_output_tokens` 0; allow at least 1");
        }
        if self.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
            return invalid("has a temperature that no model takes; use 0 to 2");
        }
        if self.is_sampled && self.temperature == Some(0.0) {
            return invalid(
                "has a temperature of 0, so its samples would not differ; raise it, or leave it out",
            );
        }
        if self.saved.as_ref().is_some_and(|saved| saved.version > SavedConversation::VERSION) {
            return invalid("has a conversation that a later release saved; upgrade folkmoot");
        }
        if !(0.0..=1.0).contains(&self.pin_budget_fraction) {
            return invalid("has a `pin_budget_fraction` that is no share; use 0 to 1");
        }
        Ok(())
    }
}

pub(crate) fn distinct(primitives: impl IntoIterator<Item = Primitive>) -> Vec<Primitive> {
    primitives.into_iter().fold(Vec::new(), |mut all, primitive| {
        all.extend(Some(primitive).filter(|primitive| !all.contains(primitive)));
        all
    })
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.name)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
