//! All participants run at once.

use super::run::TeamRun;
use super::synthesis;
use crate::MemberRole;
use crate::transcript::{self, Entry};

const TASK: &str = "Blend these answers into one answer to the request. Keep what each gets \
    right, and settle where they disagree.";

pub(super) async fn run(run: &mut TeamRun<'_>) -> Option<String> {
    let members = run.with_role(MemberRole::Participant);
    let sends = members.iter().map(|member| {
        (
            member,
            member.session.keyed("parallel", run.request).send(run.message(member, run.request)),
        )
    });
    let outputs = run.ask_all(sends.collect()).await;
    let answers: Vec<Entry> = members
        .iter()
        .zip(outputs)
        .filter_map(|(member, output)| Some(Entry::new(member.name(), output?)))
        .collect();
    synthesis::run(run, &answers, TASK).await.or_else(|| transcript::join(&answers))
}
