//! Members run in order.

use serde_json::json;

use super::ask::Task;
use super::run::{Output, TeamRun};
use super::{items, synthesis};
use crate::transcript::{self, Entry};
use crate::{MemberRole, prompts};

pub(super) async fn run(run: &TeamRun<'_>) -> Option<Output> {
    let mut members: Vec<_> =
        run.members.iter().filter(|it| it.definition.role != MemberRole::Standby).collect();
    if let ([only], Some(holder)) = (&mut members[..], run.holder()) {
        *only = holder;
    }
    // All that has been said, and where the latest member's part of it starts.
    let (mut said, mut latest, mut output): (Vec<Entry>, usize, Option<Output>) =
        Default::default();
    for (position, member) in members.iter().enumerate() {
        let next = members.get(position + 1);
        let context = match run.team.pass_full_context {
            true => transcript::latest(&said, run.team.context_char_budget),
            false => said[latest..].to_vec(),
        };
        let arguments = json!([run.request.key, transcript::texts(&said)]);
        let result = match (&member.definition.for_each, next) {
            (None, None) if !said.is_empty() => {
                let with_cuts =
                    |cuts| if cuts == 0 { arguments.clone() } else { json!([arguments, cuts]) };
                synthesis::speak_last(
                    run,
                    member,
                    ("sequential", &with_cuts),
                    &context,
                    prompts::LAST,
                )
                .await
                .map(alone)
            }
            _ if run.is_halted() => continue,
            (Some(pointer), _) => {
                let context = if run.team.pass_full_context { &context[..] } else { &[] };
                items::run(run, member, (output.as_ref(), pointer), context).await
            }
            (None, next) => {
                let next = next.filter(|_| !context.is_empty());
                let instruction = next.map(|next| run.say(prompts::NEXT, &[("next", next.name())]));
                let prompt = transcript::prompt(
                    &run.request.text,
                    &context,
                    &instruction.unwrap_or_default(),
                );
                run.ask(member, Task::new("sequential", arguments, prompt)).await.map(alone)
            }
        };
        if let Some((new, entries)) = result {
            (latest, output) = (said.len(), Some(new));
            said.extend(entries);
        }
    }
    output
}

fn alone(output: Output) -> (Output, Vec<Entry>) {
    let entry = output.entry();
    (output, vec![entry])
}
