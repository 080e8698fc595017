//! Members are tried in order, until an answer is accepted.

use serde_json::json;

use super::run::{Output, TeamRun};
use super::samples;
use super::seating::ActiveMember;
use crate::MemberRole;
use crate::accept::Test;

pub(super) async fn run(run: &TeamRun<'_>) -> Option<Output> {
    let members = run.with_role(MemberRole::Participant);
    let (last, earlier) = members.split_last()?;
    let cache_fillers = samples::cache_fillers(run).await;
    // A partial result is the latest answer, even if it was not accepted.
    let mut best = None;
    for member in earlier {
        let (output, is_accepted) = attempt(run, member, &cache_fillers).await;
        best = output.or(best);
        if run.is_halted() {
            return best;
        }
        run.pool.note("cascade", json!({"member": member.name(), "accepted": is_accepted}));
        if is_accepted {
            return best;
        }
    }
    let output = samples::take(run, (&[(*last, 1)], 1), &[], false).await.pop().flatten();
    output.or(best.filter(|_| run.is_halted()))
}

/// The member's first answer, and whether it is accepted.
async fn attempt<'a>(
    run: &TeamRun<'a>,
    member: &ActiveMember<'a>,
    cache_fillers: &[String],
) -> (Option<Output>, bool) {
    let queue: Vec<_> =
        (1..=run.team.samples_of(member.definition)).map(|number| (member, number)).collect();
    let (mut rest, mut first) = (&queue[..], None);
    while !rest.is_empty() {
        // Two that differ settle it, so the others wait for those.
        let wave =
            if queue.len() - rest.len() < 2 { 2 - (queue.len() - rest.len()) } else { rest.len() };
        let outputs = samples::take(run, (rest, wave), cache_fillers, true).await;
        rest = &rest[outputs.len()..];
        first = first.or_else(|| outputs.iter().flatten().next().cloned());
        let choice =
            |output: &Option<Output>| output.as_ref().map(|output| run.team.choice_in(output));
        if first.is_none()
            || run.is_halted()
            || outputs.iter().any(|output| choice(output) != choice(&first))
        {
            return (first, false);
        }
    }
    let is_accepted = match (member.definition.accept.as_ref().map(|accept| &accept.0), &first) {
        (Some(Test::Check(check)), Some(Output { text, .. })) => {
            let input = json!({"member": format!("{}{}", run.around.prefix, member.name()), "answer": text});
            let checked = run.pool.effect("accept", input, async { check(text.clone()).await });
            run.or_halt(checked.await).unwrap_or(false)
        }
        _ => true,
    };
    (first, is_accepted)
}
