//! All participants run at once.

use super::run::Run;
use super::synthesis;
use crate::MemberRole;
use crate::transcript::{self, Entry};

const TASK: &str = "Blend these answers into one answer to the request. Keep what each gets \
    right, and settle where they disagree.";

pub(super) async fn run(run: &mut Run<'_>) -> Option<String> {
    let seats = run.with_role(MemberRole::Participant);
    let sends = seats
        .iter()
        .map(|seat| (seat, seat.session.keyed("parallel", run.request).send(run.request)));
    let outputs = run.ask_all(sends.collect()).await;
    let answers: Vec<Entry> = seats
        .iter()
        .zip(outputs)
        .filter_map(|(seat, output)| Some(Entry::new(seat.name(), output?)))
        .collect();
    synthesis::run(run, &answers, TASK).await.or_else(|| transcript::join(&answers))
}
