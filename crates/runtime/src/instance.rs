//! An agent as the runtime holds it: in a pool, or as a sub-agent for the length of one call.

mod pool_state;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use folkmoot_cognition::context::Primitive;
use folkmoot_core::event::{AgentAdded, Pin};
use folkmoot_core::{
    BackendError, Budget, Enforcement, Error, Event, Ledger, Model, Result, ToolSpec,
};
use parking_lot::Mutex;
use tokio::sync::MutexGuard;

pub(crate) use self::pool_state::{Callee, Defaults, PoolState};
use crate::account::Account;
use crate::agent::{Ability, Agent, BoundHook, Toolkit};
use crate::conversation::{Conversation, Description};
use crate::digest;
use crate::journal::Origin;
use crate::run::RunState;

/// What the pin budget is a share of where the window is not known.
const ASSUMED_WINDOW: u64 = 32_768;

pub(crate) struct AgentInstance {
    pub(crate) pool: Arc<PoolState>,
    pub(crate) agent: Arc<Agent>,
    /// Its name in the trace. A sub-agent's is a path that says whose call it is.
    pub(crate) path: Arc<str>,
    /// The path of its scope, or of the session that it is a copy of.
    parent: Option<Arc<str>>,
    pub(crate) leader: Option<Arc<Self>>,
    /// Its agent's abilities, and those of its cognition.
    pub(crate) toolkit: Arc<Toolkit>,
    /// What takes their place once a toolset has changed.
    changed_toolkit: Mutex<Option<Arc<Toolkit>>>,
    pub(crate) hooks: Vec<BoundHook>,
    pub(crate) enforcement: Enforcement,
    pub(crate) account: Account,
    /// How many roundtables it sits at.
    pub(crate) roundtables: AtomicU32,
    chain: Mutex<Arc<ModelChain>>,
    history: tokio::sync::Mutex<History>,
}

pub(crate) struct History {
    pub(crate) conversation: Conversation,
    /// How many entries of the recording's history of this agent it has.
    applied: usize,
}

/// An agent's model, then its fallbacks; and the agent as it is with those.
pub(crate) struct ModelChain {
    /// Empty in a replay.
    pub(crate) models: Vec<Arc<dyn Model>>,
    pub(crate) description: Arc<Description>,
}

impl ModelChain {
    fn new(
        run: &RunState,
        first: String,
        (agent, toolkit, parent): (&Agent, &Toolkit, &Option<Arc<str>>),
        account: &Account,
    ) -> Result<Arc<Self>> {
        let ids: Vec<String> = [first].into_iter().chain(agent.fallbacks.iter().cloned()).collect();
        let needed = ids.iter().filter(|_| !run.is_replay());
        let models =
            needed.map(|id| capped_model(run, id, &*account.ledger)).collect::<Result<Vec<_>>>()?;
        let (system, tools) = (Arc::clone(&agent.system), Arc::clone(toolkit.specs()));
        let mut added =
            AgentAdded::new(ids, system, tools, agent.temperature, agent.max_output_tokens);
        // The smallest, so that the conversation fits whichever model answers.
        added.context_window = models.iter().filter_map(|model| model.info().context_window).min();
        (added.max_steps, added.settings) = (Some(agent.max_steps), agent.settings.clone());
        (added.parent, added.name) = parent.clone().map(|it| (it, Arc::clone(&agent.name))).unzip();
        let description = Arc::new(Description::new(added, toolkit.json_len(), toolkit.digest()));
        Ok(Arc::new(Self { models, description }))
    }

    pub(crate) fn ids(&self) -> &[String] {
        &self.description.agent.models
    }

    /// The model that is tried first, after its id; `None` in a replay.
    pub(crate) fn first(&self) -> Option<(&str, &dyn Model)> {
        Some((self.first_id(), &**self.models.first()?))
    }

    pub(crate) fn first_id(&self) -> &str {
        self.ids().first().map_or("", String::as_str)
    }
}

/// The model called `id`, if `ledger` can keep its caps on it.
fn capped_model(run: &RunState, id: &str, ledger: &dyn Ledger) -> Result<Arc<dyn Model>> {
    let (model, caps) = (run.runtime.model(id)?, ledger.budget().with_time(None));
    let prices_itself = model.info().meters_own_cost || model.info().is_metered_program;
    if caps.max_cost().is_some() && model.info().price.is_none() && !prices_itself {
        let provider = id.split('/').next().unwrap_or_default();
        return Err(Error::Invalid(format!(
            "a dollar cap cannot be kept on `{id}`, whose price is unknown; set \
             `price = {{ input = …, output = … }}` (US dollars per million tokens) under \
             [providers.{provider}], or cap tokens instead"
        )));
    }
    if let (Some(_), Some(date)) = (caps.max_cost(), &model.info().stale_price_date) {
        run.warn_once(format!(
            "the dollar cap rests on a price of `{id}` from {date}, which may have risen; upgrade \
             folkmoot, or give the model its `price`"
        ));
    }
    if model.remote().is_some_and(|it| !it.is_foreign())
        && caps != Budget::unlimited()
        && ledger.shared_name().is_none()
    {
        return Err(Error::Invalid(format!(
            "this pool's caps cannot be kept on `{id}`, which another process runs; open the \
             pool `within_ledger` of a shared budget that has those caps"
        )));
    }
    Ok(model)
}

impl AgentInstance {
    pub(crate) fn new(pool: Arc<PoolState>, agent: Agent) -> Result<Arc<Self>> {
        let (path, leader) = (pool.path_of(&agent.name), pool.leader().cloned());
        let parent = pool.nesting.as_ref().map(|nesting| Arc::clone(&nesting.path));
        Self::build(pool, agent, (path, parent), leader)
    }

    /// The same agent on the same account, with no history.
    pub(crate) fn copy(&self, label: &str) -> Result<Arc<Self>> {
        let path = format!("{}/{label}", self.path).into();
        self.pool.use_path(&path)?;
        let mut agent = Agent::clone(&self.agent).model(self.chain().first_id());
        (agent.account, agent.within, agent.budget) =
            (Some(self.account.clone()), Vec::new(), None);
        agent.history.clear();
        let place = (path, Some(Arc::clone(&self.path)));
        Self::build(Arc::clone(&self.pool), agent, place, self.leader.clone())
    }

    /// A sub-agent, for the call that `label` tells from all others of this agent.
    pub(crate) fn child(self: &Arc<Self>, agent: &Agent, label: &str) -> Result<Arc<Self>> {
        let path = format!("{}/{}#{label}", self.path, agent.name).into();
        Self::build(Arc::clone(&self.pool), agent.clone(), (path, None), Some(Arc::clone(self)))
    }

    fn build(
        pool: Arc<PoolState>,
        mut agent: Agent,
        (path, parent): (Arc<str>, Option<Arc<str>>),
        leader: Option<Arc<Self>>,
    ) -> Result<Arc<Self>> {
        agent.validate()?;
        let (run, defaults) = (&*pool.run, &pool.defaults);
        let invalid = |problem: &str| Error::Invalid(format!("agent `{path}` {problem}"));
        let account = account_of(&pool, &agent, &path, leader.as_deref());
        let account = account
            .ok_or_else(|| invalid("has an account of another pool; carve it from this pool's"))?;
        let inherited = leader.as_ref().map(|leader| leader.chain().first_id().to_owned());
        let model = agent.model.clone().or(inherited).or_else(|| defaults.model.clone());
        let model = model.ok_or_else(|| invalid("has no model; name one, or set a default"))?;
        if let Cow::Owned(redacted) = run.runtime.redact(&agent.system) {
            agent.system = redacted.into();
        }
        agent.settings.values_mut().for_each(|it| *it = run.runtime.redact(it).into_owned());
        if !agent.history.is_empty() {
            agent.settings.insert("history".to_owned(), digest::of_json(&agent.history));
        }

        let cognition = agent.cognition.as_deref().unwrap_or(&defaults.cognition);
        let mut toolkit = Arc::clone(&agent.toolkit);
        for spec in cognition.iter().flat_map(|it| it.tools()) {
            Toolkit::add(&mut toolkit, Ability::Primitive(spec));
        }
        toolkit.describe(&pool.specs);
        check_tool_names(&agent, &toolkit).map_err(|problem| invalid(&problem))?;

        let chain = ModelChain::new(run, model, (&agent, &toolkit, &parent), &account)?;
        let can_recall = cognition.contains(&Primitive::Recall);
        let history = if agent.saved.is_some() { &[] } else { &agent.history[..] };
        let mut conversation =
            Conversation::new(Arc::clone(&chain.description), can_recall, history);
        if let Some(saved) = agent.saved.take() {
            conversation.load(&saved);
        }
        let leaders = leader.iter().flat_map(|leader| leader.lineage());
        let hooks = BoundHook::all_of(
            defaults.hooks.iter().chain(&agent.hooks),
            leaders.flat_map(|it| &it.agent.hooks),
        );
        let enforcement = agent.enforcement.or(leader.as_ref().map(|leader| leader.enforcement));
        Ok(Arc::new(Self {
            chain: Mutex::new(chain),
            history: tokio::sync::Mutex::new(History { conversation, applied: 0 }),
            enforcement: enforcement.unwrap_or(defaults.enforcement),
            roundtables: AtomicU32::new(0),
            agent: Arc::new(agent),
            pool,
            path,
            parent,
            leader,
            toolkit,
            changed_toolkit: Mutex::default(),
            hooks,
            account,
        }))
    }

    pub(crate) fn run(&self) -> &RunState {
        &self.pool.run
    }

    /// The sub-agent called `name`: one that it carries, else the pool's.
    pub(crate) fn subagent(&self, name: &str) -> Result<Callee> {
        let carried = self.agent.subagents.iter().find(|agent| *agent.name == *name);
        let unknown = || {
            BackendError::unknown_agent(name, self.pool.names().iter().map(String::as_str)).into()
        };
        carried.cloned().map(Callee::Agent).or_else(|| self.pool.callee(name)).ok_or_else(unknown)
    }

    /// Finds now what would keep a sub-agent that it carries from starting later.
    pub(crate) fn check_subagents(self: &Arc<Self>) -> Result<()> {
        self.agent
            .subagents
            .iter()
            .try_for_each(|agent| self.child(agent, "check")?.check_subagents())
    }

    /// Itself, its leader, and so on up.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |instance| instance.leader.as_deref())
    }

    pub(crate) fn chain(&self) -> Arc<ModelChain> {
        Arc::clone(&self.chain.lock())
    }

    /// What it can call now.
    pub(crate) fn present_toolkit(&self) -> Arc<Toolkit> {
        self.changed_toolkit.lock().clone().unwrap_or_else(|| Arc::clone(&self.toolkit))
    }

    /// Asks its toolsets for news, and gives its tools if they are not those that it joined with.
    pub(crate) async fn changed_tools(&self) -> Option<Arc<[ToolSpec]>> {
        let refreshed = self.present_toolkit().refreshed().await;
        let mut changed = self.changed_toolkit.lock();
        *changed = refreshed.or(changed.take());
        changed.as_ref().map(|toolkit| Arc::clone(toolkit.specs()))
    }

    pub(crate) fn set_model(&self, model: String) -> Result<()> {
        *self.chain.lock() = ModelChain::new(
            self.run(),
            model,
            (&self.agent, &self.toolkit, &self.parent),
            &self.account,
        )?;
        self.announce();
        Ok(())
    }

    /// Waits for the turns before, and gives the history with all that the recording has played.
    pub(crate) async fn history(&self) -> MutexGuard<'_, History> {
        // Waiting uses up the task's budget, which would make a send that need not wait yield.
        let mut history = match self.history.try_lock() {
            Ok(free) => free,
            Err(_) => self.history.lock().await,
        };
        self.catch_up(&mut history);
        history
    }

    pub(crate) fn catch_up(&self, History { conversation, applied }: &mut History) {
        if let Some(replayer) = &self.run().replayer {
            replayer.catch_up(&self.path, applied, conversation);
        }
        if self.run().is_live() {
            conversation.describe(&self.chain().description);
        }
    }

    /// `pin` with the id that it gets in `turn`, if there is room for it.
    pub(crate) fn admit_pin(
        &self,
        conversation: &Conversation,
        pin: Pin,
        turn: u32,
    ) -> Result<Pin, String> {
        let window = conversation.context_window().unwrap_or(ASSUMED_WINDOW);
        conversation.pins().admit(
            pin,
            turn,
            (window as f64 * self.agent.pin_budget_fraction) as u64,
        )
    }

    pub(crate) fn origin(&self) -> Origin {
        self.run().origin(Some(&self.path))
    }

    /// Records how the agent is set up.
    pub(crate) fn announce(&self) {
        let agent = self.chain().description.agent.clone();
        match &self.run().replayer {
            Some(replayer) => replayer.describe(self.origin(), agent),
            None => drop(self.run().journal.write(&self.origin(), Event::AgentAdded(agent))),
        }
    }

    pub(crate) fn remark(&self, event: Event) {
        self.run().remark(&self.origin(), event);
    }
}

/// The account that counts in all those that apply to `agent`; `None` if one is another pool's.
fn account_of(
    pool: &PoolState,
    agent: &Agent,
    path: &str,
    leader: Option<&AgentInstance>,
) -> Option<Account> {
    let (run, scope) = (&pool.run, pool.nesting.as_ref().map(|_| &pool.account));
    let accounts = leader
        .map(|it| &it.account)
        .into_iter()
        .chain(scope)
        .chain(&agent.account)
        .chain(&agent.within);
    if !accounts.clone().all(|account| account.is_in_same_pool(&run.account)) {
        return None;
    }
    let join = |one: Account, other: Account| {
        one.carve_joined(Budget::unlimited(), Default::default(), &other)
    };
    let account = accounts.cloned().reduce(join).unwrap_or_else(|| run.account.clone());
    // Its own caps hold over all attempts of the run.
    let spent =
        || run.replayer.as_ref().map(|replayer| replayer.spent_under(path)).unwrap_or_default();
    Some(
        agent.budget.map_or_else(
            || account.clone(),
            |budget| account.carve_joined(budget, spent(), &account),
        ),
    )
}

fn check_tool_names(agent: &Agent, toolkit: &Toolkit) -> Result<(), String> {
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
    match agent.ask_before.iter().find(|name| !names.contains(name)) {
        Some(name) => {
            Err(format!("is to ask before `{name}`, which is none of its tools; check the name"))
        }
        None => Ok(()),
    }
}
