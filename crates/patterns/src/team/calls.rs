//! The most calls that a team can make.

use super::handoff::MOST_HANDOFFS;
use super::{Pattern, Team};
use crate::member::Performer;
use crate::{Member, MemberRole};

/// The most model calls that a team's members can make. Summaries and sub-agents come on top.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MostCalls {
    /// When every member answers at once.
    pub answers: u64,
    /// When every member also uses all its tool steps, repairs and hand-offs.
    pub with_steps: u64,
    /// When every call also uses all its retries and fallbacks.
    pub with_retries: u64,
    /// Whether a member works on a list, of which these figures count one item.
    pub has_items: bool,
}

impl Team {
    /// The most model calls that a run can make, whatever its budget.
    pub fn most_calls(&self) -> MostCalls {
        let has_items = |member: &Member| match &member.performer {
            Performer::Team { team, .. } if team.most_calls().has_items => true,
            _ => member.for_each.is_some(),
        };
        let [answers, with_steps, with_retries] = self.figures();
        MostCalls {
            answers,
            with_steps,
            with_retries,
            has_items: self.members.iter().any(has_items),
        }
    }

    fn figures(&self) -> [u64; 3] {
        let turns: Vec<[u64; 3]> = self.members.iter().map(one_turn).collect();
        [0, 1, 2].map(|figure| {
            let busiest = turns.iter().map(|turn| turn[figure]).max().unwrap_or(0);
            let with = |role| {
                let members =
                    self.members.iter().zip(&turns).filter(move |(it, _)| it.role == role);
                members.map(|(member, turn)| {
                    let hands_over = figure > 0 && !member.handoffs.is_empty();
                    let further =
                        busiest.saturating_mul(if hands_over { MOST_HANDOFFS.into() } else { 0 });
                    turn[figure]
                        .saturating_add(further)
                        .saturating_mul(self.samples_of(member).into())
                })
            };
            let (most, all) = (
                with(MemberRole::Participant).max().unwrap_or(0),
                with(MemberRole::Participant).fold(0, u64::saturating_add),
            );
            let participants = match self.pattern {
                Pattern::Router => most,
                // Whichever of them is the last to answer also sums up.
                Pattern::Roundtable if with(MemberRole::Synthesizer).count() == 0 => {
                    all.saturating_mul(self.rounds.into()).saturating_add(most)
                }
                Pattern::Debate | Pattern::Roundtable => all.saturating_mul(self.rounds.into()),
                _ => all,
            };
            with(MemberRole::Router)
                .chain(with(MemberRole::Synthesizer))
                .fold(participants, u64::saturating_add)
        })
    }
}

fn one_turn(member: &Member) -> [u64; 3] {
    let (with_steps, with_retries) = match &member.performer {
        Performer::Team { team, .. } => return team.figures(),
        Performer::Agent(agent) if member.role == MemberRole::Router => {
            agent.most_calls_per_extract()
        }
        Performer::Agent(agent) => agent.most_calls_per_send(),
    };
    [1, with_steps, with_retries]
}
