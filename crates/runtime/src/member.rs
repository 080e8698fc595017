//! An agent as the runtime holds it: in a pool, or as a sub-agent for the length of one call.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use folkmoot_cognition::context::Primitive;
use folkmoot_core::event::AgentAdded;
use folkmoot_core::{Enforcement, Error, Event, Model, Result, ToolSpec};

use crate::ability::Ability;
use crate::commons::Commons;
use crate::conversation::{Conversation, Preamble};
use crate::gate::Gate;
use crate::seam::Actor;
use crate::toolkit::Toolkit;
use crate::{Account, Agent, lock};

/// What the pin budget is a share of where the window is not known.
const ASSUMED_WINDOW: u64 = 32_768;

pub(crate) struct Member {
    pub(crate) commons: Arc<Commons>,
    pub(crate) agent: Arc<Agent>,
    /// Its name in the trace. A sub-agent's is a path that says whose call it is.
    pub(crate) scope: Arc<str>,
    pub(crate) leader: Option<Arc<Member>>,
    /// Its agent's abilities, and those of its cognition.
    pub(crate) toolkit: Arc<Toolkit>,
    pub(crate) gates: Vec<Gate>,
    pub(crate) enforcement: Enforcement,
    pub(crate) account: Account,
    /// How many roundtables it sits at.
    pub(crate) roundtables: AtomicU32,
    chain: Mutex<Arc<Chain>>,
    pub(crate) conversation: tokio::sync::Mutex<Conversation>,
}

/// An agent's model, then its fallbacks.
pub(crate) struct Chain {
    pub(crate) ids: Vec<String>,
    /// Empty in a replay.
    pub(crate) models: Vec<Arc<dyn Model>>,
}

impl Chain {
    fn new(
        commons: &Commons,
        first: String,
        agent: &Agent,
        account: &Account,
    ) -> Result<Arc<Self>> {
        let ids: Vec<String> = [first].into_iter().chain(agent.fallbacks.iter().cloned()).collect();
        Ok(Arc::new(Self { models: commons.models(&ids, &*account.ledger)?, ids }))
    }

    pub(crate) fn first_id(&self) -> &str {
        self.ids.first().map_or("", String::as_str)
    }

    /// The smallest, so that the conversation fits whichever model answers.
    pub(crate) fn context_window(&self) -> Option<u64> {
        self.models.iter().filter_map(|model| model.info().context_window).min()
    }
}

impl Member {
    pub(crate) fn new(commons: Arc<Commons>, agent: Agent) -> Result<Arc<Self>> {
        let scope = Arc::clone(&agent.name);
        Self::build(commons, agent, scope, None)
    }

    /// A sub-agent, for the call that `label` tells from all others of this member.
    pub(crate) fn child(self: &Arc<Self>, agent: &Agent, label: &str) -> Result<Arc<Self>> {
        let scope = format!("{}/{}#{label}", self.scope, agent.name).into();
        Self::build(Arc::clone(&self.commons), agent.clone(), scope, Some(Arc::clone(self)))
    }

    fn build(
        commons: Arc<Commons>,
        mut agent: Agent,
        scope: Arc<str>,
        leader: Option<Arc<Self>>,
    ) -> Result<Arc<Self>> {
        agent.validate()?;
        let invalid = |problem: &str| Error::Invalid(format!("agent `{scope}` {problem}"));
        let account = leader
            .as_ref()
            .map(|leader| &leader.account)
            .or(agent.account.as_ref())
            .unwrap_or(&commons.account);
        if !account.is_in_same_pool(&commons.account) {
            return Err(invalid("has an account of another pool; carve it from this pool's"));
        }
        let account = agent.budget.map_or_else(|| account.clone(), |budget| account.carve(budget));
        let inherited = leader.as_ref().map(|leader| leader.chain().first_id().to_owned());
        let model = agent.model.clone().or(inherited).or_else(|| commons.defaults.model.clone());
        let model = model.ok_or_else(|| invalid("has no model; name one, or set a default"))?;
        if let Cow::Owned(redacted) = commons.runtime.redact(&agent.system) {
            agent.system = redacted.into();
        }

        let cognition = agent.cognition.as_deref().unwrap_or(&commons.defaults.cognition);
        let mut toolkit = Arc::clone(&agent.toolkit);
        for spec in cognition.iter().flat_map(|it| it.tools()) {
            Toolkit::add(&mut toolkit, Ability::Primitive(spec));
        }
        toolkit.describe(&commons.catalogue);
        check_names(&toolkit).map_err(|problem| invalid(&problem))?;
        let tools = toolkit.specs();
        if let Some(name) =
            agent.ask_before.iter().find(|name| tools.iter().all(|tool| tool.name != **name))
        {
            return Err(invalid(&format!(
                "is to ask before `{name}`, which is none of its tools; check the name"
            )));
        }

        let mut conversation = Conversation::new(
            Preamble::new(&agent, &toolkit),
            cognition.contains(&Primitive::Recall),
        );
        conversation.seed(&agent.history);
        let enforcement = agent.enforcement.or(leader.as_ref().map(|leader| leader.enforcement));
        Ok(Arc::new(Self {
            chain: Mutex::new(Chain::new(&commons, model, &agent, &account)?),
            conversation: tokio::sync::Mutex::new(conversation),
            gates: Gate::all_of(&commons.defaults.hooks, &agent, leader.as_deref()),
            enforcement: enforcement.unwrap_or(commons.defaults.enforcement),
            roundtables: AtomicU32::new(0),
            agent: Arc::new(agent),
            commons,
            scope,
            leader,
            toolkit,
            account,
        }))
    }

    /// Finds now what would keep a sub-agent that it carries from starting later.
    pub(crate) fn check_subagents(self: &Arc<Self>) -> Result<()> {
        self.toolkit.abilities().iter().try_for_each(|ability| match ability {
            Ability::Subagent(agent) => self.child(agent, "check")?.check_subagents(),
            _ => Ok(()),
        })
    }

    /// Itself, its leader, and so on up.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |member| member.leader.as_deref())
    }

    pub(crate) fn chain(&self) -> Arc<Chain> {
        Arc::clone(&lock(&self.chain))
    }

    pub(crate) fn set_model(&self, model: String) -> Result<()> {
        *lock(&self.chain) = Chain::new(&self.commons, model, &self.agent, &self.account)?;
        self.announce();
        Ok(())
    }

    pub(crate) fn pin_budget(&self, window: Option<u64>) -> u64 {
        (window.unwrap_or(ASSUMED_WINDOW) as f64 * self.agent.pin_budget_fraction) as u64
    }

    pub(crate) fn description(&self) -> AgentAdded {
        let Agent { system, temperature, max_output_tokens, .. } = &*self.agent;
        let mut description = AgentAdded::new(
            self.chain().ids.clone(),
            Arc::clone(system),
            Arc::clone(self.toolkit.specs()),
            *temperature,
            *max_output_tokens,
        );
        description.context_window = self.context_window();
        description
    }

    /// The window, from the recording if the model is not at hand.
    pub(crate) fn context_window(&self) -> Option<u64> {
        self.chain().context_window().or_else(|| self.commons.seam.recorded_window(&self.scope))
    }

    pub(crate) fn actor(&self) -> Actor {
        self.commons.seam.actor(Some(&self.scope))
    }

    pub(crate) fn announce(&self) {
        self.remark(Event::AgentAdded(self.description()));
    }

    pub(crate) fn remark(&self, event: Event) {
        self.commons.seam.remark(&self.actor(), event);
    }
}

fn check_names(toolkit: &Toolkit) -> Result<(), String> {
    let mut names = HashSet::new();
    for (ability, ToolSpec { name, .. }) in toolkit.iter() {
        match ability {
            _ if name.trim().is_empty() => {
                return Err("has a tool whose name is blank; give it one".to_owned());
            }
            _ if names.insert(name) => {}
            Ability::Primitive(_) => {
                return Err(format!(
                    "has a tool called `{name}`, a name that its cognition takes; rename the tool, or turn that off"
                ));
            }
            _ => return Err(format!("has two tools called `{name}`; rename or remove one")),
        }
    }
    Ok(())
}
