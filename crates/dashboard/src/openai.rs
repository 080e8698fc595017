//! Teams as the models of OpenAI's Chat Completions API.

mod reply;
mod request;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use folkmoot::Spend;
use folkmoot::app::{Attendance, Claim, Launcher, Remembered, Slot, Ticket, short_digest};
use folkmoot::approval;
use folkmoot::journal::StopRequest;
use folkmoot::trace::Trace;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::reply::{Completion, Outcome};
use self::request::ChatRequest;
use crate::api::{App, Shared};
use crate::caller::{Caller, IdempotencyKey};
use crate::problem::{Body, Id, Problem, Result, blocking};
use crate::submission::earlier;

/// How long a stream's status line waits to learn whether the budget refuses the first call.
const FIRST_CALL_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/models", get(models))
        .route("/models/{id}", get(model))
        .route("/chat/completions", post(complete))
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .fallback(async || {
            Problem::not_found("this server has /v1/models and /v1/chat/completions")
        })
}

/// Gives a refusal OpenAI's shape.
pub(crate) async fn reshape(mut response: Response) -> Response {
    let Some(problem) = response.extensions_mut().remove::<Problem>() else { return response };
    let (mut parts, _) = response.into_parts();
    parts.headers.remove(header::CONTENT_LENGTH);
    // OpenAI's clients would try again by themselves, and so pay for another run.
    let may_retry = parts.headers.contains_key(header::RETRY_AFTER);
    parts.headers.insert(
        "x-should-retry",
        HeaderValue::from_static(if may_retry { "true" } else { "false" }),
    );
    (parts, Json(reply::error_body(&problem))).into_response()
}

fn model_object(id: &str) -> Value {
    json!({"id": id, "object": "model", "created": 0, "owned_by": "folkmoot"})
}

async fn models(State(app): Shared) -> Result<Json<Value>> {
    let teams = blocking(move || app.teams.active()).await?;
    Ok(Json(
        json!({"object": "list", "data": Value::from_iter(teams.iter().map(|(id, _)| model_object(id)))}),
    ))
}

async fn model(State(app): Shared, caller: Caller, Id(id): Id) -> Result<Json<Value>> {
    Ok(Json(model_object(&app.team(&caller, &id).await.map_err(no_such_model)?.0)))
}

fn no_such_model(problem: Problem) -> Problem {
    match problem.status {
        StatusCode::NOT_FOUND => problem.code("model_not_found").param("model"),
        _ => problem,
    }
}

async fn complete(
    State(app): Shared,
    caller: Caller,
    IdempotencyKey(key): IdempotencyKey,
    Body(body): Body<Value>,
) -> Result<Response> {
    let slot = app.service.reserve()?;
    let digest = key.as_ref().map(|_| short_digest(&body.to_string())).unwrap_or_default();
    let request = blocking(move || ChatRequest::read(body)).await?;
    let completion = |run_id: &str| Completion::new(run_id, &request);
    let claim = app.claim(key.as_deref()).await?;
    let earlier = earlier(claim.as_ref(), &digest)?.cloned();
    if let Some(Remembered { run_id, reply, .. }) = &earlier
        && let Ok(outcome) = serde_json::from_value::<Outcome>(reply.clone())
    {
        return completion(run_id).whole(outcome);
    }

    let (mut ticket, spent_before) = begin(&app, &caller, &request, earlier, slot).await?;
    // With a key, the calls in flight finish, so that a retry goes on from them.
    let on_hang_up =
        ticket.stop_on_drop(if claim.is_some() { StopRequest::Drain } else { StopRequest::Cancel });
    let (completion, (sender, outcome)) = (completion(ticket.id()), oneshot::channel());
    let ending = Ending { ticket: ticket.clone(), claim, digest, spent_before };
    let conversation = caller.scoped(&request.conversation);
    app.service.spawn(ending.conclude(Arc::clone(&app), conversation, sender));

    let outcome = async { outcome.await.map_err(|_| Problem::system("the run has no result")) };
    let first_call = tokio::time::timeout(FIRST_CALL_PATIENCE, ticket.first_call());
    if request.is_streamed && !matches!(first_call.await, Ok(Some(_))) {
        return Ok(completion.streamed(ticket, outcome, on_hang_up));
    }
    completion.whole(outcome.await?)
}

/// Starts a run, or goes on with the one that this request retries or answers. It also gives what that
/// run was charged for earlier requests.
async fn begin(
    app: &Arc<App>,
    caller: &Caller,
    request: &ChatRequest,
    retried: Option<Remembered>,
    slot: Slot,
) -> Result<(Ticket, Spend)> {
    let (team, place) = (
        app.team(caller, &request.model).await.map_err(no_such_model)?.1,
        (slot, Attendance::Caller),
    );
    let asking = match &request.answers {
        Some(conversation) => app.service.recall(&caller.scoped(conversation)).await?,
        None => None,
    };
    let spent_before =
        asking.as_ref().and_then(|it| serde_json::from_value(it.reply["spent"].clone()).ok());
    for (Remembered { run_id, reply, .. }, is_retry) in [(&asking, false), (&retried, true)]
        .into_iter()
        .filter_map(|(it, is)| Some((it.as_ref()?, is)))
    {
        let Ok(trace) = caller.own_trace(app.config(), run_id).await else { continue };
        let launcher = match is_retry {
            true => app.service.launcher(),
            false if stands_at(&trace, &reply["question"]).await? => {
                let question = reply["question"].as_str().unwrap_or_default();
                app.service
                    .launcher()
                    .respond_to(question, approval::Response::Text(request.last_text.clone()))
            }
            false => continue,
        };
        let ticket = app.service.launch(place, launcher, |it| it.resume(&trace, None)).await?;
        return Ok((ticket, spent_before.unwrap_or_default()));
    }
    if request.wants_json && !team.has_typed_answers() {
        let problem = "this team's answers are text; give its last member an `output_schema`, or leave `response_format` out";
        return Err(Problem::bad_input(problem).param("response_format"));
    }
    let (earlier, submission) = request.submission()?;
    let launcher =
        request.max_tokens.into_iter().fold(app.service.launcher(), Launcher::reply_tokens);
    let launcher = earlier
        .into_iter()
        .fold(launcher, |it, (request, answer)| it.earlier_exchange(request, answer));
    Ok((app.submit((caller, team), submission, launcher, place).await?, Spend::default()))
}

async fn stands_at(trace: &Trace, question: &Value) -> Result<bool> {
    let path = trace.path().to_owned();
    let row = blocking(move || Ok(folkmoot::app::History::row_at(&path)?)).await?;
    Ok(row.is_some_and(|row| row.is_waiting() && row.questions.iter().any(|it| *question == it.id)))
}

/// What is left to do when a run ends, whether or not its client is still there.
struct Ending {
    ticket: Ticket,
    claim: Option<Claim>,
    digest: String,
    spent_before: Spend,
}

impl Ending {
    async fn conclude(
        mut self,
        app: Arc<App>,
        conversation: String,
        client: oneshot::Sender<Outcome>,
    ) {
        let run_id = self.ticket.id().to_owned();
        let remembered =
            |reply| Remembered { digest: self.digest.clone(), run_id: run_id.clone(), reply };
        // A failure of the hub costs only what a later request could have reused.
        if let Some(claim) = &self.claim {
            let _ = claim.remember(remembered(Value::Null)).await;
        }
        let report = self.ticket.finished().await;
        let (outcome, question) = Outcome::of(&report, self.spent_before).await;
        if let Some(question) = question {
            let note = remembered(json!({"question": question.id, "spent": report.usage.spend()}));
            let _ = app
                .service
                .remember(&request::followed_by(&conversation, &question.text), note)
                .await;
        }
        if let Some(claim) = self.claim {
            if outcome.is_answer() {
                let _ = claim.remember(remembered(json!(outcome))).await;
            }
            claim.release().await;
        }
        let _ = client.send(outcome);
    }
}
