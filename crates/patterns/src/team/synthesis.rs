//! The turn of whoever speaks last, who has a reserve.

use folkmoot_core::budget::Cap;
use folkmoot_core::{Error, Status};
use serde_json::{Value, json};

use super::ask::{Said, Task};
use super::run::{Output, TeamRun};
use super::seating::ActiveMember;
use crate::transcript::{self, Entry};
use crate::{MemberRole, Prompt, prompts};

/// How often the transcript is cut down to what the budget has left. A refusal costs nothing.
const MOST_CUTS: usize = 3;

/// The synthesizer's output, if there is one and it has something to work on.
pub(super) async fn run(run: &TeamRun<'_>, said: &[Entry], task: &Prompt) -> Option<Output> {
    let member = run.with_role(MemberRole::Synthesizer).pop().filter(|_| !said.is_empty())?;
    let arguments = |cuts: usize| json!([run.request.key, transcript::texts(said), cuts]);
    speak_last(run, member, ("synthesis", &arguments), said, task).await
}

/// Has `member` answer from what was `said`, also when the others have used up their share of the
/// budget. `arguments` gives those of its key, for how often that has been cut.
pub(super) async fn speak_last<'a>(
    run: &TeamRun<'a>,
    member: &ActiveMember<'a>,
    (key, arguments): (&str, &(dyn Fn(usize) -> Value + Sync)),
    said: &[Entry],
    task: &Prompt,
) -> Option<Output> {
    let mut instruction = run.say(task, &[]);
    if run.is_halted() {
        instruction = format!("{}\n{instruction}", run.say(prompts::INCOMPLETE, &[]));
    }
    let mut entries = [&[Entry::new("", &*run.request.text)], said].concat();
    // Only one agent's turn can be asked for again without repeating other work.
    let session = member.session().filter(|_| member.definition.handoffs.is_empty());
    let history = match session {
        Some(session) => session.history().await,
        None => Vec::new(),
    };
    for cuts in 0..=MOST_CUTS {
        if !may_speak(run, member) {
            break;
        }
        let prompt = transcript::prompt(&entries[0].text, &entries[1..], &instruction);
        let spoken = run.speak(member, Task::new(key, arguments(cuts), prompt)).await;
        // The refusal is in the trace, so a replay cuts exactly as much.
        let (session, share_that_fits) = match (session, &spoken.said) {
            (Some(session), Said::Turn(_, _, Err(Error::Budget(it))))
                if matches!(it.cap, Cap::Tokens | Cap::Cost) =>
            {
                (session, it.limit.saturating_sub(it.spent) as f64 / it.needed as f64)
            }
            _ => return run.judge(spoken),
        };
        run.judge(spoken);
        let bytes: usize = entries.iter().map(|entry| entry.text.len()).sum();
        // The rest of what is left goes to the answer itself.
        let max_bytes = (bytes as f64 * share_that_fits * 0.6) as usize;
        // One that has begun its turn would run its tools again.
        let has_begun = session.history().await != history && !session.has_recorded_turn();
        if has_begun || max_bytes < 16 * entries.len() || !run.is_halted() {
            break;
        }
        transcript::shorten(&mut entries, max_bytes);
    }
    None
}

fn may_speak(run: &TeamRun<'_>, member: &ActiveMember<'_>) -> bool {
    // Before release 0.1.2 a sequence had no reserve, so its recording ends here.
    let is_unrecorded =
        member.session().is_some_and(|it| it.is_replaying() && !it.has_recorded_turn());
    let has_reserve = run.reserve.is_some() && !is_unrecorded && !run.state.lock().someone_waits;
    !run.is_halted() || (run.status() == Status::BudgetExhausted && has_reserve)
}
