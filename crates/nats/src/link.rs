//! The connection, and requests that are repeated until a leader answers them.

use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::stream::{Config, RawMessage};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{
    Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, HeaderMap, Request,
    RequestErrorKind, Subject,
};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use bytes::Bytes;
use folkmoot_core::{BackendError, Secret};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use crate::address::Servers;
use crate::failed;

/// How long an operation waits for a leader. An election takes 4 to 9 s, and may need two rounds.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// How long no server may be reachable before operations fail.
const OFFLINE_LIMIT: Duration = Duration::from_secs(5);
/// The wait for the first answer. It doubles twice, for the sake of slow links.
const ANSWER_TIME: Duration = Duration::from_secs(2);
/// The wait for one server's greeting.
const GREETING_TIME: Duration = Duration::from_secs(5);

/// Whichever parts of JetStream's answers we read.
#[derive(Deserialize)]
pub(crate) struct Answer {
    pub error: Option<jetstream::Error>,
    #[serde(default)]
    pub seq: u64,
    #[serde(default)]
    pub duplicate: bool,
    pub message: Option<RawMessage>,
    pub config: Option<Box<Config>>,
    #[serde(default)]
    pub state: StreamState,
}

#[derive(Default, Deserialize)]
pub(crate) struct StreamState {
    pub last_seq: u64,
    #[serde(default)]
    pub subjects: Option<std::collections::BTreeMap<String, u64>>,
}

impl Answer {
    pub(crate) fn is(&self, code: ErrorCode) -> bool {
        self.error.as_ref().is_some_and(|error| error.error_code() == code)
    }
}

/// The time and the pauses that one operation has left.
pub(crate) struct Tries {
    started: Instant,
    pauses: Option<ExponentialBackoff>,
    /// Whether a request may have taken effect without our hearing of it.
    pub in_doubt: bool,
}

impl Tries {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), pauses: None, in_doubt: false }
    }
}

/// A connection that renews itself.
pub(crate) struct Link {
    pub client: Client,
    location: String,
    secrets: Vec<Secret>,
    health: Arc<Mutex<Health>>,
}

#[derive(Default)]
struct Health {
    offline_since: Option<Instant>,
    /// A server reports a lack of permission apart from the request that caused it.
    complaint: Option<(Instant, String)>,
}

impl Link {
    pub(crate) async fn connect(
        servers: &Servers,
        options: ConnectOptions,
        secrets: Vec<Secret>,
    ) -> Result<Self, BackendError> {
        let health = Arc::<Mutex<Health>>::default();
        let observed = Arc::clone(&health);
        let options = options
            .name("folkmoot")
            .connection_timeout(GREETING_TIME)
            // The client gives up a silent server after two pings.
            .ping_interval(Duration::from_secs(3))
            .reconnect_delay_callback(|attempt| {
                let pause = attempt.checked_sub(2).and_then(|nth| pauses().nth(nth.min(16)));
                pause.unwrap_or_default()
            })
            .event_callback(move |event| {
                observed.lock().observe(event);
                async {}
            });
        let location = servers.to_string();
        match options.connect(servers.addresses()).await {
            Ok(client) => Ok(Self { client, location, secrets, health }),
            Err(error) => {
                let text = format!("cannot connect to NATS at {location}: {}", explain(&error));
                Err(failed(Secret::redact_all(text, &secrets)))
            }
        }
    }

    pub(crate) fn location(&self) -> &str {
        &self.location
    }

    /// Sends a request until the answer is a result or a refusal that waiting will not change.
    pub(crate) async fn request(
        &self,
        subject: &Subject,
        headers: Option<&HeaderMap>,
        payload: &Bytes,
        tries: &mut Tries,
    ) -> Result<Answer, BackendError> {
        let mut wait = ANSWER_TIME;
        loop {
            self.connected(tries).await?;
            let mut request = Request::new().timeout(None).payload(payload.clone());
            if let Some(headers) = headers {
                request = request.headers(headers.clone());
            }
            let sent = self.client.send_request(subject.clone(), request);
            let obstacle = match timeout(wait, sent).await {
                Ok(Ok(reply)) => {
                    let answer: Answer = serde_json::from_slice(&reply.payload)
                        .map_err(|error| self.error(format!("gave a strange answer: {error}")))?;
                    match answer.error.as_ref().filter(|error| will_pass(error)) {
                        Some(error) => {
                            tries.in_doubt = true;
                            error.to_string()
                        }
                        None => return Ok(answer),
                    }
                }
                Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => {
                    let server = self.client.server_info();
                    if !server.jetstream && server.cluster.is_none() {
                        return Err(self.error("has no JetStream; start it with `-js`"));
                    }
                    "no stream takes the request".to_owned()
                }
                Ok(Err(error)) => return Err(self.error(format!("cannot be asked: {error}"))),
                Err(_) => {
                    tries.in_doubt = true;
                    wait = (wait * 2).min(ANSWER_TIME * 4);
                    "no answer".to_owned()
                }
            };
            self.pause(tries, &obstacle).await?;
        }
    }

    /// Waits before the next try, or fails if the time is up.
    pub(crate) async fn pause(
        &self,
        tries: &mut Tries,
        obstacle: &str,
    ) -> Result<(), BackendError> {
        self.check_time(tries, obstacle)?;
        tracing::debug!(obstacle, "asking NATS again");
        sleep(tries.pauses.get_or_insert_with(pauses).next().unwrap_or_default()).await;
        Ok(())
    }

    pub(crate) fn check_time(&self, tries: &Tries, obstacle: &str) -> Result<(), BackendError> {
        let complaint = self.health.lock().complaint.clone();
        if let Some((_, complaint)) = complaint.filter(|(at, _)| *at >= tries.started) {
            return Err(self.error(format!(
                "refused a request: {complaint}; allow this user the subjects `$JS.API.>`, \
                 `$KV.>`, `folkmoot.>` and `_INBOX.>`"
            )));
        }
        if tries.started.elapsed() < PATIENCE {
            return Ok(());
        }
        Err(self.error(format!(
            "has not served a request in {} s ({obstacle}); check that most of its servers run, \
             with JetStream, and reach each other",
            PATIENCE.as_secs()
        )))
    }

    /// The client would queue a request while it is offline, and send it long after we gave up.
    async fn connected(&self, tries: &Tries) -> Result<(), BackendError> {
        while self.client.connection_state() != State::Connected {
            let is_lost =
                self.health.lock().offline_since.is_some_and(|at| at.elapsed() > OFFLINE_LIMIT);
            let waited = tries.started.elapsed();
            if (is_lost && waited > ANSWER_TIME) || waited > PATIENCE {
                return Err(self.error("cannot be reached; check the server and the network"));
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// `answer`, unless it is a refusal.
    pub(crate) fn accepted(&self, answer: Answer) -> Result<Answer, BackendError> {
        let Some(error) = &answer.error else { return Ok(answer) };
        let next_step = match error.error_code() {
            ErrorCode::JETSTREAM_NOT_ENABLED | ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT => {
                "; turn JetStream on for the server and this account"
            }
            ErrorCode::STREAM_STORE_FAILED
            | ErrorCode::INSUFFICIENT_RESOURCES
            | ErrorCode::ACCOUNT_RESOURCES_EXCEEDED
            | ErrorCode::STORAGE_RESOURCES_EXCEEDED => "; give JetStream more storage",
            _ => "",
        };
        Err(self.error(format!("refused a request: {error}{next_step}")))
    }

    pub(crate) fn error(&self, what: impl AsRef<str>) -> BackendError {
        let text = format!("NATS at {} {}", self.location, what.as_ref());
        failed(Secret::redact_all(text, &self.secrets))
    }
}

impl Health {
    fn observe(&mut self, event: Event) {
        match event {
            Event::Connected => self.offline_since = None,
            Event::Disconnected => self.offline_since = Some(Instant::now()),
            Event::ServerError(error) => {
                let text = error.to_string();
                if text.to_lowercase().contains("permissions violation") {
                    self.complaint = Some((Instant::now(), text));
                }
            }
            _ => {}
        }
    }
}

/// From 10 ms up to a second, with jitter.
pub(crate) fn pauses() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_millis(500))
        .with_jitter()
        .without_max_times()
        .build()
}

/// Whether this is what a cluster says while it elects a leader, or is too busy.
fn will_pass(error: &jetstream::Error) -> bool {
    match error.error_code() {
        ErrorCode::CLUSTER_NOT_AVAILABLE
        | ErrorCode::CLUSTER_NOT_LEADER
        | ErrorCode::CLUSTER_INCOMPLETE
        | ErrorCode::STREAM_OFFLINE
        | ErrorCode::STREAM_SEQUENCE_NOT_MATCH
        | ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT => true,
        ErrorCode(0) => error.code() == 503,
        _ => error.code() == 429,
    }
}

fn explain(error: &ConnectError) -> String {
    let is_about_certificate = error.to_string().to_lowercase().contains("certificate");
    let next_step = match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
            "check FOLKMOOT_NATS_CREDS, FOLKMOOT_NATS_NKEY, FOLKMOOT_NATS_TOKEN, or \
             FOLKMOOT_NATS_USER and FOLKMOOT_NATS_PASSWORD"
        }
        kind if kind == ConnectErrorKind::Tls || is_about_certificate => {
            "FOLKMOOT_NATS_CA names the authority to trust, and FOLKMOOT_NATS_CERT and \
             FOLKMOOT_NATS_KEY this client's certificate"
        }
        _ => "check FOLKMOOT_NATS_URL, and that the server runs",
    };
    format!("{error}; {next_step}")
}
