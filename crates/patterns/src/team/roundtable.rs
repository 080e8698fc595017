//! Participants speak in turn, and one member sums up.

use super::run::TeamRun;
use super::synthesis;
use crate::roundtable::SUM_UP;
use crate::{Meeting, MemberRole, Roundtable, transcript};
use folkmoot_core::{Result, Status};

pub(super) async fn run(run: &mut TeamRun<'_>) -> Option<String> {
    let speakers = run.with_role(MemberRole::Participant).into_iter().map(|member| member.session);
    let table = Roundtable::new(run.request, speakers).rounds(run.team.rounds);
    let opened = table.open(run.pool).await;
    let mut meeting = or_halt(run, opened)?;

    while let Some((session, prompt)) = meeting.prompt().filter(|_| !run.is_halted()) {
        let member = run.member_of(&session)?;
        let result = session.send(run.message(&member, prompt)).await;
        let is_in_history = result.is_ok();
        let output = run.judge(&member, result);
        if run.is_halted() {
            // An answer that the budget cut short is part of the partial result.
            output.iter().for_each(|output| meeting.answered(output));
            break;
        }
        let listened = meeting.listen(is_in_history).await;
        or_halt(run, listened);
        match output {
            Some(output) => meeting.answered(&output),
            None => meeting.skip(),
        }
    }

    let Some(summary) = sum_up(run, &meeting).await else {
        return transcript::join(&meeting.transcript());
    };
    run.set_consensus(meeting.conclude(&summary));
    Some(summary)
}

async fn sum_up(run: &mut TeamRun<'_>, meeting: &Meeting<'_>) -> Option<String> {
    if !run.with_role(MemberRole::Synthesizer).is_empty() {
        return synthesis::run(run, &meeting.transcript(), SUM_UP).await;
    }
    if run.is_halted() || !run.has_step(Status::Completed) {
        return None;
    }
    let (session, prompt) = meeting.closing_prompt();
    let member = run.member_of(&session)?;
    run.ask(&member, session.send(run.message(&member, prompt))).await
}

fn or_halt<T>(run: &mut TeamRun<'_>, result: Result<T>) -> Option<T> {
    result.inspect_err(|error| run.halt_with(error.clone(), error.to_string())).ok()
}
