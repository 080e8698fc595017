//! The one shape of every refusal, `{"error": TEXT}`, and extractors that keep to it.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use folkmoot::app::{AppError, Refusal};
use folkmoot::trace::TraceError;
use serde::de::DeserializeOwned;
use serde_json::json;

pub(crate) const MAX_BODY_BYTES: usize = 32 << 20;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
    /// What OpenAI's API calls it, and the field that it is about.
    pub(crate) code: Option<&'static str>,
    pub(crate) param: Option<String>,
    /// Whether the same request may well work in a moment.
    is_passing: bool,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), code: None, param: None, is_passing: false }
    }

    pub(crate) fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub(crate) fn param(self, param: impl Into<String>) -> Self {
        Self { param: Some(param.into()), ..self }
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
    }

    pub(crate) fn bad_input(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// The request is sound, but not for the thing as it now is.
    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn system(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (retry, body) =
            (self.is_passing.then_some([(RETRY_AFTER, "1")]), json!({"error": self.message}));
        (self.status, retry, Extension(self), Json(body)).into_response()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let problem = match refusal {
            Refusal::Busy(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, refusal.to_string())
                .code("rate_limit_exceeded"),
            Refusal::Stopping => Self::new(StatusCode::SERVICE_UNAVAILABLE, refusal.to_string()),
        };
        Self { is_passing: true, ..problem }
    }
}

impl From<AppError> for Problem {
    fn from(error: AppError) -> Self {
        match error {
            AppError::BadInput(message) => Self::bad_input(message),
            other => Self::system(other.to_string()),
        }
    }
}

impl From<TraceError> for Problem {
    fn from(error: TraceError) -> Self {
        match error {
            TraceError::NotFound(message) => Self::not_found(message),
            TraceError::Io { .. } => Self::system(error.to_string()),
            _ => Self::conflict(error.to_string()),
        }
    }
}

/// Runs `work`, which reads or writes files, off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Problem::system(error.to_string()))?
}

/// A JSON body.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let refusal = match Json::from_request(request, state).await {
            Ok(Json(body)) => return Ok(Self(body)),
            Err(refusal) => refusal,
        };
        Err(match refusal.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Problem::new(
                status,
                format!("the body is over {} MiB; make it smaller", MAX_BODY_BYTES >> 20),
            ),
            _ => {
                let text = refusal.body_text();
                let cause = text
                    .split_once(": ")
                    .filter(|_| text.starts_with("Failed to"))
                    .map_or(&*text, |it| it.1);
                Problem::bad_input(format!("the body is not what this route takes: {cause}"))
            }
        })
    }
}

/// The parameters in the query.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(params)| Self(params)).map_err(|it| Problem::bad_input(it.body_text()))
    }
}

/// The id or name in the path. Browsers take `.` and `..` out of a path, so for those it has `-`, and the
/// query has the `id`.
pub(crate) struct Id(pub(crate) String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        let Path(id): Path<String> = path.map_err(|it| Problem::bad_input(it.body_text()))?;
        let in_query = parts
            .uri
            .query()
            .and_then(|query| query.split('&').find_map(|it| it.strip_prefix("id=")));
        Ok(Self(
            in_query.filter(|it| id == "-" && matches!(*it, "." | "..")).map_or(id, str::to_owned),
        ))
    }
}
