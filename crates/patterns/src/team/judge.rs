//! Judging what a member gave: an answer, a failure of its own, or the end of the run.

use folkmoot_core::{BudgetExhausted, Error, Status};
use serde_json::json;

use super::ask::{Said, Spoken};
use super::run::{Output, TeamRun};
use super::seating::Seat;

/// How many failed turns are remembered, to be asked again by a resume if nobody answers.
const MOST_FORGIVEN: usize = 100;

impl TeamRun<'_> {
    /// The output, if it is a good one or is all that the budget allowed.
    pub(super) fn judge(&self, spoken: Spoken<'_, '_>) -> Option<Output> {
        let mut output = Output { speaker: spoken.member.name().to_owned(), ..Output::default() };
        match &spoken.said {
            Said::Turn(_, _, Err(error)) | Said::Report(Err(error)) => {
                self.take_error(&spoken, error, error.to_string())
            }
            Said::Turn(_, _, Ok(answer)) => {
                output.data = answer.data().cloned();
                output.text =
                    answer.data().map_or_else(|| answer.text().to_owned(), ToString::to_string);
                match (answer.refusal(), answer.cut_by()) {
                    (Some(""), _) => {
                        self.fail(&spoken, "", "the model declined to answer".to_owned())
                    }
                    (Some(reason), _) => {
                        self.fail(&spoken, answer.text(), format!("the model declined: {reason}"))
                    }
                    (_, Some(refusal)) => return Some(self.keep_cut(&spoken, output, refusal)),
                    _ => return self.accept(&spoken, output, answer.is_truncated()),
                }
            }
            Said::Report(Ok(report)) => {
                (output.text, output.data) = (report.output.clone(), report.data.clone());
                let reason = report.error.clone().unwrap_or_default();
                match (report.status, &report.cause) {
                    (Status::Completed, _) => return self.accept(&spoken, output, false),
                    (_, None) => self.fail(&spoken, "", reason),
                    (status, Some(cause)) => {
                        self.take_error(&spoken, cause, reason);
                        let is_kept = status == Status::BudgetExhausted
                            && self.is_halted()
                            && !output.text.is_empty();
                        return is_kept.then_some(Output { is_partial: true, ..output });
                    }
                }
            }
        }
        None
    }

    pub(super) fn accept(
        &self,
        spoken: &Spoken<'_, '_>,
        output: Output,
        truncated: bool,
    ) -> Option<Output> {
        if let Some(marker) = spoken.member.definition.marker_in(&output.text) {
            self.fail(
                spoken,
                &output.text,
                format!("its answer holds the failure marker \"{marker}\""),
            );
            return None;
        }
        self.end_step(spoken, Status::Completed, &output.text, None, truncated);
        self.state.lock().has_answer = true;
        Some(output)
    }

    /// An optional member is forgiven its own failures and the end of its own budget, and no more.
    fn take_error(&self, spoken: &Spoken<'_, '_>, error: &Error, reason: String) {
        let is_own_cap =
            matches!(error, Error::Budget(refusal) if self.is_own_cap(spoken, refusal));
        if error.is_agents_own() || (is_own_cap && spoken.is_optional) {
            return self.fail(spoken, "", reason);
        }
        let (cause, explained) = self.explain(spoken, error);
        let reason = explained.unwrap_or(reason);
        self.end_step(spoken, Status::of(error), "", Some(reason.clone()), false);
        self.state.lock().someone_waits |= Status::of(error) == Status::Waiting;
        self.halt_with(cause, reason);
    }

    /// Takes an answer that the budget cut short as a partial result.
    fn keep_cut(
        &self,
        spoken: &Spoken<'_, '_>,
        output: Output,
        refusal: BudgetExhausted,
    ) -> Output {
        let (cause, _) = self.explain(spoken, &Error::Budget(refusal));
        let whole = if let Error::Budget(whole) = cause { whole } else { refusal };
        let place = if self.is_own_cap(spoken, &refusal) { ", in its own `budget`" } else { "" };
        let reason = format!(
            "the answer of `{}` was cut short by {}{place}",
            spoken.name,
            whole.limit_and_advice()
        );
        self.end_step(spoken, Status::BudgetExhausted, &output.text, Some(reason.clone()), true);
        self.halt_with(cause, reason);
        Output { is_partial: true, ..output }
    }

    fn is_own_cap(&self, spoken: &Spoken<'_, '_>, refusal: &BudgetExhausted) -> bool {
        spoken
            .member
            .definition
            .budget
            .is_some_and(|own| own.limit(refusal.cap) == Some(refusal.limit))
    }

    /// `error` in the terms of the cap that the user set, and not of the members' share of it.
    fn explain(&self, spoken: &Spoken<'_, '_>, error: &Error) -> (Error, Option<String>) {
        let reserve = self.reserve.as_ref().filter(|it| it.member != spoken.member.name());
        match (error, reserve) {
            (Error::Budget(refusal), _) if self.is_own_cap(spoken, refusal) => (
                error.clone(),
                Some(format!("in the `budget` of `{}`, {refusal}", spoken.member.name())),
            ),
            (Error::Budget(refusal), Some(reserve))
                if let Some(whole) = refusal.in_whole(reserve.share, reserve.whole) =>
            {
                let last = reserve.member;
                (
                    whole.into(),
                    Some(format!("for the members, with a part set aside for `{last}`, {whole}")),
                )
            }
            _ => (error.clone(), None),
        }
    }

    pub(super) fn fail(&self, spoken: &Spoken<'_, '_>, output: &str, reason: String) {
        let note = json!({"optional": spoken.is_optional, "reason": reason});
        let session = match (&spoken.said, &spoken.member.seat) {
            (Said::Turn(session, ..), _) | (_, Seat::Agent(session)) => Some(session),
            (_, Seat::Team(_, scope, _)) => {
                scope.note("member_failed", note.clone());
                None
            }
        };
        session.iter().for_each(|session| session.note("member_failed", note.clone()));
        let failure = format!("`{}` failed: {reason}", spoken.name);
        if spoken.is_optional {
            let mut state = self.state.lock();
            state.forgiven.0 = Some(failure);
            // Of thousands of items that fail, not all are kept.
            let has_room = state.forgiven.1.len() < MOST_FORGIVEN;
            state.forgiven.1.extend(session.filter(|_| has_room).cloned());
        } else {
            session.iter().for_each(|session| session.reject_last_turn(&reason));
            self.halt(Status::Failed, failure);
        }
        self.end_step(spoken, Status::Failed, output, Some(reason), false);
    }

    /// A team's steps are its members' own.
    fn end_step(
        &self,
        spoken: &Spoken<'_, '_>,
        status: Status,
        output: &str,
        error: Option<String>,
        truncated: bool,
    ) {
        if let Said::Turn(_, step, _) = spoken.said {
            self.close_step(step, status, output, error, truncated);
        }
    }
}
