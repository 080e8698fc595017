//! Participants answer at once, round after round, each seeing what the others said last.

use serde_json::json;

use super::run::TeamRun;
use super::synthesis;
use crate::MemberRole;
use crate::transcript::{self, Entry};

const TASK: &str = "Give your verdict on the request: say what you decide, and which arguments \
    decided it.";

pub(super) async fn run(run: &mut TeamRun<'_>) -> Option<String> {
    let members = run.with_role(MemberRole::Participant);
    let mut positions: Vec<Option<Entry>> = vec![None; members.len()];
    let mut debate = Vec::new();

    for round in 1..=run.team.rounds {
        run.pool.note("round", json!({"round": round, "of": run.team.rounds}));
        let (key, said) =
            (format!("debate/round-{round}"), transcript::texts(positions.iter().flatten()));
        let sends = members.iter().enumerate().map(|(own, member)| {
            let session = member.session.keyed(&key, &(run.request, &said));
            (member, session.send(run.message(member, prompt(run.request, &positions, own))))
        });
        let outputs = run.ask_all(sends.collect()).await;
        for ((member, position), output) in members.iter().zip(&mut positions).zip(outputs) {
            if let Some(output) = output {
                debate.push(Entry::new(format!("{}, round {round}", member.name()), &output));
                *position = Some(Entry::new(member.name(), output));
            }
        }
        if run.is_halted() {
            break;
        }
    }
    synthesis::run(run, &debate, TASK)
        .await
        .or_else(|| transcript::join(positions.iter().flatten()))
}

/// A member's own earlier rounds are in its history, so each prompt only adds to the last one and
/// the provider's cache keeps hitting.
fn prompt(request: &str, positions: &[Option<Entry>], own: usize) -> String {
    let others = positions.iter().enumerate().filter(|(member, _)| *member != own);
    let others = transcript::join(others.filter_map(|(_, position)| position.as_ref()));
    let has_spoken = positions.get(own).is_some_and(Option::is_some);
    match (has_spoken, others) {
        (false, None) => request.to_owned(),
        (false, Some(others)) => {
            format!("{request}\n\nThe others said:\n\n{others}\n\nGive your answer.")
        }
        (true, None) => {
            "Nobody else has answered. Look again at your answer, and improve it.".to_owned()
        }
        (true, Some(others)) => format!(
            "The others said:\n\n{others}\n\nAnswer their strongest points, and give your position now."
        ),
    }
}
