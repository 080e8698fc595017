//! Starting, replaying, resuming and forking a run.

mod attribution;
mod case_job;
mod condition;
mod exec;
mod job;
mod links;
mod open;
mod recording;
mod report;
mod run;
mod worker;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::approval::{Approver, Question, Response};
use folkmoot_core::journal::Mode;
use folkmoot_core::{Media, Message, Money, Observer, Reasoning, Status};
use folkmoot_trace::Trace;

use self::attribution::Attribution;
pub use self::case_job::{JobReport, JobRequest, JobSettings, OpenJob, RecordedJob};
use self::condition::Condition;
pub use self::exec::{Exec, ExecReport, OpenExec};
use self::job::Job;
pub(super) use self::job::task_of;
pub(super) use self::links::RUN_PREFIX;
use self::open::Start;
use self::recording::Recording;
pub use self::report::{RunReport, UsageReport};
pub use self::run::{Preview, Run, Seat};
pub use self::worker::{Retirement, Worker, WorkerEvent};
use super::plan_file::WorkTable;
use super::team_file::{Connectivity, Vars};
use super::{AppError, Config, PlanFile, TeamFile, text_file};

/// The options of a run, as the command's flags give them. [`Config::launcher`] makes one.
///
/// Its async methods read files and start MCP servers. They spend nothing, and are safe to cancel.
#[derive(Clone)]
#[must_use]
pub struct Launcher {
    pub(super) config: Config,
    model: Option<String>,
    reasoning: Option<Reasoning>,
    attachments: Vec<Media>,
    vars: Vars,
    conditions: Vec<Condition>,
    thread: Option<String>,
    max_tokens: Option<u64>,
    max_cost: Option<Money>,
    max_calls: Option<u64>,
    max_time: Option<Duration>,
    attribution: Attribution,
    earlier: Vec<(Message, String)>,
    reply_tokens: Option<u64>,
    owner: Option<String>,
    trace: Option<PathBuf>,
    observers: Vec<Arc<dyn Observer>>,
    approver: Option<Arc<dyn Approver>>,
    response: Option<Response>,
    /// The id of the one question that the response is for.
    responds_to: Option<String>,
    /// The questions that a resume responds to.
    waiting: Vec<Question>,
    content_in_spans: bool,
}

impl Launcher {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            model: None,
            reasoning: None,
            attachments: Vec::new(),
            vars: Vars::new(),
            conditions: Vec::new(),
            thread: None,
            max_tokens: None,
            max_cost: None,
            max_calls: None,
            max_time: None,
            attribution: Attribution::default(),
            earlier: Vec::new(),
            reply_tokens: None,
            owner: None,
            trace: None,
            observers: Vec::new(),
            approver: None,
            response: None,
            responds_to: None,
            waiting: Vec::new(),
            content_in_spans: false,
        }
    }

    /// Gives every agent this model, in place of its own, its profile's and its fallbacks.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Has every agent's model reason this much, in place of its own setting.
    pub fn reasoning(self, reasoning: Reasoning) -> Self {
        Self { reasoning: Some(reasoning), ..self }
    }

    /// Gives the request of a team's new run these images and PDFs.
    pub fn attachments(self, media: impl IntoIterator<Item = Media>) -> Self {
        Self { attachments: media.into_iter().collect(), ..self }
    }

    /// Replaces the value of a variable that the team file declares under `[vars]`.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }

    /// Has the report [say so](RunReport::failed_on) if the typed answer has `value`, as text or as
    /// JSON, at this JSON pointer. A recording keeps its conditions, unless it is given others.
    pub fn fail_if(mut self, pointer: impl Into<String>, value: impl Into<String>) -> Self {
        self.conditions.push(Condition { pointer: pointer.into(), value: value.into() });
        self
    }

    /// Makes the request of a team's new run the next message of this [thread](super::Threads). The
    /// run opens once any other message of the thread has ended, and is added only if it completes.
    pub fn thread(self, name: impl Into<String>) -> Self {
        Self { thread: Some(name.into()), ..self }
    }

    /// Replaces the token cap; 0 lifts it.
    pub fn max_tokens(self, max_tokens: u64) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// Replaces the dollar cap.
    pub fn max_cost(self, max_cost: Money) -> Self {
        Self { max_cost: Some(max_cost), ..self }
    }

    /// Replaces the cap on model calls.
    pub fn max_calls(self, max_calls: u64) -> Self {
        Self { max_calls: Some(max_calls), ..self }
    }

    /// Replaces the cap on wall time.
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { max_time: Some(max_time), ..self }
    }

    /// Takes every hold in this [shared budget](folkmoot_tasks::SharedBudget) too. It can be given
    /// several. A resume and a fork keep those of their run.
    pub fn shared_budget(mut self, name: impl Into<String>) -> Self {
        self.attribution.shared_budgets.push(name.into());
        self
    }

    /// Gives the run a label, by which it is found and its spend is added up. A resume and a fork keep
    /// those of their run.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.attribution.labels.insert(key.into(), value.into());
        self
    }

    /// The same, unless it has a label with this key.
    #[doc(hidden)]
    pub fn label_unless_set(mut self, key: String, value: String) -> Self {
        self.attribution.labels.entry(key).or_insert(value);
        self
    }

    /// Tells a team's new run of an exchange that came before its request, for a caller that keeps
    /// the conversation itself. A [thread](Self::thread) takes the place of these.
    pub fn earlier_exchange(
        mut self,
        request: impl Into<Message>,
        answer: impl Into<String>,
    ) -> Self {
        self.earlier.push((request.into(), answer.into()));
        self
    }

    /// Lowers the output limit of every member but a router.
    #[doc(hidden)]
    pub fn reply_tokens(self, most: u64) -> Self {
        Self { reply_tokens: Some(most), ..self }
    }

    /// Notes who started a new run, so that a server shows it to them alone.
    #[doc(hidden)]
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// Writes the trace of a new run or a replay to this file. A worker copies each task's there.
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Self { trace: Some(path.into()), ..self }
    }

    /// Adds something that watches the run.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.push(Arc::new(observer));
        self
    }

    /// Sets who approves tool calls and answers questions. Without one, a run that needs either
    /// ends as `waiting`. While it is asked, the dashboard of the same home can respond too, and
    /// its future is then dropped.
    pub fn approver(self, approver: impl Approver) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Gives a resume the response to what its run waits for: a yes or no to every question that
    /// it stopped with, or text to the first that asks for text.
    pub fn respond(self, response: Response) -> Self {
        Self { response: Some(response), ..self }
    }

    /// Gives a resume the response to the one question with this id.
    pub fn respond_to(self, question: impl Into<String>, response: Response) -> Self {
        Self { responds_to: Some(question.into()), ..self.respond(response) }
    }

    /// See [`folkmoot_runtime::RuntimeBuilder::content_in_spans`].
    pub fn content_in_spans(self, content_in_spans: bool) -> Self {
        Self { content_in_spans, ..self }
    }

    /// Checks all that a run of `team` would check, and says what it would be. Nothing is sent,
    /// started or written.
    pub async fn check(&self, team: TeamFile) -> Result<Preview, AppError> {
        let (job, start) = self.new_job(team, None, String::new()).await?;
        Ok(self.prepare(&job, &start, Connectivity::CheckOnly).await?.preview)
    }

    /// The same for a factory's plan.
    pub async fn check_factory(&self, plan: PlanFile) -> Result<Preview, AppError> {
        let (job, start) = self.new_job(plan.crew, Some(plan.work), String::new()).await?;
        Ok(self.prepare(&job, &start, Connectivity::CheckOnly).await?.preview)
    }

    /// Opens a new run of `team` on `request`. A draft is refused.
    pub async fn start(self, team: TeamFile, request: impl Into<String>) -> Result<Run, AppError> {
        let request = request.into();
        text_file::check_request(&request)?;
        team.refuse_draft()?;
        let (job, start) = self.new_job(team, None, request).await?;
        self.open(job, start).await
    }

    /// Opens a new run of the factory on `plan`.
    pub async fn start_factory(self, plan: PlanFile) -> Result<Run, AppError> {
        let goal = plan.work.goal.clone();
        let (job, start) = self.new_job(plan.crew, Some(plan.work), goal).await?;
        self.open(job, start).await
    }

    async fn new_job(
        &self,
        file: TeamFile,
        work: Option<WorkTable>,
        request: String,
    ) -> Result<(Job, Start<'static>), AppError> {
        let start = Start::new(file.table.budget.caps()?);
        let mut job = Job::new(&self.config, file, work, request).await?.forcing(self);
        job.context.thread = self.thread.clone().filter(|_| job.work.is_none());
        (job.context.owner, job.context.reply_tokens) = (self.owner.clone(), self.reply_tokens);
        Ok((Job { attachments: self.attachments.clone(), ..job }, start))
    }

    /// Opens a replay, which needs no network, key, model or tool. With `team`, that file is
    /// checked against the recording.
    pub async fn replay(self, trace: &Trace, team: Option<TeamFile>) -> Result<Run, AppError> {
        let recording = Recording::read(trace, Trace::replay).await?;
        self.open_replay(trace, recording, team).await
    }

    async fn open_replay(
        self,
        trace: &Trace,
        recording: Recording,
        team: Option<TeamFile>,
    ) -> Result<Run, AppError> {
        let Recording { started, mut tape, .. } = recording;
        (tape.mode, tape.journal) = (Mode::Replay, None);
        let job =
            Job::recorded(&started)?.with_files(&self.config, team.map(|it| (it, None))).await?;
        let start = Start { tape, source: Some(trace), ..Start::new(started.budget) };
        let job = job.forcing(&self);
        self.open(job, start).await
    }

    /// Opens a stopped run again, under the caps that it had unless they are replaced. With
    /// `team`, that file takes the place of the recorded one, to mend an address or raise a cap.
    /// A run that completed is only replayed.
    pub async fn resume(self, trace: &Trace, team: Option<TeamFile>) -> Result<Run, AppError> {
        self.resume_with(trace, team.map(|team| (team, None))).await
    }

    /// Resumes a factory's run under a mended `plan`. What the plan still asks for in the same way
    /// stays done, and the rest is done anew.
    pub async fn resume_factory(self, trace: &Trace, plan: PlanFile) -> Result<Run, AppError> {
        self.resume_with(trace, Some((plan.crew, Some(plan.work)))).await
    }

    async fn resume_with(
        mut self,
        trace: &Trace,
        files: Option<(TeamFile, Option<WorkTable>)>,
    ) -> Result<Run, AppError> {
        if self.trace.is_some() {
            return Err(AppError::BadInput(
                "a resumed run goes on in its own trace; leave out `--trace`".into(),
            ));
        }
        let recording = Recording::read(trace, Trace::resume).await?;
        self.waiting = recording.tally.questions().to_vec();
        self.waiting.retain(|it| self.responds_to.as_ref().is_none_or(|id| *id == it.id));
        if matches!(self.response, Some(Response::Text(_))) {
            self.waiting = self
                .waiting
                .into_iter()
                .filter(|question| !question.is_permission)
                .take(1)
                .collect();
        }
        if self.response.is_some() && self.waiting.is_empty() {
            let id = &recording.started.run_id;
            return Err(AppError::BadInput(format!(
                "the run {id} waits for no such response; resume it without one"
            )));
        }
        if recording.status == Some(Status::Completed) {
            return Self { model: None, reasoning: None, ..self }
                .open_replay(trace, recording, None)
                .await;
        }
        let Recording { started, tally, mut tape, .. } = recording;
        let budget =
            files.as_ref().map_or(Ok(started.budget), |(team, _)| team.table.budget.caps())?;
        files.iter().try_for_each(|(team, _)| team.refuse_draft())?;
        let recorded = Job::recorded(&started)?;
        let job = recorded.clone().with_files(&self.config, files).await?.forcing(&self);
        if job.has_other_work_than(&recorded) {
            if self.response.is_some() {
                return Err(AppError::BadInput(
                    "the mended plan may change the work that waits for a response; resume with it first, and then respond".into(),
                ));
            }
            tape.mode = Mode::Amend;
        }
        if let Some(task) = &job.context.task {
            return Err(AppError::BadInput(format!(
                "this run belongs to the task {task}, so only a worker resumes it; `folkmoot task show {task}` says where that stands"
            )));
        }
        let (run_id, spent) = (started.run_id, tally.spent());
        self.open(job, Start { run_id, budget, spent, tape, source: Some(trace) }).await
    }

    /// Opens a new run that reuses the steps before `step`, counted from 1, and goes on live. With
    /// `team`, that file takes the place of the recorded one, models and caps included.
    pub async fn fork(
        self,
        trace: &Trace,
        step: u32,
        team: Option<TeamFile>,
    ) -> Result<Run, AppError> {
        let Recording { started, tape, .. } =
            Recording::read(trace, move |it| it.fork(step)).await?;
        let mut job = Job::recorded(&started)?.forcing(&self);
        if job.work.is_some() {
            return Err(AppError::BadInput(
                "a factory's run cannot be forked, since its steps are in a repository; resume it, or start a new one".into(),
            ));
        }
        let mut start = Start::new(started.budget);
        if let Some(team) = team {
            team.refuse_draft()?;
            let Job { request, attachments, thread, context, .. } = job;
            (job, start) = self.new_job(team, None, request).await?;
            (job.attachments, job.thread, job.context.thread) =
                (attachments, thread, context.thread);
            job.context.attribution = context.attribution;
        }
        job.context.owner = None;
        job.context.is_beside_thread = job.thread.is_some();
        (job.context.storage, job.context.task, job.context.part_of) = (None, None, None);
        self.open(job, Start { tape, source: Some(trace), ..start }).await
    }
}

impl fmt::Debug for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launcher").field("model", &self.model).finish_non_exhaustive()
    }
}
