//! `folkmoot agents`.

use folkmoot::app::{AppError, Config};
use folkmoot::tasks::{Health, RemoteAgent};
use futures::future::try_join_all;
use serde_json::json;

use crate::args::{AgentsCommand, Format};
use crate::exit::Exit;
use crate::output::{Out, local_time, tell};

const NONE: &str = "There are no remote agents. `folkmoot worker PROFILE` starts one.";

pub(super) async fn apply(
    config: &Config,
    command: AgentsCommand,
    format: Format,
) -> Result<Exit, AppError> {
    let hub = config.hub().await?;
    match command {
        AgentsCommand::List => {
            let agents = hub.agents().await?;
            Out::with(|out| if format.json { out.json(&agents) } else { list(out, &agents) })?;
        }
        AgentsCommand::Add { name, description } => {
            // Its worker will need a profile of that name.
            config.profiles().dir(&name)?;
            hub.add_agent(&name, &description).await?;
            Out::with(|out| {
                if format.json {
                    out.json(&json!({"added": name}))
                } else {
                    out.line(&format!("Added {name}."))
                }
            })?;
        }
        AgentsCommand::Remove { name } => {
            hub.remove_agent(&name).await?;
            super::removed(&name, format)?;
        }
        AgentsCommand::Check { name, timeout } => {
            let names = match name {
                Some(name) => vec![name],
                None => hub.agents().await?.into_iter().map(|agent| agent.name).collect(),
            };
            let checks =
                try_join_all(names.iter().map(|name| hub.check_agent(name, timeout))).await?;
            if checks.is_empty() {
                tell(NONE);
            }
            Out::with(|out| {
                if format.json {
                    out.json(&checks)
                } else {
                    out.table(&checks.iter().map(health).collect::<Vec<_>>())
                }
            })?;
            if checks.iter().any(|check| !check.is_healthy) {
                return Ok(Exit::Failed);
            }
        }
    }
    Ok(Exit::Completed)
}

fn list(out: &mut Out, agents: &[RemoteAgent]) -> Result<(), AppError> {
    if agents.is_empty() {
        tell(NONE);
        return Ok(());
    }
    let mut rows = vec![["AGENT", "STATE", "HOST", "PID", "MODEL", "LAST SEEN"].map(String::from)];
    for agent in agents {
        if agent.workers.is_empty() {
            rows.push([&agent.name, "offline", "-", "-", "-", "-"].map(String::from));
        }
        rows.extend(agent.workers.iter().map(|worker| {
            let (state, seen) = (
                if worker.is_online { "online" } else { "offline" },
                local_time(worker.last_seen_unix_ms),
            );
            [&agent.name, state, &worker.host, &worker.pid.to_string(), &worker.detail, &seen]
                .map(String::from)
        }));
    }
    out.table(&rows)
}

fn health(check: &Health) -> [String; 2] {
    let state = match check.worker.as_ref().zip(check.round_trip_ms) {
        Some((worker, millis)) => format!("answered from {} in {millis} ms", worker.host),
        None => format!("no answer; start `folkmoot worker {}`", check.name),
    };
    [check.name.clone(), state]
}
