//! What all patterns share: seating the members, asking them, and judging what comes back.

use folkmoot_core::{Budget, BudgetExhausted, Error, Media, Message, Result, Status};
use folkmoot_runtime::{Agent, Answer, Pool, Sending, Session};
use futures::future::join_all;
use serde_json::json;

use super::reserve::{self, Reserve};
use super::{Pattern, Team};
use crate::{Member, MemberRole, Report, Step};

#[derive(Clone)]
pub(super) struct ActiveMember<'a> {
    pub(super) definition: &'a Member,
    pub(super) session: Session,
}

impl<'a> ActiveMember<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.definition.name()
    }
}

pub(super) struct TeamRun<'a> {
    pub(super) team: &'a Team,
    pub(super) pool: &'a Pool,
    pub(super) request: &'a str,
    attachments: &'a [Media],
    pub(super) members: Vec<ActiveMember<'a>>,
    reserve: Option<Reserve<'a>>,
    report: Report,
}

impl<'a> TeamRun<'a> {
    pub(super) fn new(
        team: &'a Team,
        pool: &'a Pool,
        request: &'a str,
        attachments: &'a [Media],
    ) -> Result<Self> {
        team.validate()?;
        let by_default =
            pool.account().budget().max_tokens().is_none().then_some(Team::DEFAULT_MAX_TOKENS);
        let max_tokens = team.max_tokens.or(by_default).filter(|max| *max > 0);
        let own = Budget::unlimited().with_tokens(max_tokens);
        let whole = pool.account().carve(own);

        let blends =
            matches!(team.pattern, Pattern::Parallel | Pattern::Debate | Pattern::Roundtable);
        let reserved_for =
            team.with_role(MemberRole::Synthesizer).next().filter(|_| blends).map(Member::name);
        let share = match reserved_for {
            Some(_) => whole.carve(reserve::members_share(pool.account(), own, request)),
            None => whole.clone(),
        };
        let add = |member: &'a Member| {
            let account = if member.role == MemberRole::Synthesizer { &whole } else { &share };
            let agent = with_settings(team, member).within(account.clone());
            let session = pool.add(agent)?;
            session.check_attachments(attachments)?;
            Ok(ActiveMember { definition: member, session })
        };
        team.subagents.iter().try_for_each(|agent| pool.define(agent.clone()))?;
        let members = team.members.iter().map(add).collect::<Result<_>>()?;
        let reserve = reserved_for.map(|synthesizer| Reserve {
            synthesizer,
            whole: whole.budget(),
            share: share.budget(),
        });
        Ok(Self { team, pool, request, attachments, members, reserve, report: Report::default() })
    }

    /// `prompt`, with the request's attachments unless `member` has them in its history.
    pub(super) fn message(&self, member: &ActiveMember<'_>, prompt: impl Into<String>) -> Message {
        let is_its_own = |it: &Step| it.agent == member.name() && it.status == Status::Completed;
        let unseen = if self.report.steps.iter().any(is_its_own) { &[] } else { self.attachments };
        Message::user(prompt).with_media(unseen.iter().cloned())
    }

    pub(super) fn with_role(&self, role: MemberRole) -> Vec<ActiveMember<'a>> {
        self.members.iter().filter(|member| member.definition.role == role).cloned().collect()
    }

    pub(super) fn member_of(&self, session: &Session) -> Option<ActiveMember<'a>> {
        self.members.iter().find(|member| member.name() == session.name()).cloned()
    }

    pub(super) fn set_consensus(&mut self, consensus: Option<f64>) {
        self.report.consensus = consensus;
    }

    pub(super) fn status(&self) -> Status {
        self.report.status
    }

    pub(super) fn has_step(&self, status: Status) -> bool {
        self.report.steps.iter().any(|step| step.status == status)
    }

    pub(super) fn is_halted(&self) -> bool {
        self.status() != Status::Completed
    }

    /// The member's output, if it gave a good one.
    pub(super) async fn ask(
        &mut self,
        member: &ActiveMember<'_>,
        send: Sending<Answer>,
    ) -> Option<String> {
        self.judge(member, send.await)
    }

    /// Asks all at once. One's failure does not cancel the others: a cancelled call costs its
    /// whole hold, and a finished one can be reused by a resume.
    pub(super) async fn ask_all(
        &mut self,
        sends: Vec<(&ActiveMember<'_>, Sending<Answer>)>,
    ) -> Vec<Option<String>> {
        let (members, sends): (Vec<_>, Vec<_>) = sends.into_iter().unzip();
        let results = join_all(sends).await;
        members
            .into_iter()
            .zip(results)
            .map(|(member, result)| self.judge(member, result))
            .collect()
    }

    pub(super) fn judge(
        &mut self,
        member: &ActiveMember<'_>,
        result: Result<Answer>,
    ) -> Option<String> {
        match result {
            Ok(answer) => match answer.refusal() {
                Some("") => self.fail(member, "", "the model declined to answer".to_owned()),
                Some(reason) => {
                    self.fail(member, answer.text(), format!("the model declined: {reason}"))
                }
                None => match answer.cut_by() {
                    Some(refusal) => return Some(self.keep_cut(member, &answer, refusal)),
                    None => return self.accept(member, answer.text(), answer.is_truncated()),
                },
            },
            Err(error) => self.fail_member(member, &error),
        }
        None
    }

    pub(super) fn accept(
        &mut self,
        member: &ActiveMember<'_>,
        output: &str,
        truncated: bool,
    ) -> Option<String> {
        if let Some(marker) = member.definition.marker_in(output) {
            self.fail(member, output, format!("its answer holds the failure marker \"{marker}\""));
            return None;
        }
        self.step(member, Status::Completed, output, None).truncated = truncated;
        Some(output.to_owned())
    }

    /// Takes an error. Only the member's own failures are forgiven in an optional one.
    pub(super) fn fail_member(&mut self, member: &ActiveMember<'_>, error: &Error) {
        if error.is_agents_own() {
            return self.fail(member, "", error.to_string());
        }
        let (cause, reason) = self.explain(member, error);
        self.step(member, Status::of(error), "", Some(reason.clone()));
        self.halt_with(cause, reason);
    }

    /// Takes an answer that the budget cut short as a partial result.
    fn keep_cut(
        &mut self,
        member: &ActiveMember<'_>,
        answer: &Answer,
        refusal: BudgetExhausted,
    ) -> String {
        let (cause, _) = self.explain(member, &Error::Budget(refusal));
        let whole = if let Error::Budget(whole) = cause { whole } else { refusal };
        let reason = format!(
            "the answer of `{}` was cut short by {}",
            member.name(),
            whole.limit_and_advice()
        );
        self.step(member, Status::BudgetExhausted, answer.text(), Some(reason.clone())).truncated =
            true;
        self.halt_with(cause, reason);
        answer.text().to_owned()
    }

    /// `error` in the terms of the cap that the user set, and not of the members' share of it.
    fn explain(&self, member: &ActiveMember<'_>, error: &Error) -> (Error, String) {
        let reserve = self.reserve.as_ref().filter(|it| it.synthesizer != member.name());
        match (error, reserve) {
            (Error::Budget(refusal), Some(reserve))
                if let Some(whole) = refusal.in_whole(reserve.share, reserve.whole) =>
            {
                let synthesizer = reserve.synthesizer;
                (
                    whole.into(),
                    format!("for the members, with a part set aside for `{synthesizer}`, {whole}"),
                )
            }
            _ => (error.clone(), error.to_string()),
        }
    }

    fn fail(&mut self, member: &ActiveMember<'_>, output: &str, reason: String) {
        let is_optional = member.definition.is_optional;
        member.session.note("member_failed", json!({"optional": is_optional, "reason": reason}));
        if !is_optional {
            member.session.reject_last_turn(&reason);
            self.halt(Status::Failed, format!("`{}` failed: {reason}", member.name()));
        }
        self.step(member, Status::Failed, output, Some(reason));
    }

    pub(super) fn step(
        &mut self,
        member: &ActiveMember<'_>,
        status: Status,
        output: &str,
        error: Option<String>,
    ) -> &mut Step {
        let (agent, output) = (member.name().to_owned(), output.to_owned());
        self.report.steps.push_mut(Step { agent, status, output, error, truncated: false })
    }

    /// Ends the run for `cause`.
    pub(super) fn halt_with(&mut self, cause: Error, reason: String) {
        if self.halt(Status::of(&cause), reason) {
            self.report.cause = Some(cause);
        }
    }

    /// Ends the run. The first reason stands, unless a later one is of a graver kind. Says whether
    /// this one stands.
    pub(super) fn halt(&mut self, status: Status, reason: String) -> bool {
        let gravity = |status| match status {
            Status::Completed => 0,
            Status::BudgetExhausted => 2,
            Status::Failed => 3,
            Status::Cancelled => 4,
            _ => 1,
        };
        let stands = gravity(status) > gravity(self.status());
        if stands {
            (self.report.status, self.report.error, self.report.cause) =
                (status, Some(reason), None);
        }
        stands
    }

    /// `output` is `None` when no member gave one.
    pub(super) fn report(mut self, output: Option<String>) -> Report {
        if output.is_none() && !self.is_halted() {
            let last = self
                .report
                .steps
                .iter()
                .rev()
                .find_map(|step| Some((&step.agent, step.error.as_ref()?)));
            let why = last
                .map(|(agent, error)| format!("; `{agent}` failed: {error}"))
                .unwrap_or_default();
            let reason = format!("no member gave an answer{why}");
            let has_step = |member: &&ActiveMember<'_>| {
                self.report.steps.iter().any(|it| it.agent == member.name())
            };
            self.members
                .iter()
                .filter(has_step)
                .for_each(|member| member.session.reject_last_turn(&reason));
            self.halt(Status::Failed, reason);
        }
        Report { output: output.unwrap_or_default(), ..self.report }
    }
}

/// The member's agent, with the team's own settings that shape its prompts.
fn with_settings(team: &Team, member: &Member) -> Agent {
    let agent = member.agent.clone();
    match (team.pattern, member.role) {
        (Pattern::Sequential, _) => {
            let passed = team.pass_full_context.then_some(team.context_char_budget);
            agent
                .setting("context_char_budget", passed.map(|it| it.to_string()).unwrap_or_default())
        }
        (_, MemberRole::Router) => {
            let describe =
                |it: &Member| json!([it.name(), it.specialties, it.keywords]).to_string();
            let specialists: Vec<_> =
                team.with_role(MemberRole::Participant).map(describe).collect();
            let prompt = team.classifier_prompt.as_deref().unwrap_or_default();
            agent
                .setting("classifier_prompt", prompt)
                .setting("specialists", specialists.join("\n"))
        }
        _ => agent,
    }
}
