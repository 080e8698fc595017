//! Jobs over many cases, from team files: `batch`, `eval` and `tune`.

mod arm;
mod derived;
mod recorded;
mod scorer;

use std::path::PathBuf;

use folkmoot_core::{Budget, Status};
use folkmoot_eval::{
    Arm, Batch, BatchReport, CaseReader, Cases, Eval, EvalReport, Job, JobEvent, JobKind, Scorer,
    Tune, TuneReport,
};
use folkmoot_trace::Trace;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::arm::{Part, StoredArm, TeamArm};
pub use self::recorded::RecordedJob;
use self::scorer::ScorerChoice;
use super::{Launcher, Preview};
use crate::app::{AppError, TeamFile, text_file};

const MAX_CASES_BYTES: usize = 256 << 20;

/// What the command line says of a new job.
#[derive(Debug, Default)]
pub struct JobRequest {
    /// The file of cases, and how to read it.
    pub cases: (PathBuf, CaseReader),
    /// That file, if it has been read already.
    pub cases_bytes: Option<Vec<u8>>,
    /// Whether a flag named the field of the targets.
    pub has_named_target: bool,
    /// How many of the cases to take.
    pub limit: Option<usize>,
    /// The first is the one that is asked about.
    pub teams: Vec<TeamFile>,
    /// The scorer, as it was typed.
    pub score: Option<String>,
    /// The model of a judge.
    pub judge_model: Option<String>,
    /// Whether to add `solo` and `vote`.
    pub rivals: bool,
    /// Whether to add an arm without each member.
    pub ablate: bool,
    /// An earlier eval to compare with.
    pub against: Option<Trace>,
    /// An earlier eval whose answers are scored, in place of cases and teams.
    pub rescore: Option<Trace>,
    /// The models that `tune` tries, and the file that it is to write.
    pub tune: Option<(Vec<String>, PathBuf)>,
    /// The rest.
    pub settings: JobSettings,
}

/// What a resume goes on with.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSettings {
    /// How often each arm answers each case.
    pub repeat: Option<u32>,
    /// For the order, the sample and the split of the cases.
    pub seed: Option<u64>,
    /// How many runs go on at once.
    pub concurrency: Option<usize>,
    /// How much score `tune` may lose.
    pub tolerance: Option<f64>,
    /// Where the command writes the results.
    pub outputs: Value,
}

/// A job's own part of its trace.
#[derive(Serialize, Deserialize)]
struct Stored {
    arms: Vec<StoredArm>,
    scorer: Option<ScorerChoice>,
    settings: JobSettings,
}

/// A job that has passed its checks, and has spent nothing yet.
#[derive(Debug)]
pub struct OpenJob {
    id: String,
    kind: JobKind,
    job: Job,
    cases: Cases,
    arms: Vec<TeamArm>,
    scorer: Option<(ScorerChoice, Scorer)>,
    against: Option<Trace>,
    rescore: Option<Trace>,
    settings: JobSettings,
}

/// What a job gave.
#[derive(Debug)]
pub enum JobReport {
    /// That of a batch.
    Batch(BatchReport),
    /// That of an eval.
    Eval(EvalReport),
    /// That of a search, with the text of the team that it confirmed.
    Tune(TuneReport, Option<String>),
}

impl Launcher {
    /// Checks a new job. The launcher's caps are the whole job's.
    #[doc(hidden)]
    pub async fn start_job(self, mut request: JobRequest) -> Result<OpenJob, AppError> {
        let has_caps = self.max_tokens.is_some() || self.max_cost.is_some();
        let caps = has_caps.then(|| self.caps(Budget::unlimited()));
        let choice = request.score.as_deref().map(ScorerChoice::parse).transpose()?;
        let arms = self
            .arms_for(&mut request, choice.as_ref(), caps.unwrap_or(Budget::unlimited()))
            .await?;

        let (path, mut reader) = request.cases;
        let cases = match &request.rescore {
            Some(trace) => reader.retarget(&RecordedJob::expect(trace).await?.cases().await?)?,
            None => {
                if choice.as_ref().is_some_and(ScorerChoice::needs_target)
                    && !request.has_named_target
                {
                    reader = reader.target("target");
                }
                let text = match (&request.cases_bytes, path.to_str()) {
                    (Some(bytes), name) => {
                        text_file::read(&bytes[..], name.unwrap_or_default(), MAX_CASES_BYTES)?
                    }
                    (_, Some("-")) => text_file::read(std::io::stdin(), "stdin", MAX_CASES_BYTES)?,
                    _ => text_file::read_file(&path, MAX_CASES_BYTES)?,
                };
                let text = arms.iter().take(1).fold(text, |text, arm| arm.redact(&text));
                let cases = reader.read(&path.display().to_string(), &text)?;
                cases.rewriting(|text| self.config.privacy().blanked(text))
            }
        };
        let cases = request
            .limit
            .into_iter()
            .fold(cases, |cases, limit| cases.limit(limit, request.settings.seed));
        let kind = match (&request.tune, &choice) {
            (Some(_), _) => JobKind::Tune,
            (_, Some(_)) => JobKind::Eval,
            _ => JobKind::Batch,
        };
        let job = self.trace.iter().fold(Job::new(&self.config.traces()), Job::trace);
        let (job, scorer) = (caps.into_iter().fold(job, Job::budget), self.scorer(choice, &arms)?);
        Ok(OpenJob {
            id: job.new_id().unwrap_or_default().to_owned(),
            kind,
            job,
            cases,
            arms,
            scorer,
            against: request.against,
            rescore: request.rescore,
            settings: request.settings,
        })
    }

    /// Checks a job that is to go on, under the caps that it had unless they are replaced. With
    /// `team`, that file takes the place of a batch's.
    #[doc(hidden)]
    pub async fn resume_job(
        self,
        recorded: RecordedJob,
        team: Option<TeamFile>,
    ) -> Result<OpenJob, AppError> {
        let (kind, cases, Stored { arms: stored, scorer, settings }) =
            (recorded.recording.kind(), recorded.cases().await?, recorded.stored()?);
        let is_changed = team.is_some()
            || self.model.is_some()
            || self.reasoning.is_some()
            || !self.vars.is_empty();
        if (is_changed && kind != JobKind::Batch) || self.trace.is_some() || self.response.is_some()
        {
            return Err(AppError::BadInput(
                "a job is resumed with other caps or with --yes, and only a batch with another team, model or variable; \
                 to respond to a case, resume its own run first".into(),
            ));
        }
        let (caps, mut arms) = (self.caps(recorded.recording.budget()), Vec::new());
        for arm in stored {
            arms.push(TeamArm::restore(&self, arm, team.clone(), caps).await?);
        }
        let rescore =
            Some(recorded.trace.clone()).filter(|_| arms.iter().all(|arm| arm.part == Part::Judge));
        let (job, scorer) =
            (Job::resume(&recorded.trace).budget(caps), self.scorer(scorer, &arms)?);
        Ok(OpenJob {
            id: recorded.trace.started()?.run_id,
            kind,
            job,
            cases,
            arms,
            scorer,
            against: None,
            rescore,
            settings,
        })
    }

    fn scorer(
        &self,
        choice: Option<ScorerChoice>,
        arms: &[TeamArm],
    ) -> Result<Option<(ScorerChoice, Scorer)>, AppError> {
        let judge = arms.iter().find(|arm| arm.part == Part::Judge).map(TeamArm::to_arm);
        let secrets = || {
            arms.iter()
                .flat_map(TeamArm::secrets)
                .chain(self.config.runtime().build().secrets().to_vec())
                .collect::<Vec<_>>()
        };
        let env = || self.config.env().without_keys(&secrets());
        choice.map(|choice| Ok((choice.clone(), choice.scorer(judge, env)?))).transpose()
    }
}

impl OpenJob {
    /// Each arm's name, and what a run of it will be.
    pub fn previews(&self) -> impl Iterator<Item = (&str, &Preview)> {
        self.arms.iter().map(|arm| (arm.name.as_str(), arm.preview()))
    }

    /// Its id.
    pub fn id(&self) -> String {
        self.id.clone()
    }

    /// How many cases it has.
    pub fn cases(&self) -> usize {
        self.cases.len()
    }

    /// Runs it to its end, or until `stop` resolves.
    pub async fn complete_or(
        self,
        observer: impl Fn(JobEvent<'_>) + Send + Sync + 'static,
        stop: impl Future<Output = ()>,
    ) -> Result<JobReport, AppError> {
        let Self { kind, job, cases, arms, scorer, against, rescore, settings, .. } = self;
        let (choice, scorer) = scorer.unzip();
        let stored = Stored {
            arms: arms.iter().map(TeamArm::stored).collect(),
            scorer: choice,
            settings: settings.clone(),
        };
        let job = settings
            .concurrency
            .into_iter()
            .fold(job, Job::concurrency)
            .input(json!(stored))
            .observer(observer);
        let (handle, seed) = (job.handle(), settings.seed.unwrap_or(0));
        let answering = Vec::from_iter(arms.iter().filter(|arm| arm.part != Part::Judge));
        let mut answering = answering.into_iter().peekable();
        let first = answering.next_if(|_| kind != JobKind::Eval).map(TeamArm::to_arm);

        let work = async {
            Ok::<_, AppError>(match (first, scorer) {
                (Some(arm), None) => JobReport::Batch(Batch::new(cases, arm).run(job).await?),
                (Some(given), Some(scorer)) => {
                    let tune = settings
                        .tolerance
                        .into_iter()
                        .fold(Tune::new(cases, scorer, given).seed(seed), Tune::tolerance);
                    let report =
                        answering.map(TeamArm::to_arm).fold(tune, Tune::variant).run(job).await?;
                    let text = stored.text_of(&report);
                    JobReport::Tune(report, text)
                }
                (None, scorer) => {
                    let scorer = scorer.ok_or_else(|| {
                        AppError::BadInput("the job has no team; name one".into())
                    })?;
                    let mut eval = match &rescore {
                        Some(trace) => Eval::rescore(trace, scorer)?.retargeted(cases),
                        None => {
                            Eval::new(cases, scorer).seed(seed).repeat(settings.repeat.unwrap_or(1))
                        }
                    };
                    while let Some(arm) = answering.next() {
                        eval = match answering.next_if(|next| next.part == Part::Vote).cloned() {
                            Some(vote) => {
                                eval.matched(arm.to_arm(), &vote.name.clone(), move |samples| {
                                    vote_of(vote.clone(), samples)
                                })
                            }
                            None => eval.arm(arm.to_arm()),
                        };
                    }
                    JobReport::Eval(against.iter().try_fold(eval, Eval::against)?.run(job).await?)
                }
            })
        };
        let report = {
            let mut work = std::pin::pin!(work);
            tokio::select! {
                report = &mut work => report,
                () = stop => {
                    handle.cancel();
                    work.await
                }
            }
        };
        for arm in arms {
            arm.close().await;
        }
        report
    }
}

async fn vote_of(vote: TeamArm, samples: u32) -> folkmoot_core::Result<Arm> {
    vote.with_samples(samples)
        .map(|arm| arm.to_arm())
        .map_err(|error| folkmoot_core::Error::Invalid(error.to_string()))
}

impl Stored {
    fn text_of(&self, report: &TuneReport) -> Option<String> {
        self.arms.iter().find(|arm| Some(&arm.name) == report.chosen.as_ref())?.text.clone()
    }
}

impl JobReport {
    /// Whether a resume would have nothing to do.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Batch(report) => report.status == Status::Completed,
            Self::Eval(report) => {
                report.status == Status::Completed
                    && report.results.iter().all(|it| it.score.is_some())
            }
            Self::Tune(report, _) => report.status == Status::Completed,
        }
    }
}
