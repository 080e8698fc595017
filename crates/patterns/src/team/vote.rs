//! Participants answer independently, and the commonest answer wins.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::run::{Output, TeamRun};
use super::samples::{self, Sample};
use super::synthesis;
use crate::transcript::Entry;
use crate::{MemberRole, prompts};

/// One distinct answer.
struct Candidate {
    choice: Value,
    first: Output,
    votes: usize,
}

pub(super) async fn run(run: &TeamRun<'_>) -> Option<Output> {
    let members = run.with_role(MemberRole::Participant);
    let of = |member: usize| {
        (1..=run.team.samples_of(members[member].definition)).map(move |number| (member, number))
    };
    let mut queue: Vec<Sample<'_, '_>> =
        (0..members.len()).flat_map(of).map(|(at, number)| (members[at], number)).collect();
    // Every member is heard before any is heard twice.
    queue.sort_by_key(|(_, number)| *number);

    let cache_fillers = samples::cache_fillers(run).await;
    let (mut rest, mut partial) = (&queue[..], None);
    let mut candidates: Vec<Candidate> = Vec::new();
    while !run.is_halted() {
        let wave = needed(candidates.iter().map(|it| it.votes).collect(), rest.len());
        if wave == 0 {
            break;
        }
        let outputs = samples::take(run, (rest, wave), &cache_fillers, false).await;
        rest = &rest[outputs.len()..];
        for output in outputs.into_iter().flatten() {
            let choice = run.team.choice_in(&output);
            match candidates.iter_mut().find(|it| it.choice == choice) {
                _ if output.is_partial => partial = partial.or(Some(output)),
                Some(candidate) => candidate.votes += 1,
                None => candidates.push(Candidate { choice, first: output, votes: 1 }),
            }
        }
    }

    // The sort is stable, so the earliest of equals stays first.
    candidates.sort_by_key(|candidate| Reverse(candidate.votes));
    let Some(winner) = candidates.first() else { return partial };
    let answers: usize = candidates.iter().map(|candidate| candidate.votes).sum();
    run.state.lock().report.agreement = Some(winner.votes as f64 / answers as f64);
    run.pool
        .note("vote", json!({"votes": winner.votes, "answers": answers, "planned": queue.len()}));
    let tied = candidates.iter().filter(|candidate| candidate.votes == winner.votes);
    let tied: Vec<Entry> = tied.map(|candidate| candidate.first.entry()).collect();
    // In a vote that was stopped, the missing samples may yet break the tie.
    let decided = if tied.len() > 1 && !run.is_halted() {
        synthesis::run(run, &tied, prompts::TIE).await
    } else {
        None
    };
    decided.or_else(|| Some(winner.first.clone()))
}

/// The fewest of the `left` samples after which the winner could be certain, so that none is taken
/// in vain. It is 0 once no other answer can catch up.
fn needed(mut votes: Vec<usize>, left: usize) -> usize {
    votes.sort_unstable();
    let (first, second) = (votes.pop().unwrap_or(0), votes.pop().unwrap_or(0));
    (second + left + 1).saturating_sub(first).div_ceil(2).min(left)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::needed;

    proptest! {
        #![proptest_config(crate::roundtable::seeded())]

        #[test]
        fn waves_take_just_the_samples_that_going_one_by_one_would(answers in prop::collection::vec(0..3_usize, 1..20)) {
            let votes = |taken: usize| (0..3).map(|choice| answers[..taken].iter().filter(|it| **it == choice).count()).collect::<Vec<_>>();
            let is_certain = |taken: usize| {
                let mut votes = votes(taken);
                votes.sort_unstable();
                taken == answers.len() || votes[2] > votes[1] + answers.len() - taken
            };
            let mut taken = 0;
            while let wave @ 1.. = needed(votes(taken), answers.len() - taken) {
                taken += wave;
            }
            prop_assert_eq!(Some(taken), (0..=answers.len()).find(|taken| is_certain(*taken)));
        }
    }
}
