//! The tools with which a model uses its memory.

use std::sync::Arc;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Tool, ToolError, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Memory, Note};

const NOTES_SHOWN: usize = 10;

const REMEMBER: &str = "Save a note that you will still have in later conversations; all else is \
    forgotten when this one ends. Use it whenever you are asked to remember something, or learn a \
    lasting fact, preference or decision. Save one fact per note, and never a password or key.";
const SEARCH: &str = "Read the notes that you saved in earlier conversations. You cannot see them \
    otherwise, so use this at the start of a task, and before saying that you do not know \
    something about the user or the project. Without a query it lists the latest notes.";
const FORGET: &str = "Delete a saved note that is wrong or out of date, or that you are asked to \
    forget. Get its id from search_memory. To correct a note, forget it and remember the new one.";

#[derive(Deserialize, JsonSchema)]
struct Remember {
    /// The fact, in full sentences that make sense without this conversation.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Keywords that the note would contain. Leave it out for the latest notes.
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Forget {
    /// The note's id.
    id: String,
}

/// Adding or forgetting a note twice leaves what doing it once does, so all are safe to repeat.
pub(super) fn all(memory: &Memory) -> Vec<Arc<dyn Tool>> {
    let (a, b, c) = (memory.clone(), memory.clone(), memory.clone());
    let remember = tool::from_fn("remember", REMEMBER, move |call| remember(a.clone(), call));
    let search = tool::from_fn("search_memory", SEARCH, move |call| search(b.clone(), call));
    let forget = tool::from_fn("forget", FORGET, move |call| forget(c.clone(), call));
    vec![
        Arc::new(remember.safe_to_repeat().built_in()),
        Arc::new(search.read_only().built_in()),
        Arc::new(forget.safe_to_repeat().built_in()),
    ]
}

async fn remember(memory: Memory, call: Remember) -> Result<String, ToolError> {
    Ok(format!("Saved as note {}.", memory.add(call.text).await?.id))
}

async fn search(memory: Memory, call: Search) -> Result<String, ToolError> {
    let query = call.query.filter(|query| !query.trim().is_empty());
    if let Some(query) = &query {
        let found = memory.search(query, NOTES_SHOWN).await?;
        if !found.is_empty() {
            return Ok(listing("Matching notes, best first:", found.iter()));
        }
    }
    let notes = memory.list().await?;
    if notes.is_empty() {
        return Ok("You have no saved notes.".to_owned());
    }
    let miss = if query.is_some() { "No note has those words. " } else { "" };
    let heading =
        format!("{miss}The latest notes ({} of {}):", notes.len().min(NOTES_SHOWN), notes.len());
    Ok(listing(&heading, notes.iter().rev().take(NOTES_SHOWN)))
}

async fn forget(memory: Memory, call: Forget) -> Result<String, ToolError> {
    let id = call.id.trim_matches(['[', ']', ' ']);
    if memory.forget(id).await? {
        return Ok(format!("Note {id} is forgotten."));
    }
    let id = excerpt(id, 60);
    Err(ToolError::new(format!("There is no note `{id}` now. Get ids from search_memory.")))
}

fn listing<'a>(heading: &str, notes: impl Iterator<Item = &'a Note>) -> String {
    notes.fold(heading.to_owned(), |listing, Note { id, time, text }| {
        let day = time.split('T').next().unwrap_or_default();
        format!("{listing}\n[{id}] ({day}) {}", text.replace('\n', "\n  "))
    })
}
