//! Who has sent a request, and what is theirs.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use folkmoot::app::{Config, Launcher};
use folkmoot::text::excerpt;
use folkmoot::trace::Trace;

use crate::problem::{Problem, Result, blocking};

const MAX_KEY_BYTES: usize = 255;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Caller {
    /// Whoever has the dashboard's token.
    Operator,
    /// Whoever has an API token, for which this digest stands.
    Client(String),
}

impl Caller {
    pub(crate) fn owner(&self) -> Option<&str> {
        match self {
            Self::Operator => None,
            Self::Client(owner) => Some(owner),
        }
    }

    /// What their thread or key called `name` is called among everybody's.
    pub(crate) fn scoped(&self, name: &str) -> String {
        self.owner().map_or_else(|| name.to_owned(), |owner| format!("api-{owner}/{name}"))
    }

    pub(crate) fn own(&self, launcher: Launcher) -> Launcher {
        self.owner().into_iter().fold(launcher, Launcher::owner)
    }

    /// The trace of the run with exactly this id. Another token's is as good as missing.
    pub(crate) async fn own_trace(&self, config: &Config, id: &str) -> Result<Trace> {
        let (traces, caller, id) = (config.traces(), self.clone(), id.to_owned());
        blocking(move || {
            let is_own = |trace: &Trace| {
                let input = trace.started().map(|it| it.input);
                input.is_ok_and(|input| {
                    caller.owner().is_none_or(|owner| input["team_run"]["owner"] == owner)
                })
            };
            let trace =
                traces.entry(&id).and_then(|entry| Trace::open(entry.path()).ok()).filter(is_own);
            trace.ok_or_else(|| {
                Problem::not_found(format!("this token has no run `{}`", excerpt(&id, 40)))
            })
        })
        .await
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| Problem::forbidden("this route needs a token"))
    }
}

/// The header `Idempotency-Key`, as it is known among all callers and routes.
pub(crate) struct IdempotencyKey(pub(crate) Option<String>);

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Some(key) = parts.headers.get("idempotency-key") else { return Ok(Self(None)) };
        let key = key.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let key = key.ok_or_else(|| {
            Problem::bad_input(format!(
                "Idempotency-Key takes 1 to {MAX_KEY_BYTES} ASCII characters"
            ))
        })?;
        let key = format!("{} {key}", parts.uri.path());
        Ok(Self(Some(Caller::from_request_parts(parts, state).await?.scoped(&key))))
    }
}
