//! One task, from its lease to its result.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::{Budget, Error, Finish, Message, ModelError, ModelErrorKind, Spend};
use folkmoot_factory::Shipment;
use folkmoot_patterns::Team;
use folkmoot_runtime::{Agent, Answer, Outcome, Pool, PoolBuilder, PoolTool, new_run_id};
use folkmoot_tasks::{Lease, SharedBudget, Task, Work};

use super::journal::{self, EarlierAttempts};
use super::refusals::Refusals;
use super::{Retirement, Worker};
use crate::app::AppError;
use crate::app::launch::job::Job;
use crate::app::launch::links::RUN_PREFIX;
use crate::app::providers::with;
use crate::app::team_file::{Assembly, Connectivity, Texts};
use crate::app::words::Word;

/// The scope of a task that names none.
const DEFAULT_SCOPE: &str = "default";
/// The wait before a task goes back to the queue after a failure of the hub.
const PAUSE: Duration = Duration::from_secs(1);
const PATIENT_ATTEMPTS: u32 = 10;

/// Why a task gave no answer.
enum TaskFailure {
    Task(Error),
    /// This machine cannot do any task.
    Machine(AppError),
}

impl<E: Into<Error>> From<E> for TaskFailure {
    fn from(error: E) -> Self {
        Self::Task(error.into())
    }
}

fn task_failure(error: AppError) -> TaskFailure {
    match error {
        AppError::BadInput(problem) => Error::Invalid(problem).into(),
        other => folkmoot_core::BackendError::Failed(other.to_string()).into(),
    }
}

/// What a task has cost, and the run that shows it.
#[derive(Default)]
struct Tally {
    spend: Spend,
    run_id: Option<String>,
    refusals: Refusals,
}

impl Worker {
    /// The result, and a few words on it.
    pub(super) async fn do_task(&self, lease: &Lease) -> (Work, String) {
        let (task, mut tally) =
            (lease.task(), Tally { spend: lease.task().spend(), ..Tally::default() });
        let (work, words) = match self.answer(lease, &mut tally).await {
            Ok(answer) => completion(task, &answer),
            Err(TaskFailure::Machine(error)) => self.retire(Retirement::System(error)),
            Err(TaskFailure::Task(Error::Budget(refusal))) if tally.refusals.contains(&refusal) => {
                self.retire(Retirement::Budget(refusal))
            }
            Err(TaskFailure::Task(Error::Waiting(question))) => {
                self.waiting.lock().push(task.id().to_owned());
                (Work::asks(*question.clone()), format!("input-required: {question}"))
            }
            Err(TaskFailure::Task(_)) if lease.is_stopped() => {
                (Work::released(), "stopped".to_owned())
            }
            Err(TaskFailure::Task(Error::Backend(error))) if self.may_pass(lease).await => {
                tokio::time::sleep(PAUSE).await;
                (Work::released(), format!("put back: {error}"))
            }
            Err(TaskFailure::Task(error)) => {
                (Work::failed(error.clone()), format!("failed: {error}"))
            }
        };
        (
            with(work.spend(tally.spend), tally.run_id, Work::run_id),
            format!("{words} ({})", tally.spend),
        )
    }

    /// Whether a failure of a back end may well pass: the hub is away, or the task is still new.
    async fn may_pass(&self, lease: &Lease) -> bool {
        lease.task().attempts() < PATIENT_ATTEMPTS
            || self.hub.task(lease.task().id()).await.is_err()
    }

    fn retire(&self, why: Retirement) -> (Work, String) {
        *self.retirement.lock() = Some(why);
        (Work::retire(), "put back".to_owned())
    }

    async fn answer(&self, lease: &Lease, tally: &mut Tally) -> Result<Answer, TaskFailure> {
        let (config, mut past) =
            (&self.launcher.config, EarlierAttempts::of(lease.earlier_records().await?));
        let first_run_id = past.first_run_id.clone().unwrap_or_else(new_run_id);
        let scratch = config.home().join("work").join(&first_run_id);
        let shipment =
            Shipment::receive(&self.hub, &lease.task().briefing().data, &scratch, config.env())
                .await?;
        if shipment.as_ref().is_some_and(Shipment::is_fresh) {
            // The files that the earlier run wrote are on its machine.
            past.give_up_last_run();
        }
        let workdir = shipment.as_ref().map(Shipment::dir);
        let new_id = if past.first_run_id.is_none() { first_run_id } else { new_run_id() };

        let answer = self.converse(lease, &past, new_id, workdir, tally).await;
        if let (Some(shipment), Ok(_)) = (&shipment, &answer) {
            shipment.send_back().await?;
            let _ = tokio::fs::remove_dir_all(&scratch).await;
        }
        answer
    }

    /// Resumes the last run of `past`, or else starts one as `new_id`.
    async fn converse(
        &self,
        lease: &Lease,
        past: &EarlierAttempts,
        new_id: String,
        workdir: Option<&Path>,
        tally: &mut Tally,
    ) -> Result<Answer, TaskFailure> {
        let task = lease.task();
        let (job, assembly) = self.assemble(task).await.map_err(task_failure)?;
        let agent = assembly.standalone(0, workdir).map_err(|fault| task_failure(fault.into()))?;
        let (pool, agent) =
            self.apply_budgets(task, past.spent, agent, &assembly, &tally.refusals).await?;
        let scope = Some(task.scope().unwrap_or(DEFAULT_SCOPE))
            .filter(|_| assembly.table.uses_channel_or_store());
        let pool = with(pool, scope, |pool, scope| {
            pool.channel(self.hub.channel(scope)).store(self.hub.store(scope))
        });
        let pool =
            with(pool, task.question().zip(task.response()), |pool, (question, response)| {
                pool.respond(question, response.clone())
            });

        let (run_id, records) = past.last_run.clone().unwrap_or((new_id, Vec::new()));
        let (traces, in_hub, id) =
            (self.launcher.config.traces(), lease.journal().await?, run_id.clone());
        let tape =
            tokio::task::spawn_blocking(move || journal::tape(&traces, &id, &records, in_hub))
                .await;
        let tape = tape.map_err(|_| Error::Cancelled)?.map_err(TaskFailure::Machine)?;
        let pool = pool.run_id(&run_id).name(format!("{}: task {}", self.profile, task.id()));
        let pool = pool.attachments(task.briefing().attachments.clone());
        let pool = self.launcher.attended(pool.input(job.to_input(&assembly)).tape(tape)).open()?;

        let answer = send(&pool, &assembly, agent, lease).await;
        (tally.spend, tally.run_id) = (past.spent + pool.spent(), Some(run_id));
        let outcome =
            answer.as_ref().map_or_else(Outcome::stopped, |it| Outcome::completed(it.text()));
        let summary = pool.finish(outcome).await?;
        self.launcher.config.history().close_account(summary.trace().map(Path::to_owned)).await;
        self.launcher.config.tidy().await;
        if let Some((from, to)) =
            summary.trace().map(Path::to_owned).zip(self.launcher.trace.clone())
            && let Ok(Err(error)) =
                tokio::task::spawn_blocking(move || journal::copy(&from, &to)).await
        {
            tracing::warn!(%error, "the task's trace was not copied");
        }

        Ok(answer?)
    }

    /// The worker's job, with what the task may decide: a name, a prompt and a conversation.
    async fn assemble(&self, task: &Task) -> Result<(Job, Assembly), AppError> {
        let (config, briefing) = (&self.launcher.config, task.briefing());
        let (mut job, mut assembly) = (self.job.clone(), self.assembly.clone());
        job.request = task.description().to_owned();
        (job.context.task, job.context.history) =
            (Some(task.id().to_owned()), briefing.history.clone());
        let caller = task.budget().and_then(|name| name.strip_prefix(RUN_PREFIX));
        job.context.part_of = caller.filter(|_| briefing.agent.is_some()).map(str::to_owned);
        let may_ask = briefing.agent.is_none()
            && assembly.models().takes_tools(0)
            && !assembly.lists_tools(0);
        let entry = &mut job.file.table.agents[0];
        entry.name = briefing.agent.clone().unwrap_or_else(|| self.profile.clone());
        entry.system = Some(briefing.system.clone());
        entry.temperature = briefing.temperature;
        entry.reasoning = briefing.reasoning.map(Word);
        entry.max_output_tokens = briefing
            .max_output_tokens
            .into_iter()
            .chain(assembly.table.agents[0].max_output_tokens)
            .min();
        if may_ask {
            entry.tools = Texts::One(PoolTool::AskUser.name().to_owned());
        }

        assembly.table = job.table(config)?;
        assembly.history.clone_from(&briefing.history);
        assembly.delegates = job.delegates(config, &assembly.table).await?;
        if assembly.has_remote_agents() {
            let remote =
                self.hub.remote().scope(task.scope().unwrap_or(DEFAULT_SCOPE)).chain(task.chain());
            let runtime =
                job.runtime((config, &assembly.table), Some(remote), Connectivity::Live)?;
            assembly.runtime = runtime.content_in_spans(self.launcher.content_in_spans).build();
        }
        Ok((job, assembly))
    }

    /// Puts the task under its own caps, its shared budget, and the worker's.
    async fn apply_budgets(
        &self,
        task: &Task,
        spent: Spend,
        agent: Agent,
        assembly: &Assembly,
        refusals: &Refusals,
    ) -> Result<(PoolBuilder, Agent), TaskFailure> {
        let is_uncapped = task.budget().is_none() && task.caps() == Budget::unlimited();
        let caps = if is_uncapped { Budget::tokens(Team::DEFAULT_MAX_TOKENS) } else { task.caps() };
        let mut shared = Vec::new();
        let labels = &self.job.context.attribution.labels;
        if let Some(name) = task.budget() {
            shared.push(self.hub.budget(name).await?.for_labels(labels).await?);
        }
        let (outer, callers_labels) = shared.first().map(SharedBudget::outer).unwrap_or_default();
        for name in &outer {
            shared.push(self.hub.budget(name).await?.for_labels(&callers_labels).await?);
        }
        // Those whom it delegates to must keep its caps with it.
        if shared.is_empty() && assembly.has_remote_agents() {
            let own = self.hub.share_budget(&task.own_budget_name(), caps, spent).await?;
            own.set_outer(&self.job.context.attribution.shared_budgets, labels).await?;
            shared.push(own);
        }
        // A pool's caps that are tighter than the shared ones could not be kept on remote agents.
        let (pool, agent) = match assembly.has_remote_agents() {
            true => (assembly.pool().budget(Budget::unlimited()), agent.budget(caps.less(spent))),
            false => (assembly.pool().budget(caps.less(spent)), agent),
        };
        let pool = shared.iter().fold(pool, |pool, it| pool.within_ledger(Arc::new(it.clone())));
        // The task's own budgets are left out, so that nothing is held there twice.
        let own = self.ledgers.iter();
        let own = own.filter(|own| shared.iter().all(|it| own.shared_name() != Some(it.name())));
        let own = own.map(|ledger| refusals.of(Arc::clone(ledger)));
        Ok((own.fold(pool, PoolBuilder::within_ledger), agent))
    }
}

async fn send(
    pool: &Pool,
    assembly: &Assembly,
    agent: Agent,
    lease: &Lease,
) -> Result<Answer, Error> {
    assembly.remote_delegates().try_for_each(|agent| pool.define(agent))?;
    let task = lease.task();
    let input = Message::user(task.description()).with_media(task.briefing().attachments.clone());
    let mut sending = pin!(pool.drive(pool.add(agent)?.send(input)));
    let answer = tokio::select! {
        answer = &mut sending => answer,
        () = lease.stopped() => {
            pool.cancel();
            sending.await
        }
    }?;
    answer.cut_by().map_or(Ok(answer), |cap| Err(cap.into()))
}

/// A pool that sent the task judges a refusal itself.
fn completion(task: &Task, answer: &Answer) -> (Work, String) {
    let finish = match answer.refusal() {
        Some(reason) if task.briefing().agent.is_none() => {
            let problem = format!("the model declined. {reason}").trim_end().to_owned();
            return (
                Work::failed(ModelError::new(ModelErrorKind::Other, &problem).into()),
                format!("failed: {problem}"),
            );
        }
        Some(_) => Finish::Refused,
        None if answer.is_truncated() => Finish::Truncated,
        None => Finish::Complete,
    };
    (
        Work::completed(answer.refusal().unwrap_or(answer.text())).finish(finish),
        "completed".to_owned(),
    )
}
