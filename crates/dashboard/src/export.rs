//! The run view as one file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use folkmoot::app::AppError;
use folkmoot::event::Prompt;
use folkmoot::trace::{Listing, Trace, TraceError};
use folkmoot::{Event, Message};
use serde::Serialize;

use crate::assets::{EXPORT_ONLY, RUN_VIEW};
use crate::run_view::{Entry, Reader, Summary};
use crate::sha256;

/// One HTML file that shows the run of `trace`, with every prompt. It loads nothing, and needs no
/// server. This blocks while it reads the trace.
///
/// # Errors
/// When the trace cannot be read, or holds no run.
pub fn export_html(trace: &Trace) -> Result<String, AppError> {
    let listing = Listing::of(trace.path())?.ok_or_else(|| {
        AppError::BadInput(format!("{} holds no run; name another", trace.path().display()))
    })?;
    let mut reader = Reader::new(trace.clone())?;
    let view = reader.catch_up(listing.state)?;
    let (run, entries) = (view.summary(listing.state), view.entries());
    let data =
        serde_json::to_string(&Data { run, entries, calls: calls(trace)?, media: media(trace)? })
            .map_err(|error| AppError::System(error.to_string()))?;
    // In JSON a `<` occurs only in a string, and without one no text can end the element.
    let data = data.replace('<', "\\u003c");
    let (style, script) = (joined(".css"), joined(".js"));
    let hash = |text: &str| BASE64_STANDARD.encode(sha256(text.as_bytes()));
    let (style_hash, script_hash) = (hash(&style), hash(&script));
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; img-src blob:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>folkmoot</title>
<style>{style}</style>
<main class="page"></main>
<noscript>This file needs JavaScript to show the run.</noscript>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</html>
"#
    ))
}

#[derive(Serialize)]
struct Data<'a> {
    run: Summary,
    entries: &'a [Entry],
    calls: Vec<Call>,
    /// The base64 of each image and PDF, by its SHA-256.
    media: BTreeMap<String, String>,
}

fn media(trace: &Trace) -> Result<BTreeMap<String, String>, TraceError> {
    let mut all = BTreeMap::new();
    for record in trace.records()? {
        for media in record?.event.media() {
            let data = || media.base64().unwrap_or_default().to_owned();
            all.entry(media.sha256().to_owned()).or_insert_with(data);
        }
    }
    Ok(all)
}

/// A model call's prompt, as a change to the agent's previous one. Whole prompts would grow with
/// the square of the run.
#[derive(Serialize)]
struct Call {
    agent: Arc<str>,
    turn: u32,
    /// All but the messages, where it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<Prompt>,
    kept: usize,
    added: Vec<Message>,
    stands_alone: bool,
}

fn calls(trace: &Trace) -> Result<Vec<Call>, TraceError> {
    let mut calls = Vec::new();
    // For each agent, its present frame and the one that was last written.
    let mut frames = HashMap::<Arc<str>, (Prompt, Option<Prompt>)>::new();
    for record in trace.timeline()? {
        let record = record?;
        let Some(agent) = record.agent else { continue };
        let (present, written) = frames.entry(Arc::clone(&agent)).or_default();
        present.apply(&record.event);
        present.messages.clear();
        let Event::ModelRequested(request) = record.event else { continue };
        let (turn, stands_alone) = (request.place.turn, request.is_summary());
        let mut frame = Some(present.at(&request));
        if !stands_alone {
            frame = frame.filter(|frame| written.replace(frame.clone()).as_ref() != Some(frame));
        }
        calls.push(Call {
            agent,
            turn,
            frame,
            kept: request.kept,
            added: request.added,
            stands_alone,
        });
    }
    Ok(calls)
}

/// The files that end in `extension`, as one. The modules then share a scope, so imports go.
fn joined(extension: &str) -> String {
    let files = RUN_VIEW.iter().chain(EXPORT_ONLY).filter(|(path, _)| path.ends_with(extension));
    let mut is_in_import = false;
    let mut joined = String::new();
    for line in files.flat_map(|(_, text)| text.lines()) {
        if is_in_import || line.starts_with("import ") {
            is_in_import = !line.ends_with(';');
        } else {
            joined.extend([line, "\n"]);
        }
    }
    joined
}
