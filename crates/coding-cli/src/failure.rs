//! A program's failure as a [`ModelError`].

use folkmoot_core::text::excerpt;
use folkmoot_core::{ModelError, ModelErrorKind as Kind};

use crate::progress::{Bill, Report, one_line, redacted};
use crate::{Access, CodingCli};

const MESSAGE_CHARS: usize = 800;
const STDERR_LINES: usize = 4;

/// The programs report most causes in words only. The first match counts.
const PHRASES: &[(Kind, &[&str])] = &[
    (Kind::ContextOverflow, &["prompt is too long", "context window", "input token count"]),
    (Kind::QuotaExhausted, &["usage limit", "hit your limit", "credit balance"]),
    (Kind::QuotaExhausted, &["insufficient_quota", "quota exceeded. check", "daily quota"]),
    (Kind::Auth, &["not logged in", "api key not valid", "sign in again", "/login"]),
    (Kind::Server, &["high demand", "overloaded"]),
    (Kind::Unreachable, &["connection refused", "error sending request", "unable to connect"]),
    (Kind::Unreachable, &["connection failed", "fetch failed"]),
    (Kind::Interrupted, &["stream disconnected"]),
];

/// What a program said when it failed.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Failure {
    pub(crate) message: String,
    /// The HTTP status with which the program's provider refused it.
    pub(crate) status: Option<u16>,
    /// The cause, where the program gives it in a form that needs no guessing.
    pub(crate) kind: Option<Kind>,
}

impl Failure {
    pub(crate) fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// The error for the caller. `bill` is what this run is known to have used.
    pub(crate) fn into_error(
        self,
        cli: &CodingCli,
        report: &Report,
        bill: Option<Bill>,
    ) -> ModelError {
        let kind = self.cause();
        let said = one_line(&redacted(cli.key().as_ref(), &self.message));
        let said = excerpt(said.trim_end_matches('.'), MESSAGE_CHARS);
        let advice = advice(cli, kind).map(|advice| format!("; {advice}")).unwrap_or_default();
        let error = ModelError::new(kind, format!("`{}` failed: {said}{advice}", cli.program));

        // Another run would repeat what this one has changed, and the events do not show all of
        // that: `codex` leaves out a command that its sandbox stopped halfway.
        let is_transient = error.is_transient() && cli.access == Access::ReadOnly;
        let error = error.with_transient(is_transient);

        let was_turned_away = !report.has_begun || matches!(kind, Kind::Auth | Kind::Unreachable);
        match (bill.filter(|bill| !bill.is_nothing()), self.status) {
            (Some(bill), _) => error.billed(bill.usage, bill.cost),
            (None, _) if report.has_output => error,
            (None, Some(status)) => error.with_status(status),
            (None, None) if was_turned_away => error.unbilled(),
            (None, None) => error,
        }
    }

    fn cause(&self) -> Kind {
        let message = self.message.to_lowercase();
        let is_said = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let in_words = PHRASES.iter().find(|(_, phrases)| is_said(phrases)).map(|(kind, _)| *kind);
        self.kind.or(in_words).unwrap_or(match self.status {
            Some(401 | 403) => Kind::Auth,
            Some(402) => Kind::QuotaExhausted,
            Some(404) => Kind::NotFound,
            Some(429) => Kind::RateLimited,
            Some(400..500) => Kind::InvalidRequest,
            Some(500..) => Kind::Server,
            _ => Kind::Other,
        })
    }
}

fn advice(cli: &CodingCli, kind: Kind) -> Option<String> {
    let advice = match kind {
        Kind::Auth => return Some(cli.sign_in_advice()),
        Kind::NotFound => "check the model's name",
        Kind::ContextOverflow => "shorten the prompt",
        Kind::QuotaExhausted => "wait for the limit to reset, or add credit",
        Kind::Unreachable => "check the network and any proxy",
        _ => return None,
    };
    Some(advice.to_owned())
}

/// The last lines of stderr that are not part of a stack trace.
pub(crate) fn stderr_tail(stderr: &str) -> String {
    let lines = stderr.lines().map(str::trim);
    let lines: Vec<&str> =
        lines.filter(|line| !line.is_empty() && !line.starts_with("at ")).collect();
    lines[lines.len().saturating_sub(STDERR_LINES)..].join(" ")
}
