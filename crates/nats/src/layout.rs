//! The streams and subjects of a namespace.
//!
//! | stream | subjects |
//! |---|---|
//! | `KV_folkmoot_NS` | `$KV.folkmoot_NS.row.FOLDER.NAME`, `$KV.folkmoot_NS.inbox.SCOPE.AGENT` |
//! | `folkmoot_mail_NS` | `folkmoot.NS.mail.SCOPE.to.AGENT`, `folkmoot.NS.mail.SCOPE.all` |
//! | `folkmoot_parts_NS` | `folkmoot.NS.parts.OWNER.ID.INDEX` |

use std::borrow::Cow;
use std::sync::Arc;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Republish};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use folkmoot_core::BackendError;
use futures::future::try_join3;

use crate::link::{Link, PATIENCE, Tries};
use crate::log::Log;

/// The description of every stream. It changes when an older folkmoot would misread the content.
const FORMAT: &str = "folkmoot format 1";
const CLUSTER_REPLICAS: usize = 3;
/// The size of a stream where the account demands one, as hosted ones do. Three fit a free plan.
const REQUIRED_MAX_BYTES: i64 = 256 << 20;

/// The streams of one namespace, and where their subjects begin.
pub(crate) struct Layout {
    pub rows: Space,
    pub mail: Space,
    pub parts: Space,
    /// Where the server announces each write to `rows`, under the same key.
    pub changes: String,
}

#[derive(Clone)]
pub(crate) struct Space {
    pub log: Arc<Log>,
    root: Arc<str>,
}

impl Space {
    pub(crate) fn subject(&self, key: &str) -> String {
        [&self.root, ".", key].concat()
    }

    pub(crate) fn key<'a>(&self, subject: &'a str) -> &'a str {
        subject.get(self.root.len() + 1..).unwrap_or_default()
    }
}

impl Layout {
    /// Opens the streams, and makes those that are missing.
    pub(crate) async fn open(
        link: &Arc<Link>,
        namespace: &str,
        replicas: Option<usize>,
        max_bytes: Option<i64>,
    ) -> Result<Self, BackendError> {
        let bucket = format!("$KV.folkmoot_{namespace}");
        let changes = format!("folkmoot.{namespace}.changed");
        let base = Config { max_bytes: max_bytes.unwrap_or_default(), ..Config::default() };
        let rows = Config {
            name: format!("KV_folkmoot_{namespace}"),
            max_messages_per_subject: 1,
            allow_rollup: true,
            republish: Some(Republish {
                source: format!("{bucket}.>"),
                destination: format!("{changes}.>"),
                headers_only: true,
            }),
            ..base.clone()
        };
        let mail = Config {
            name: format!("folkmoot_mail_{namespace}"),
            duplicate_window: PATIENCE * 2,
            ..base.clone()
        };
        let parts = Config {
            name: format!("folkmoot_parts_{namespace}"),
            max_messages_per_subject: 1,
            ..base
        };
        let (rows, mail, parts) = try_join3(
            open(link, rows, bucket, replicas),
            open(link, mail, format!("folkmoot.{namespace}.mail"), replicas),
            open(link, parts, format!("folkmoot.{namespace}.parts"), replicas),
        )
        .await?;
        Ok(Self { rows, mail, parts, changes })
    }
}

async fn open(
    link: &Arc<Link>,
    config: Config,
    root: String,
    replicas: Option<usize>,
) -> Result<Space, BackendError> {
    let mut wanted = Config {
        description: Some(FORMAT.to_owned()),
        subjects: vec![format!("{root}.>")],
        num_replicas: replicas.unwrap_or(CLUSTER_REPLICAS),
        // A full server refuses new writes, and drops nothing that it has acknowledged.
        discard: DiscardPolicy::New,
        ..config
    };
    let name = wanted.name.clone();
    let info = format!("$JS.API.STREAM.INFO.{name}").into();
    let create = format!("$JS.API.STREAM.CREATE.{name}").into();
    let mut tries = Tries::new();
    let answer = loop {
        let answer = link.request(&info, None, &Bytes::new(), &mut tries).await?;
        if !answer.is(ErrorCode::STREAM_NOT_FOUND) {
            break answer;
        }
        let request = serde_json::to_vec(&wanted).map_err(|error| link.error(error.to_string()))?;
        let answer = link.request(&create, None, &request.into(), &mut tries).await?;
        let too_few = || {
            format!(
                "too few servers for {} replicas: let more join, or lower FOLKMOOT_NATS_REPLICAS",
                wanted.num_replicas
            )
        };
        match answer.error.as_ref().map(|error| error.error_code()) {
            Some(ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED) => match replicas {
                None if wanted.num_replicas > 1 => wanted.num_replicas = 1,
                _ => return Err(link.error(format!("has {}", too_few()))),
            },
            Some(ErrorCode::STREAM_MAX_BYTES_REQUIRED) if wanted.max_bytes == 0 => {
                wanted.max_bytes = REQUIRED_MAX_BYTES;
            }
            // The rest of a cluster may be about to join.
            Some(ErrorCode::CLUSTER_NO_PEERS) => link.pause(&mut tries, &too_few()).await?,
            Some(ErrorCode::STREAM_NAME_EXIST) => link.pause(&mut tries, "a stream is new").await?,
            _ => break answer,
        }
    };
    let found = link.accepted(answer)?.config.unwrap_or_default();
    match found.description.as_deref() {
        Some(FORMAT) => {}
        Some(other) if other.starts_with("folkmoot format") => {
            return Err(link.error(format!(
                "holds {other:?} in the stream {name}, and this version reads {FORMAT:?}; \
                 upgrade folkmoot, or set another FOLKMOOT_NATS_NAMESPACE"
            )));
        }
        _ => {
            return Err(link.error(format!(
                "has a stream {name} that is not folkmoot's; set another FOLKMOOT_NATS_NAMESPACE"
            )));
        }
    }
    if replicas.is_some_and(|replicas| replicas != found.num_replicas) {
        tracing::warn!(
            "the stream {name} keeps its {} replicas; `nats stream edit` changes that",
            found.num_replicas
        );
    }
    let log = Log::new(Arc::clone(link), &found, format!("{root}.barrier"));
    Ok(Space { log: Arc::new(log), root: root.into() })
}

pub(crate) fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}

/// Any text as one token of a subject. Two of the longest names fit in a protocol line of 4 KiB.
pub(crate) fn token(text: &str) -> Cow<'_, str> {
    if is_plain(text) { text.into() } else { format!("={}", URL_SAFE_NO_PAD.encode(text)).into() }
}

/// The text behind a [`token`].
pub(crate) fn text(token: &str) -> Option<String> {
    match token.strip_prefix('=') {
        Some(encoded) => String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok(),
        None => Some(token.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_one_token_and_comes_back(name in "(?s).{0,20}|[=a-z.*> ]{0,6}") {
            let token = token(&name);
            prop_assert!(token == "=" || is_plain(token.strip_prefix('=').unwrap_or(&token)));
            prop_assert_eq!(text(&token), Some(name.clone()));
        }
    }
}
