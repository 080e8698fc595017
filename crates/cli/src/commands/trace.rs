//! `folkmoot trace`.

#[cfg(feature = "dashboard")]
mod export;
mod list;
mod show;

use folkmoot::Spend;
use folkmoot::app::{AppError, Config, UsageReport};
use folkmoot::text::grouped;
use folkmoot::trace::{Listing, Overview, Trace};
use serde_json::{Value, json};

use super::upkeep;
use crate::args::{Format, TraceCommand};
use crate::output::{Out, tell};

pub(super) async fn apply(
    config: &Config,
    command: TraceCommand,
    format: Format,
) -> Result<(), AppError> {
    let traces = config.traces();
    match command {
        TraceCommand::Remove { runs } => upkeep::remove(config, &runs, format).await,
        TraceCommand::Prune { older_than, dry_run } => {
            upkeep::prune(config, older_than, dry_run, format).await
        }
        TraceCommand::List(search) => {
            Out::with(|out| list::print(out, &config.history(), search, format))
        }
        TraceCommand::Show { run, agent, cognitive } => Out::with(|out| {
            show::print(out, &traces.find(&run.run)?, agent.as_deref(), cognitive, format)
        }),
        TraceCommand::PoolReplay(run) => {
            Out::with(|out| pool_replay(out, &traces.find(&run.run)?, format))
        }
        TraceCommand::Replay { run, agent, turn } => {
            Out::with(|out| prompts(out, &traces.find(&run.run)?, &agent, turn, format))
        }
        #[cfg(feature = "dashboard")]
        TraceCommand::Export { run, output, .. } => {
            Out::with(|out| export::write(out, &traces.find(&run.run)?, output.as_deref()))
        }
        TraceCommand::Diff { left, right } => {
            Out::with(|out| diff(out, [&traces.find(&left)?, &traces.find(&right)?], format))
        }
    }
}

fn pool_replay(out: &mut Out, trace: &Trace, format: Format) -> Result<(), AppError> {
    let (run, status) = (trace.overview()?, status(trace)?);
    if format.json {
        let agents = run.agents.iter().map(|agent| {
            json!({
                "name": agent.name,
                "model": agent.model,
                "events": agent.events,
                "turns": agent.turns,
                "tool_calls": agent.tool_calls,
                "usage": UsageReport::from(agent.spend),
            })
        });
        let mut json = headline(&run, &status);
        json["agents"] = agents.collect();
        return out.json(&json);
    }
    let seconds = run.updated_unix_ms.saturating_sub(run.started_unix_ms) as f64 / 1e3;
    let name = run.started.name.as_deref().unwrap_or("unnamed");
    out.line(&format!(
        "Run {} ({name}): {status}, {} events in {seconds:.1} s",
        run.started.run_id, run.events
    ))?;
    if let Some(parent) = &run.started.parent {
        out.line(&format!("Forked from {} at step {}", parent.run_id, parent.step))?;
    }
    out.line(&format!("Spent {} of a budget of {}\n", run.spend, run.started.budget))?;
    let mut rows = vec![
        ["AGENT", "MODEL", "EVENTS", "TURNS", "CALLS", "TOOLS", "INPUT", "OUTPUT", "COST"]
            .map(String::from),
    ];
    rows.extend(run.agents.into_iter().map(|agent| {
        let (spend, usage) = (agent.spend, agent.spend.usage);
        let [events, turns, calls, tools, input, output] = [
            agent.events,
            agent.turns,
            spend.calls,
            agent.tool_calls,
            usage.input_tokens,
            usage.output_tokens,
        ]
        .map(grouped);
        [agent.name, agent.model, events, turns, calls, tools, input, output, cost(spend)]
    }));
    out.table(&rows)
}

fn prompts(
    out: &mut Out,
    trace: &Trace,
    agent: &str,
    turn: u32,
    format: Format,
) -> Result<(), AppError> {
    // Each prompt holds those before it, so together they may be far larger than the trace.
    let (mut calls, mut call, mut printed) = (0, 0, Ok(()));
    trace.for_each_prompt(agent, turn, |_| calls += 1)?;
    if format.json {
        out.line(&format!(r#"{{"agent": {}, "turn": {turn}, "prompts": ["#, json!(agent)))?;
    } else if calls == 0 {
        tell("That turn ended before it asked the model.");
    }
    trace.for_each_prompt(agent, turn, |prompt| {
        call += 1;
        if printed.is_ok() && !out.is_closed() {
            printed = match format.json {
                true => {
                    out.json(&prompt).and_then(|()| out.line(if call < calls { "," } else { "" }))
                }
                false => out.line(&format!(
                    "=== {agent}, turn {turn}, call {call} of {calls} ===\n{prompt}"
                )),
            };
        }
    })?;
    printed.and_then(|()| if format.json { out.line("]}") } else { Ok(()) })
}

fn diff(out: &mut Out, [left, right]: [&Trace; 2], format: Format) -> Result<(), AppError> {
    let diff = left.snapshot()?.diff(&right.snapshot()?);
    let side = |trace: &Trace| Ok::<_, AppError>((trace.overview()?, status(trace)?));
    let [left, right] = [side(left)?, side(right)?];
    if format.json {
        let [left, right] = [left, right].map(|(run, status)| headline(&run, &status));
        return out
            .json(&json!({"same": diff.is_empty(), "left": left, "right": right, "diff": diff}));
    }
    for (mark, (run, status)) in [("---", left), ("+++", right)] {
        out.line(&format!("{mark} {} ({status}, {})", run.started.run_id, run.spend))?;
    }
    out.line(if diff.is_empty() { "The agents said and did the same." } else { &diff })
}

fn headline(run: &Overview, status: &str) -> Value {
    json!({
        "run_id": run.started.run_id,
        "name": run.started.name,
        "status": status,
        "parent": run.started.parent,
        "events": run.events,
        "resumes": run.resumes,
        "usage": UsageReport::from(run.spend),
    })
}

fn status(trace: &Trace) -> Result<String, AppError> {
    Ok(Listing::of(trace.path())?.map(|run| run.state.to_string()).unwrap_or_default())
}

fn cost(spend: Spend) -> String {
    spend.cost().map_or_else(|| "-".to_owned(), |cost| cost.to_string())
}
