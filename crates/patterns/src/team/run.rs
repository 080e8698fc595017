//! One run of a team: who is in it, and how it stands.

use std::borrow::Cow;
use std::collections::BTreeSet;

use folkmoot_core::{Budget, Error, Media, Result, Status};
use folkmoot_runtime::{Account, Agent, Pool, Session};
use parking_lot::Mutex;
use serde_json::Value;

use super::reserve::{self, Reserve};
use super::seating::ActiveMember;
use super::{Pattern, Team};
use crate::transcript::{self, Entry};
use crate::{Member, MemberRole, Prompt, Report, Step, Thread};

/// What a team is asked.
pub(super) struct Request<'a> {
    pub(super) text: Cow<'a, str>,
    /// What stands for the text in a recording.
    pub(super) key: Value,
    pub(super) attachments: &'a [Media],
}

/// Where a team runs.
#[derive(Clone)]
pub(super) struct Surroundings<'a> {
    /// The turns of the outermost team and of all within it, in the order in which they started.
    pub(super) steps: &'a Mutex<Vec<Step>>,
    /// Where its members' histories come from and go.
    pub(super) thread: Option<&'a Mutex<Thread>>,
    /// What the names of its members start with; empty for the outermost team.
    pub(super) prefix: String,
    /// The accounts of the teams around it.
    pub(super) accounts: Vec<Account>,
    /// A sub-agent gives no partial result, so nothing is set aside for one.
    pub(super) is_subagent: bool,
}

/// What a member, or a whole team, answered.
#[derive(Debug, Clone, Default)]
pub(super) struct Output {
    /// Empty if several members did.
    pub(super) speaker: String,
    pub(super) text: String,
    pub(super) data: Option<Value>,
    /// Whether the budget stopped it short.
    pub(super) is_partial: bool,
}

impl Output {
    /// The entries under their speakers' names; `None` if there are none.
    pub(super) fn joined<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> Option<Self> {
        Some(Self { text: transcript::join(entries)?, ..Self::default() })
    }

    pub(super) fn entry(&self) -> Entry {
        Entry::new(&self.speaker, &self.text)
    }
}

pub(super) struct TeamRun<'a> {
    pub(super) team: &'a Team,
    pub(super) pool: &'a Pool,
    pub(super) request: Request<'a>,
    pub(super) around: Surroundings<'a>,
    pub(super) members: Vec<ActiveMember<'a>>,
    pub(super) reserve: Option<Reserve<'a>>,
    /// The account of all members but the one with the reserve.
    pub(super) share: Account,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) report: Report,
    /// The members that have the request in their histories.
    pub(super) informed: BTreeSet<String>,
    pub(super) has_answer: bool,
    pub(super) someone_waits: bool,
    /// The latest failure that was forgiven, and the sessions of all such.
    pub(super) forgiven: (Option<String>, Vec<Session>),
}

impl<'a> TeamRun<'a> {
    pub(super) fn new(
        team: &'a Team,
        pool: &'a Pool,
        request: Request<'a>,
        around: Surroundings<'a>,
    ) -> Result<Self> {
        let is_outermost = around.prefix.is_empty() && !around.is_subagent;
        let is_uncapped = is_outermost && pool.account().budget().max_tokens().is_none();
        let max_tokens = team.max_tokens.or(is_uncapped.then_some(Team::DEFAULT_MAX_TOKENS));
        let own = Budget::unlimited().with_tokens(max_tokens.filter(|max| *max > 0));
        let whole = pool.account().carve(own);
        let last = match team.pattern {
            _ if around.is_subagent => None,
            Pattern::Sequential => team.line_up().skip(1).last(),
            _ => team.with_role(MemberRole::Synthesizer).next(),
        };
        let reserved_for = last.map(Member::name);
        let share = match reserved_for {
            Some(_) => {
                let accounts = around.accounts.iter().chain([pool.account()]);
                whole.carve(reserve::members_share(accounts, own, &request.text))
            }
            None => whole.clone(),
        };
        let seat = |member: &'a Member| {
            let may_be_last =
                Some(member.name()) == reserved_for || member.role == MemberRole::Standby;
            let saved = around
                .thread
                .and_then(|it| it.lock().load(&format!("{}{}", around.prefix, member.name())));
            let place = (pool, if may_be_last { &whole } else { &share });
            let go_on = |agent| saved.into_iter().fold(agent, Agent::continuing);
            ActiveMember::seat((team, member), place, request.attachments, go_on)
        };
        team.subagents.iter().try_for_each(|agent| pool.define(agent.clone()))?;
        let members = team.members.iter().map(seat).collect::<Result<_>>()?;
        let reserve = reserved_for.map(|member| Reserve {
            member,
            whole: whole.budget(),
            share: share.budget(),
        });
        Ok(Self { team, pool, request, around, members, reserve, share, state: Mutex::default() })
    }

    pub(super) fn with_role(&self, role: MemberRole) -> Vec<&ActiveMember<'a>> {
        self.members.iter().filter(|member| member.definition.role == role).collect()
    }

    pub(super) fn member(&self, name: &str) -> Option<&ActiveMember<'a>> {
        self.members.iter().find(|member| member.name() == name)
    }

    /// The thread, if its messages are put to this team and not to one around it.
    pub(super) fn own_thread(&self) -> Option<&'a Mutex<Thread>> {
        self.around.thread.filter(|_| self.around.prefix.is_empty())
    }

    /// Who gave the thread's last answer, if that member keeps a conversation until it hands over.
    pub(super) fn holder(&self) -> Option<&ActiveMember<'a>> {
        let member = self.member(self.own_thread()?.lock().last_speaker()?);
        member.filter(|member| !member.definition.handoffs.is_empty())
    }

    pub(super) fn say(&self, prompt: &Prompt, values: &[(&str, &str)]) -> String {
        self.team.wording.say(prompt, values)
    }

    pub(super) fn status(&self) -> Status {
        self.state.lock().report.status
    }

    pub(super) fn is_halted(&self) -> bool {
        self.status() != Status::Completed
    }

    /// Ends the run for `cause`.
    pub(super) fn halt_with(&self, cause: Error, reason: String) {
        if self.halt(Status::of(&cause), reason) {
            self.state.lock().report.cause = Some(cause);
        }
    }

    /// Ends the run if `result` is an error.
    pub(super) fn or_halt<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| self.halt_with(error.clone(), error.to_string())).ok()
    }

    /// Ends the run. The first reason stands, unless a later one is of a graver kind. Says whether
    /// this one stands.
    pub(super) fn halt(&self, status: Status, reason: String) -> bool {
        let gravity = |status| match status {
            Status::Completed => 0,
            Status::BudgetExhausted => 2,
            Status::Failed => 3,
            Status::Cancelled => 4,
            _ => 1,
        };
        let report = &mut self.state.lock().report;
        let stands = gravity(status) > gravity(report.status);
        if stands {
            (report.status, report.error, report.cause) = (status, Some(reason), None);
        }
        stands
    }

    /// The report, without its steps. `output` is `None` when no member gave one.
    pub(super) async fn finish(self, output: Option<Output>) -> Report {
        if output.is_none() && !self.is_halted() {
            let (last, sessions) = std::mem::take(&mut self.state.lock().forgiven);
            let reason = format!(
                "no member gave an answer{}",
                last.map(|it| format!("; {it}")).unwrap_or_default()
            );
            sessions.iter().for_each(|session| session.reject_last_turn(&reason));
            self.halt(Status::Failed, reason);
        }
        let State { report, informed, .. } = std::mem::take(&mut *self.state.lock());
        let Output { speaker, text, data, .. } = output.unwrap_or_default();
        if let Some(thread) = self.around.thread.filter(|_| report.status == Status::Completed) {
            for name in &informed {
                let Some(session) = self.member(name).and_then(ActiveMember::session) else {
                    continue;
                };
                let saved = session.save().await;
                thread.lock().save(format!("{}{name}", self.around.prefix), saved);
            }
            if let Some(thread) = self.own_thread() {
                let request = (&*self.request.text, self.request.attachments);
                thread.lock().add(request, (&speaker, &text), informed.into_iter());
            }
        }
        Report { output: text, data, speaker, ..report }
    }
}
