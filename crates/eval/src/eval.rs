//! Arms that are compared case by case.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Error, Result, Status};
use folkmoot_patterns::{Member, Pattern, Team};
use folkmoot_runtime::{Agent, Runtime};
use folkmoot_trace::Trace;
use futures::FutureExt;
use futures::future::BoxFuture;
use regex::Regex;

use crate::job::{Runner, Work};
use crate::report::{EARLIER, SAMPLES, Scores};
use crate::{Arm, Case, Cases, EvalReport, Job, JobKind, JobRecording, Scorer};

/// On how many cases the first arm's spend is measured before a vote is sized to it.
const MEASURED_CASES: usize = 10;

type MakeVote = dyn Fn(u32) -> BoxFuture<'static, Result<Arm>> + Send + Sync;

/// Runs each arm on each case, scores the answers, and compares the first arm with each other one.
#[derive(Clone)]
#[must_use]
pub struct Eval {
    cases: Cases,
    scorer: Scorer,
    arms: Vec<Arm>,
    repeats: u32,
    seed: u64,
    /// The position of `solo`, after which the vote comes, and what makes that for so many samples.
    rivals: Option<(usize, Arc<MakeVote>)>,
    earlier: Option<JobRecording>,
    /// The eval whose answers are scored again.
    source: Option<JobRecording>,
}

impl Eval {
    /// An eval with no arms yet.
    pub fn new(cases: Cases, scorer: Scorer) -> Self {
        Self {
            cases,
            scorer,
            arms: Vec::new(),
            repeats: 1,
            seed: 0,
            rivals: None,
            earlier: None,
            source: None,
        }
    }

    /// An eval that scores the answers of the one in `trace` again, and calls no arm. It blocks while
    /// it reads.
    ///
    /// # Errors
    /// When that is no eval, or the folder of its cases is gone.
    pub fn rescore(trace: &Trace, scorer: Scorer) -> Result<Self> {
        let source = JobRecording::of_kind(trace, JobKind::Eval)?;
        let arms = source
            .plan
            .arms
            .iter()
            .map(|arm| Arm { without: arm.without.clone(), ..Arm::recorded(arm.name.clone()) });
        let (arms, repeats, seed) = (arms.collect(), source.plan.repeats, source.plan.seed);
        let eval = Self::new(source.cases()?, scorer);
        Ok(Self { arms, repeats, seed, source: Some(source), ..eval })
    }

    /// Replaces its cases with the same ones that have other targets.
    #[doc(hidden)]
    pub fn retargeted(self, cases: Cases) -> Self {
        Self { cases, ..self }
    }

    /// Adds an arm.
    pub fn arm(mut self, arm: Arm) -> Self {
        self.arms.push(arm);
        self
    }

    /// Adds two arms that a team should beat: `solo`, which is `agent` alone, and `vote`, which is as
    /// many samples of it as the first arm's spend buys. That spend is measured on ten cases.
    pub fn rivals(self, runtime: &Runtime, agent: Agent) -> Self {
        let solo = Arm::team("solo", runtime, Team::new(Pattern::Sequential).member(agent.clone()));
        let (runtime, pattern) =
            (runtime.clone(), self.scorer.answer_pattern().and_then(|it| Regex::new(it).ok()));
        self.matched(solo, "vote", move |samples| {
            let team = Team::new(Pattern::Vote)
                .member(Member::participant(agent.clone()).samples(samples));
            let team = pattern
                .clone()
                .into_iter()
                .fold(team, |team, pattern| team.answer_key(crate::last_match(pattern)));
            std::future::ready(Ok(Arm::team("vote", &runtime, team)))
        })
    }

    /// The same with arms of your own. `vote` makes the one called `name`, for a number of samples.
    #[doc(hidden)]
    pub fn matched<F>(
        mut self,
        solo: Arm,
        name: &str,
        vote: impl Fn(u32) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Arm>> + Send + 'static,
    {
        self.rivals = Some((self.arms.len(), Arc::new(move |samples| vote(samples).boxed())));
        // Until the vote is made, this stands for it, with the same caps.
        let unmade = Arm { name: name.to_owned(), ..solo.clone() };
        self.arm(solo).arm(unmade)
    }

    /// Has each arm answer each case this often, from 1 to 100. A case's scores are averaged.
    pub fn repeat(self, repeats: u32) -> Self {
        Self { repeats, ..self }
    }

    /// Sets the seed of the order in which the cases are taken. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Also compares the first arm with the first arm of the eval in `trace`, on the cases that both
    /// have. It blocks while it reads.
    ///
    /// # Errors
    /// When that is no eval, had another scorer, or has scored none of these cases.
    pub fn against(self, trace: &Trace) -> Result<Self> {
        let earlier = JobRecording::of_kind(trace, JobKind::Eval)?;
        let (id, scores) = (&earlier.id, Scores::of(&earlier, 0).keys());
        let problem = match earlier.plan.scorer.as_deref().unwrap_or_default() {
            scorer if scorer != self.scorer.name => format!(
                "was scored by `{scorer}`; use that scorer, or score it again with this one"
            ),
            _ if self.cases.iter().map(Case::key).all(|key| !scores.contains(&key)) => {
                "has scored none of these cases; give both the same ids".to_owned()
            }
            _ => return Ok(Self { earlier: Some(earlier), ..self }),
        };
        Err(Error::Invalid(format!("the eval {id} {problem}")))
    }

    /// Runs it as `job`. If this is cancelled, the job is left as a killed one is, and can be resumed.
    ///
    /// # Errors
    /// When the scorer cannot use a case, before any spend, and when the job cannot be recorded.
    /// Whatever else stops it is in the report.
    pub async fn run(self, job: Job) -> Result<EvalReport> {
        let Self { cases, scorer, mut arms, repeats, seed, rivals, earlier, source } = self;
        let order = cases.shuffled(seed);
        let work = Work {
            kind: JobKind::Eval,
            cases,
            arms: arms.clone(),
            scorer: Some(scorer),
            repeats,
            seed,
        };
        let runner = Runner::open(job, work).await?;
        if let Some(earlier) = earlier {
            runner.decide(EARLIER, &Scores::of(&earlier, 0).named(format!("eval {}", earlier.id)));
        }
        if let Some(source) = source {
            source
                .decision::<(usize, u32)>(SAMPLES)
                .iter()
                .for_each(|samples| runner.decide(SAMPLES, samples));
            for (number, result) in source.results {
                if !runner.recording().results.contains_key(&number) {
                    runner.adopt(number, result);
                }
            }
        }
        let all = Vec::from_iter(0..arms.len());
        runner.expect(order.len() * all.len() * repeats as usize);

        let mut trials = Vec::new();
        let (measured, rest) =
            order.split_at(rivals.as_ref().map_or(0, |_| MEASURED_CASES.min(order.len())));
        if let Some((solo, make)) = rivals {
            let others = Vec::from_iter(all.iter().copied().filter(|arm| *arm != solo + 1));
            runner.run(&arms, runner.work.trials(measured, &others), drop).await;
            if !runner.is_halted() {
                match make(samples(&runner, solo)).await {
                    Ok(vote) => arms[solo + 1].solver = vote.solver,
                    Err(error) => runner.halt(Status::Failed, error.to_string()),
                }
            }
            trials = runner.work.trials(measured, &[solo + 1]);
        }
        trials.extend(runner.work.trials(rest, &all));
        runner.run(&arms, trials, drop).await;

        let report = EvalReport::of(&runner.recording());
        let unscored = || report.results.iter().filter(|it| it.score.is_none());
        if unscored().any(|it| it.status == Status::Waiting) {
            runner.halt(Status::Waiting, "some cases wait for an approval or an answer".to_owned());
        }
        if let Some(arm) = report.arms.iter().find(|arm| arm.cases == 0) {
            let cause = unscored()
                .filter(|it| it.arm == arm.name)
                .find_map(|it| it.score_error.as_ref().or(it.error.as_ref()));
            runner.halt(
                Status::Failed,
                format!(
                    "no case of `{}` could be scored: {}",
                    arm.name,
                    cause.map_or("it has no answers", String::as_str)
                ),
            );
        }
        Ok(EvalReport::of(&runner.finish(|job| EvalReport::of(job).summary).await?))
    }
}

/// How many answers of the arm at `solo` the first arm's spend buys. A resume keeps the number.
fn samples(runner: &Runner, solo: usize) -> u32 {
    let decided = runner.recording().decision::<(usize, u32)>(SAMPLES);
    decided.map(|(_, samples)| samples).unwrap_or_else(|| {
        let [first, alone] = [0, solo].map(|arm| Scores::of(&runner.recording(), arm));
        let bought = first.compare(&alone).cost_ratio.unwrap_or(1.0);
        let samples = ((bought + 1e-9) as u32).clamp(1, Team::MAX_SAMPLES);
        runner.decide(SAMPLES, &(solo + 1, samples));
        samples
    })
}

impl fmt::Debug for Eval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Eval")
            .field("scorer", &self.scorer)
            .field("arms", &self.arms)
            .finish_non_exhaustive()
    }
}
