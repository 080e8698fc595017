//! `folkmoot thread`.

use folkmoot::app::{AppError, ThreadSummary, Threads};
use serde_json::{Value, json};

use crate::args::{Format, ThreadCommand};
use crate::output::{Out, local_time, one_line, tell};

pub(super) async fn apply(
    threads: &Threads,
    command: ThreadCommand,
    format: Format,
) -> Result<(), AppError> {
    match command {
        ThreadCommand::List => list(threads.list().await?, format),
        ThreadCommand::Show { name } => show(threads, &name, format).await,
        ThreadCommand::Remove { name } => {
            threads.remove(&name).await?;
            super::removed(&name, format)
        }
    }
}

fn list(threads: Vec<ThreadSummary>, format: Format) -> Result<(), AppError> {
    if format.json {
        return Out::with(|out| out.json(&threads));
    }
    if threads.is_empty() {
        tell(
            "There are no threads. `folkmoot chat`, or `--thread NAME` on `run` and `ask`, starts one.",
        );
        return Ok(());
    }
    let head = ["THREAD", "MESSAGES", "TEAM", "LAST"].map(str::to_owned);
    let row =
        |it: ThreadSummary| [it.name, it.messages.to_string(), it.team, local_time(it.unix_ms)];
    Out::with(|out| {
        out.table(&Vec::from_iter([head].into_iter().chain(threads.into_iter().map(row))))
    })
}

async fn show(threads: &Threads, name: &str, format: Format) -> Result<(), AppError> {
    let (messages, notes) = (threads.messages(name).await?, threads.notes(name).await?);
    // Indented, so that no text can pass for a heading.
    let quoted = |text: &str| format!("  {}", text.trim().replace('\n', "\n  "));
    Out::with(|out| {
        if format.json {
            let notes = notes.iter().map(|(memory, it)| json!({"memory": memory, "id": it.id, "time": it.time, "text": it.text}));
            return out.json(
                &json!({"name": name, "messages": messages, "notes": Value::from_iter(notes)}),
            );
        }
        for message in &messages {
            out.line(&format!(
                "user, at {}:\n{}",
                local_time(message.unix_ms),
                quoted(&message.request)
            ))?;
            let speaker = one_line(&message.speaker, 80);
            out.line(&format!(
                "{speaker}, in the run {}:\n{}\n\n",
                message.run_id,
                quoted(&message.output)
            ))?;
        }
        notes.iter().try_for_each(|(memory, note)| {
            out.line(&format!("A note of {}:\n{}", one_line(memory, 80), quoted(&note.text)))
        })
    })
}
