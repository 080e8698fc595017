//! Participants answer at once, round after round, each seeing what the others said last.

use serde_json::json;

use super::ask::Task;
use super::run::{Output, TeamRun};
use super::seating::ActiveMember;
use super::synthesis;
use crate::transcript::{self, Entry};
use crate::{MemberRole, prompts};

/// A longer system prompt is too dear to repeat in each round.
const MOST_SIDE_BYTES: usize = 600;

pub(super) async fn run(run: &TeamRun<'_>) -> Option<Output> {
    let members = run.with_role(MemberRole::Participant);
    let mut positions: Vec<Option<Entry>> = vec![None; members.len()];
    let mut debate = Vec::new();
    for round in 1..=run.team.rounds {
        run.pool.note("round", json!({"round": round, "of": run.team.rounds}));
        let arguments = json!([run.request.key, transcript::texts(positions.iter().flatten())]);
        let tasks = members.iter().enumerate().map(|(own, member)| {
            let prompt = prompt(run, member, round, (&positions, own));
            (*member, Task::new(format!("debate/round-{round}"), arguments.clone(), prompt))
        });
        let outputs = run.ask_all(tasks.collect()).await;
        for (position, output) in positions.iter_mut().zip(outputs) {
            if let Some(output) = output {
                debate.push(Entry::new(format!("{}, round {round}", output.speaker), &output.text));
                *position = Some(output.entry());
            }
        }
        if run.is_halted() {
            break;
        }
    }
    synthesis::run(run, &debate, prompts::VERDICT)
        .await
        .or_else(|| Output::joined(positions.iter().flatten()))
}

/// An agent's own earlier rounds are in its history, so each prompt only adds to the last one and
/// the provider's cache keeps hitting. A team starts anew each time.
fn prompt(
    run: &TeamRun<'_>,
    member: &ActiveMember<'_>,
    round: u32,
    (positions, own): (&[Option<Entry>], usize),
) -> String {
    let remembers = member.session().is_some() && positions.get(own).is_some_and(Option::is_some);
    let unheard =
        positions.iter().enumerate().filter(|(speaker, _)| !(remembers && *speaker == own));
    let unheard: Vec<Entry> = unheard.filter_map(|(_, position)| position.clone()).collect();
    let system = member.definition.agent().map(|agent| agent.system_prompt());
    let side = system
        .filter(|it| (1..=MOST_SIDE_BYTES).contains(&it.len()))
        .unwrap_or(member.definition.about());
    let (round, rounds) = (round.to_string(), run.team.rounds.to_string());
    let values = [("name", member.name()), ("round", &round), ("rounds", &rounds), ("side", side)];
    let instruction =
        run.say(if unheard.is_empty() { prompts::OPENING } else { prompts::REBUTTAL }, &values);
    transcript::prompt(if remembers { "" } else { &run.request.text }, &unheard, &instruction)
}
