//! What all patterns share: seating the members, asking them, and judging what comes back.

use folkmoot_core::{Budget, Error, Message, Result, Status};
use folkmoot_runtime::{Answer, Pool, Session};
use futures::future::join_all;
use serde_json::json;

use super::{Pattern, Team, reserve};
use crate::{Member, MemberRole, Report, Step};

#[derive(Clone)]
pub(super) struct Seat<'a> {
    pub(super) member: &'a Member,
    pub(super) session: Session,
}

impl<'a> Seat<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.member.name()
    }
}

pub(super) struct Run<'a> {
    pub(super) team: &'a Team,
    pub(super) pool: &'a Pool,
    pub(super) request: &'a str,
    pub(super) seats: Vec<Seat<'a>>,
    /// The synthesizer that part of the budget is set aside for.
    reserved_for: Option<&'a str>,
    report: Report,
}

impl<'a> Run<'a> {
    pub(super) fn seat(team: &'a Team, pool: &'a Pool, request: &'a str) -> Result<Self> {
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
        let seat = |member: &'a Member| {
            let account = if member.role == MemberRole::Synthesizer { &whole } else { &share };
            Ok(Seat { member, session: pool.add(member.agent.clone().account(account.clone()))? })
        };
        team.subagents.iter().try_for_each(|agent| pool.define(agent.clone()))?;
        let seats = team.members.iter().map(seat).collect::<Result<_>>()?;
        Ok(Self { team, pool, request, seats, reserved_for, report: Report::default() })
    }

    pub(super) fn with_role(&self, role: MemberRole) -> Vec<Seat<'a>> {
        self.seats.iter().filter(|seat| seat.member.role == role).cloned().collect()
    }

    pub(super) fn seat_of(&self, session: &Session) -> Option<Seat<'a>> {
        self.seats.iter().find(|seat| seat.name() == session.name()).cloned()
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
        seat: &Seat<'_>,
        prompt: impl Into<Message>,
    ) -> Option<String> {
        let result = seat.session.send(prompt).await;
        self.judge(seat, result)
    }

    /// Asks all at once. One's failure does not cancel the others: a cancelled call costs its
    /// whole hold, and a finished one can be reused by a resume.
    pub(super) async fn ask_all(
        &mut self,
        prompts: Vec<(&Seat<'_>, String)>,
    ) -> Vec<Option<String>> {
        let results =
            join_all(prompts.iter().map(|(seat, prompt)| seat.session.send(prompt))).await;
        prompts.iter().zip(results).map(|((seat, _), result)| self.judge(seat, result)).collect()
    }

    pub(super) fn judge(&mut self, seat: &Seat<'_>, result: Result<Answer>) -> Option<String> {
        match result {
            Ok(answer) => match answer.refusal() {
                Some("") => self.fail(seat, "", "the model declined to answer".to_owned()),
                Some(reason) => {
                    self.fail(seat, answer.text(), format!("the model declined: {reason}"))
                }
                None => return self.accept(seat, answer.text(), answer.is_truncated()),
            },
            Err(error) => self.stumble(seat, &error),
        }
        None
    }

    pub(super) fn accept(
        &mut self,
        seat: &Seat<'_>,
        output: &str,
        truncated: bool,
    ) -> Option<String> {
        if let Some(marker) = seat.member.marker_in(output) {
            self.fail(seat, output, format!("its answer holds the failure marker \"{marker}\""));
            return None;
        }
        self.step(seat, Status::Completed, output, None).truncated = truncated;
        Some(output.to_owned())
    }

    /// Takes an error. Only the member's own failures are forgiven in an optional one.
    pub(super) fn stumble(&mut self, seat: &Seat<'_>, error: &Error) {
        if error.is_agents_own() {
            return self.fail(seat, "", error.to_string());
        }
        self.step(seat, Status::of(error), "", Some(error.to_string()));
        let reason = match (error, self.reserved_for) {
            (Error::Budget(_), Some(synthesizer)) if synthesizer != seat.name() => {
                format!("for the members, with a part set aside for `{synthesizer}`, {error}")
            }
            _ => error.to_string(),
        };
        self.halt(Status::of(error), reason);
    }

    fn fail(&mut self, seat: &Seat<'_>, output: &str, reason: String) {
        let is_optional = seat.member.is_optional;
        seat.session.note("member_failed", json!({"optional": is_optional, "reason": reason}));
        if !is_optional {
            self.halt(Status::Failed, format!("`{}` failed: {reason}", seat.name()));
        }
        self.step(seat, Status::Failed, output, Some(reason));
    }

    pub(super) fn step(
        &mut self,
        seat: &Seat<'_>,
        status: Status,
        output: &str,
        error: Option<String>,
    ) -> &mut Step {
        let (agent, output) = (seat.name().to_owned(), output.to_owned());
        self.report.steps.push_mut(Step { agent, status, output, error, truncated: false })
    }

    /// Ends the run. The first reason stands, unless a later one is of a graver kind.
    pub(super) fn halt(&mut self, status: Status, reason: String) {
        let gravity = |status| match status {
            Status::Completed => 0,
            Status::BudgetExhausted => 2,
            Status::Failed => 3,
            Status::Cancelled => 4,
            _ => 1,
        };
        if gravity(status) > gravity(self.status()) {
            (self.report.status, self.report.error) = (status, Some(reason));
        }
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
            self.halt(Status::Failed, format!("no member gave an answer{why}"));
        }
        Report { output: output.unwrap_or_default(), ..self.report }
    }
}
