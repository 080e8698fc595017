//! `folkmoot trace show`: a run's events, printed as they are read.

use std::collections::BTreeSet;

use folkmoot::app::AppError;
use folkmoot::event::{Cognition, Ending, SharedOp, SharedOutcome, SharedRequested};
use folkmoot::text::suggest;
use folkmoot::trace::Trace;
use folkmoot::{Event, Finish, Part, Record};
use serde_json::json;

use crate::args::Format;
use crate::output::{Out, harmless, one_line, tell};

pub(super) fn print(
    out: &mut Out,
    trace: &Trace,
    agent: Option<&str>,
    cognitive: bool,
    format: Format,
) -> Result<(), AppError> {
    if let Some(agent) = agent {
        require_agent(trace, agent)?;
    }
    let is_wanted = |record: &Record| {
        agent.is_none_or(|agent| record.agent.as_deref() == Some(agent))
            && (!cognitive || is_cognitive(&record.event))
    };
    let (mut start, mut separator, mut has_shown) = (None, "[", false);
    for record in trace.records()?.without_media_data() {
        let record = record?;
        let start = *start.get_or_insert(record.unix_ms);
        if out.is_closed() {
            break;
        } else if !is_wanted(&record) {
            continue;
        } else if format.json {
            out.line(&format!("{}{}", std::mem::replace(&mut separator, ","), json!(record)))?;
        } else {
            has_shown = true;
            let seconds = record.unix_ms.saturating_sub(start) as f64 / 1e3;
            let agent = one_line(record.agent.as_deref().unwrap_or("-"), 200);
            let text = harmless(&describe(&record.event, cognitive))
                .trim_end()
                .replace('\n', "\n                 ");
            out.line(&format!("{:>5} {seconds:>8.3}s  {agent}: {text}", record.seq))?;
        }
    }
    if !has_shown && !format.json {
        tell("The run has no such events.");
    }
    match separator {
        _ if !format.json => Ok(()),
        "[" => out.line("[]"),
        _ => out.line("]"),
    }
}

fn require_agent(trace: &Trace, agent: &str) -> Result<(), AppError> {
    let mut names = BTreeSet::new();
    for record in trace.records()?.without_media_data() {
        match record?.agent {
            Some(name) if *name == *agent => return Ok(()),
            name => names.extend(name),
        }
    }
    let hint = suggest(agent, names.iter().map(|name| &**name));
    Err(AppError::BadInput(format!("this run has no agent `{agent}`; {hint}")))
}

fn is_cognitive(event: &Event) -> bool {
    match event {
        Event::ModelReplied(replied) => {
            replied.message.parts().iter().any(|part| matches!(part, Part::Reasoning(_)))
        }
        other => matches!(other, Event::Cognition(_)),
    }
}

fn cognition(change: &Cognition) -> String {
    match change {
        Cognition::Pinned(pin) => {
            let label = pin.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
            let until =
                pin.until_turn.map(|turn| format!(" until turn {turn}")).unwrap_or_default();
            format!("pinned {}{label}{until}\n{}", pin.id, pin.content)
        }
        Cognition::Unpinned(id) => format!("unpinned {id}"),
        Cognition::Expired(id) => format!("pin {id} expired"),
        Cognition::Recalled(turn) => format!("recalled turn {turn}"),
        Cognition::Compressed(compression) => {
            let summary = compression
                .summary
                .as_ref()
                .map(|it| format!(", and summarised {} messages\n{}", it.before, it.text));
            format!(
                "cut the results in {} messages{}",
                compression.shrunk.len(),
                summary.unwrap_or_default()
            )
        }
        other => json!(other).to_string(),
    }
}

fn describe(event: &Event, cognitive: bool) -> String {
    match event {
        Event::RunStarted(run) => {
            let fork = run
                .parent
                .as_ref()
                .map(|it| format!(", forked from {} at step {}", it.run_id, it.step));
            format!(
                "run {} started, budget: {}{}",
                run.run_id,
                run.budget,
                fork.unwrap_or_default()
            )
        }
        Event::Resumed(resumed) => {
            format!("resumed after event {}, budget: {}", resumed.kept, resumed.budget)
        }
        Event::Revised(revised) => {
            let lists = [
                ("withdrew", &revised.withdrawn),
                ("set aside", &revised.set_aside),
                ("restored", &revised.restored),
            ];
            let said = lists.iter().filter(|(_, spans)| !spans.is_empty()).map(|(verb, spans)| {
                let span = |(first, last): &(u64, u64)| {
                    if first == last { first.to_string() } else { format!("{first} to {last}") }
                };
                format!(
                    "{verb} the events {}",
                    spans.iter().map(span).collect::<Vec<_>>().join(", ")
                )
            });
            said.reduce(|one, next| format!("{one}; {next}"))
                .unwrap_or_else(|| "kept all earlier events".to_owned())
        }
        Event::TurnRejected(rejected) => format!("the turn was rejected: {}", rejected.reason),
        Event::AgentAdded(agent) => {
            let tools: String = agent.tools.iter().map(|tool| format!(", {}", tool.name)).collect();
            format!("joined with {}{tools}\n{}", agent.models.join(" then "), agent.system)
        }
        Event::ToolsChanged(changed) => {
            let names: Vec<&str> = changed
                .tools
                .iter()
                .flat_map(|tools| tools.iter())
                .map(|tool| tool.name.as_str())
                .collect();
            format!("now has the tools {}", names.join(", "))
        }
        Event::TurnStarted(turn) => {
            format!("turn {} started\n{}", turn.turn, turn.input.described())
        }
        Event::ModelRequested(request) if request.is_summary() => {
            format!("step {} asks for a summary", request.place.step)
        }
        Event::ModelRequested(request) => {
            let count = request.kept + request.added.len();
            let messages = if count == 1 { "message" } else { "messages" };
            format!("step {} asks with {count} {messages}", request.place.step)
        }
        Event::BudgetWaited(wait) => format!("waits for the budget to hold {} tokens", wait.tokens),
        Event::AttemptStarted(attempt) => {
            let hold = attempt.hold;
            format!(
                "calls {}, holding {} + {} tokens",
                attempt.model, hold.input_tokens, hold.output_tokens
            )
        }
        Event::AttemptFailed(failed) => {
            let error = failed.error.as_ref().map_or("cancelled", |error| error.message());
            let error = error.trim_end_matches('.');
            let next = failed.retry_in_ms.map(|wait| format!("; next attempt in {wait} ms"));
            format!(
                "attempt failed, charged {}: {error}{}",
                failed.charge,
                next.unwrap_or_default()
            )
        }
        Event::ModelReplied(replied) => {
            let marks = [
                (replied.finish == Finish::Truncated, ", truncated"),
                (replied.finish == Finish::Refused, ", refused"),
                (replied.reused.is_some(), ", reused"),
                (replied.charge.overruns > 0, ", billed past its hold"),
            ];
            let marks: String =
                marks.iter().filter_map(|(applies, mark)| applies.then_some(*mark)).collect();
            let parts = replied.message.parts().iter().filter_map(|part| match part {
                Part::Reasoning(text) if cognitive => Some(format!("\n(reasoning) {text}")),
                Part::Text(text) | Part::Refusal(text) if !cognitive => Some(format!("\n{text}")),
                _ => None,
            });
            format!("replied, charged {}{marks}{}", replied.charge, parts.collect::<String>())
        }
        Event::ModelFailed(failed) => format!("call failed: {}", failed.error),
        Event::ToolStarted(started) => {
            format!("tool {} {}", started.tool.name, started.tool.arguments)
        }
        Event::ToolFinished(finished) => {
            let verb = if finished.result.is_error { "failed" } else { "gave" };
            format!("tool {} {verb}\n{}", finished.result.name, finished.result.described())
        }
        Event::RepairAsked(repair) => format!("asked to repair\n{}", repair.message.text()),
        Event::TurnFinished(finished) => match finished.ending.error() {
            Some(error) => format!("turn {} {}: {error}", finished.turn, finished.ending.status()),
            None if finished.ending == Ending::Answered => {
                format!("turn {} completed", finished.turn)
            }
            None => format!("turn {} was dropped by its caller", finished.turn),
        },
        Event::SharedRequested(SharedRequested {
            op: SharedOp::Effect { name, input }, ..
        }) => format!("effect {name} {input}"),
        Event::SharedRequested(requested) => format!("shared {}", json!(requested.op)),
        Event::SharedFinished(finished) => match &finished.outcome {
            SharedOutcome::Sent(message) => format!("sent message {}", message.id()),
            SharedOutcome::Found(value) => format!("gave {value}"),
            other => format!("gave {}", json!(other)),
        },
        Event::Cognition(change) => cognition(change),
        Event::HookDecided(hook) => {
            let class =
                hook.decision.class.as_ref().map(|class| format!(" [{class}]")).unwrap_or_default();
            let (phase, consequence) = (
                format!("{:?}", hook.phase).to_lowercase(),
                format!("{:?}", hook.consequence).to_lowercase(),
            );
            format!(
                "hook {} {phase} {}: {consequence}{class} {}",
                hook.hook, hook.subject, hook.decision.reason
            )
        }
        Event::Asked(asked) => asked.question.to_string(),
        Event::Responded(it) => format!(
            "{} responded {}",
            it.leader.as_deref().unwrap_or("the user"),
            json!(it.response)
        ),
        Event::Exchanged(it) => {
            format!("{} got status {} with {} bytes", it.route, it.status, it.body.len())
        }
        Event::Note(note) => format!("{} {}", note.kind, note.data),
        Event::RunFinished(run) => {
            format!(
                "run {}, spent {}\n{}",
                run.status,
                run.spend,
                run.error.as_deref().unwrap_or_default()
            )
        }
        other => json!(other).to_string(),
    }
}
