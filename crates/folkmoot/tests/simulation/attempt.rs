//! One process's go at a run.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use folkmoot::approval::{Approver, Question, Response};
use folkmoot::hook::{Decision, HookError, HookSpec, Occasion, Subject, Verdict};
use folkmoot::journal::{Mode, Revisions, Tally};
use folkmoot::model::OutputSchema;
use folkmoot::patterns::{Accept, Member, MemberRole, Pattern, Team, Thread};
use folkmoot::tool::{self, NoArguments};
use folkmoot::{
    Agent, BackendError, Budget, Channel, Draft, Error, Hook, MemoryChannel, MemoryStore, Outcome,
    Pool, PoolTool, Primitive, Record, Result, Runtime, Spend, Status, Store, Tape, async_trait,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::model::{BAD_WORD, Provider};
use super::scenario::{CREW, HELPER, INNER, JUDGE, LISTER, ROUTER, SPARE, Scenario, Setup, Stop};
use super::world::World;

/// The tokens that the first member may spend by its own account, over all attempts.
pub(super) const OWN_CAP: u64 = 5_000_000;

/// The lines of a run's journal.
#[derive(Clone, Default)]
pub(super) struct Journal(Arc<Mutex<Vec<String>>>);

pub(super) enum Start {
    New,
    Resume,
    Fork(Journal, u32),
}

#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) setup: Setup,
    pub(super) stop: Option<Stop>,
    pub(super) budget: Budget,
    /// `None` if it was killed.
    pub(super) end: Option<End>,
    /// What is in the store, and the letters that nobody has read.
    pub(super) values: Vec<(String, Value)>,
    pub(super) unread: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct End {
    pub(super) status: Status,
    pub(super) output: String,
    pub(super) error: Option<String>,
    pub(super) thread: Option<Thread>,
    pub(super) spend: Spend,
}

impl Attempt {
    pub(super) fn status(&self) -> Option<Status> {
        self.end.as_ref().map(|end| end.status)
    }
}

impl Journal {
    pub(super) fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(super) fn records(&self) -> Vec<Record> {
        self.0.lock().unwrap().iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(super) fn timeline(&self) -> Vec<Record> {
        let records = self.records();
        Revisions::of(&records).split(records).0
    }
}

/// A journal whose process dies after so many more records.
struct Mortal {
    journal: Journal,
    records_left: AtomicUsize,
    died: Notify,
}

#[async_trait]
impl folkmoot::Journal for Mortal {
    fn append(&self, record: &Record) {
        match self
            .records_left
            .try_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1))
        {
            Ok(_) => self.journal.0.lock().unwrap().push(serde_json::to_string(record).unwrap()),
            Err(_) => self.died.notify_one(),
        }
    }

    async fn flush(&self) -> Result<(), BackendError> {
        if self.records_left.load(Ordering::SeqCst) == 0 {
            self.died.notify_one();
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn sync(&self) -> Result<(), BackendError> {
        self.flush().await
    }

    fn close(&self) -> Result<(), BackendError> {
        Ok(())
    }
}

struct Person;

fn response_to(question: &Question) -> Response {
    if question.is_permission { Response::Approve } else { Response::Text("Friday".into()) }
}

#[async_trait]
impl Approver for Person {
    async fn ask(&self, question: &Question) -> Option<Response> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Some(response_to(question))
    }
}

struct Guardrail;

#[async_trait]
impl Hook for Guardrail {
    fn spec(&self) -> HookSpec {
        HookSpec::new("guardrail").binding()
    }

    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError> {
        tokio::time::sleep(Duration::from_millis(300)).await;
        let is_bad =
            matches!(occasion.subject, Subject::Message(it) if it.text.ends_with(BAD_WORD));
        Ok(if is_bad {
            Decision::new(Verdict::Block, "It is a bad word.")
        } else {
            Decision::pass()
        })
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    what: String,
}

fn agent(name: &str, scenario: &Scenario, setup: Setup, world: &World) -> Agent {
    let world = world.clone();
    let pay = tool::from_fn("pay", "Pay.", move |payment: Payment| {
        world.state().deeds.push(payment.what);
        async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            Ok("Paid.")
        }
    });
    let read = tool::from_fn("read", "Read.", |_: NoArguments| async {
        Ok("A line of it.\n".repeat(300))
    });
    let agent = Agent::new(name)
        .system("Be good. ".repeat(setup.system_bytes / 9))
        .max_output_tokens(2_000);
    let agent = agent.tool(pay).tool(read.safe_to_repeat()).cognition([Primitive::Pin]);
    let agent = PoolTool::ALL.iter().copied().fold(agent, Agent::pool_tool);
    let agent = if scenario.needs_approval { agent.ask_before("pay") } else { agent };
    if scenario.has_hooks { agent.hook(Guardrail) } else { agent }
}

/// Runs the scenario's orchestration.
pub(super) async fn orchestrate(
    pool: &Pool,
    scenario: &Scenario,
    setup: Setup,
    world: &World,
) -> (Outcome, End) {
    let agents = scenario.members.iter().enumerate().map(|(place, role)| {
        let agent = agent(role.name, scenario, setup, world)
            .subagent(agent(HELPER, scenario, setup, world));
        (
            role,
            if place == 0 {
                agent.account(pool.account().carve(Budget::tokens(OWN_CAP)))
            } else {
                agent
            },
        )
    });
    let end = |status, output: &str, error: Option<&str>| End {
        status,
        output: output.to_owned(),
        error: error.map(str::to_owned),
        thread: None,
        spend: Spend::default(),
    };
    let Some(pattern) = scenario.pattern else {
        return match jobs(pool, agents.map(|(_, agent)| agent).collect(), world).await {
            Ok(output) => (Outcome::completed(&output), end(Status::Completed, &output, None)),
            Err(error) => {
                (Outcome::stopped(&error), end(Status::of(&error), "", Some(&error.to_string())))
            }
        };
    };
    let nested = |pattern| {
        INNER
            .iter()
            .fold(Team::new(pattern), |team, name| team.member(agent(name, scenario, setup, world)))
    };
    let members = agents.map(|(role, agent)| {
        let part = match role.name {
            JUDGE => MemberRole::Synthesizer,
            ROUTER => MemberRole::Router,
            _ => MemberRole::Participant,
        };
        let list = OutputSchema::new("list", json!({"properties": {"items": {"type": "array"}}}));
        let member = match role.name {
            name if role.is_team => Member::team(name, nested(Pattern::Debate), part),
            LISTER => Member::new(agent.output_schema(list, |_| Ok(())), part),
            _ => Member::new(agent.subagent_named(CREW, "A team."), part),
        };
        let member = match pattern {
            Pattern::Vote if part == MemberRole::Participant => member.samples(role.samples),
            Pattern::Cascade if role.samples > 2 => member.accept(Accept::agree(role.samples)),
            Pattern::Cascade => member.accept(Accept::check(async |_| Ok(false))),
            _ if role.has_items => {
                member.for_each("/items").max_parallel(2).budget(Budget::tokens(OWN_CAP))
            }
            _ => member,
        };
        member
            .handoffs(role.hands_over.then_some(SPARE))
            .optional(role.is_broken)
            .failure_markers([BAD_WORD])
    });
    let mut team =
        members.fold(Team::new(pattern).rounds(scenario.rounds).max_tokens(0), Team::member);
    team = team.member(Member::team(CREW, nested(Pattern::Sequential), MemberRole::Standby));
    if scenario.members.iter().any(|role| role.hands_over) {
        team = team.member(Member::new(agent(SPARE, scenario, setup, world), MemberRole::Standby));
    }
    let mut thread = scenario.thread.clone();
    let report = match &mut thread {
        Some(thread) => {
            team.run_in(pool, thread, format!("Do we ship part {}?", thread.messages())).await
        }
        None => team.run(pool, "Do we ship?").await,
    };
    let report = report.unwrap();
    let has_changed = scenario.thread.is_some() && report.status() == Status::Completed;
    assert_eq!(thread != scenario.thread, has_changed, "only an answer changes a thread");
    // A replay has no model by whose tokens to estimate a conversation's size.
    let mut stored = json!(thread);
    for member in stored
        .get_mut("members")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|it| it.values_mut())
    {
        member["tokens"] = Value::Null;
    }
    let thread = serde_json::from_value(stored).unwrap();
    (report.outcome(), End { thread, ..end(report.status(), report.output(), report.error()) })
}

/// A job that stops frees its place, so a resume comes to the others in another order.
async fn jobs(pool: &Pool, agents: Vec<Agent>, world: &World) -> Result<String> {
    let sessions = agents.into_iter().map(|agent| pool.add(agent)).collect::<Result<Vec<_>>>()?;
    let job = async |session: &folkmoot::Session| {
        let mut said = String::new();
        for input in ["Begin.", "End."] {
            let answer = session.send(input).await?;
            if answer.text().ends_with(BAD_WORD) {
                session.reject_last_turn("It gave up.");
                return Err(Error::Invalid("a job gave up".into()));
            }
            said += answer.cut_by().map_or(Ok(answer.text()), Err)?;
        }
        let name = session.name();
        let publish = async {
            world.state().deeds.push(format!("publish {name}"));
            Ok(())
        };
        pool.effect("publish", name.into(), publish).await?;
        pool.channel().send(Draft::direct(name, "a", format!("letter of {name}"))).await?;
        session.store().set(name, said.as_str()).await?;
        Ok(said)
    };
    let results: Vec<_> = stream::iter(&sessions).map(job).buffer_unordered(2).collect().await;
    let mut outputs = results.into_iter().collect::<Result<Vec<_>>>()?;
    outputs.sort();
    Ok(outputs.concat())
}

pub(super) async fn run(
    scenario: &Scenario,
    world: &World,
    journal: &Journal,
    start: Start,
    (setup, stop): (Setup, Option<Stop>),
    seed: u64,
) -> Attempt {
    let records = journal.records();
    let tally = Tally::of(&records);
    let (spent, mut budget, mut lifetime) = (tally.spent(), Budget::unlimited(), usize::MAX);
    match stop {
        Some(Stop::OutOfTime { seconds }) => {
            budget = budget.with_time(Duration::from_secs(seconds))
        }
        Some(Stop::OutOfCalls { more }) => budget = budget.with_calls(spent.calls + more),
        Some(Stop::OutOfTokens { more } | Stop::KilledUnderCap { more, .. }) => {
            budget = budget.with_tokens(spent.total_tokens() + more)
        }
        _ => {}
    }
    let tape = match start {
        Start::New => Tape::default(),
        Start::Resume => Tape::new(Mode::Resume, records),
        Start::Fork(parent, step) => Tape::new(
            Mode::Fork(folkmoot::event::Parent::new("parent".into(), step)),
            parent.records(),
        ),
    };
    let mortal = Arc::new(Mortal {
        journal: journal.clone(),
        records_left: usize::MAX.into(),
        died: Notify::new(),
    });
    let (channel, store): (Arc<dyn Channel>, Arc<dyn Store>) = match scenario.shares {
        true => (Arc::new(world.channel()), Arc::new(world.clone())),
        false => (Arc::new(MemoryChannel::new()), Arc::new(MemoryStore::new())),
    };
    let runtime = Runtime::new(Provider::new(scenario, world, (setup, stop), seed));
    let model = runtime.default_model().unwrap();
    let pool = runtime
        .collaborate()
        .model(model)
        .budget(budget)
        .channel(channel)
        .store(store)
        .tape(tape.journal(mortal.clone()));
    let pool = tally.questions().iter().fold(pool, |pool, it| pool.respond(it, response_to(it)));
    let pool = if matches!(stop, Some(Stop::NobodyAnswers)) { pool } else { pool.approver(Person) }
        .open()
        .unwrap();
    if let Some(Stop::KilledAfter { records } | Stop::KilledUnderCap { records, .. }) = stop {
        lifetime = records;
    }
    mortal.records_left.store(lifetime, Ordering::SeqCst);

    let mut attempt =
        Attempt { setup, stop, budget, end: None, values: Vec::new(), unread: Vec::new() };
    let live = async {
        let work = orchestrate(&pool, scenario, setup, world);
        let (outcome, mut end) = tokio::select! {
            biased;
            ended = async { if scenario.is_driven { pool.drive(work).await } else { work.await } } => ended,
            never = interfere(&pool, stop) => match never {},
        };
        if end.status == Status::Completed {
            (attempt.values, attempt.unread) = leftovers(&pool, scenario).await;
        }
        end.spend = pool.finish(outcome).await.unwrap().spend();
        end
    };
    let end = tokio::select! {
        biased;
        () = mortal.died.notified() => None,
        end = live => Some(end),
    };
    Attempt { end, ..attempt }
}

async fn interfere(pool: &Pool, stop: Option<Stop>) -> std::convert::Infallible {
    if let Some(Stop::Cancelled { seconds } | Stop::Drained { seconds }) = stop {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        if matches!(stop, Some(Stop::Drained { .. })) { pool.drain() } else { pool.cancel() }
    }
    std::future::pending().await
}

/// Reads the store and empties the inboxes, as the last thing that the run does.
pub(super) async fn leftovers(
    pool: &Pool,
    scenario: &Scenario,
) -> (Vec<(String, Value)>, Vec<(String, String)>) {
    let (mut values, mut unread) = (Vec::new(), Vec::new());
    for key in pool.store().keys().await.unwrap() {
        values.push((key.clone(), pool.store().get(&key).await.unwrap().unwrap()));
    }
    for role in scenario.members.iter().filter(|role| !role.is_team) {
        let letters = pool.channel().receive(role.name).await.unwrap();
        unread.extend(letters.iter().map(|it| (role.name.to_owned(), it.content().to_owned())));
    }
    (values, unread)
}
