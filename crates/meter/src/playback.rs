//! Answering a program from the replies that it got in an earlier run.

use std::collections::{HashMap, VecDeque};
use std::fmt::Write;
use std::time::Duration;

use folkmoot_core::event::{Exchanged, Prompt};
use folkmoot_core::journal::Mode;
use folkmoot_core::text::both_ends;
use folkmoot_core::{BudgetExhausted, Event, Record};
use parking_lot::Mutex;
use serde_json::Value;
use similar::TextDiff;

/// Fields that name a session or a user, and so differ between equal runs.
const INCIDENTAL_FIELDS: &[&str] =
    &["client_metadata", "metadata", "prompt_cache_key", "safety_identifier", "user"];
const MOST_DIFF_BYTES: usize = 4_000;

/// The recorded replies of a run of a program. Equal requests get theirs in the recorded order.
#[derive(Debug)]
pub struct Playback {
    pub(crate) mode: Mode,
    records: Vec<Record>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The positions of the replies that have not been given, by their request's digest.
    unused: HashMap<String, VecDeque<usize>>,
    refused_by: Option<BudgetExhausted>,
    divergence: Option<String>,
}

impl Playback {
    /// A replay has every reply of the last attempt. A resume and a fork have only the whole and
    /// successful ones, since all others are worth asking for again.
    pub fn new(mode: Mode, records: &[Record]) -> Self {
        let mut turns =
            records.iter().enumerate().filter(|(_, it)| matches!(it.event, Event::TurnStarted(_)));
        let end = match &mode {
            Mode::Fork(parent) => {
                turns.nth(parent.step.saturating_sub(1) as usize).map(|(at, _)| at)
            }
            _ => None,
        };
        let is_needed = |it: &&Record| {
            matches!(
                it.event,
                Event::Exchanged(_)
                    | Event::AgentAdded(_)
                    | Event::ModelRequested(_)
                    | Event::Resumed(_)
            )
        };
        let records: Vec<Record> =
            records[..end.unwrap_or(records.len())].iter().filter(is_needed).cloned().collect();
        let last_attempt =
            records.iter().rposition(|it| matches!(it.event, Event::Resumed(_))).unwrap_or(0);
        let mut state = State::default();
        for (at, record) in records.iter().enumerate() {
            if let Event::Exchanged(reply) = &record.event
                && ((reply.status < 300 && !reply.is_cut_off)
                    || (mode == Mode::Replay && at >= last_attempt))
            {
                state.unused.entry(reply.digest.clone()).or_default().push_back(at);
            }
        }
        Self { mode, records, state: Mutex::new(state) }
    }

    /// The cap that refused a request whose reply has been given again, if one did.
    pub fn refused_by(&self) -> Option<BudgetExhausted> {
        self.state.lock().refused_by
    }

    /// How the first request that has no recorded reply differs, if there was one.
    pub fn divergence(&self) -> Option<String> {
        self.state.lock().divergence.clone()
    }

    /// How many recorded replies the program has not asked for.
    pub fn unused(&self) -> usize {
        self.state.lock().unused.values().map(VecDeque::len).sum()
    }

    pub(crate) fn has_provider(&self, name: &str) -> bool {
        let is_its = |route: &str| route.split('/').nth(1) == Some(name);
        self.records
            .iter()
            .any(|record| matches!(&record.event, Event::Exchanged(it) if is_its(&it.route)))
    }

    pub(crate) fn take(&self, digest: &str) -> Option<Exchanged> {
        let mut state = self.state.lock();
        let Event::Exchanged(reply) =
            &self.records[state.unused.get_mut(digest)?.pop_front()?].event
        else {
            return None;
        };
        state.refused_by = state.refused_by.or(reply.refused_by);
        Some(reply.clone())
    }

    /// Notes that a replay has nothing for the request to `route` with this prompt.
    pub(crate) fn diverged(&self, route: &str, asked: &Prompt) {
        let mut state = self.state.lock();
        if state.divergence.is_some() {
            return;
        }
        let mut unused: Vec<usize> = state.unused.values().flatten().copied().collect();
        unused.sort_unstable();
        let next = unused.into_iter().find(
            |at| matches!(&self.records[*at].event, Event::Exchanged(it) if it.route == route),
        );
        let difference = match next.map(|at| self.prompt_at(at).to_string()) {
            None => format!("the recording has no further request to {route}"),
            Some(recorded) if recorded == asked.to_string() => {
                "it has the prompt of the next recorded one, and other settings, such as its temperature".to_owned()
            }
            Some(recorded) => {
                let asked = asked.to_string();
                let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&recorded, &asked);
                let diff = diff.unified_diff().header("recorded", "now").to_string();
                let diff = both_ends(&diff, MOST_DIFF_BYTES, |bytes| format!("[{bytes} bytes are left out]"));
                format!("it differs from the next recorded one:\n{diff}")
            }
        };
        state.divergence =
            Some(format!("the program made a request that is not in the recording: {difference}"));
    }

    fn prompt_at(&self, at: usize) -> Prompt {
        let mut prompt = Prompt::default();
        let own = self.records[..at].iter().filter(|it| it.agent == self.records[at].agent);
        own.for_each(|record| prompt.apply(&record.event));
        prompt
    }
}

/// What tells a request to `route` from others. It is stored, so it must never change.
pub(crate) fn digest(route: &str, body: &Value) -> String {
    let mut body = body.clone();
    if let Value::Object(fields) = &mut body {
        fields.retain(|name, _| !INCIDENTAL_FIELDS.contains(&name.as_str()));
    }
    body.sort_all_objects();
    let mut bytes = format!("{route}\n").into_bytes();
    let _ = serde_json::to_writer(&mut bytes, &body);
    let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
    hexadecimal(&digest.as_ref()[..16])
}

pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
