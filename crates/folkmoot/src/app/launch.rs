//! Starting, replaying, resuming and forking a team's run.

mod job;
mod report;
mod run;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_core::approval::{Approver, Question, Response};
use folkmoot_core::journal::Mode;
use folkmoot_core::{Budget, Money, Observer, Status, Tape};
use folkmoot_patterns::Team;
use folkmoot_runtime::{PoolBuilder, Runtime};
use folkmoot_trace::{FileJournal, MemoryJournal, Trace};

use self::job::Job;
pub use self::report::{RunReport, StepReport, UsageReport};
pub use self::run::{Plan, Run, Seat};
use super::providers::with;
use super::team_file::{Reach, Toolbox};
use super::{AppError, Config, TeamFile, text_file};

/// The options of a run, as the command's flags give them. [`Config::launcher`] makes one.
///
/// Its async methods read files and start MCP servers. They spend nothing, and are safe to cancel.
#[derive(Clone)]
#[must_use]
pub struct Launcher {
    config: Config,
    model: Option<String>,
    max_tokens: Option<u64>,
    max_cost: Option<Money>,
    trace: Option<PathBuf>,
    observers: Vec<Arc<dyn Observer>>,
    approver: Option<Arc<dyn Approver>>,
    response: Option<Response>,
    /// The questions that a resume responds to.
    waiting: Vec<Question>,
    content_in_spans: bool,
}

/// A job that has passed every check.
struct Prepared {
    runtime: Runtime,
    toolbox: Toolbox,
    pool: PoolBuilder,
    team: Team,
    plan: Plan,
}

impl Launcher {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            model: None,
            max_tokens: None,
            max_cost: None,
            trace: None,
            observers: Vec::new(),
            approver: None,
            response: None,
            waiting: Vec::new(),
            content_in_spans: false,
        }
    }

    /// Gives every agent this model, in place of its own, its profile's and its fallbacks.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Replaces the token cap; 0 lifts it.
    pub fn max_tokens(self, max_tokens: u64) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// Replaces the dollar cap.
    pub fn max_cost(self, max_cost: Money) -> Self {
        Self { max_cost: Some(max_cost), ..self }
    }

    /// Writes the trace of a new run or a replay to this file.
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Self { trace: Some(path.into()), ..self }
    }

    /// Adds something that watches the run.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observers.push(observer);
        self
    }

    /// Sets who approves tool calls and answers questions. Without one, a run that needs either
    /// ends as `waiting`.
    pub fn approver(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }

    /// Gives a resume the response to what its run waits for: a yes or no to every question that
    /// it stopped with, or text to the first that asks for text.
    pub fn respond(self, response: Response) -> Self {
        Self { response: Some(response), ..self }
    }

    /// See [`folkmoot_runtime::RuntimeBuilder::content_in_spans`].
    pub fn content_in_spans(self, content_in_spans: bool) -> Self {
        Self { content_in_spans, ..self }
    }

    /// Checks all that a run of `team` would check, and says what it would be. Nothing is sent,
    /// started or written.
    pub async fn check(&self, team: TeamFile) -> Result<Plan, AppError> {
        let budget = team.table.budget.caps()?;
        let job = Job::new(&self.config, team, String::new())?.forcing(self.model.clone());
        Ok(self.prepare(&job, budget, Reach::Look).await?.plan)
    }

    /// Opens a new run of `team` on `request`.
    pub async fn start(self, team: TeamFile, request: impl Into<String>) -> Result<Run, AppError> {
        let request = request.into();
        text_file::check_request(&request)?;
        let budget = team.table.budget.caps()?;
        let job = Job::new(&self.config, team, request)?.forcing(self.model.clone());
        self.open(job, budget, Tape::default(), None).await
    }

    /// Opens a replay, which needs no network, key, model or tool. With `team`, that file is
    /// checked against the recording.
    pub async fn replay(self, trace: &Trace, team: Option<TeamFile>) -> Result<Run, AppError> {
        let started = trace.overview()?.started;
        let job =
            Job::recorded(&started)?.with_team(&self.config, team)?.forcing(self.model.clone());
        self.open(job, started.budget, trace.replay()?, Some(trace)).await
    }

    /// Opens a stopped run again, under the caps that it had unless they are replaced. With
    /// `team`, that file takes the place of the recorded one, to mend an address or raise a cap.
    /// A run that completed is only replayed.
    pub async fn resume(mut self, trace: &Trace, team: Option<TeamFile>) -> Result<Run, AppError> {
        if self.trace.is_some() {
            return Err(AppError::BadInput(
                "a resumed run goes on in its own trace; leave out `--trace`".into(),
            ));
        }
        let overview = trace.overview()?;
        self.waiting = overview.waiting;
        if matches!(self.response, Some(Response::Text(_))) {
            self.waiting = self
                .waiting
                .into_iter()
                .filter(|question| !question.is_permission)
                .take(1)
                .collect();
        }
        if self.response.is_some() && self.waiting.is_empty() {
            let id = &overview.started.run_id;
            return Err(AppError::BadInput(format!(
                "the run {id} waits for no such response; resume it without one"
            )));
        }
        if overview.finished.is_some_and(|finished| finished.status == Status::Completed) {
            return Self { model: None, ..self }.replay(trace, None).await;
        }
        let budget =
            team.as_ref().map_or(Ok(overview.started.budget), |team| team.table.budget.caps())?;
        let job = Job::recorded(&overview.started)?
            .with_team(&self.config, team)?
            .forcing(self.model.clone());
        self.open(job, budget, trace.resume()?, Some(trace)).await
    }

    /// Opens a new run that reuses the steps before `step`, counted from 1, and goes on live. With
    /// `team`, that file takes the place of the recorded one, models and caps included.
    pub async fn fork(
        self,
        trace: &Trace,
        step: u32,
        team: Option<TeamFile>,
    ) -> Result<Run, AppError> {
        let started = trace.overview()?.started;
        let recorded = Job::recorded(&started)?;
        let (budget, job) = match team {
            Some(team) => {
                (team.table.budget.caps()?, Job::new(&self.config, team, recorded.request)?)
            }
            None => (started.budget, recorded),
        };
        let job = job.forcing(self.model.clone());
        self.open(job, budget, trace.fork(step)?, Some(trace)).await
    }

    async fn prepare(&self, job: &Job, budget: Budget, reach: Reach) -> Result<Prepared, AppError> {
        let budget = with(budget, self.max_tokens, |it, max| {
            it.with_tokens(Some(max).filter(|max| *max > 0))
        });
        let budget = with(budget, self.max_cost, Budget::with_cost);
        let runtime = job
            .runtime(&self.config, reach != Reach::Offline)?
            .content_in_spans(self.content_in_spans)
            .build();
        let toolbox = job.toolbox(&self.config, &runtime, reach).await?;
        let assembly = job.assembly(&self.config, &runtime, &toolbox, reach);
        let (team, seats) = assembly.team().map_err(|fault| job.file.locate(fault))?;
        if reach != Reach::Offline {
            // A rehearsal, so that a team that cannot run leaves no trace or span behind.
            let rehearsal = assembly.pool().budget(budget).tape(MemoryJournal::new().tape());
            let silent = tracing::subscriber::NoSubscriber::new();
            tracing::subscriber::with_default(silent, || team.check(&rehearsal.open()?))?;
        }
        let (name, pattern, most_calls) =
            (job.file.name().to_owned(), team.pattern(), team.most_calls());
        let pool = assembly.pool().name(&name).budget(budget);
        Ok(Prepared {
            pool,
            team,
            plan: Plan { name, pattern, seats, budget, most_calls },
            toolbox,
            runtime,
        })
    }

    async fn open(
        self,
        job: Job,
        budget: Budget,
        mut tape: Tape,
        source: Option<&Trace>,
    ) -> Result<Run, AppError> {
        let is_live = tape.mode != Mode::Replay;
        let reach = if is_live { Reach::Live } else { Reach::Offline };
        let Prepared { runtime, toolbox, pool, team, plan } =
            self.prepare(&job, budget, reach).await?;
        if let Some(path) = &self.trace {
            let real = |path: &std::path::Path| path.canonicalize().ok();
            if source.is_some_and(|source| real(source.path()) == real(path)) {
                return Err(AppError::BadInput(
                    "`--trace` names the recording itself; choose another file".into(),
                ));
            }
            tape = tape.journal(Arc::new(FileJournal::create(path)?));
        }
        let pool = with(
            pool.input(job.to_input(&runtime, &toolbox)).tape(tape),
            self.approver,
            PoolBuilder::approver,
        );
        let respond = |pool, question| {
            with(pool, self.response.clone(), |pool: PoolBuilder, response| {
                pool.respond(question, response)
            })
        };
        let pool = self.waiting.iter().fold(pool, respond);
        let pool = self
            .observers
            .into_iter()
            .fold(pool, |pool, observer| pool.observer(observer))
            .open()?;
        if let (Some(path), true) = (&self.trace, is_live) {
            // The trace is safe where it was asked for; only finding it by its id would fail.
            let _ = self.config.traces().link(pool.run_id(), path);
        }
        let trace = pool.trace().or(source.map(Trace::path)).map(PathBuf::from);
        Ok(Run {
            request: runtime.redact(&job.request).into_owned(),
            pool,
            team,
            plan,
            trace,
            servers: toolbox.clients,
        })
    }
}

impl fmt::Debug for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launcher").field("model", &self.model).finish_non_exhaustive()
    }
}
