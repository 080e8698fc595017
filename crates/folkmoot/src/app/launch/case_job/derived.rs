//! The arms of a new job: its teams, and the rivals, ablations, variants and judge that follow from
//! the first.

use std::path::Path;

use folkmoot_core::Budget;
use folkmoot_eval::Scorer;
use folkmoot_patterns::MemberRole;

use super::JobRequest;
use super::arm::{Part, TeamArm};
use super::scorer::ScorerChoice;
use crate::app::team_file::{Change, TeamTable};
use crate::app::{AppError, Launcher, TeamFile};

/// The most variants that `tune` tries.
const MOST_VARIANTS: usize = 30;
const MOCK: &str = "mock/mock";

impl Launcher {
    pub(super) async fn arms_for(
        &self,
        request: &mut JobRequest,
        scorer: Option<&ScorerChoice>,
        caps: Budget,
    ) -> Result<Vec<TeamArm>, AppError> {
        let teams = std::mem::take(&mut request.teams);
        TeamTable::check_declared(teams.iter().map(|team| &team.table), &self.vars)?;
        let mut arms = Vec::new();
        for team in teams {
            arms.push(TeamArm::new(self, team, caps).await?);
        }
        let first = arms.first().cloned();
        if let Some(first) = &first {
            let pattern = first
                .file()
                .table
                .answer_pattern
                .clone()
                .or(scorer.and_then(ScorerChoice::answer_pattern));
            if request.rivals {
                let solo = first.file().solo_rival(first.assembly(), first.answer_schema());
                let vote = solo.as_vote(pattern.clone());
                arms.push(TeamArm::new(self, solo, caps).await?);
                arms.push(TeamArm::new(self, vote, caps).await?.named("vote", Part::Vote));
            }
            for (member, _) in first.file().members().filter(|_| request.ablate) {
                let arm = self.variant(first, &[Change::Without(member.to_owned())], caps).await;
                arms.extend(arm.map(|arm| {
                    arm.named(&format!("without {member}"), Part::Without(member.to_owned()))
                }));
            }
            if let Some((models, out)) = &request.tune {
                check_out(first.file(), out)?;
                arms.extend(self.variants(first, models, pattern.as_deref(), caps).await?);
            }
        }
        for position in 1..arms.len() {
            let (earlier, name) = (
                Vec::from_iter(arms[..position].iter().map(|arm| arm.name.clone())),
                arms[position].name.clone(),
            );
            let mut names =
                [name.clone()].into_iter().chain((2..).map(|number| format!("{name} {number}")));
            arms[position].name = names.find(|name| !earlier.contains(name)).unwrap_or_default();
        }
        match (scorer.is_some_and(ScorerChoice::is_judge), request.judge_model.take()) {
            (true, model) => {
                // `--model` is for the arms, but `--mock` is for all.
                let forced = self.model.clone().filter(|forced| model.is_none() || forced == MOCK);
                let base =
                    first.map_or_else(|| TeamFile::solo(None, None), |arm| arm.file().clone());
                let judge = base.judge(model.or(base.table.model.clone()), Scorer::judge_schema());
                let launcher = Self { model: forced, reasoning: None, ..self.clone() };
                arms.push(TeamArm::new(&launcher, judge, caps).await?.named("judge", Part::Judge));
            }
            (false, Some(_)) => {
                return Err(AppError::BadInput(
                    "`--judge-model` is for `--score judge:RUBRIC_FILE`; add that, or leave it out"
                        .into(),
                ));
            }
            (false, None) => {}
        }
        Ok(arms)
    }

    /// `given` after `changes`, if that can run and answers in the same shape.
    async fn variant(&self, given: &TeamArm, changes: &[Change], caps: Budget) -> Option<TeamArm> {
        let (file, text) = given.file().changed(changes)?;
        let mut arm = TeamArm::new(self, file, caps)
            .await
            .ok()
            .filter(|arm| arm.answer_schema() == given.answer_schema())?;
        arm.text = Some(text);
        Some(arm.named(
            &changes.iter().map(Change::to_string).collect::<Vec<_>>().join(", "),
            Part::Team,
        ))
    }

    /// Each shape on each model, and then each model for all members but the last.
    async fn variants(
        &self,
        given: &TeamArm,
        models: &[String],
        pattern: Option<&str>,
        caps: Budget,
    ) -> Result<Vec<TeamArm>, AppError> {
        if self.model.as_ref().is_some_and(|forced| forced != MOCK) {
            return Err(AppError::BadInput(
                "`--model` would give every variant one model; name those to try with `--models`"
                    .into(),
            ));
        }
        for model in models {
            // A variant that cannot run is passed over, but a model that cannot is a mistake.
            TeamArm::new(
                self,
                given.file().judge(Some(model.clone()), Scorer::judge_schema()),
                caps,
            )
            .await?
            .close()
            .await;
        }
        let seats = &given.preview().seats;
        let models = Vec::from_iter(
            models.iter().filter(|model| seats.iter().any(|seat| seat.model != **model)),
        );
        let on = |model: &&String| vec![Change::Model((*model).clone(), None)];
        let mut all: Vec<Vec<Change>> = models.iter().map(on).collect();
        let last = seats.iter().rfind(|seat| {
            matches!(seat.role, Some(MemberRole::Participant | MemberRole::Synthesizer))
        });
        for last in last.filter(|_| seats.len() > 1).into_iter() {
            let others = models.iter().filter(|model| ***model != last.model);
            all.extend(others.map(|model| {
                vec![Change::Model(
                    (*model).clone(),
                    Some((last.agent.clone(), last.model.clone())),
                )]
            }));
        }
        for shape in given.file().cheaper_shapes(pattern) {
            all.extend(
                [Vec::new()]
                    .into_iter()
                    .chain(models.iter().map(on))
                    .map(|model| [vec![shape.clone()], model].concat()),
            );
        }
        let mut arms = Vec::new();
        for changes in all {
            if arms.len() < MOST_VARIANTS {
                arms.extend(self.variant(given, &changes, caps).await);
            }
        }
        Ok(arms)
    }
}

impl TeamArm {
    fn named(mut self, name: &str, part: Part) -> Self {
        (self.name, self.part) = (name.to_owned(), part);
        self
    }
}

fn check_out(team: &TeamFile, out: &Path) -> Result<(), AppError> {
    let folder = out.parent().and_then(|folder| folder.canonicalize().ok());
    if team.has_paths() && folder != team.dir.canonicalize().ok() {
        let problem = format!(
            "the team names files or programs beside it, so `--out` must be in {}",
            team.dir.display()
        );
        return Err(AppError::BadInput(problem));
    }
    Ok(())
}
