//! Says what went wrong with a server, without giving away its keys.

use std::error::Error;
use std::iter;

use folkmoot_core::Secret;
use folkmoot_core::text::excerpt;
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::log::Log;

const LINE_CHARS: usize = 300;
const STDERR_BYTES: usize = 2_000;
const CLOSED: &str = "the connection is closed";

/// The other end, as errors speak of it.
#[derive(Clone)]
pub(super) struct Remote {
    /// Such as "MCP server `files`".
    pub title: String,
    /// What must not appear in a result.
    pub keys: Vec<Secret>,
    /// What must not appear in an error either, since it may be a key.
    pub settings: Vec<Secret>,
    pub log: Option<Log>,
}

impl Remote {
    /// `problem` after the server's name, and then what the server has logged.
    pub(super) fn report(&self, problem: &str, more_keys: &[Secret]) -> String {
        let clean = |text: &str| {
            let text = redacted(text, self.keys.iter().chain(&self.settings).chain(more_keys));
            text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
        };
        let mut report = format!("{} {}", self.title, excerpt(&clean(problem), 1_000));
        let Some(log) = &self.log else { return report };
        for (index, line) in log.skipped().iter().enumerate() {
            if index == 0 {
                report += "\nIts last lines on stdout that were not JSON-RPC:";
            }
            report += &format!("\n{}", excerpt(&clean(line), LINE_CHARS));
        }
        let stderr = clean(log.stderr().trim());
        if !stderr.is_empty() {
            let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES));
            report += &format!("\nThe end of its stderr:\n{}", &stderr[start..]);
        }
        report
    }

    pub(super) fn why_no_session(&self, error: &ClientInitializeError) -> String {
        match error {
            ClientInitializeError::JsonRpcError(error) => error.message.to_string(),
            ClientInitializeError::TransportError { error, .. } => self.why_no_transport(error),
            ClientInitializeError::ConnectionClosed(_) => self.why_closed(),
            other => other.to_string(),
        }
    }

    pub(super) fn why_no_answer(&self, error: &ServiceError) -> String {
        match error {
            ServiceError::McpError(error) => error.message.to_string(),
            ServiceError::TransportSend(error) => self.why_no_transport(error),
            ServiceError::TransportClosed => self.why_closed(),
            other => other.to_string(),
        }
    }

    fn why_closed(&self) -> String {
        self.log.as_ref().and_then(Log::end).unwrap_or_else(|| CLOSED.to_owned())
    }

    fn why_no_transport(&self, error: &DynamicTransportError) -> String {
        match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            // The outer layers of this error hold the whole address, query and all.
            Some(StreamableHttpError::Client(error)) if error.source().is_some() => {
                let causes = iter::successors(error.source(), |&cause| cause.source());
                causes.last().map(ToString::to_string).unwrap_or_default()
            }
            Some(
                StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_),
            ) => "it refused access; check the key in its headers".to_owned(),
            Some(other) => other.to_string(),
            None => self.why_closed(),
        }
    }
}

pub(super) fn redacted<'a>(text: &str, keys: impl IntoIterator<Item = &'a Secret>) -> String {
    Secret::redact_all(text, keys).into_owned()
}
