//! A provider's key: where it comes from, and the header that carries it.

use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::{Env, ModelError, Secret, async_trait};
use reqwest::header::{HeaderName, HeaderValue};
use tokio::sync::Mutex;
use tokio::time::Instant;

/// Tools hand out a cached token until shortly before it expires, so one is not kept for long.
const KEPT_FOR: Duration = Duration::from_secs(5 * 60);

/// Gives a key that expires, such as a cloud's access token.
#[async_trait]
pub trait KeySource: Send + Sync + 'static {
    /// A key that is valid now. It is asked before the first call, then every five minutes, and
    /// when the provider refuses the key.
    ///
    /// # Errors
    /// With the cause and the next step, and no key.
    async fn key(&self) -> Result<Secret, ModelError>;
}

/// A key and the variable that it was to come from, or else its source.
#[derive(Clone, Default)]
pub(super) struct Key {
    pub value: Option<Secret>,
    pub variable: Option<String>,
    pub expiring: Option<Arc<ExpiringKey>>,
}

pub(super) struct ExpiringKey {
    source: Box<dyn KeySource>,
    /// It stays locked while the source is asked, so that many calls at once ask it once.
    latest: Mutex<Option<(Secret, Instant)>>,
}

/// The header that carries a key, and what comes before the key in it.
pub(super) struct KeyHeader(pub HeaderName, pub &'static str);

impl Key {
    pub(super) fn from_env(variable: &str, env: &Env) -> Self {
        let value = env.get(variable).map(Secret::new);
        Self { value, variable: Some(variable.to_owned()), expiring: None }
    }

    pub(super) fn from_source(source: impl KeySource) -> Self {
        let expiring = ExpiringKey { source: Box::new(source), latest: Mutex::default() };
        Self { expiring: Some(Arc::new(expiring)), ..Self::default() }
    }

    /// What to do about a refusal.
    pub(super) fn advice(&self) -> String {
        match (&self.value, &self.variable) {
            _ if self.expiring.is_some() => "Check what `api_key_command` prints.".to_owned(),
            (Some(_), Some(variable)) => format!("Check the key in {variable}."),
            (Some(_), None) => "Check the provider's key.".to_owned(),
            (None, _) => "No key is set: name its variable in `api_key_env`.".to_owned(),
        }
    }

    pub(super) fn problem(&self) -> Option<String> {
        match (&self.value, &self.variable) {
            (None, Some(variable)) if looks_like_a_name(variable) => {
                Some(format!("needs a key; set the variable {variable}"))
            }
            (None, Some(_)) => Some(
                "needs a key, and `api_key_env` names no variable that is set; give it the \
                 variable's name, not the key itself"
                    .to_owned(),
            ),
            (Some(key), _) => flaw(key).map(|flaw| format!("has a key {flaw}. {}", self.advice())),
            (None, None) => None,
        }
    }
}

impl ExpiringKey {
    /// A key other than `refused`, unless the source has no other. Safe to cancel.
    pub(super) async fn get(&self, refused: Option<&Secret>) -> Result<Secret, ModelError> {
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some((key, since)) if since.elapsed() < KEPT_FOR && Some(key) != refused => {
                Ok(key.clone())
            }
            _ => {
                let key = self.source.key().await.map_err(ModelError::unbilled)?;
                if let Some(flaw) = flaw(&key) {
                    return Err(ModelError::setup(format!(
                        "`api_key_command` gave a key {flaw}; have it print the key alone"
                    )));
                }
                Ok(latest.insert((key, Instant::now())).0.clone())
            }
        }
    }
}

impl KeyHeader {
    /// `None` for a key that cannot be sent, which [`Key::problem`] reports.
    pub(super) fn value(&self, key: &Secret) -> Option<HeaderValue> {
        let mut value = HeaderValue::try_from(format!("{}{}", self.1, key.expose())).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

/// What shows that more than the key was copied.
fn flaw(key: &Secret) -> Option<&'static str> {
    let (key, quotes) = (key.expose(), ['"', '\'', '`', '“', '”', '‘', '’']);
    if key.starts_with(quotes) || key.ends_with(quotes) {
        Some("that still has its quotes, which are no part of it")
    } else if key.starts_with("Bearer ") {
        Some("that starts with `Bearer`, which is no part of it")
    } else if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        Some("with a line break or a character that is not ASCII")
    } else {
        None
    }
}

/// People put the key where its variable's name belongs, and then it must not be shown.
fn looks_like_a_name(text: &str) -> bool {
    let is_word = |word: &str| word.len() <= 16 && word.bytes().all(|b| b.is_ascii_alphanumeric());
    !text.is_empty() && text.split('_').all(is_word)
}
