//! The settings of a connection, from code or from the environment.

use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_core::{BackendError, Env, Secret};
use futures::future::BoxFuture;

use crate::address::Servers;
use crate::layout::{Layout, is_plain};
use crate::link::Link;
use crate::security::{Security, Source};
use crate::{NatsBackend, failed};

const MAX_NAMESPACE_BYTES: usize = 64;
/// JetStream's own limit.
const MAX_REPLICAS: usize = 5;

/// The settings of a [`NatsBackend`]. Its `Debug` form shows no credential.
#[derive(Debug, Clone)]
#[must_use]
pub struct NatsBackendBuilder {
    urls: Secret,
    namespace: String,
    replicas: Option<usize>,
    max_bytes: Option<u64>,
    security: Security,
}

impl NatsBackendBuilder {
    pub(crate) fn new(urls: &str) -> Self {
        Self {
            urls: Secret::new(urls),
            namespace: "default".to_owned(),
            replicas: None,
            max_bytes: None,
            security: Security::default(),
        }
    }

    pub(crate) fn from_env(env: &Env) -> Result<Option<Self>, BackendError> {
        let Some(urls) = env.get("FOLKMOOT_NATS_URL") else { return Ok(None) };
        let mut builder = Self::new(urls);
        if let Some(namespace) = env.get("FOLKMOOT_NATS_NAMESPACE") {
            builder = builder.namespace(namespace);
        }
        if let Some(replicas) = env.get("FOLKMOOT_NATS_REPLICAS") {
            builder = builder.replicas(replicas.parse().map_err(|_| bad_replicas())?);
        }
        if let Some(bytes) = env.get("FOLKMOOT_NATS_MAX_BYTES") {
            let problem = "FOLKMOOT_NATS_MAX_BYTES must be a number of bytes, such as 1000000000";
            builder = builder.max_bytes(bytes.parse().map_err(|_| failed(problem))?);
        }
        let user = pair(env, "FOLKMOOT_NATS_USER", "FOLKMOOT_NATS_PASSWORD")?;
        let certificate = pair(env, "FOLKMOOT_NATS_CERT", "FOLKMOOT_NATS_KEY")?;
        let tls_first = env.get("FOLKMOOT_NATS_TLS_FIRST").map(str::to_ascii_lowercase);
        builder.security = Security {
            credentials: env.get("FOLKMOOT_NATS_CREDS").map(Source::of),
            nkey: env.get("FOLKMOOT_NATS_NKEY").map(Source::of),
            token: env.get("FOLKMOOT_NATS_TOKEN").map(Secret::new),
            user: user.map(|(user, password)| (user.to_owned(), Secret::new(password))),
            authority: env.get("FOLKMOOT_NATS_CA").map(Source::of),
            certificate: certificate.map(|(chain, key)| (Source::of(chain), Source::of(key))),
            tls_first: match tls_first.as_deref() {
                None | Some("0" | "false") => false,
                Some("1" | "true") => true,
                Some(_) => return Err(failed("FOLKMOOT_NATS_TLS_FIRST must be true or false")),
            },
        };
        Ok(Some(builder))
    }

    /// Keeps this project apart from others on the same servers: up to 64 ASCII letters, digits,
    /// `-` and `_`. The default is `default`.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// How many servers, from 1 to 5, keep a copy of a new namespace. The default is 3 in a
    /// cluster. A namespace that exists stays as it is.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas: Some(replicas), ..self }
    }

    /// The most bytes in each of the three streams of a new namespace. By default there is no
    /// limit, or one of 256 MiB where the account demands one.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes: Some(max_bytes), ..self }
    }

    /// Logs in with a `.creds` file.
    pub fn credentials_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.security.credentials = Some(Source::File(path.into()));
        self
    }

    /// Logs in with the seed of a user's nkey.
    pub fn nkey(mut self, seed: Secret) -> Self {
        self.security.nkey = Some(Source::Text(seed));
        self
    }

    /// Logs in with a token.
    pub fn token(mut self, token: Secret) -> Self {
        self.security.token = Some(token);
        self
    }

    /// Logs in with a name and a password.
    pub fn user(mut self, name: impl Into<String>, password: Secret) -> Self {
        self.security.user = Some((name.into(), password));
        self
    }

    /// Insists on TLS, and trusts the authorities in this PEM file in place of the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.security.authority = Some(Source::File(path.into()));
        self
    }

    /// Insists on TLS, and shows the server this certificate. Both files are in PEM form.
    pub fn client_certificate(
        mut self,
        chain: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        self.security.certificate = Some((Source::File(chain.into()), Source::File(key.into())));
        self
    }

    /// Starts TLS before the server's greeting, for a server with `handshake_first`.
    pub fn tls_first(mut self, is_first: bool) -> Self {
        self.security.tls_first = is_first;
        self
    }

    /// Connects, and makes the namespace's streams if they are missing. Safe to cancel.
    pub async fn connect(self) -> Result<NatsBackend, BackendError> {
        self.open().await
    }

    fn open(self) -> BoxFuture<'static, Result<NatsBackend, BackendError>> {
        Box::pin(async move {
            if !is_plain(&self.namespace) || self.namespace.len() > MAX_NAMESPACE_BYTES {
                return Err(failed(format!(
                    "FOLKMOOT_NATS_NAMESPACE must be 1 to {MAX_NAMESPACE_BYTES} ASCII letters, \
                 digits, `-` and `_`"
                )));
            }
            if self.replicas.is_some_and(|replicas| !(1..=MAX_REPLICAS).contains(&replicas)) {
                return Err(bad_replicas());
            }
            let servers = Servers::parse(self.urls.expose())?;
            let options = self.security.options(&servers).await?;
            let mut secrets = self.security.secrets();
            secrets.extend(servers.login.as_ref().map(|login| login.secret().clone()));
            let link = Arc::new(Link::connect(&servers, options, secrets).await?);
            let max_bytes = self.max_bytes.and_then(|bytes| i64::try_from(bytes).ok());
            let layout = Layout::open(&link, &self.namespace, self.replicas, max_bytes).await?;
            Ok(NatsBackend::new(
                layout,
                format!("{} (namespace {})", link.location(), self.namespace),
            ))
        })
    }
}

/// The credentials among the `FOLKMOOT_NATS_…` variables, to be kept from traces and tools.
pub fn secrets(env: &Env) -> Vec<Secret> {
    let words = ["FOLKMOOT_NATS_TOKEN", "FOLKMOOT_NATS_PASSWORD"];
    let mut secrets: Vec<_> =
        words.iter().filter_map(|name| env.get(name)).map(Secret::new).collect();
    for name in ["FOLKMOOT_NATS_CREDS", "FOLKMOOT_NATS_NKEY", "FOLKMOOT_NATS_KEY"] {
        if let Some(Source::Text(text)) = env.get(name).map(Source::of) {
            secrets.push(text);
        }
    }
    if let Some(urls) = env.get("FOLKMOOT_NATS_URL").filter(|urls| urls.contains('@')) {
        // The whole value too, since the password in it may be short, or encoded.
        secrets.push(Secret::new(urls));
        let login = Servers::parse(urls).ok().and_then(|servers| servers.login);
        secrets.extend(login.map(|login| login.secret().clone()));
    }
    secrets
}

fn pair<'a>(env: &'a Env, a: &str, b: &str) -> Result<Option<(&'a str, &'a str)>, BackendError> {
    match (env.get(a), env.get(b)) {
        (Some(_), None) => Err(failed(format!("{a} is set, so set {b} too"))),
        (None, Some(_)) => Err(failed(format!("{b} is set, so set {a} too"))),
        (first, second) => Ok(first.zip(second)),
    }
}

fn bad_replicas() -> BackendError {
    failed(format!("FOLKMOOT_NATS_REPLICAS must be a number from 1 to {MAX_REPLICAS}"))
}
