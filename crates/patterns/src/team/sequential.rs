//! Members run in order.

use super::run::Run;
use crate::transcript::{self, Entry};

pub(super) async fn run(run: &mut Run<'_>) -> Option<String> {
    let mut outputs: Vec<Entry> = Vec::new();
    for seat in run.seats.clone() {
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
        let send = seat
            .session
            .keyed("sequential", &(run.request, transcript::texts(&outputs)))
            .send(prompt);
        outputs.extend(run.ask(&seat, send).await.map(|output| Entry::new(seat.name(), output)));
        if run.is_halted() {
            break;
        }
    }
    outputs.pop().map(|entry| entry.text)
}
