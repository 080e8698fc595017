//! `folkmoot memory`.

use folkmoot::app::{AppError, Config};
use folkmoot::memory::Memory;
use folkmoot::text::suggest;
use serde_json::json;

use crate::args::{Format, MemoryCommand};
use crate::output::{Out, tell};

pub(super) async fn apply(
    config: &Config,
    command: MemoryCommand,
    format: Format,
) -> Result<(), AppError> {
    let names = config.memory_names().await?;
    let existing = |name: &str| match names.iter().any(|known| known == name) {
        true => Ok::<Memory, _>(config.memory(name)),
        false => {
            let hint = suggest(name, names.iter().map(String::as_str));
            Err(AppError::BadInput(format!("no memory is called `{name}`; {hint}")))
        }
    };
    match command {
        MemoryCommand::List { name } => {
            let memories = match name {
                Some(name) => vec![existing(&name)?],
                None => names.iter().map(|name| config.memory(name)).collect(),
            };
            let mut notes = Vec::new();
            for memory in memories {
                notes.extend(
                    memory
                        .list()
                        .await?
                        .into_iter()
                        .map(|note| [memory.name().to_owned(), note.id, note.time, note.text]),
                );
            }
            if format.json {
                let as_json = |[memory, id, time, text]: &[String; 4]| json!({"memory": memory, "id": id, "time": time, "text": text});
                return Out::with(|out| out.json(&notes.iter().map(as_json).collect::<Vec<_>>()));
            }
            if notes.is_empty() {
                tell("Nothing is remembered.");
            }
            Out::with(|out| out.table(&notes))
        }
        MemoryCommand::Erase { name, id } => {
            let memory = existing(&name)?;
            match &id {
                None => memory.erase().await?,
                Some(id) if memory.forget(id).await? => {}
                Some(id) => {
                    return Err(AppError::BadInput(format!(
                        "`{name}` has no note `{id}`; `folkmoot memory list` shows the ids"
                    )));
                }
            }
            Out::with(|out| {
                if format.json {
                    out.json(&json!({"memory": name, "erased": id}))
                } else {
                    out.line("Erased.")
                }
            })
        }
    }
}
