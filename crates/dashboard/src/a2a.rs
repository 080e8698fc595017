//! Each team as an agent of A2A 1.0, over JSON-RPC. A task is a run, and a context is a thread.

mod card;
mod methods;
mod stream;
mod task;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use folkmoot::app::{AppError, Refusal};
use folkmoot::text::{excerpt, whole_characters};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::methods::Agent;
use crate::api::{App, Shared};
use crate::caller::Caller;
use crate::problem::{Id, Problem, Result};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
const UNKNOWN_TASK: i32 = -32001;
const CANNOT_CANCEL: i32 = -32002;
const NO_PUSH: i32 = -32003;
const UNSUPPORTED: i32 = -32004;
const WRONG_CONTENT: i32 = -32005;
const NO_EXTENDED_CARD: i32 = -32007;
const WRONG_VERSION: i32 = -32009;

/// Why a method gave no result.
enum Failure {
    Rpc(i32, String),
    /// What a proxy or a client's transport should see, such as a 429.
    Http(Problem),
}

type RpcResult<T> = Result<T, Failure>;

fn failure(code: i32, message: impl Into<String>) -> Failure {
    Failure::Rpc(code, message.into())
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        match problem.status {
            StatusCode::NOT_FOUND => failure(UNKNOWN_TASK, problem.message),
            status if status.is_server_error() => failure(INTERNAL_ERROR, problem.message),
            _ => failure(INVALID_PARAMS, problem.message),
        }
    }
}

impl From<AppError> for Failure {
    fn from(error: AppError) -> Self {
        Problem::from(error).into()
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Http(refusal.into())
    }
}

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new().route("/a2a/{team}", post(call)).route("/a2a/{team}/", post(call))
}

pub(crate) fn cards() -> Router<Arc<App>> {
    Router::new().route("/a2a/{team}/.well-known/agent-card.json", get(card::show))
}

async fn call(
    State(app): Shared,
    caller: Caller,
    Id(team): Id,
    headers: HeaderMap,
    body: String,
) -> Result<Response> {
    let (team_id, team) = app.team(&caller, &team).await?;
    let mut request: Value = match serde_json::from_str(&whole_characters(&body)) {
        Ok(request) => request,
        Err(error) => {
            return Ok(Json(refusal(&Value::Null, PARSE_ERROR, &error.to_string())).into_response());
        }
    };
    let (id, params) =
        (request["id"].clone(), request.get_mut("params").map_or_else(|| json!({}), Value::take));
    let version = headers.get("a2a-version").and_then(|it| it.to_str().ok()).unwrap_or("0.3");
    let answered = match request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0") {
        None => Err(failure(INVALID_REQUEST, "this is not a JSON-RPC 2.0 request")),
        Some(_) if version != "1.0" && !version.starts_with("1.0.") => Err(failure(
            WRONG_VERSION,
            "this agent speaks A2A 1.0; send the header `A2A-Version: 1.0`",
        )),
        Some(method) => dispatch(Agent { app, caller, team_id, team }, method, params, &id).await,
    };
    match answered {
        Ok(response) => Ok(response),
        Err(Failure::Rpc(code, message)) => Ok(Json(refusal(&id, code, &message)).into_response()),
        Err(Failure::Http(problem)) => Err(problem),
    }
}

async fn dispatch(agent: Agent, method: &str, params: Value, id: &Value) -> RpcResult<Response> {
    let reply = |result: Value| Json(success(id, result)).into_response();
    Ok(match method {
        "SendMessage" => reply(json!({"task": agent.send_and_wait(parse(params)?).await?})),
        "SendStreamingMessage" => {
            let task = agent.send(parse(params)?).await?;
            stream::follow(agent, task, id.clone())
        }
        "SubscribeToTask" => {
            let task = agent.subscribe(parse(params)?).await?;
            stream::follow(agent, task, id.clone())
        }
        "GetTask" => reply(json!(agent.get(parse(params)?).await?)),
        "ListTasks" => reply(json!(agent.list(parse(params)?).await?)),
        "CancelTask" => reply(json!(agent.cancel(parse(params)?).await?)),
        "GetExtendedAgentCard" => {
            return Err(failure(NO_EXTENDED_CARD, "the public card is the only one"));
        }
        _ if method.contains("PushNotification") => return Err(no_push()),
        _ => {
            return Err(failure(
                UNKNOWN_METHOD,
                format!("A2A 1.0 has no method `{}`", excerpt(method, 60)),
            ));
        }
    })
}

fn no_push() -> Failure {
    failure(NO_PUSH, "this agent sends no push notifications; stream the task, or ask after it")
}

fn parse<T: DeserializeOwned>(params: Value) -> RpcResult<T> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| failure(INVALID_PARAMS, error.to_string()))
}

fn success(id: &Value, result: impl Serialize) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn refusal(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}
