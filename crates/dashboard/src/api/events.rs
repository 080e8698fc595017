//! A run as server-sent events.
//!
//! Each stream reads the trace file for itself, and only as fast as its client takes the events.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{self, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use folkmoot::trace::{Listing, LiveText, Records, RunState, Trace};
use folkmoot::{Event, Record};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Shared;
use crate::markdown::Markdown;
use crate::problem::{Id, Params, Problem, Result, blocking};

const PAUSE: Duration = Duration::from_millis(100);
/// The most records that are read ahead of the client.
const BATCH: usize = 256;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Position {
    #[serde(default)]
    after: u64,
}

pub(super) async fn stream(
    State(app): Shared,
    Id(id): Id,
    Params(start): Params<Position>,
    headers: HeaderMap,
) -> Result<Response> {
    let after =
        match headers.get("last-event-id") {
            Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(|| {
                Problem::bad_input("Last-Event-ID must be the number of a record")
            })?,
            None => start.after,
        };
    let stopping = app.service.cancellation().cancelled_owned();
    let follower = blocking(move || Follower::new(app.view_cache.find(&id)?, after)).await?;
    let batches = stream::unfold(Some(follower), async |follower| {
        let mut follower = follower?;
        if follower.has_caught_up {
            tokio::time::sleep(PAUSE).await;
        }
        let read = blocking(move || follower.read().map(|events| (events, follower))).await;
        Some(match read {
            Ok((events, follower)) => (events, Some(follower).filter(|it| !it.has_ended)),
            Err(problem) => (vec![named("end", &json!({"error": problem.message}))], None),
        })
    });
    let events = batches.flat_map(stream::iter).take_until(stopping);
    Ok(Sse::new(events.map(Ok::<_, axum::Error>)).keep_alive(KeepAlive::default()).into_response())
}

/// A reply that is still arriving.
struct Reply {
    /// The record that started its attempt.
    since: u64,
    text: String,
    has_grown: bool,
}

impl Reply {
    /// A piece after a gap is left out. The whole reply comes with its record.
    fn apply(&mut self, offset: usize, piece: &str) {
        if self.text.is_char_boundary(offset) {
            self.text.replace_range(offset.., piece);
            self.has_grown = true;
        }
    }
}

struct Follower {
    trace: Trace,
    records: Records,
    live_text: LiveText,
    after: u64,
    replies: HashMap<Arc<str>, Reply>,
    has_caught_up: bool,
    has_ended: bool,
    damage: Option<Problem>,
}

impl Follower {
    fn new(trace: Trace, after: u64) -> Result<Self> {
        Ok(Self {
            records: trace.records()?,
            live_text: trace.live_text(),
            trace,
            after,
            replies: HashMap::new(),
            has_caught_up: false,
            has_ended: false,
            damage: None,
        })
    }

    /// The state is read first and the records last, so that neither an end nor a piece of text
    /// is told before the records that led to it.
    fn read(&mut self) -> Result<Vec<sse::Event>> {
        self.damage.take().map_or(Ok(()), Err)?;
        if !self.records.is_current() {
            self.records = self.trace.records()?;
        }
        let state = Listing::of(self.trace.path())?.map_or(RunState::Interrupted, |it| it.state);
        // Where the trace's folder is read-only there is no preview, and the records still come.
        let pieces = (state == RunState::Running).then(|| self.live_text.read().ok());
        let mut events = Vec::new();
        self.has_caught_up = false;
        while events.len() < BATCH && !self.has_caught_up && self.damage.is_none() {
            match self.records.poll() {
                Ok(Some(record)) => events.extend(self.apply(&record)),
                Err(error) => self.damage = Some(error.into()),
                Ok(None) => self.has_caught_up = true,
            }
        }
        for piece in pieces.flatten().unwrap_or_default() {
            let reply = self.replies.get_mut(&*piece.agent);
            if let Some(reply) = reply.filter(|reply| reply.since <= piece.after_seq) {
                reply.apply(piece.offset, &piece.text);
            }
        }
        for (agent, reply) in &mut self.replies {
            if std::mem::take(&mut reply.has_grown) {
                let (text, markdown) = (&reply.text, Markdown(reply.text.clone()));
                let data = json!({"agent": agent, "since": reply.since, "text": text, "markdown": markdown});
                events.push(named("text", &data));
            }
        }
        self.has_ended = self.has_caught_up && state != RunState::Running;
        if self.has_ended {
            events.push(named("end", &json!({"state": state.to_string()})));
        }
        Ok(events)
    }

    fn apply(&mut self, record: &Record) -> Option<sse::Event> {
        match (&record.event, &record.agent) {
            (Event::AttemptStarted(_), Some(agent)) => {
                let reply = Reply { since: record.seq, text: String::new(), has_grown: false };
                self.replies.insert(Arc::clone(agent), reply);
            }
            (event, Some(agent)) if event.charge().is_some() => drop(self.replies.remove(agent)),
            _ => {}
        }
        let is_new = record.seq > self.after;
        self.after = self.after.max(record.seq);
        is_new.then(|| named("record", &json!(record)).id(record.seq.to_string()))
    }
}

fn named(name: &str, data: &Value) -> sse::Event {
    sse::Event::default().event(name).data(data.to_string())
}

#[cfg(test)]
mod tests {
    use super::Reply;

    #[test]
    fn a_reply_that_is_published_again_is_not_doubled() {
        let mut reply = Reply { since: 1, text: String::new(), has_grown: false };
        for (offset, piece) in [(0, "ha "), (0, "ha ha "), (6, "ha "), (20, "late"), (9, "no")] {
            reply.apply(offset, piece);
        }
        assert_eq!(reply.text, "ha ha ha no");
    }
}
