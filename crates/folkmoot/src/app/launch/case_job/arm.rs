//! A team file as an arm. It is assembled once, so that its cases share providers, connections,
//! indexes and MCP servers.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Budget, Error, Secret, async_trait};
use folkmoot_eval::{Arm, Case, CaseRun, Solution, Solver};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::launch::job::Job;
use crate::app::launch::open::{Prepared, Start};
use crate::app::launch::run::Orchestrator;
use crate::app::team_file::{Assembly, Connectivity};
use crate::app::{AppError, Launcher, Preview, Run, TeamFile, text_file};

/// What an arm is there for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    Team,
    /// The first team without this member.
    Without(String),
    /// A vote of the arm before it, whose samples are decided later.
    Vote,
    Judge,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredArm {
    pub(super) name: String,
    part: Part,
    /// As a run of it stores it.
    input: Value,
    pub(super) text: Option<String>,
}

#[derive(Clone)]
pub(super) struct TeamArm {
    pub(super) name: String,
    pub(super) part: Part,
    /// The team file that `tune` would write.
    pub(super) text: Option<String>,
    /// It has no caps, since those of its flags are the whole job's.
    launcher: Launcher,
    job: Job,
    budget: Budget,
    orchestrator: Orchestrator,
    prepared: Arc<Prepared>,
}

impl TeamArm {
    /// `caps` are the whole job's.
    pub(super) async fn new(
        launcher: &Launcher,
        file: TeamFile,
        caps: Budget,
    ) -> Result<Self, AppError> {
        file.refuse_draft()?;
        let (job, _) = launcher.new_job(file, None, String::new()).await?;
        Self::prepare(launcher, job, caps).await
    }

    pub(super) async fn restore(
        launcher: &Launcher,
        stored: StoredArm,
        team: Option<TeamFile>,
        caps: Budget,
    ) -> Result<Self, AppError> {
        let job = Job::from_input(&stored.input, &[])?
            .with_files(&launcher.config, team.map(|team| (team, None)))
            .await?;
        let arm = Self::prepare(launcher, job.forcing(launcher), caps).await?;
        Ok(Self { name: stored.name, part: stored.part, text: stored.text, ..arm })
    }

    async fn prepare(launcher: &Launcher, job: Job, caps: Budget) -> Result<Self, AppError> {
        let (max_tokens, max_cost, max_calls, max_time, vars) = Default::default();
        let launcher =
            Launcher { max_tokens, max_cost, max_calls, max_time, vars, ..launcher.clone() };
        let budget = job.file.table.budget.caps()?;
        // With the job's caps too, since a dollar cap needs prices.
        let prepared =
            launcher.prepare(&job, &Start::new(budget.tightest(caps)), Connectivity::Live).await?;
        let (name, orchestrator) = (job.file.name().to_owned(), prepared.orchestrator.clone());
        Ok(Self {
            name,
            part: Part::Team,
            text: None,
            launcher,
            job,
            budget,
            orchestrator,
            prepared: Arc::new(prepared),
        })
    }

    /// This vote with so many samples.
    pub(super) fn with_samples(mut self, samples: u32) -> Result<Self, AppError> {
        let mut assembly = self.assembly().clone();
        (assembly.table.samples, self.job.file.table.samples) = (Some(samples), Some(samples));
        Ok(Self { orchestrator: Orchestrator::Team(assembly.team()?), ..self })
    }

    pub(super) fn file(&self) -> &TeamFile {
        &self.job.file
    }

    pub(super) fn assembly(&self) -> &Assembly {
        &self.prepared.assembly
    }

    pub(super) fn preview(&self) -> &Preview {
        &self.prepared.preview
    }

    pub(super) fn answer_schema(&self) -> Option<Value> {
        self.orchestrator.answer_schema()
    }

    pub(super) fn secrets(&self) -> Vec<Secret> {
        self.assembly().runtime.secrets().to_vec()
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.assembly().runtime.redact(text).into_owned()
    }

    pub(super) fn stored(&self) -> StoredArm {
        let (input, text) = (
            self.job.to_input(self.assembly()),
            self.text.as_deref().map(|text| self.redact(text)),
        );
        StoredArm { name: self.name.clone(), part: self.part.clone(), input, text }
    }

    pub(super) fn to_arm(&self) -> Arm {
        let arm = Arm::solved_by(&self.name, self.clone()).budget(self.budget);
        if let Part::Without(member) = &self.part { arm.without(member) } else { arm }
    }

    /// Ends its MCP servers.
    pub(super) async fn close(self) {
        for server in Arc::into_inner(self.prepared).map(|it| it.servers).unwrap_or_default() {
            server.close().await;
        }
    }

    async fn open(
        &self,
        case: &Case,
        CaseRun { id, budget, spent, join, .. }: CaseRun,
    ) -> Result<Run, AppError> {
        text_file::check_request(case.input())?;
        let mut job = Job { request: case.input().to_owned(), ..self.job.clone() };
        let (own, assembly, links, orchestrator, servers);
        if self.prepared.links.hub.is_some() {
            // What a run has in the hub is named after it, and so cannot be shared.
            let start = Start { run_id: id, ..Start::new(budget) };
            Prepared { assembly: own, links, orchestrator, servers, .. } =
                self.launcher.prepare(&job, &start, Connectivity::Live).await?;
            assembly = &own;
        } else {
            (assembly, links, orchestrator, servers) = (
                self.assembly(),
                self.prepared.links.clone(),
                self.orchestrator.clone(),
                Vec::new(),
            );
        }
        job.context.storage = Some(links.storage);
        let pool = join(assembly.pool().name(&self.name).input(job.to_input(assembly)));
        let pool = self.launcher.attended(links.attach(pool, budget, spent).await?).open()?;
        let preview = Preview { has_default_token_cap: false, ..self.preview().clone() };
        let run = Run::new(&self.launcher.config, pool, (&job, assembly), orchestrator, preview);
        Ok(Run { servers, links, ..run })
    }
}

#[async_trait]
impl Solver for TeamArm {
    async fn solve(&self, case: &Case, run: CaseRun) -> Result<Solution, Error> {
        let cancelled = run.cancelled.clone();
        let run = self.open(case, run).await.map_err(|error| Error::Invalid(error.to_string()))?;
        let report = run.complete_or(cancelled.cancelled()).await;
        Ok(Solution {
            status: report.status,
            output: report.output,
            data: report.data,
            error: report.error,
            spend: report.usage.spend(),
        })
    }

    fn is_remote(&self) -> bool {
        self.assembly().has_remote_agents()
    }
}

impl fmt::Debug for TeamArm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TeamArm").field("name", &self.name).finish_non_exhaustive()
    }
}
