//! A run's end as a chat completion, whole or in chunks.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use folkmoot::app::{History, RunReport, Ticket, Update};
use folkmoot::approval::Question;
use folkmoot::{Spend, Status};
use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::DropGuard;

use super::request::ChatRequest;
use crate::problem::{Problem, Result, blocking};

const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(2);
const RUN_HEADER: &str = "x-folkmoot-run";

/// How a run ended, as far as its client is told.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Outcome {
    status: Status,
    /// The answer, or a question for the user.
    content: Option<String>,
    error: String,
    is_truncated: bool,
    spend: Spend,
}

impl Outcome {
    /// It also gives the question that stands in for an answer, if one does.
    pub(super) async fn of(report: &RunReport, spent_before: Spend) -> (Self, Option<Question>) {
        let trace = report.trace.clone().filter(|_| report.status == Status::Waiting);
        let read = move || Ok(trace.map(|path| History::row_at(&path)).transpose()?.flatten());
        let questions =
            blocking(read).await.ok().flatten().map(|row| row.questions).unwrap_or_default();
        let question = questions.into_iter().find(|it| !it.is_permission);
        let answer = Some(report.output.clone()).filter(|_| report.status == Status::Completed);
        let outcome = Self {
            status: report.status,
            content: answer.or(question.as_ref().map(|it| it.text.clone())),
            error: report.error.clone().unwrap_or_default(),
            is_truncated: report.steps.last().is_some_and(|step| step.truncated),
            spend: report.usage.spend().since(spent_before),
        };
        (outcome, question)
    }

    pub(super) fn is_answer(&self) -> bool {
        self.content.is_some()
    }

    fn content(&self, run_id: &str) -> Result<&str> {
        let message = format!("{} (run {run_id})", self.error);
        self.content.as_deref().ok_or_else(|| match self.status {
            Status::BudgetExhausted => {
                Problem::new(StatusCode::TOO_MANY_REQUESTS, message).code("insufficient_quota")
            }
            Status::Waiting => {
                Problem::conflict(format!("only the server's operator can approve this: {message}"))
                    .code("approval_required")
            }
            Status::Cancelled => {
                Problem::new(StatusCode::SERVICE_UNAVAILABLE, message).code("run_cancelled")
            }
            _ => Problem::new(StatusCode::BAD_GATEWAY, message).code("run_failed"),
        })
    }

    fn finish_reason(&self) -> &'static str {
        if self.is_truncated { "length" } else { "stop" }
    }

    fn usage(&self) -> Value {
        let usage = self.spend.usage;
        json!({
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens(),
            "prompt_tokens_details": {"cached_tokens": usage.cached_input_tokens},
        })
    }
}

pub(super) fn error_body(problem: &Problem) -> Value {
    let kind = match (problem.code, problem.status) {
        (Some("insufficient_quota"), _) => "insufficient_quota",
        (_, StatusCode::TOO_MANY_REQUESTS) => "rate_limit_error",
        (_, status) if status.is_server_error() => "server_error",
        _ => "invalid_request_error",
    };
    json!({"error": {"message": problem.message, "type": kind, "param": problem.param, "code": problem.code}})
}

/// What all parts of one reply have in common.
#[derive(Clone)]
pub(super) struct Completion {
    run_id: String,
    model: String,
    created: u64,
    is_streamed: bool,
    wants_usage: bool,
}

impl Completion {
    pub(super) fn new(run_id: &str, request: &ChatRequest) -> Self {
        let ChatRequest { model, is_streamed, wants_usage, .. } = request;
        let created = folkmoot::clock::since_epoch().as_secs();
        Self {
            run_id: run_id.to_owned(),
            model: model.clone(),
            created,
            is_streamed: *is_streamed,
            wants_usage: *wants_usage,
        }
    }

    /// The reply for a run that has ended.
    pub(super) fn whole(self, outcome: Outcome) -> Result<Response> {
        let content = outcome.content(&self.run_id)?;
        if self.is_streamed {
            let events = [self.text(content)].into_iter().chain(self.ending(&outcome));
            return Ok(self.sse(stream::iter(Vec::from_iter(events))));
        }
        let message = json!({"role": "assistant", "content": content, "refusal": null});
        let choice = json!({"index": 0, "message": message, "logprobs": null, "finish_reason": outcome.finish_reason()});
        let body = self.object("chat.completion", json!([choice]), outcome.usage());
        Ok(([(RUN_HEADER, self.run_id)], Json(body)).into_response())
    }

    /// The reply for a run that is going. `on_hang_up` is dropped with the connection.
    pub(super) fn streamed(
        self,
        ticket: Ticket,
        outcome: impl Future<Output = Result<Outcome>> + Send + 'static,
        on_hang_up: DropGuard,
    ) -> Response {
        let texts = stream::unfold(ticket, async |mut ticket| match ticket.next().await {
            Update::More(text) => Some((text, ticket)),
            // What has been sent cannot be taken back.
            Update::Anew(text) => Some((format!("\n\n{text}"), ticket)),
            Update::End(_) => None,
        });
        let (own, other) = (self.clone(), self.clone());
        let ending = stream::once(async move {
            let outcome =
                outcome.await.and_then(|it| Ok((it.content(&own.run_id)?.to_owned(), it)));
            drop(on_hang_up);
            stream::iter(match outcome {
                Ok((_, outcome)) if outcome.status == Status::Completed => own.ending(&outcome),
                Ok((question, outcome)) => {
                    [vec![own.text(&question)], own.ending(&outcome)].concat()
                }
                Err(problem) => vec![error_body(&problem).to_string()],
            })
        });
        self.sse(texts.map(move |text| other.text(&text)).chain(ending.flatten()))
    }

    fn sse(&self, events: impl Stream<Item = String> + Send + 'static) -> Response {
        let opening = self.chunk(json!({"role": "assistant", "content": ""}), None);
        let events = stream::iter([opening])
            .chain(events)
            .map(|data| Ok::<_, axum::Error>(Event::default().data(data)));
        let headers = [(RUN_HEADER, self.run_id.as_str()), ("x-accel-buffering", "no")];
        (headers, Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE_EVERY)))
            .into_response()
    }

    fn text(&self, text: &str) -> String {
        self.chunk(json!({"content": text}), None)
    }

    fn ending(&self, outcome: &Outcome) -> Vec<String> {
        let usage = self
            .wants_usage
            .then(|| self.object("chat.completion.chunk", json!([]), outcome.usage()).to_string());
        [self.chunk(json!({}), Some(outcome.finish_reason()))]
            .into_iter()
            .chain(usage)
            .chain(["[DONE]".to_owned()])
            .collect()
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> String {
        let choice =
            json!({"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason});
        self.object("chat.completion.chunk", json!([choice]), Value::Null).to_string()
    }

    fn object(&self, object: &str, choices: Value, usage: Value) -> Value {
        let Self { run_id, model, created, .. } = self;
        json!({"id": format!("chatcmpl-{run_id}"), "object": object, "created": created, "model": model, "choices": choices, "usage": usage})
    }
}
