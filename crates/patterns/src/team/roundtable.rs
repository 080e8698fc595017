//! Participants speak in turn, and one member sums up.

use super::ask::Said;
use super::run::{Output, TeamRun};
use super::synthesis;
use crate::{Meeting, MemberRole, Roundtable, prompts};

pub(super) async fn run(run: &TeamRun<'_>) -> Option<Output> {
    let speakers =
        run.with_role(MemberRole::Participant).into_iter().filter_map(|it| it.session().cloned());
    let table = Roundtable::of_team(&run.request.text, speakers, run.team.wording.clone());
    let table = table.topic_arguments(run.request.key.clone()).rounds(run.team.rounds);
    let mut meeting = run.or_halt(table.open(run.pool).await)?;
    while let Some((session, prompt)) = meeting.prompt().filter(|_| !run.is_halted()) {
        let spoken = run.send(session, prompt).await?;
        let is_in_history = matches!(spoken.said, Said::Turn(_, _, Ok(_)));
        let output = run.judge(spoken);
        if run.is_halted() {
            // An answer that the budget cut short is part of the partial result.
            output.iter().for_each(|output| meeting.answered(&output.text));
            break;
        }
        run.or_halt(meeting.listen(is_in_history).await);
        match output {
            Some(output) => meeting.answered(&output.text),
            None => meeting.skip(),
        }
    }
    let Some(summary) = sum_up(run, &meeting).await else {
        return Output::joined(&meeting.transcript());
    };
    let consensus = meeting.conclude(&summary.text);
    run.state.lock().report.consensus = consensus;
    Some(summary)
}

async fn sum_up(run: &TeamRun<'_>, meeting: &Meeting<'_>) -> Option<Output> {
    if !run.with_role(MemberRole::Synthesizer).is_empty() {
        return synthesis::run(run, &meeting.transcript(), prompts::SUM_UP).await;
    }
    if run.is_halted() || !run.state.lock().has_answer {
        return None;
    }
    let (session, prompt) = meeting.closing_prompt();
    run.judge(run.send(session, prompt).await?)
}
