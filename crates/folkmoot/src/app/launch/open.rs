//! From a job to a run: checking it, and opening its pool.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::journal::Mode;
use folkmoot_core::{Budget, Message, Spend, Tape};
use folkmoot_factory::Factory;
use folkmoot_mcp::McpClient;
use folkmoot_patterns::{Team, Thread};
use folkmoot_runtime::{PoolBuilder, new_run_id};
use folkmoot_trace::{FileJournal, MemoryJournal, Trace};
use futures::future::BoxFuture;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::job::Job;
use super::links::HubLinks;
use super::run::Orchestrator;
use super::{Launcher, Preview, Run};
use crate::app::AppError;
use crate::app::document::Fault;
use crate::app::providers::with;
use crate::app::team_file::{Assembly, Connectivity, TeamTable};

/// What a run is opened on.
pub(super) struct Start<'a> {
    /// Chosen before the pool opens, since what the run has in the hub is named after it.
    pub(super) run_id: String,
    /// Its caps, before the launcher's own.
    pub(super) budget: Budget,
    /// What it was charged before a resume.
    pub(super) spent: Spend,
    pub(super) tape: Tape,
    /// The recording that the tape is from.
    pub(super) source: Option<&'a Trace>,
}

impl Start<'_> {
    pub(super) fn new(budget: Budget) -> Self {
        Self {
            run_id: new_run_id(),
            budget,
            spent: Spend::default(),
            tape: Tape::default(),
            source: None,
        }
    }
}

/// A job that has passed every check.
pub(super) struct Prepared {
    pub(super) assembly: Assembly,
    pub(super) servers: Vec<McpClient>,
    pub(super) links: HubLinks,
    pub(super) orchestrator: Orchestrator,
    pub(super) preview: Preview,
}

impl Launcher {
    pub(super) fn caps(&self, budget: Budget) -> Budget {
        let budget = with(budget, self.max_tokens, |it, max| {
            it.with_tokens(Some(max).filter(|max| *max > 0))
        });
        let budget = with(budget, self.max_calls, Budget::with_calls);
        with(with(budget, self.max_time, Budget::with_time), self.max_cost, Budget::with_cost)
    }

    /// `pool` with the launcher's approver and observers.
    pub(super) fn attended(&self, pool: PoolBuilder) -> PoolBuilder {
        let pool = with(pool, self.approver.clone(), PoolBuilder::approver);
        self.observers.iter().cloned().fold(pool, PoolBuilder::observer)
    }

    pub(super) fn prepare<'a>(
        &'a self,
        job: &'a Job,
        start: &'a Start<'a>,
        connectivity: Connectivity,
    ) -> BoxFuture<'a, Result<Prepared, AppError>> {
        Box::pin(async move {
            let (config, budget) = (&self.config, self.caps(start.budget));
            TeamTable::check_declared([&job.file.table], &self.vars)?;
            let table = job.table(config)?;
            let links = HubLinks::of(config, (job, &table), &start.run_id, connectivity).await?;
            let runtime = job
                .runtime((config, &table), links.remote(), connectivity)?
                .content_in_spans(self.content_in_spans);
            let parts = (runtime.build(), links.delegates.clone());
            let (assembly, servers) = job.assemble((config, table), parts, connectivity).await?;
            let (orchestrator, mut preview) = orchestrate(job, &assembly, &links, budget)
                .map_err(|fault| job.file.locate(fault))?;
            for condition in &job.context.conditions {
                condition.check(orchestrator.answer_schema().as_ref())?;
            }
            preview.has_default_token_cap = budget.max_tokens() == Some(Team::DEFAULT_MAX_TOKENS)
                && !(self.max_tokens.is_some()
                    || job.context.has_own_token_cap
                    || job.file.table.budget.has_token_cap());

            if connectivity != Connectivity::Offline {
                // A dry run, so that a job that cannot run leaves no trace or span behind.
                let pool = links
                    .dry_run(
                        assembly.pool().budget(budget).tape(MemoryJournal::new().tape()),
                        budget,
                    )
                    .await?;
                let dry_run = async { orchestrator.check(&pool.open()?, &job.attachments).await };
                dry_run.with_subscriber(NoSubscriber::new()).await?;
                preview.warnings = assembly.warnings().await;
                if assembly.forced_model.is_none() {
                    preview.warnings.extend(assembly.table.foreign_cost_warnings());
                }
            }
            Ok(Prepared { assembly, servers, links, orchestrator, preview })
        })
    }

    pub(super) fn open(
        mut self,
        mut job: Job,
        start: Start<'_>,
    ) -> BoxFuture<'_, Result<Run, AppError>> {
        Box::pin(async move {
            let is_live = start.tape.mode != Mode::Replay;
            let connectivity = if is_live { Connectivity::Live } else { Connectivity::Offline };
            let Prepared { assembly, servers, links, orchestrator, preview } =
                self.prepare(&job, &start, connectivity).await?;
            let Start { run_id, spent, mut tape, source, .. } = start;
            let thread_lock = match &job.context.thread {
                Some(name) if is_live && !job.context.is_beside_thread => {
                    Some(self.config.threads().lock(name).await?)
                }
                _ => None,
            };
            if let (Some(lock), None) = (&thread_lock, &job.thread) {
                job.thread = Some(lock.read().await?);
            }
            if job.thread.is_none() && !self.earlier.is_empty() {
                let redact = |text: &str| assembly.runtime.redact_content(text).into_owned();
                job.thread =
                    Some(self.earlier.iter().fold(Thread::new(), |thread, (request, answer)| {
                        let request = Message::user(redact(&request.text()))
                            .with_media(request.media().cloned());
                        thread.with_exchange(&request, &redact(answer))
                    }));
            }

            if let Some(path) = &self.trace {
                let real = |path: &Path| path.canonicalize().ok();
                if source.is_some_and(|source| real(source.path()) == real(path)) {
                    return Err(AppError::BadInput(
                        "`--trace` names the recording itself; choose another file".into(),
                    ));
                }
                tape = tape.journal(Arc::new(FileJournal::create(path)?));
            }
            job.context.storage = Some(links.storage);
            job.context.has_own_token_cap |= self.max_tokens == Some(Team::DEFAULT_MAX_TOKENS);
            let inbox = self.config.inbox(&run_id);
            self.approver = self.approver.map(|own| Arc::new(inbox.beside(own)) as _);
            let pool = assembly.pool().run_id(run_id).name(&preview.name).budget(preview.budget);
            let pool =
                pool.blank_backends(matches!(tape.mode, Mode::Fork(_)) && links.has_own_scope());
            let pool = pool.attachments(job.files());
            let pool = links
                .attach(pool.input(job.to_input(&assembly)).tape(tape), preview.budget, spent)
                .await?;
            let respond = |pool, question| {
                with(pool, self.response.clone(), |pool: PoolBuilder, response| {
                    pool.respond(question, response)
                })
            };
            let pool = self.attended(self.waiting.iter().fold(pool, respond)).open()?;

            if let (Some(path), true) = (&self.trace, is_live) {
                // The trace is safe where it was asked for; only finding it by its id would fail.
                let _ = self.config.traces().link(pool.run_id(), path);
            }
            let trace = pool.trace().or(source.map(Trace::path)).map(PathBuf::from);
            let run = Run::new(&self.config, pool, (&job, &assembly), orchestrator, preview);
            let (thread, conditions) = (job.thread, job.context.conditions);
            Ok(Run { thread, thread_lock, conditions, trace, servers, links, is_live, ..run })
        })
    }
}

fn orchestrate(
    job: &Job,
    assembly: &Assembly,
    links: &HubLinks,
    budget: Budget,
) -> Result<(Orchestrator, Preview), Fault> {
    let (name, seats) = (job.file.name().to_owned(), assembly.seats()?);
    let mut preview = Preview {
        name,
        pattern: None,
        seats,
        budget,
        has_default_token_cap: false,
        most_calls: None,
        waves: Vec::new(),
        warnings: Vec::new(),
    };
    let Some(work) = &job.work else {
        let team = assembly.team()?;
        (preview.pattern, preview.most_calls) = (Some(team.pattern()), Some(team.most_calls()));
        return Ok((Orchestrator::Team(team), preview));
    };
    let factory = with(work.factory(assembly, job.workdir())?, links.hub.clone(), Factory::hub);
    let waves = factory.plan().waves().unwrap_or_default();
    preview.waves =
        waves.iter().map(|wave| wave.iter().map(|task| task.id().to_owned()).collect()).collect();
    Ok((Orchestrator::Factory(Arc::new(factory)), preview))
}
