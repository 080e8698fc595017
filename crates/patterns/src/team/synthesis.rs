//! The synthesizer's turn.

use folkmoot_core::budget::Cap;
use folkmoot_core::{Error, Status};

use super::run::TeamRun;
use crate::MemberRole;
use crate::transcript::{self, Entry};

/// How often the transcript is cut down to what the budget has left. A refusal costs nothing.
const MOST_CUTS: usize = 3;

/// The synthesizer's output, if there is one and it has something to work on. It also speaks when
/// the others have used up their share of the budget.
pub(super) async fn run(run: &mut TeamRun<'_>, said: &[Entry], task: &str) -> Option<String> {
    let member = run.with_role(MemberRole::Synthesizer).pop()?;
    let someone_waits = run.has_step(Status::Waiting);
    if said.is_empty()
        || someone_waits
        || !matches!(run.status(), Status::Completed | Status::BudgetExhausted)
    {
        return None;
    }
    let mut entries = [&[Entry::new("The request", run.request)], said].concat();
    let (mut cuts, history) = (0, member.session.history().await);
    loop {
        let session =
            member.session.keyed("synthesis", &(run.request, transcript::texts(said), cuts));
        let prompt = format!("{}\n\n{task}", transcript::join(&entries)?);
        let result = session.send(run.message(&member, prompt)).await;
        // The refusal is in the trace, so a replay cuts exactly as much.
        let share_that_fits = match &result {
            Err(Error::Budget(refusal)) if matches!(refusal.cap, Cap::Tokens | Cap::Cost) => {
                refusal.limit.saturating_sub(refusal.spent) as f64 / refusal.needed as f64
            }
            _ => return run.judge(&member, result),
        };
        run.judge(&member, result);
        let bytes: usize = entries.iter().map(|entry| entry.text.len()).sum();
        // The rest of what is left goes to the verdict itself.
        let max_bytes = (bytes as f64 * share_that_fits * 0.6) as usize;
        // One that has begun its turn would run its tools again.
        let has_begun =
            member.session.history().await != history && !member.session.has_recorded_turn();
        if has_begun || cuts == MOST_CUTS || max_bytes < 16 * entries.len() {
            return None;
        }
        cuts += 1;
        transcript::shorten(&mut entries, max_bytes);
    }
}
