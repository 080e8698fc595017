//! How an attempt fails, and what it cost.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Money, Usage};

/// A failed attempt.
///
/// It is taken to have been billed in full, unless it is marked [`unbilled`](Self::unbilled) or
/// says what it was [`billed`](Self::billed).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    #[serde(default)]
    transient: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    #[serde(skip)]
    retry_after: Option<Duration>,
    #[serde(skip)]
    billing: Billing,
}

#[derive(Debug, Clone, Default, PartialEq)]
enum Billing {
    #[default]
    Unknown,
    Nothing,
    Reported(Box<(Usage, Option<Money>)>),
}

/// The cause of a [`ModelError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The provider is not set up: no key, no such program, files that are no model.
    Setup,
    /// The key or login was refused.
    Auth,
    /// The provider has no such model, or nothing is at that address.
    NotFound,
    /// The request was refused as it is.
    InvalidRequest,
    /// The prompt does not fit the context window.
    ContextOverflow,
    /// Too many requests for now. Transient.
    RateLimited,
    /// The account has no quota or credit left.
    QuotaExhausted,
    /// The server failed or is overloaded. Transient.
    Server,
    /// No connection could be made. Transient.
    Unreachable,
    /// The server went silent for too long. Transient.
    Timeout,
    /// The reply ended before its finish. Transient.
    Interrupted,
    /// The reply cannot be understood, or does not end.
    InvalidReply,
    /// Anything else.
    #[serde(other)]
    Other,
}

impl ModelError {
    /// A failure whose `message` names the cause and the next step, and holds no key.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        use ModelErrorKind::{Interrupted, RateLimited, Server, Timeout, Unreachable};
        Self {
            kind,
            message: message.into(),
            transient: matches!(kind, RateLimited | Server | Unreachable | Timeout | Interrupted),
            status: None,
            retry_after: None,
            billing: Billing::Unknown,
        }
    }

    /// A provider that cannot be used as it is set up. Nothing was billed.
    pub fn setup(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Setup, message).unbilled()
    }

    /// Says that the request was refused with this HTTP error status, which costs nothing.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self.unbilled() }
    }

    /// Says that the request never reached a model.
    #[must_use]
    pub fn unbilled(self) -> Self {
        Self { billing: Billing::Nothing, ..self }
    }

    /// Says what the provider reported as the final bill of the failed attempt.
    #[must_use]
    pub fn billed(self, usage: Usage, cost: Option<Money>) -> Self {
        Self { billing: Billing::Reported(Box::new((usage, cost))), ..self }
    }

    /// Overrides whether another attempt may succeed, which otherwise follows from the kind.
    #[must_use]
    pub fn with_transient(self, transient: bool) -> Self {
        Self { transient, ..self }
    }

    /// Sets how long the provider asked us to wait.
    #[must_use]
    pub fn with_retry_after(self, wait: impl Into<Option<Duration>>) -> Self {
        Self { retry_after: wait.into(), ..self }
    }

    /// Replaces the message, to add to it or to take a key out.
    #[must_use]
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// The cause.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The cause and the next step, in words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether another attempt may succeed.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    /// The HTTP error status, if there was one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// How long the provider asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether the attempt is known to have cost nothing.
    pub fn is_unbilled(&self) -> bool {
        self.billing == Billing::Nothing
    }

    /// The usage and cost that the provider reported for the failed attempt.
    pub fn bill(&self) -> Option<(Usage, Option<Money>)> {
        match &self.billing {
            Billing::Reported(bill) => Some(**bill),
            Billing::Unknown | Billing::Nothing => None,
        }
    }
}
