//! Members run in order.

use super::run::TeamRun;
use crate::transcript::{self, Entry};

pub(super) async fn run(run: &mut TeamRun<'_>) -> Option<String> {
    let mut outputs: Vec<Entry> = Vec::new();
    for member in run.members.clone() {
        let context = match run.team.pass_full_context {
            true => transcript::join(&transcript::latest(&outputs, run.team.context_char_budget)),
            false => transcript::join(outputs.last()),
        };
        let prompt = match context {
            Some(context) => {
                format!("{}\n\nThe work so far:\n\n{context}\n\nNow do your part.", run.request)
            }
            None => run.request.to_owned(),
        };
        let send = member
            .session
            .keyed("sequential", &(run.request, transcript::texts(&outputs)))
            .send(run.message(&member, prompt));
        outputs
            .extend(run.ask(&member, send).await.map(|output| Entry::new(member.name(), output)));
        if run.is_halted() {
            break;
        }
    }
    outputs.pop().map(|entry| entry.text)
}
