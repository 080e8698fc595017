//! What a run's hooks decided, each with the call that it was about and what the user then said.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot::approval::Response;
use folkmoot::event::{Consequence, HookDecided};
use folkmoot::{Event, Record, ToolCall};
use serde::Serialize;

use super::feed::{MAX_TEXT_CHARS, cut};

/// A hook's decision, and where it was made.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Decision {
    seq: u64,
    pub(crate) unix_ms: u64,
    pub(crate) agent: Option<Arc<str>>,
    #[serde(flatten)]
    pub(crate) decided: HookDecided,
    /// The arguments of its tool call.
    arguments: Option<String>,
    /// `approved` or `denied`, once the approval of that call has had its response.
    response: Option<&'static str>,
}

/// An agent's latest reply, and what has been decided about its calls.
#[derive(Debug, Default)]
struct OpenCalls {
    calls: Vec<ToolCall>,
    /// The position of each decision, and how many resumes came before it.
    decided: Vec<(usize, u64)>,
}

#[derive(Debug, Default)]
pub(crate) struct Decisions {
    pub(crate) all: Vec<Decision>,
    open: HashMap<Option<Arc<str>>, OpenCalls>,
    /// The decisions that led to each question, by its id.
    asked: HashMap<String, Vec<usize>>,
    resumes: u64,
}

impl Decisions {
    pub(super) fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Resumed(_) => self.resumes += 1,
            Event::ModelReplied(reply) => {
                let calls = Vec::from_iter(reply.message.tool_calls().cloned());
                self.open.insert(record.agent.clone(), OpenCalls { calls, decided: Vec::new() });
            }
            Event::HookDecided(decided) => self.add(record, decided),
            Event::Asked(asked) => {
                let (Some(call), Some(open)) = (&asked.question.call, self.open.get(&record.agent))
                else {
                    return;
                };
                let is_its = |at: &usize| is_about(&self.all[*at].decided, call);
                let mut positions =
                    Vec::from_iter(open.decided.iter().map(|(at, _)| *at).filter(is_its));
                // `ask_before` asks about a call that every hook has passed.
                let has_asked =
                    |at: &usize| self.all[*at].decided.consequence == Consequence::Asked;
                if positions.iter().any(has_asked) {
                    positions.retain(has_asked);
                }
                self.asked.insert(asked.question.id.clone(), positions);
            }
            Event::Responded(responded) => {
                let response =
                    if responded.response == Response::Approve { "approved" } else { "denied" };
                for at in self.asked.remove(&responded.id).unwrap_or_default() {
                    self.all[at].response = Some(response);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, record: &Record, decided: &HookDecided) {
        let open = self.open.entry(record.agent.clone()).or_default();
        // A resume screens a call again that had not run yet.
        let is_repeated = |(at, resumes): &&mut (usize, u64)| {
            *resumes < self.resumes && self.all[*at].decided == *decided
        };
        if let Some((_, resumes)) = open.decided.iter_mut().find(is_repeated) {
            return *resumes = self.resumes;
        }
        let calls = Vec::from_iter(open.calls.iter().filter(|call| is_about(decided, call)));
        let arguments =
            if let [call] = calls[..] { Some(cut(&call.arguments, MAX_TEXT_CHARS)) } else { None };
        open.decided.push((self.all.len(), self.resumes));
        let (seq, unix_ms, agent) = (record.seq, record.unix_ms, record.agent.clone());
        self.all.push(Decision {
            seq,
            unix_ms,
            agent,
            decided: decided.clone(),
            arguments,
            response: None,
        });
    }
}

/// Before release 0.1.3 a decision named only the tool.
fn is_about(decided: &HookDecided, call: &ToolCall) -> bool {
    decided.subject.strip_prefix("tool ") == Some(&call.name)
        && decided.call_id.as_ref().is_none_or(|id| *id == call.id)
}
